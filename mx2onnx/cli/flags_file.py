"""The file that gives `migrate` flags for single models. `convert`'s own parser reads them."""

import argparse
import itertools
import shlex
from pathlib import Path
from typing import Any

import typer

from mx2onnx.cli.convert import convert
from mx2onnx.cli.family_flags import WithFamilyFlags
from mx2onnx.errors import InputError, listing

_DECIDED_BY_MIGRATE = {"output", "force", "verify", "require_proof", "json"}
_TYPOGRAPHIC = "\u2018\u2019\u201c\u201d\u2013\u2014"


def read_flags(path: Path) -> dict[str, dict[str, Any]]:
    """Each line is a model's path, and then flags as in a shell."""
    from mx2onnx.files.reading import read_text

    lines = read_text(path, "a file of flags").splitlines()
    options: dict[str, dict[str, Any]] = {}
    problems, command = [], _convert_command()
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        try:
            name, *words = _words(line)
            options[name] = options.pop(name, {}) | _keywords(words, command)
        except (ValueError, argparse.ArgumentError) as error:
            problems.append(f"line {number}: {error}")
    if problems:
        raise InputError(
            f"cannot read the flags in {path}{listing(problems)}A line is a model's path, in "
            "quotes if it has spaces, and then flags of `convert`, such as: en-de --heads 8"
        )
    return options


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    # A node may be called fwd#2, and Windows' paths have backslashes.
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    words = [next(lexer), *itertools.takewhile(lambda word: not word.startswith("#"), lexer)]
    if odd := [word for word in words[1:] if word.startswith(tuple(_TYPOGRAPHIC))]:
        raise ValueError(f"{odd[0]} starts with a typographic quote or dash. Type a plain one.")
    return words


def _convert_command() -> Any:
    app = typer.Typer(add_completion=False)
    app.command(cls=WithFamilyFlags, add_help_option=False)(convert)
    command = typer.main.get_command(app)
    for parameter in command.params:
        parameter.required, parameter.callback = False, None  # A plugin runs with its model only.
    return command


def _keywords(words: list[str], command: Any) -> dict[str, Any]:
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    own.add_argument("--skip", nargs="?", const=True)
    for flag in ("--inputs", "--outputs", "--rtol"):
        own.add_argument(flag, type=float if flag == "--rtol" else str)
    own.add_argument("--expect", nargs=2)
    found, rest = own.parse_known_args(words)
    checks = {name: value for name, value in vars(found).items() if value is not None}
    keywords = {"skip": checks.pop("skip") or True} if "skip" in checks else {}
    try:
        context = command.make_context("convert", rest)
    except Exception as error:  # typer does not export the class of its usage errors.
        raise ValueError(getattr(error, "format_message", error.__str__)()) from None
    given = [p for p in command.params if context.get_parameter_source(p.name).name != "DEFAULT"]
    if decided := [p.opts[0] for p in given if p.name in _DECIDED_BY_MIGRATE]:
        raise ValueError(f"{decided[0]} cannot be given for one model.")
    values = {p.name: context.params[p.name] for p in given}
    lists = {name: list(value) for name, value in values.items() if isinstance(value, tuple)}
    return keywords | values | lists | ({"verify": checks} if checks else {})
