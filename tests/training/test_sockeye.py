"""Training Sockeye's models. verify/sockeye checks the results with Sockeye itself."""

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.source.params import read_params
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.catalog import task_for
from tests.sockeyes import save_sockeye

SOURCES = ["a|x b|y", "c|x", "ab|y a|y ü|x c|x b|x a|x a|y"]
TARGETS = ["b a", "c c ab ü a b b", "a"]


def loss_by_scores(bundle, sources, targets):
    scores = mx2onnx.Translator(bundle, threads=1).score(sources, targets)
    return -np.concatenate([each.log_probs for each in scores]).mean()


@pytest.mark.parametrize(
    ("version", "decoder"), [("2.1.16", "transformer"), ("2.3.24", "ssru_transformer")]
)
def test_the_loss_is_the_translators_before_and_after(tmp_path, logged, version, decoder):
    model = save_sockeye(tmp_path / "model", version, factors=True, decoder=decoder)
    bundle, out = mx2onnx.convert(model, tmp_path / "bundle"), tmp_path / "out"
    files = {}
    for name, lines in (("source", SOURCES), ("target", TARGETS)):
        files[name] = files[f"valid_{name}"] = tmp_path / name
        files[name].write_text("\n".join(lines), "utf-8")
    mx2onnx.train(bundle, out, steps=30, lr=0.01, warmup=0, threads=1, **files)
    first, last = logged(out, "valid_loss")
    wanted = [loss_by_scores(folder, SOURCES, TARGETS) for folder in (bundle, out)]
    assert [first, last] == pytest.approx(wanted, abs=1e-4)
    assert last < first / 2
    old, new = read_params(model / "params.best"), read_params(out / "model.params")
    assert old.keys() == new.keys()
    assert [name for name in old if (old[name] == new[name]).all()] == [
        f"{side}.pos_embedding.weight" for side in ("encoder", "decoder")
    ]


def test_dropout_has_the_configs_rates_and_text_is_checked(tmp_path):
    config = save_sockeye(tmp_path / "model", factors=True) / "config"
    rates = "dropout_act: 0.25\n  dropout_attention: 0.5"
    config.write_text(config.read_text().replace("dropout_act: 0.1", rates, 1))  # The decoder's.
    task = task_for(Bundle.open(mx2onnx.convert(config.parent, tmp_path / "bundle")), Recipe())
    nodes = [node for node in task.graph().graph if node.op_type == "Dropout"]
    found = [round(float(node.inputs[1].const_value.numpy()), 2) for node in nodes]
    assert found == [0, 0.1, *[0.1] * 8, 0, 0.1, *[0.5, 0.1, 0.5, 0.1, 0.25, 0.1] * 2]
    assert task.generated(np.random.default_rng(0))[0]["source"].shape == (256, 8, 2)
    with pytest.warns(mx2onnx.Mx2onnxWarning, match="Skipping 2 pairs"):
        assert len(task.corpus(["a|x", "a|x " * 8, "a|x"], ["a", "a", "a " * 8])) == 1
    with pytest.raises(mx2onnx.InputError, match="line 2: 'b' has 0 factors"):
        task.corpus(["a|x", "b"], ["a", "a"])
