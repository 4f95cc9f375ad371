import json
import sys

import pytest

import mx2onnx

LINES = "three hundred and forty-two\n\ntwelve\n"
GERMAN = "dreihundertzweiundvierzig\n\nzwölf\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_file_to_file_shows_progress_only_on_a_terminal(
    cli, demo_bundle, tmp_path, monkeypatch, terminal
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    (tmp_path / "in").write_text(LINES)
    outcome = cli("translate", demo_bundle, "-i", tmp_path / "in", "-o", tmp_path / "out")
    assert (outcome.status, outcome.out) == (0, "")
    assert (tmp_path / "out").read_text("utf-8") == GERMAN
    assert "3/3" in outcome.err if terminal else outcome.err == ""


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode(),
        LINES.rstrip().encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode("utf-16"),
        LINES.replace(" and ", "\u2028and\x0c").encode(),
        LINES.replace("\n", "\r").encode(),
    ],
)
def test_text_as_people_save_it(cli, demo_bundle, saved):
    outcome = cli("translate", demo_bundle, stdin=saved)
    assert (outcome.status, outcome.out, outcome.err) == (0, GERMAN, "")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_must_be_named(cli, demo_bundle, tmp_path, encoding):
    (tmp_path / "in").write_text(LINES.replace(" and", "\u00a0and"), encoding)
    (tmp_path / "out").write_text("kept")
    command = ["translate", demo_bundle, "-i", tmp_path / "in", "-o", tmp_path / "out"]
    refused = cli(*command)
    assert (refused.status, (tmp_path / "out").read_text()) == (2, "kept")
    assert "--encoding" in refused.err
    assert cli(*command, "--encoding", encoding).status == 0
    assert (tmp_path / "out").read_text("utf-8") == GERMAN


def test_input_is_never_overwritten(cli, demo_bundle, tmp_path):
    (tmp_path / "in").write_text(LINES)
    assert cli("translate", demo_bundle, "-i", tmp_path / "in", "-o", tmp_path / "in").status == 2
    assert (tmp_path / "in").read_text() == LINES


def test_truncation_and_splitting_are_warned_of(cli, demo_bundle):
    outcome = cli("translate", demo_bundle, "--max-length", 1, stdin=LINES.encode())
    assert "Line 1 reached the length limit" in outcome.err
    outcome = cli("translate", demo_bundle, "--no-split", stdin=b"ten . " * 200)
    assert "translated in 200 parts" in outcome.err
    assert outcome.out.count("\n") == 1


def test_unknown_characters_get_one_warning(cli, demo_bundle):
    outcome = cli("translate", demo_bundle, stdin="ten ☃\nten\n☃ ten ☃\n".encode())
    assert outcome.err.count("warning") == 1
    assert "lacks 3 tokens of the text (lines 1, 3)" in outcome.err


def test_a_huge_beam_is_refused(cli, demo_bundle):
    outcome = cli("translate", demo_bundle, "--beam", 100_000, stdin=b"ten\n")
    assert (outcome.status, outcome.out) == (2, "")
    assert "--beam 100000 is over the limit of 1,024" in outcome.err


def test_json_has_one_object_for_each_line(cli, demo_bundle):
    outcome = cli("translate", demo_bundle, "--json", stdin=LINES.encode())
    records = list(map(json.loads, outcome.out.splitlines()))
    results = mx2onnx.Translator(demo_bundle).translate(LINES.splitlines())
    assert [record["text"] for record in records] == GERMAN.splitlines()
    assert records == [
        {
            "text": result.text,
            "score": result.score,
            "truncated": False,
            "alternatives": [{"text": result.text, "ids": result.ids, "score": result.score}],
        }
        for result in results
    ]
