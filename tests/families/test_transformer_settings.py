"""Where a translator's settings come from: flags, its log, its weights and its vocabulary."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.families.transformer import weight_evidence
from mx2onnx.source.params import read_params, write_params
from mx2onnx.source.training_log import read_runs
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text import codes_from_vocab
from mx2onnx.text.subwords import by_bpe_codes
from tests.transformers import as_format_2, save_transformer, tiny, write_log

pytestmark = pytest.mark.filterwarnings("ignore:Line .* length limit")


def said(bundle):
    return mx2onnx.inspect(bundle).settings_in_words()


def copy_without(source, folder, *names):
    ignore = shutil.ignore_patterns(*names)
    shutil.copytree(source, folder, ignore=ignore, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


def lines_of(path, count=None):
    return path.read_text("utf-8").splitlines()[:count]


def agreeing(bundle, sources, wanted):
    found = mx2onnx.Translator(bundle).translate(sources)
    return sum(each.text == text for each, text in zip(found, wanted, strict=True))


@pytest.mark.parametrize(
    ("removed", "origin"),
    [("none", "config: train_transformer.log; confirmed by the weights"), ("*.log", "weights")],
)
def test_an_unscaled_model_needs_no_flag(shared, tmp_path, removed, origin):
    model = copy_without(shared / "as-trained/unscaled/model", tmp_path / "model", removed)
    bundle = mx2onnx.convert(model, tmp_path / "bundle")
    assert f"scaled: no ({origin})" in said(bundle)
    wanted = lines_of(shared / "as-trained/unscaled/test2016.gluonnlp.de")
    assert agreeing(bundle, lines_of(shared / "multi30k/test2016.en", 100), wanted) >= 99


def test_scaled_models_show_it(demo_bundle, multi30k_bundle):
    for bundle in (demo_bundle, multi30k_bundle):
        shown = {f"{name}: yes (weights)" for name in ("scaled", "residual", "scale_embed")}
        assert shown < set(said(bundle))


def test_untrained_weights_show_nothing(cli, tmp_path):
    save_transformer(tmp_path, tiny(), log=False)
    outcome = cli("convert", tmp_path, "--heads", 4, "-o", tmp_path / "out")
    assert outcome.status == 2 and "Give --scaled or --no-scaled" in outcome.err


def test_a_flag_that_the_weights_contradict_is_obeyed_and_reported(shared, tmp_path):
    with pytest.warns(Mx2onnxWarning, match="scaled = yes .* contradicts"):
        bundle = mx2onnx.convert(shared / "as-trained/unscaled/model", tmp_path, scaled=True)
    assert mx2onnx.inspect(bundle).settings["scaled"] is True


def test_embeddings_that_were_not_scaled_are_noticed(demo_model, tmp_path):
    """These weights compute the demo's function with scale_embed off."""
    model = copy_without(demo_model, tmp_path / "model", "*.params")
    weights = dict(read_params(demo_model / "model.params"))
    table = weights["tgt_proj.weight"]
    weights |= {f"{side}_embed.0.weight": table * np.float32(8) for side in ("src", "tgt")}
    write_params(model / "model.params", weights)
    with pytest.raises(InputError, match=r"scale_embed turned off. Give `scale_embed=False`"):
        mx2onnx.convert(model, tmp_path / "bundle")
    bundle = mx2onnx.convert(model, tmp_path / "bundle", scale_embed=False)
    assert agreeing(bundle, ["forty-two"], ["zweiundvierzig"])


def test_a_model_that_ignores_its_source_does_not_win_by_being_sure():
    usual, other = (
        weight_evidence.Variant(True, True, True),
        weight_evidence.Variant(True, True, False),
    )
    varied = weight_evidence.Decoded([[n, n + 1] for n in range(9)], -2.0, [])
    assert weight_evidence._best({usual: varied, other: varied._replace(sureness=-1.0)}) == other
    assert (
        weight_evidence._best(
            {usual: varied, other: weight_evidence.Decoded([[1, 2]] * 9, -0.1, [])}
        )
        == usual
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["residual", "scale_embed"])
def test_a_setting_that_is_off_agrees_with_gluonnlp(tmp_path, name):
    save_transformer(tmp_path, tiny(**{name: False}), log=False)
    on, off = (
        mx2onnx.convert(tmp_path, tmp_path / str(value), heads=4, scaled=True, **{name: value})
        for value in (True, False)
    )
    assert mx2onnx.verify(off).passed
    scores = [mx2onnx.Translator(b, pretokenized=True).score(["a b"], ["c"]) for b in (on, off)]
    assert abs(scores[0][0].log_prob - scores[1][0].log_prob) > 0.01


def test_two_embeddings_need_two_vocabularies(tmp_path):
    save_transformer(tmp_path, tiny(share_embed=False))
    (tmp_path / "tgt.vocab").unlink()
    with pytest.raises(InputError, match="Name the target's with `tgt_vocab=`"):
        mx2onnx.convert(tmp_path, tmp_path / "out")
    assert mx2onnx.convert(tmp_path, tmp_path / "out", tgt_vocab=tmp_path / "src.vocab")


def test_the_log_gives_the_search_its_defaults(demo_model, demo_bundle, tmp_path):
    write_log(tmp_path, num_heads=4, scaled=True, beam_size=2, lp_alpha=1.5, lp_k=2)
    bundle = mx2onnx.convert(demo_model, tmp_path / "out", log=tmp_path / "train_transformer.log")
    assert "beam: 2 (config: train_transformer.log)" in said(bundle)
    (result,) = mx2onnx.Translator(bundle).translate(["twelve"])
    (plain,) = mx2onnx.Translator(demo_bundle).score(["twelve"], ["zwölf"])
    assert result.score == pytest.approx(plain.log_prob / ((2 + len(plain.ids)) / 3) ** 1.5, 1e-3)
    with pytest.raises(InputError, match="more than the beam of 2"):
        mx2onnx.Translator(bundle).translate(["twelve"], n_best=3)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([{"num_heads": 4, "num_units": 512}], "another model.*\n  num_units is 512 in the log"),
        ([{"scaled": True}, {"scaled": False}], "runs with scaled=True and with False"),
        ([{"num_heads": "many"}], "num_heads='many', which no training can have used"),
        ([{"task_name": "MRPC"}], "has no line with Namespace"),
    ],
)
def test_a_log_that_cannot_be_this_models_is_refused(demo_model, tmp_path, runs, message):
    for run in runs:
        write_log(tmp_path, **run)
    with pytest.raises(InputError, match=message):
        mx2onnx.convert(demo_model, tmp_path / "out", log=tmp_path / "train_transformer.log")


def test_of_several_runs_those_that_fit_the_weights_count(demo_model, tmp_path):
    model = copy_without(demo_model, tmp_path / "model")
    write_log(model, num_layers=6, scaled=False)
    write_log(model, num_layers=2, scaled=True)
    assert mx2onnx.inspect(mx2onnx.convert(model, tmp_path / "out")).settings["scaled"] is True


def test_nothing_in_a_log_is_evaluated(tmp_path):
    line = f"Namespace(a=open({str(tmp_path / 'made')!r}, 'w'), f=<function f at 0x7f>, n=-1)"
    (tmp_path / "log").write_bytes(b"\xff\xfc\n" + f"INFO:root:04:17:33 {line}\r".encode())
    assert read_runs(tmp_path / "log") == [{"a": None, "f": None, "n": -1}]
    assert not (tmp_path / "made").exists()


PARTS = [
    "Namespace(",
    ")",
    "a=",
    "1",
    "'",
    ", ",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    "\n",
    "\0",
    "**",
    "-",
]


@given(st.lists(st.sampled_from(PARTS)))
def test_any_log_is_read_or_refused(tmp_path, parts):
    (tmp_path / "log").write_text("Namespace(" + "".join(parts))
    try:
        assert all(isinstance(run, dict) for run in read_runs(tmp_path / "log"))
    except InputError as error:
        assert "cut short or damaged" in str(error)


def test_another_models_codes_are_reported(demo_model, demo_bundle, tmp_path):
    (tmp_path / "other.codes").write_text("#version: 0.2\nt h\nth e</w>\n")
    with pytest.warns(Mx2onnxWarning, match="seems to be another model's"):
        bundle = mx2onnx.convert(demo_model, tmp_path / "out", bpe=tmp_path / "other.codes")
    assert "bpe: other.codes (given: CONTRADICTED by the vocabulary)" in said(bundle)
    assert "bpe: bpe.codes (config)" in said(demo_bundle)


def test_codes_are_recovered_from_the_vocabulary(shared, tmp_path):
    data = shared / "multi30k"
    model = copy_without(data / "model", tmp_path / "model", "bpe.codes")
    bundle = mx2onnx.convert(model, tmp_path / "bundle")
    assert "bpe: learnt again (vocabulary)" in said(bundle)
    wanted = lines_of(data / "test2016.gluonnlp.de")
    assert agreeing(bundle, lines_of(data / "test2016.en"), wanted) >= 970


@pytest.mark.parametrize("order", [list, sorted])
def test_recovered_codes_keep_every_token_whole(demo_model, order):
    pieces = order(read_vocab(demo_model / "model.vocab").pieces)
    vocab = Vocab.of(pieces, {})
    segment = by_bpe_codes(codes_from_vocab.recover_codes(vocab))
    assert vocab.is_by_frequency == (order is list)
    assert all(segment(piece) == (piece,) for piece in pieces if not piece.endswith("@@"))


def test_a_stored_bundle_recovers_its_codes_once(demo_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    as_format_2(demo_copy)
    manifest = json.loads((demo_copy / "manifest.json").read_text())
    del manifest["files"]["bpe"]
    (demo_copy / "manifest.json").write_text(json.dumps(manifest))
    for _ in range(2):
        assert agreeing(demo_copy, ["Nineteen thousand and seven"], ["neunzehntausendsieben"])
        monkeypatch.setattr(codes_from_vocab, "recover_codes", None)
