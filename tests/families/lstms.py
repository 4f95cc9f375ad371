"""Small LSTM language models, built and saved by GluonNLP as its users do."""

from mx2onnx.families.random_weights import seeded_weight
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet

VOCAB = 50
# The zoo's function, and the sizes that replace its own.
KINDS = {
    "standard": ("standard_lstm_lm_200", {"embed_size": 12, "hidden_size": 12}),
    "standard untied": (
        "standard_lstm_lm_200",
        {"embed_size": 8, "hidden_size": 12, "num_layers": 3, "tie_weights": False},
    ),
    "awd": ("awd_lstm_lm_600", {"embed_size": 8, "hidden_size": 12}),
    "awd untied": (
        "awd_lstm_lm_600",
        {"embed_size": 8, "hidden_size": 12, "num_layers": 2, "tie_weights": False},
    ),
    "awd of one layer": ("awd_lstm_lm_600", {"embed_size": 8, "hidden_size": 12, "num_layers": 1}),
}


def save_small_lstm(folder, kind="standard", deduplicate=False, **overrides):
    """Write `model.params` and `model.vocab` into `folder`, and return the live block."""
    mx, nlp = load_mxnet(), load_gluonnlp()
    name, sizes = KINDS[kind]
    vocab = nlp.Vocab({f"word{index}": 1 for index in range(VOCAB - 4)})
    net, _ = nlp.model.get_model(name, vocab=vocab, hparam_allow_override=True, **sizes | overrides)
    net.initialize()
    net(mx.nd.zeros((1, 1)))  # The decoder learns its size from the first call.
    for key, parameter in net._collect_params_with_prefix().items():
        parameter.set_data(mx.nd.array(seeded_weight(key, parameter.shape)))
    folder.mkdir(parents=True, exist_ok=True)
    net.save_parameters(str(folder / "model.params"), deduplicate=deduplicate)
    (folder / "model.vocab").write_text(vocab.to_json())
    return net
