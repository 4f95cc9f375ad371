import shlex
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mx2onnx import Give
from mx2onnx.cli.flags_file import read_flags
from mx2onnx.commands.migrate.advice import abridged, next_step
from mx2onnx.commands.migrate.convert_one import Outcome
from mx2onnx.commands.migrate.nearby_code import block_files
from mx2onnx.errors import InputError

TEXT = r"""# Translators
'en de' --heads 8 --no-scaled   # as trained
net --input 'data[batch,3]' --input=mask --cut-at fwd#2 --plugin C:\ops\mine.py

best.params resnet18_v1 --inputs x.npz --outputs y.npz --rtol 1e-3 --bgr
old/* --skip
'en de' --heads 4
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_become_keywords(tmp_path, encoding):
    (path := tmp_path / "flags.txt").write_text(TEXT, encoding, newline="\r\n")
    assert read_flags(path) == {
        "en de": {"heads": 4, "scaled": False},
        "net": {
            "inputs": ["data[batch,3]", "mask"],
            "cut_at": ["fwd#2"],
            "plugins": [r"C:\ops\mine.py"],
        },
        "best.params": {
            "model": "resnet18_v1",
            "bgr": True,
            "verify": {"inputs": "x.npz", "outputs": "y.npz", "rtol": 1e-3},
        },
        "old/*": {"skip": True},
    }


def test_every_bad_line_is_named(tmp_path):
    lines = {
        "a --haeds 4": "--haeds",
        "a --heads four": "--heads",
        "a --no-verify": "cannot be given for one model",
        "a --input 'data": "No closing quotation",
        "a --rtol": "--rtol",
        "a \u2013heads 4": "typographic",
        "a --help": "--help",
    }
    (path := tmp_path / "flags.txt").write_text("\n".join(lines), "utf-8")
    with pytest.raises(InputError) as caught:
        read_flags(path)
    said = str(caught.value).splitlines()[1:-1]
    for number, (line, expected) in enumerate(zip(said, lines.values(), strict=True), 1):
        assert f"line {number}: " in line and expected in line


@given(st.text(" '\"\\#-*$aé", min_size=1, max_size=8))
def test_the_advised_line_reads_back_for_any_name(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("flags") / "flags.txt"
    step = next_step(Outcome("refused", "It is damaged."), name, None, {})
    path.write_text(step.partition("\n")[2], "utf-8")
    assert read_flags(path) == {name: {"skip": True}}


@pytest.mark.parametrize(
    ("remedies", "options", "line"),
    [
        ([Give("heads"), Give("scaled")], {}, "m --heads N --scaled  # or --no-scaled"),
        ([Give("vocab")], {"heads": 4}, "m --vocab FILE"),
        ([Give("cut_at", ["fc"])], {}, "m --cut-at fc"),
        ([Give("inputs", ["a[DIMS]", "b"])], {}, "m --input 'a[DIMS]' --input b"),
        ([Give("block")], {}, "m --block FILE.py:FUNCTION"),
        ([Give("heads")], {"heads": 4}, ""),
        ([Give("data", to="optimize")], {}, "m --skip"),
        ([], {}, "m --skip"),
    ],
)
def test_a_refusal_gets_its_line(remedies, options, line):
    outcome = Outcome("refused", "A path with `heads=`.", remedies=list(map(asdict, remedies)))
    assert next_step(outcome, "m", None, options).partition("\n")[2] == line


def test_translations_to_expect(tmp_path):
    (path := tmp_path / "flags").write_text("m --expect a.en a.de --heads 4")
    options = read_flags(path)["m"]
    assert options == {"heads": 4, "verify": {"expect": ["a.en", "a.de"]}}
    step = next_step(Outcome("failed", by_own_arrays=True), "m", Path("b"), options)
    assert step.endswith("\nmx2onnx verify b --expect a.en a.de")


def test_a_failure_gets_the_command_that_shows_it(tmp_path):
    options = {"plugins": ["p.py"], "verify": {"inputs": "x.npz", "outputs": "y.npz"}}
    commands = [
        shlex.split(next_step(outcome, "m", tmp_path, options).partition("\n")[2])[3:]
        for outcome in (Outcome("failed"), Outcome("failed", by_own_arrays=True))
    ]
    assert commands == [
        ["--plugin", "p.py", "--layers"],
        ["--inputs", "x.npz", "--outputs", "y.npz", "--plugin", "p.py"],
    ]


def test_a_long_reason_keeps_its_advice():
    lines = abridged("\n".join(["wrong", *["  missing"] * 200, "advice"])).splitlines()
    assert (len(lines), lines[0], lines[-1]) == (15, "wrong", "advice")
    assert "188 more lines" in lines[10]


def test_python_near_the_weights_is_advised_and_not_run(tmp_path):
    (weights := tmp_path / "repo" / "saved" / "best.params").parent.mkdir(parents=True)
    (weights.parent / "plot.py").write_text("import matplotlib")
    (tmp_path / "repo" / "train.py").write_text("import mxnet\nraise SystemExit")
    assert block_files(weights, weights.parent) == []
    assert block_files(weights, tmp_path) == [tmp_path / "repo" / "train.py"]
    (net := tmp_path / "repo" / "my net.py").write_text(
        "from mxnet.gluon import nn\nraise SystemExit\nclass Net(\n    nn.Block): ..."
    )
    outcome = Outcome("refused", remedies=[asdict(Give("block"))])
    advice, line = next_step(outcome, "m", None, {}, block_files(weights, tmp_path)).split("\n")
    assert "my net.py, which was not run" in advice
    assert shlex.split(line) == ["m", "--block", f"{net}:FUNCTION", "--input", "NAME:DTYPE[DIMS]"]
