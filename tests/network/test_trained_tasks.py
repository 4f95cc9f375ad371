"""Fine-tuned weights, converted without `heads=`, give known answers."""

import json
import shutil

import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.source.heads import shown_heads
from tests.network.trained import READER_EPSILON, save_trained_reader, save_trained_tagger

pytestmark = pytest.mark.network

FACTS = (
    "The café was opened in 1887 by Zoë  Müller, a baker from São Paulo. "
    "It seats forty-two guests and is famous for its lemon cake."
)
FILLER = "The weather that spring was mild, and the river stayed low for many weeks. "


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    save_trained_reader(folder)
    yield mx2onnx.convert(folder, folder / "bundle", epsilon=READER_EPSILON, max_length=384)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    save_trained_tagger(folder)
    yield mx2onnx.convert(folder, folder / "bundle", labels=folder / "labels.txt")
    shutil.rmtree(folder)


@pytest.mark.parametrize("model", ["reader", "tagger"])
def test_the_heads_are_read_and_the_graph_verifies(model, request):
    report = mx2onnx.verify(request.getfixturevalue(model))
    assert report.passed
    assert report.pieces[-1].name == "raw text"
    heads = Bundle.open(request.getfixturevalue(model)).manifest.stated()[0]
    assert (heads.name, heads.value, heads.origin) == ("heads", 12, "weights")


def test_heads_that_resemble_each_other():
    """Scored layer by layer alone, this model would seem to have 2."""
    weights = load_file(hf_hub_download("cross-encoder/ms-marco-MiniLM-L6-v2", "model.safetensors"))
    queries = [name for name in weights if name.endswith("query.weight")]
    assert shown_heads([(weights[q], weights[q.replace("query", "key")]) for q in queries]) == 12


def test_answers_are_spans_of_the_context_as_typed(reader, cli, tmp_path):
    known = {
        "Who opened the café?": "Zoë  Müller",
        "When was the café opened?": "1887",
        "Where was the baker from?": "São Paulo",
        "How many guests does it seat?": "forty-two",
    }
    lines = "".join(f"{question}\t{FACTS}\n" for question in known)
    (tmp_path / "text.tsv").write_text(lines, encoding="utf-8")
    out = cli("run", reader, "--text", tmp_path / "text.tsv", "--json").out
    assert list(map(json.loads, out.splitlines())) == [
        {"answer": text, "start": FACTS.index(text), "end": FACTS.index(text) + len(text)}
        for text in known.values()
    ]


@pytest.mark.parametrize("before", [0, 22, 45])
def test_an_answer_is_found_anywhere_in_a_long_context(reader, before):
    context = f"{FILLER * before}{FACTS} {FILLER * (45 - before)}"  # Over 700 tokens.
    (found,) = mx2onnx.answer(reader, f"When was the café opened?\t{context}")
    assert (found["answer"], found["start"]) == ("1887", context.index("1887"))


def entities(record):
    return [(each["word"], each["tag"]) for each in record["words"] if each["tag"] != "O"]


def test_entities_are_tagged_in_short_lines_and_in_long_ones(tagger):
    line = "Angela Merkel visited Microsoft in Zürich (Switzerland) last year."
    known = [
        ("Angela", "B-PER"),
        ("Merkel", "I-PER"),
        ("Microsoft", "B-ORG"),
        ("Zürich", "B-LOC"),
        ("(Switzerland)", "B-LOC"),
    ]
    short, long = mx2onnx.answer(tagger, [line, FILLER * 35 + line])
    assert [each["word"] for each in short["words"]] == line.split()
    assert entities(short) == entities(long) == known


def test_int8_gives_the_same_answer(reader):
    optimization = mx2onnx.optimize(reader, precision="int8")
    assert [report.problem for report in optimization.variants if report.problem] == []
    assert optimization.variants[0].rewrites["attention fused"] == 6
    (found,) = mx2onnx.answer(reader, f"When was the café opened?\t{FACTS}", "int8")
    assert found["answer"] == "1887"
