"""Messages name arguments as their reader would type them, and only those that exist."""

import ast
import pickle
import re
from pathlib import Path

import pytest
import typer

import mx2onnx
from mx2onnx.cli import app
from mx2onnx.errors import Give, InputError, argument, arguments, call, naming_flags_of

SOURCES = [ast.parse(p.read_text("utf-8")) for p in Path(mx2onnx.__file__).parent.rglob("*.py")]
NODES = [node for source in SOURCES for node in ast.walk(source)]
FLAGS = {
    name: {flag for option in command.get_params(typer.Context(command)) for flag in option.opts}
    for name, command in typer.main.get_command(app).commands.items()
}


def named_arguments():
    for node in NODES:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("argument", "Give"):
            name = node.args[0] if node.args else None
            if isinstance(name, ast.Constant):
                to = [each.value.value for each in node.keywords if each.arg == "to"]
                yield Give(name.value, None, *to)


def test_every_argument_in_a_message_is_a_flag_of_its_command():
    named, every = list(named_arguments()), set().union(*FLAGS.values())
    assert Give("heads") in named
    only_python = {each.name for each in named if each.flags()[0] not in FLAGS.get(each.to, every)}
    assert only_python == {"options", "window"}


def test_no_message_spells_an_argument_by_hand():
    docstrings = {node.value for node in NODES if isinstance(node, ast.Expr)}
    constants = (n for n in NODES if isinstance(n, ast.Constant) and n not in docstrings)
    assert [n.value for n in constants if re.search(r"`[a-z_]+[=(]", str(n.value))] == []


@pytest.mark.parametrize(
    ("message", "python", "flags"),
    [
        (lambda: argument("tgt_vocab"), "`tgt_vocab=`", "--tgt-vocab"),
        (lambda: argument("output"), "`output=`", "-o"),
        (lambda: argument("force", True), "`force=True`", "--force"),
        (lambda: argument("scaled", False), "`scaled=False`", "--no-scaled"),
        (lambda: argument("mean", 0), "`mean=0`", "--mean 0"),
        (
            lambda: arguments(activation="relu", epsilon=1e-5),
            "`activation='relu', epsilon=1e-05`",
            "--activation relu --epsilon 1e-05",
        ),
        (
            lambda: argument("inputs", ["a[1]", "b"]),
            "`inputs=['a[1]', 'b']`",
            "--input 'a[1]' --input b",
        ),
        (lambda: argument("log", to="convert"), "`log=`", "--log"),
        (lambda: argument("inputs", to="verify"), "`inputs=`", "`verify --inputs`"),
        (
            lambda: call("verify", "my model", inputs="X.npz"),
            "`verify('my model', inputs='X.npz')`",
            "`mx2onnx verify 'my model' --inputs X.npz`",
        ),
    ],
)
def test_an_argument_is_spelled_for_its_reader(message, python, flags):
    with naming_flags_of("convert"):
        assert message() == flags
    assert message() == python


def test_a_path_that_looks_like_an_argument_stays_as_it_is(cli, tmp_path):
    path = tmp_path / "a `force=True` b"
    assert str(path) in cli("translate", path).err


def test_remedies_cross_processes():
    error = pickle.loads(pickle.dumps(InputError("no heads", Give("heads", 4))))
    assert (str(error), error.remedies) == ("no heads", (Give("heads", 4),))
