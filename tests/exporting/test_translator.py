import json

import numpy as np
import onnx
import onnxruntime
import pytest

import mx2onnx
from models.number_words import english, german
from mx2onnx.commands.export.translator_check import translate_batch
from mx2onnx.text import portable_codec, tokenizer_json
from mx2onnx.translation.graphs import search, standard
from mx2onnx.translation.model import TranslationModel
from tests.sockeyes import save_sockeye

pytestmark = pytest.mark.filterwarnings("ignore:Source .* reached the length limit")
NUMBERS = [7, 342, 19_007, 12, 888_888, 60]


@pytest.fixture(scope="module")
def exported(demo_bundle, tmp_path_factory):
    report = mx2onnx.export(demo_bundle, tmp_path_factory.mktemp("exported") / "numbers.onnx")
    assert report.passed, report
    return report.path


@pytest.fixture(scope="module")
def session(exported):
    return onnxruntime.InferenceSession(exported.read_bytes())


@pytest.fixture(scope="module")
def sources(demo_bundle):
    model = TranslationModel.of(mx2onnx.Bundle.open(demo_bundle))
    codec = model.codecs()[0]
    return [model.sources(codec, codec.tokens(english(number)))[0] for number in NUMBERS]


def texts(file, found):
    tokens = json.loads(file.with_suffix(".target.vocab.json").read_text())["idx_to_token"]
    return [" ".join(tokens[index] for index in ids).replace("@@ ", "") for ids, _ in found]


def assert_as_translator(file, bundle, sources, **options):
    found = translate_batch(onnxruntime.InferenceSession(file), sources)
    expected = mx2onnx.Translator(bundle).translate_ids(sources, **options)
    assert [ids for ids, _ in found] == [best.ids for best in expected]
    assert [score for _, score in found] == pytest.approx([b.score for b in expected], abs=1e-4)


def test_one_file_of_standard_operators_translates(exported, session, sources):
    sides = [f"{side}.{n}.json" for side in ("source", "target") for n in ("tokenizer", "vocab")]
    ends = ("bpe.codes", "onnx", *sides)
    assert sorted(path.name for path in exported.parent.iterdir()) == [f"numbers.{e}" for e in ends]
    onnx.checker.check_model(exported, full_check=True)
    model = onnx.load(exported)
    assert [opset.domain for opset in model.opset_import] == [""]
    assert len({weight.raw_data for weight in model.graph.initializer}) == len(
        model.graph.initializer
    )
    assert [(arg.name, arg.shape) for arg in (*session.get_inputs(), *session.get_outputs())] == [
        ("tokens", ["batch", "seq"]),
        ("valid_length", ["batch"]),
        ("ids", ["batch", "steps"]),
        ("lengths", ["batch"]),
        ("scores", ["batch"]),
    ]
    facts = session.get_modelmeta().custom_metadata_map
    assert (facts["beam"], facts["alpha"], facts["max_length"]) == ("4", "0.6", "200")
    assert texts(exported, translate_batch(session, sources)) == list(map(german, NUMBERS))


def tokenizer(file, side):
    return tokenizer_json.load(json.loads(file.with_suffix(f".{side}.tokenizer.json").read_bytes()))


def client(file, lines):
    source, target = tokenizer(file, "source"), tokenizer(file, "target")
    session = onnxruntime.InferenceSession(file)
    found = translate_batch(session, [source.encode(line).ids for line in lines])
    return [(target.decode(ids), pytest.approx(score, abs=1e-4)) for ids, score in found]


@pytest.mark.filterwarnings("ignore:The vocabulary lacks", "ignore:Line .* reached")
def test_the_tokenisers_go_from_raw_text_to_raw_text(exported, demo_bundle):
    lines = ["Forty-two", "", "twelve <eos>", " \t", "ninet sevent \u2603"]
    expected = mx2onnx.Translator(demo_bundle).translate(lines)
    assert client(exported, lines) == [(best.text, best.score) for best in expected]
    assert client(exported, ["", " "]) == [("", 0), ("", 0)]


def test_pieces_that_the_model_lacks_reach_it_as_unknown(exported, session, demo_bundle):
    vocab = TranslationModel.of(mx2onnx.Bundle.open(demo_bundle)).source_vocab
    size = tokenizer_json.size(
        json.loads(exported.with_suffix(".source.tokenizer.json").read_bytes())
    )
    unknown, eos = vocab.required_id("unknown"), vocab.required_id("eos")
    assert size > len(vocab)
    found = [translate_batch(session, [[each, eos]]) for each in (unknown, len(vocab), size - 1)]
    assert found[0] == found[1] == found[2]
    with pytest.raises(Exception, match="outside the vocabulary"):
        translate_batch(session, [[size, eos]])


@pytest.mark.filterwarnings("ignore:The vocabulary lacks", "ignore:Line .* reached")
@pytest.mark.parametrize("version", ["2.3.24", "1.18.106"])  # The older has no EOS in its source.
def test_sockeyes_tokenisers_take_what_translate_takes(tmp_path, version):
    folder, file = save_sockeye(tmp_path / "model", version), tmp_path / "s.onnx"
    bundle = mx2onnx.convert(folder, tmp_path / "bundle")
    report = mx2onnx.export(bundle, file)
    assert report.passed and any("tokenised as for training" in note for note in report.notes)
    lines = ["a@@ b | \u00fc", "", "c, ab"]
    expected = mx2onnx.Translator(bundle).translate(lines)
    assert client(file, lines) == [(best.text, best.score) for best in expected]
    assert client(file, [""]) == [("", 0)]


def test_the_report_counts_the_lines_that_a_client_gets_otherwise(demo_bundle, tmp_path):
    (text := tmp_path / "text").write_text("twelve\n\nOne. Two. Three.\n" + "one " * 600)
    report = mx2onnx.export(demo_bundle, tmp_path / "x.onnx", data=text, beam=1, max_length=20)
    said = "2 of 4 lines got what `translate` gives. It splits 1 of the others into sentences."
    assert (
        report.passed
        and f"From text to text, {said} The file refuses 1 as too long." in report.notes
    )


@pytest.mark.parametrize("rules", ["tokenising", "to_words"])
def test_a_wrong_tokeniser_is_not_kept(demo_bundle, tmp_path, monkeypatch, rules):
    monkeypatch.setattr(portable_codec, rules, lambda *_, **__: [])
    report = mx2onnx.export(demo_bundle, tmp_path / "x.onnx", beam=1, max_length=5)
    assert "the tokeniser differs" in report.problem and not list(tmp_path.iterdir())


def test_padding_may_hold_anything(session, sources):
    tokens = np.full((len(sources), 40), -7)
    for row, source in zip(tokens, sources, strict=True):
        row[: len(source)] = source
    inputs = {"tokens": tokens, "valid_length": np.array(list(map(len, sources)))}
    for ids, length, score, source in zip(*session.run(None, inputs), sources, strict=True):
        ((alone, its_score),) = translate_batch(session, [source])
        assert (ids[:length].tolist(), score) == (alone, pytest.approx(its_score, abs=1e-4))


@pytest.mark.parametrize(
    ("tokens", "valid_length", "message"),
    [
        ([[5, 3]], [0], "valid_length must be from 1"),
        ([[5, 3]], [3], "valid_length must be from 1"),
        ([[5, 3], [6, 3]], [2], "one number for each sentence"),
        ([[-1, 3]], [2], "outside the vocabulary"),
        ([[10_000, 3]], [2], "outside the vocabulary"),
        ([[5] * 600], [600], "can have at most"),
    ],
)
def test_the_file_refuses_what_it_would_get_wrong(session, tokens, valid_length, message):
    with pytest.raises(Exception, match=message):
        session.run(None, {"tokens": np.array(tokens), "valid_length": np.array(valid_length)})


def test_search_options_are_fixed_in_the_file(cli, demo_bundle, sources, tmp_path):
    flags = "--beam", 2, "--alpha", 1.5, "--max-length", 5, "--opset", 21
    outcome = cli("export", demo_bundle, "-o", tmp_path / "short.onnx", *flags)
    assert outcome.status == 0, outcome
    options = {"beam": 2, "alpha": 1.5, "max_length": 5}
    assert_as_translator(tmp_path / "short.onnx", demo_bundle, sources, **options)


def test_int8_is_smaller_and_translates(demo_bundle, exported, sources, tmp_path):
    (tmp_path / "text").write_text("\ufefftwelve\r\n\r\nsixty\r\n", "utf-8")
    file = tmp_path / "int8.onnx"
    report = mx2onnx.export(demo_bundle, file, precision="int8", data=tmp_path / "text")
    assert report.passed and any("of 18 sentences" in note for note in report.notes)
    assert file.stat().st_size < 0.6 * exported.stat().st_size
    assert [opset.domain for opset in onnx.load(file).opset_import] == [""]
    found = translate_batch(onnxruntime.InferenceSession(file), sources)
    assert texts(file, found) == list(map(german, NUMBERS))


def test_sockeye_with_factors_and_a_beam_wider_than_its_vocabulary(tmp_path):
    folder = save_sockeye(tmp_path / "model", factors=True, decoder="ssru_transformer")
    bundle, file = mx2onnx.convert(folder, tmp_path / "bundle"), tmp_path / "s.onnx"
    (tmp_path / "s.source.tokenizer.json").write_text("of another model")
    report = mx2onnx.export(bundle, file, beam=14)
    assert report.passed and any("no tokenizer.json for the source" in n for n in report.notes)
    assert "s.source.tokenizer.json is not from this bundle. Do not use it." in report.notes
    assert (tmp_path / "s.factor1.vocab.json").is_file()
    rng = np.random.default_rng(1)
    sources = [[*rng.integers(4, [11, 6], (n, 2)).tolist(), [3, 3]] for n in (5, 1, 7, 2, 3)]
    assert_as_translator(file, bundle, sources, beam=14)


@pytest.mark.parametrize(("version", "empty"), [("2.3.24", [[3, 3]]), ("1.18.106", [])])
def test_an_empty_source_with_factors_gets_an_empty_translation(tmp_path, version, empty):
    folder, file = save_sockeye(tmp_path / "model", version, factors=True), tmp_path / "s.onnx"
    assert mx2onnx.export(mx2onnx.convert(folder, tmp_path / "bundle"), file, beam=2).passed
    inputs = {"tokens": [[[4, 4], [3, 3]], [*empty, [-1, -1], [-1, -1]][:2]]}
    inputs["valid_length"] = [2, len(empty)]
    _, lengths, scores = onnxruntime.InferenceSession(file).run(None, inputs)
    assert (lengths[1], scores[1]) == (0, 0) and scores[0] < 0


def _with_mixed_up_caches(advance):
    def broken(self, *arguments):
        beams = advance(self, *arguments)
        return beams._replace(rows=beams.rows * 0)

    return broken


def _with_large_scales(quantize):
    return lambda matrix: (quantize(matrix)[0], 2 * quantize(matrix)[1])


@pytest.mark.parametrize(
    ("precision", "owner", "name", "fault"),
    [
        ("float32", search._Search, "_advance", _with_mixed_up_caches),
        ("int8", standard, "quantize_pairs", _with_large_scales),
    ],
)
def test_a_wrong_file_is_not_kept(
    cli, demo_bundle, tmp_path, monkeypatch, precision, owner, name, fault
):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    (file := tmp_path / "old.onnx").write_text("the last export")
    flags = "--force", "--precision", precision, "--max-length", 20
    outcome = cli("export", demo_bundle, "-o", file, *flags)
    assert outcome.status == 1 and "FAILED" in outcome.out + outcome.err
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "the last export"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--precision", "float16"], "--precision must be float32 or int8"),
        (["--opset", 13], "--opset must be from 18"),
        (["--beam", 0], "--beam must be at least 1"),
        (["--max-length", 10**9], "at most 10,000"),
        (["--input", "tokens[1,8]"], "for one piece"),
        (["--piece", "encoder", "--beam", 2], "--beam is for a whole translator"),
        (["--data", "absent.txt"], "absent.txt"),
    ],
)
def test_bad_options_write_nothing(cli, demo_bundle, tmp_path, flags, message):
    outcome = cli("export", demo_bundle, "-o", tmp_path / "x.onnx", *flags)
    assert outcome.status == 2 and message in " ".join(outcome.err.split()), outcome
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.bpe.codes", "x.target.tokenizer.json"])
def test_a_file_in_the_way_of_a_side_file_stays(cli, demo_bundle, tmp_path, name):
    (codes := tmp_path / name).write_text("mine")
    outcome = cli("export", demo_bundle, "-o", tmp_path / "x.onnx")
    assert outcome.status == 2 and name in outcome.err and "--force" in outcome.err
    assert list(tmp_path.iterdir()) == [codes] and codes.read_text() == "mine"
