import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.bundle import Bundle
from mx2onnx.parity.compare import compare
from mx2onnx.source.params import read_params, write_params
from tests.families.berts import HEADS, KINDS, VOCAB, ragged_inputs, save_small_bert

WITH_TYPES, WITHOUT_TYPES = "tokens token_types valid_length", "tokens valid_length"
INTERFACES = {
    "bert": (WITH_TYPES, "sequence pooled next_sentence_logits", True),
    "pooler only": (WITH_TYPES, "sequence pooled", False),
    "no heads": (WITH_TYPES, "sequence", False),
    "no token types": (WITHOUT_TYPES, "sequence pooled next_sentence_logits", True),
    "classifier": (WITH_TYPES, "sequence pooled class_logits", False),
    "classifier without dropout": (WITH_TYPES, "sequence pooled class_logits", False),
    "roberta": (WITHOUT_TYPES, "sequence", True),
    "roberta classifier": (WITHOUT_TYPES, "sequence class_logits", False),
    "roberta classifier without dropout": (WITHOUT_TYPES, "sequence class_logits", False),
    "questions": (WITH_TYPES, "sequence span_logits", False),
    "distilbert questions": (WITHOUT_TYPES, "sequence span_logits", False),
    "tagger": (WITH_TYPES, "sequence tag_logits", False),
    "distilbert": (WITHOUT_TYPES, "sequence", False),
    "ernie": (WITH_TYPES, "sequence pooled next_sentence_logits", True),
}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_small_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def bundle(bert, tmp_path_factory):
    return mx2onnx.convert(bert.params.parent, tmp_path_factory.mktemp("bundle"), heads=HEADS)


def edited(bert, folder, edit):
    write_params(folder / "edited.params", edit(read_params(bert.params)))
    return folder / "edited.params"


def initializers(path):
    return {tensor.name for tensor in onnx.load(path, load_external_data=False).graph.initializer}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_computes_what_the_users_own_block_does(kind, tmp_path, mx):
    saved = save_small_bert(tmp_path, kind)
    bundle = saved.convert(tmp_path / "bundle")
    inputs, outputs, masked = INTERFACES[kind]
    session = mx2onnx.Session(bundle)
    assert [spec.name for spec in session.inputs] == inputs.split()
    assert [spec.name for spec in session.outputs] == outputs.split()
    assert list(Bundle.open(bundle).manifest.pieces) == ["model"] + ["masked_words"] * masked

    arrays, positions = ragged_inputs(), np.array([[3, 8], [1, 0], [5, 2]])
    got = session.run({name: arrays[name] for name in inputs.split()})
    called = WITHOUT_TYPES if "roberta" in kind or "distilbert" in kind else WITH_TYPES
    arguments = [arrays[name] for name in called.split()]
    if masked:
        arguments.append(positions)
        head = mx2onnx.Session(bundle, "masked_words")
        got += head.run({"sequence": got[0], "masked_positions": positions})
    want = saved.net(*map(mx.nd.array, arguments))
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got[-1], want)]
    assert {compare(ours, theirs.asnumpy()).problem for ours, theirs in pairs} == {None}


def test_a_folder_converts_and_verifies(bundle):
    manifest = Bundle.open(bundle).manifest
    assert mx2onnx.verify(bundle).passed
    assert (manifest.settings["vocab"], manifest.settings["wordpiece"]) == (VOCAB, "uncased")
    assert manifest.settings_in_words() == [
        "heads: 4 (given)",
        "activation: gelu (zoo: GluonNLP's BERT)",
        "epsilon: 1e-12 (zoo: GluonNLP's BERT)",
        "lowercase: yes (vocabulary)",
        "strip_accents: yes (zoo: uncased BERT)",
        "max_length: 48 (weights: the position table)",
    ]


def test_a_classifier_with_float_ids_verifies(tmp_path):
    saved = save_small_bert(tmp_path, "classifier")
    bundle = saved.convert(tmp_path / "bundle", token_dtype="float32")
    assert {spec.dtype for spec in Bundle.open(bundle).piece().inputs} == {"float32"}
    assert mx2onnx.verify(bundle).passed


def test_parameters_keep_their_names_and_dropout_its_sites(bert, bundle):
    model, head = initializers(bundle / "model.onnx"), initializers(bundle / "masked_words.onnx")
    assert model | head == set(read_params(bert.params)) - {"decoder.3.weight"}
    assert not any(name.startswith("decoder.") for name in model)
    nodes = onnx.load(bundle / "model.onnx").graph.node
    assert sum(node.op_type == "Dropout" for node in nodes) == 1 + 3 * 2


def test_ernie_is_known_without_its_name(tmp_path, mx):
    saved, inputs = save_small_bert(tmp_path, "ernie", max_length=513), ragged_inputs()
    read = mx2onnx.convert(saved.params, tmp_path / "read", heads=HEADS)
    with pytest.warns(Mx2onnxWarning, match="Taking activation = gelu .* the weights: relu"):
        flagged = mx2onnx.convert(
            saved.params, tmp_path / "flagged", heads=HEADS, activation="gelu"
        )
    want = saved.net(*map(mx.nd.array, (*inputs.values(), [[0]] * 3)))[0].asnumpy()
    assert compare(mx2onnx.Session(read).run(inputs)[0], want).problem is None
    assert compare(mx2onnx.Session(flagged).run(inputs)[0], want).problem
    assert (
        "epsilon: 1e-05 (weights: ERNIE's position table)"
        in Bundle.open(read).manifest.settings_in_words()
    )


@pytest.mark.parametrize("dropped", ["word_embed.0.weight", "decoder.3.weight"])
def test_the_tied_embedding_may_be_saved_once_and_in_float16(bert, dropped, tmp_path):
    params = edited(
        bert,
        tmp_path,
        lambda arrays: {k: v.astype("f2") for k, v in arrays.items() if k != dropped},
    )
    bundle = mx2onnx.convert(params, tmp_path / "bundle", heads=HEADS)
    assert dropped not in initializers(bundle / "model.onnx")
    assert mx2onnx.verify(bundle).passed


def test_every_weight_that_does_not_fit_is_listed(bert, tmp_path):
    def spoil(arrays):
        del arrays["encoder.transformer_cells.1.proj.bias"]
        untied = arrays["decoder.3.weight"] + 1
        extra = {"span_classifier.weight": untied, "pooler.bias": np.zeros(5, "f4")}
        return arrays | extra | {"decoder.3.weight": untied}

    with pytest.raises(InputError) as caught:
        mx2onnx.convert(edited(bert, tmp_path, spoil), tmp_path / "bundle", heads=HEADS)
    assert [line.split()[:2] for line in str(caught.value).splitlines()[1:-1]] == [
        ["missing", "encoder.transformer_cells.1.proj.bias"],
        ["unexpected", "span_classifier.weight"],
        ["misshapen", "pooler.bias"],
        ["differs", "decoder.3.weight"],
    ]
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "cannot be read from .* `heads=`"),
        ({"heads": 5}, "`heads=5` does not divide the width 24"),
        ({"heads": 4, "activation": "swish"}, "`activation=` must be one of"),
        ({"heads": 4, "epsilon": 0}, "`epsilon=` must be a positive number"),
        ({"heads": 4, "max_length": 4}, "`max_length=` must be a whole number of at least 5"),
        ({"heads": 4, "max_length": 49}, "`max_length=` must be at most the weights' 48"),
        ({"heads": 4, "squad_version": 2}, "`squad_version=` cannot be used with these weights"),
        ({"heads": 4, "log": "log_SST.txt"}, "`log=` is for the weights of a classifier"),
        ({"heads": 4, "scaled": False}, "`scaled=False` cannot be used with a bert model"),
    ],
)
def test_bad_flags_are_refused(bert, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        mx2onnx.convert(bert.params, tmp_path / "bundle", **options)


def test_the_approximate_activation_is_another_graph(bert, bundle, tmp_path):
    approximate = bert.convert(tmp_path, activation="approx_gelu")
    assert mx2onnx.verify(approximate).passed
    exact, rough = (mx2onnx.Session(b).run(ragged_inputs())[0] for b in (bundle, approximate))
    assert compare(rough, exact).problem


def test_a_zoo_name_does_not_lend_its_heads_to_another_width(bert, tmp_path):
    with pytest.raises(InputError, match="width 24, not the 768 of bert_12_768_12"):
        bert.convert(tmp_path / "bundle", heads=None)
