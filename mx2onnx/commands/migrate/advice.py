"""The next step for a model, in terms of the command."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mx2onnx.commands.migrate.convert_one import Outcome
from mx2onnx.errors import Give, first_few
from mx2onnx.families.options import every_option
from mx2onnx.parity.evidence import verify_command

_IN_THE_FILE = "in the file that you give to --flags, and run again"
_STOPPED = {
    "time": "Run again with a higher --time-limit.",
    "memory": "Run again with a higher --memory-limit. If you gave none, fewer --jobs raise it.",
    "crash": "If the system killed it for lack of memory, run again with fewer --jobs. Otherwise "
    "give it alone to `mx2onnx convert`, with its flags, to see the whole error.",
}

_PLACEHOLDERS = {
    "block": "FILE.py:FUNCTION",
    "classes": "N",
    "cut_at": "NODE",
    "inputs": "'NAME:DTYPE[DIMS]'",
    "opset": "N",
    "params": "FILE",
}


def next_step(
    outcome: Outcome,
    name: str,
    bundle: Path | None,
    options: Mapping[str, Any],
    code: Sequence[Path] = (),
) -> str:
    """`code` is the Python near the model that may build its block."""
    line = shlex.quote(name if name.isprintable() else _pattern(name))
    if outcome.verdict == "passed":
        check = "Check the assumptions against the original, since no comparison can."
        return check if outcome.assumptions else "None: the bundle is ready to use."
    if outcome.verdict == "failed":
        return _after_failure(bundle, options, outcome.by_own_arrays)
    if outcome.stopped:
        return _STOPPED[outcome.stopped]
    remedies = [Give(**each) for each in outcome.remedies]
    if outcome.verdict == "not proved":
        if not (arrays := [each for each in remedies if each.name in ("inputs", "outputs")]):
            return "Install or mend what the reason names, and run again."
        outputs = ", and the old system's outputs for them" if len(arrays) > 1 else ""
        return (
            f"Save real inputs{outputs}. Put them on this model's line {_IN_THE_FILE}:\n"
            f"{line} {_typed(arrays)}"
        )
    remedies = [each for each in remedies if each.to in (None, "convert")]
    if not remedies:
        return (
            "Do what the reason says, and put any new model that comes of it in the folder. "
            f"To leave this one out, put this line {_IN_THE_FILE}:\n{line} --skip"
        )
    if all(remedy.name in options and remedy.value is None for remedy in remedies):
        return f"Correct this model's line as the reason says, {_IN_THE_FILE}."
    if code and "block" not in options:
        block = Give("block", f"{code[0] if len(code) == 1 else 'FILE.py'}:FUNCTION")
        return (
            f"Its network may be in {first_few([path.name for path in code])}, which was not run. "
            "If you trust that code, name a function in it that takes no arguments and returns the "
            f"block, and each of its inputs. Put them on this model's line {_IN_THE_FILE}:\n"
            f"{line} {_typed([block, Give('inputs')])}"
        )
    step = f"Put what the reason asks for on this model's line {_IN_THE_FILE}"
    if remedies[0].name == "block":
        step += ". A zoo's name or a symbol's path goes in place of the flag"
    elif outcome.missing_operators and Give("cut_at") in remedies:
        step += ". This converts a part. For the whole, give --plugin FILE.py"
    return f"{step}:\n{line} {_typed(remedies)}"


def _typed(remedies: list[Give]) -> str:
    """With a word in capitals where the user has to fill in a value."""
    placeholders = {name: each.placeholder for name, each in every_option().items()} | _PLACEHOLDERS
    words, opposites = [], []
    for remedy in remedies:
        words.append(shlex.join(remedy.flags()))
        if remedy.value is None and (placeholder := placeholders[remedy.name]):
            words.append(placeholder)
        elif remedy.value is None:
            opposites += Give(remedy.name, False).flags()
    return " ".join(words) + (f"  # or {' '.join(opposites)}" if opposites else "")


def _after_failure(bundle: Path | None, options: Mapping[str, Any], by_own_arrays: bool) -> str:
    checks = {k: v for k, v in options.get("verify", {}).items() if by_own_arrays or k == "rtol"}
    more = [word for plugin in options.get("plugins", ()) for word in ("--plugin", plugin)]
    if "expect" in checks:
        step = "Check the model's settings against the old system's. This shows the differences"
    elif "outputs" in checks:
        step = "Check that your outputs are those of your inputs. This shows the differences"
    else:
        step, more = "Find the node at fault", [*more, "--layers"]
    return f"Do not use the bundle. {step}:\n{verify_command(bundle, checks, *more)}"


def abridged(reason: str, limit: int = 14) -> str:
    """A long list loses its middle, since the advice comes last."""
    lines = reason.split("\n")
    if (extra := len(lines) - limit) > 1:
        lines[limit - 4 : -4] = [f"  ... and {extra} more lines, which report.json has"]
    return "\n".join(lines)


def _pattern(name: str) -> str:
    """What cannot be typed is left open."""
    return "".join(each if each.isprintable() and each != "[" else "?" for each in name)
