"""Weights under block prefixes give the bundle that those under attribute paths give."""

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, UnsupportedError
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert import block_names as bert_names
from mx2onnx.families.bert.checkpoint import read_settings
from mx2onnx.families.bert.network import Network
from mx2onnx.families.lstm import checkpoint as lstm_names
from mx2onnx.families.transformer import block_names as transformer_names
from mx2onnx.gluon.blocks import load_weights, weight_of
from mx2onnx.source.block_names import attribute_paths, read_by_path
from mx2onnx.source.params import read_params, write_params
from mx2onnx.source.symbol import read_symbol
from tests.families import berts, lstms
from tests.transformers import UNEQUAL, save_transformer, tiny

SHARING = [tiny(), tiny(tie_weights=False), tiny(share_embed=False), UNEQUAL]


def save_by_prefix(net, folder, strip=""):
    net.collect_params().save(str(folder / "prefixed.params"), strip_prefix=strip)
    return folder / "prefixed.params"


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    assert [name for name in found if not np.array_equal(found[name], wanted[name])] == []


@pytest.mark.parametrize("strip", ["", "transformer_"], ids=["collect_params", "save_params"])
@pytest.mark.parametrize("settings", SHARING)
def test_each_weight_of_a_translator_finds_its_path(settings, strip, tmp_path):
    params = save_by_prefix(save_transformer(tmp_path, settings).block, tmp_path, strip)
    wanted = read_params(tmp_path / "model.params")
    wanted = {name: array for name, array in wanted.items() if "one_step" not in name}
    assert_same(transformer_names.read_weights(params), wanted)


@pytest.mark.parametrize("kind", [kind for kind in berts.KINDS if "without dropout" not in kind])
def test_each_weight_of_bert_finds_its_path(kind, tmp_path):
    saved = berts.save_small_bert(tmp_path, kind)
    wanted = read_params(saved.params)
    wanted.pop("decoder.3.weight", None)
    assert_same(read_by_path(save_by_prefix(saved.net, tmp_path), bert_names.naming), wanted)


@pytest.mark.parametrize("kind", lstms.KINDS)
def test_each_weight_of_a_language_model_finds_its_path(kind, tmp_path):
    net = lstms.save_small_lstm(tmp_path, kind)
    wanted = read_params(tmp_path / "model.params")
    if "untied" not in kind:
        del wanted["decoder.0.weight"]
    for strip in ("", net.prefix):
        assert_same(read_by_path(save_by_prefix(net, tmp_path, strip), lstm_names.naming), wanted)


@pytest.mark.parametrize(
    "kind", ["bert", "classifier", "roberta classifier", "questions", "tagger"]
)
def test_mxnet_gets_each_weight_of_bert(kind, tmp_path):
    saved = berts.save_small_bert(tmp_path, kind)
    wanted = read_params(saved.params)
    block = Network(read_settings(wanted, "", {"heads": berts.HEADS})).block
    load_weights(block, save_by_prefix(saved.net, tmp_path), bert_names.naming)
    assert_same({name: weight_of(block, name) for name in wanted}, wanted)


def test_berts_export_converts_under_a_zoo_name(mx, tmp_path):
    saved = berts.save_small_bert(tmp_path, "questions", num_layers=1)
    saved.net.hybridize()
    saved.net(*map(mx.nd.array, berts.ragged_inputs().values()))
    saved.net.export(str(tmp_path / "qa"))
    assert mx2onnx.verify(
        saved.convert(tmp_path / "out", params=tmp_path / "qa-0000.params")
    ).passed


def test_a_language_model_converts_and_verifies(tmp_path):
    params = save_by_prefix(lstms.save_small_lstm(tmp_path, "awd"), tmp_path)
    assert mx2onnx.verify(mx2onnx.convert(params, tmp_path / "out")).passed


@pytest.mark.slow
def test_the_training_scripts_average(shared, tmp_path):
    bundle = mx2onnx.convert(shared / "as-saved/gluonnlp-average", tmp_path, heads=2, scaled=True)
    settings = Bundle.open(bundle).manifest.settings
    assert settings["share_embed"] and settings["tie_weights"] and mx2onnx.verify(bundle).passed


def test_a_wrong_rule_shows_in_verification(tmp_path, monkeypatch):
    def swapped(names, right=transformer_names.naming):
        swap = {"cell_in.": "cell_inter.", "cell_inter.": "cell_in."}
        return {
            pattern: next((path.replace(a, b) for a, b in swap.items() if a in path), path)
            for pattern, path in right(names).items()
        }

    params = save_by_prefix(save_transformer(tmp_path, tiny()).block, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(transformer_names, "naming", swapped)
        bundle = mx2onnx.convert(params, tmp_path / "out", heads=4)
    assert not mx2onnx.verify(bundle).passed


def test_an_export_of_an_old_release_is_understood(shared):
    symbol = read_symbol(shared / "as-saved/static-bert-qa-symbol.json")
    names = [node.name for node in symbol.variables() if not node.name.startswith("data")]
    paths = attribute_paths(names, bert_names.naming)
    with pytest.raises(InputError) as raised:
        read_settings({path: np.zeros((8, 8)) for path in paths}, "x", {"heads": 2})
    assert "span_classifier.weight" in paths and len(paths) == len(names)
    assert "missing" not in str(raised.value) and "unexpected" not in str(raised.value)


def test_a_symbol_without_its_weights_says_so_briefly(shared, cli, tmp_path):
    error = cli("convert", shared / "as-saved/static-bert-qa-symbol.json", "-o", tmp_path).err
    assert "no .params file lies beside it" in error and len(error.splitlines()) < 10


def test_a_head_of_an_unknown_block_is_not_guessed(tmp_path):
    params = save_by_prefix(berts.save_small_bert(tmp_path, "tagger").net, tmp_path)
    arrays = {k.replace("berttagger", "mine"): v.copy() for k, v in read_params(params).items()}
    write_params(tmp_path / "mine.params", arrays)
    with pytest.raises(InputError, match=r"(?s)unexpected  mine\d+_dense0_weight.*of your own"):
        mx2onnx.convert(tmp_path / "mine.params", tmp_path / "out", heads=berts.HEADS)


def test_a_lost_embedding_is_not_taken_for_a_shared_one(tmp_path):
    params = save_by_prefix(save_transformer(tmp_path, tiny(share_embed=False)).block, tmp_path)
    arrays = dict(read_params(params))
    del arrays["transformer_tgt_embed_embedding0_weight"]
    write_params(tmp_path / "lost.params", arrays)
    with pytest.raises(InputError, match=r"missing     tgt_embed\.0\.weight"):
        mx2onnx.convert(tmp_path / "lost.params", tmp_path / "out", heads=4)


def test_gnmt_is_refused_under_its_name(shared, tmp_path):
    with pytest.raises(UnsupportedError, match="holds GNMT, GluonNLP's recurrent translator"):
        mx2onnx.convert(shared / "as-saved/gnmt", tmp_path / "out")


def test_so_it_is_under_block_prefixes_and_without_a_vocabulary(tmp_path):
    names = ["gnmt_enc_rnn0_l_i2h_weight", "gnmt_dec_rnn0_i2h_weight", "gnmt_tgt_proj_bias"]
    write_params(tmp_path / "a.params", dict.fromkeys(names, np.zeros(2, "f4")))
    with pytest.raises(UnsupportedError, match="holds GNMT"):
        mx2onnx.convert(tmp_path, tmp_path / "out")
