import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.bundle import Bundle
from mx2onnx.bundle.settings import Claim
from mx2onnx.source.heads import attentions_in, head_evidence, settle_heads, shown_heads
from mx2onnx.source.params import read_params, write_params
from tests.families.berts import save_small_bert
from tests.transformers import save_transformer, tiny


def unrelated(width, layers, seed=0):
    noise = np.random.default_rng(seed).normal(size=(layers, 2, width, width))
    return [tuple(pair) for pair in noise.astype("f4")]


def planted(width, heads, layers=2):
    """The rows of each head have a direction in common, in both matrices."""
    rng = np.random.default_rng(1)
    return [
        tuple(rows + rng.normal(size=(heads, width)).repeat(width // heads, 0) for rows in pair)
        for pair in unrelated(width, layers)
    ]


@pytest.fixture(scope="module")
def trained(demo_model):
    return attentions_in(read_params(demo_model / "model.params"))


def test_trained_weights_show_their_heads(trained):
    assert shown_heads(trained) == 4
    assert shown_heads([(query.astype("f2"), key.astype("f2")) for query, key in trained]) == 4


def test_multi30k_shows_its_heads(shared):
    assert shown_heads(attentions_in(read_params(shared / "multi30k/model/model.params"))) == 4


def test_trained_rows_in_another_order_show_nothing(trained):
    """So it is for a single head, whose rows are all trained together."""
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(64)
        assert shown_heads([(query[order], key[order]) for query, key in trained]) is None


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 24, 96])
@pytest.mark.parametrize("layers", [1, 18])
def test_chance_scores_low_at_any_size(width, layers):
    for seed in range(5):
        evidence = head_evidence(unrelated(width, layers, seed))
        assert all(each.strength < 6 for each in evidence.values())


@pytest.mark.parametrize(("width", "heads"), [(48, 2), (48, 3), (48, 12), (60, 5), (64, 16)])
def test_any_divisor_is_found(width, heads):
    assert shown_heads(planted(width, heads)) == heads


def test_stacks_may_differ_in_width():
    assert shown_heads(planted(48, 4) + planted(32, 4)) == 4


def test_heads_that_resemble_each_other_are_not_taken_for_one():
    """As in MiniLM, where the plain correlation with 'share a head' is highest for 2 heads."""
    rng = np.random.default_rng(2)
    halves = rng.normal(size=(2, 2, 96)).repeat(48, 1)
    layers = [tuple(np.array(pair) + 0.7 * halves) for pair in planted(96, 12)]
    assert shown_heads(layers) in (12, None)


def test_layers_that_disagree_show_nothing():
    assert shown_heads(planted(96, 3) + planted(96, 4)) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1, np.nan, np.inf])
def test_degenerate_layers_are_no_evidence(trained, value):
    flat = [(np.full((64, 64), value, "f4"),) * 2]
    assert (shown_heads(flat), shown_heads(flat + trained)) == (None, 4)


def settled(weights, *claims):
    return settle_heads(weights, "x.params", *claims, Claim(shown_heads(weights), "weights"))


@pytest.mark.filterwarnings("error")
def test_the_setting_says_where_the_number_came_from(trained):
    seeded = unrelated(64, 2)
    assert [
        str(settled(weights, Claim(given, "given"), Claim(named, "zoo")))
        for weights, given, named in (
            (trained, None, None),
            (trained, 4, None),
            (seeded, 2, None),
            (seeded, None, 8),
        )
    ] == [
        "heads: 4 (weights)",
        "heads: 4 (given: confirmed by the weights)",
        "heads: 2 (given)",
        "heads: 8 (zoo)",
    ]


def test_the_weights_outweigh_a_zoo_name(trained):
    with pytest.warns(Mx2onnxWarning, match="Taking heads = 4 .* contradicts the zoo: 8"):
        assert settled(trained, Claim(8, "zoo")).value == 4


def test_a_translator_needs_no_flag(cli, demo_model, tmp_path):
    outcome = cli("convert", demo_model, "-o", tmp_path, "--no-verify")
    assert (outcome.status, outcome.err) == (0, "")
    assert "heads: 4 (weights)" in outcome.out
    assert mx2onnx.Translator(tmp_path).translate(["twenty-one"])[0].text == "einundzwanzig"


def test_a_contradicted_flag_is_obeyed_with_a_warning(cli, demo_model, tmp_path):
    outcome = cli("convert", demo_model, "--heads", 2, "-o", tmp_path, "--no-verify")
    assert "heads = 2 (given), which contradicts the weights: 4" in outcome.err
    assert "heads: 2 (given: CONTRADICTED by the weights: 4)" in outcome.out
    assert Bundle.open(tmp_path).manifest.settings["heads"] == 2


def test_a_seeded_translator_is_asked_for_its_heads(tmp_path):
    save_transformer(tmp_path, tiny(), log=False)
    with pytest.raises(InputError, match=r"cannot be read from .* `heads=`"):
        mx2onnx.convert(tmp_path, tmp_path / "out")


def test_bert_needs_no_flag(tmp_path):
    arrays = read_params(save_small_bert(tmp_path / "seeded", "no heads").params)
    for layer, pair in enumerate(planted(24, 3)):
        for role, matrix in zip(("query", "key"), pair, strict=True):
            name = f"encoder.transformer_cells.{layer}.attention_cell.proj_{role}.weight"
            arrays[name] = matrix.astype("f4")
    write_params(tmp_path / "model.params", arrays)
    manifest = Bundle.open(mx2onnx.convert(tmp_path / "model.params", tmp_path / "out")).manifest
    assert manifest.settings["heads"] == 3 and manifest.origins["heads"].origin == "weights"
