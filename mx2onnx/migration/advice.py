"""The next step for a model, in terms of the command."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.cli.flags import as_flags
from mx2onnx.migration.attempt import Outcome

_IN_THE_FILE = "in the file that you give to --flags, and run again"
_STOPPED = {
    "time": "Run again with a higher --time-limit.",
    "memory": "Run again with a higher --memory-limit. If you gave none, fewer --jobs raise it.",
    "crash": "If the system killed it for lack of memory, run again with fewer --jobs. Otherwise "
    "give it alone to `mx2onnx convert`, with its flags, to see the whole error.",
}
# What a flag takes, unless that is a file.
_VALUES = {
    "activation": "NAME",
    "block": "FILE.py:FUNCTION",
    "classes": "N",
    "cut_at": "NODE",
    "dataset": "NAME",
    "doc_stride": "N",
    "epsilon": "NUMBER",
    "filter": "NAME",
    "heads": "N",
    "inputs": "'NAME:DTYPE[DIMS]'",
    "max_answer_length": "N",
    "max_length": "N",
    "max_query_length": "N",
    "mean": "R,G,B",
    "null_threshold": "NUMBER",
    "opset": "N",
    "resize": "MODE",
    "size": "H,W",
    "squad_version": "N",
    "src_lang": "CODE",
    "std": "R,G,B",
    "tgt_lang": "CODE",
    "token_dtype": "TYPE",
}
_SWITCHES = (
    "bgr",
    "lowercase",
    "residual",
    "scale_embed",
    "scaled",
    "split_hyphens",
    "strip_accents",
)
_OF_THE_RUN = ("force", "jobs", "memory_limit", "output", "time_limit")


def next_step(outcome: Outcome, name: str, bundle: Path | None, options: Mapping[str, Any]) -> str:
    line = shlex.quote(name if name.isprintable() else _pattern(name))
    if outcome.verdict == "passed":
        check = "Check the assumptions against the original, since no comparison can."
        return check if outcome.assumptions else "None: the bundle is ready to use."
    if outcome.verdict == "failed":
        return _after_failure(bundle, options, outcome.by_own_arrays)
    if outcome.stopped:
        return _STOPPED[outcome.stopped]
    if outcome.verdict == "not proved":
        return (
            "Save real inputs and the old system's outputs for them. Name both on this model's "
            f"line {_IN_THE_FILE}:\n{line} --inputs X.npz --outputs Y.npz"
        )
    reason = outcome.reason or ""
    named = dict(re.findall(r"`([a-z_]+)=([^`]*)`", reason))
    named = {key: value for key, value in named.items() if key not in _OF_THE_RUN}
    if listed := re.search(r"^\s+(--[a-z].*)$", as_flags(reason), re.MULTILINE):
        advised = listed[1]
    elif not named:
        return (
            "Do what the reason says, and put any new model that comes of it in the folder. "
            f"To leave this one out, put this line {_IN_THE_FILE}:\n{line} --skip"
        )
    elif (key := "block" if "block" in named else next(iter(named))) in options:
        return f"Correct this model's line as the reason says, {_IN_THE_FILE}."
    elif named[key] and key != "block":
        advised = as_flags(f"`{key}={named[key]}`")
    elif key in _SWITCHES:
        on, off = (as_flags(f"`{key}={value}`") for value in (True, False))
        advised = f"{on}  # or {off}"
    else:
        advised = f"{as_flags(f'`{key}=`')} {_VALUES.get(key, 'FILE')}"
    step = f"Put what the reason asks for on this model's line {_IN_THE_FILE}"
    if advised.startswith("--block"):
        step += ". A zoo's name or a symbol's path goes in place of the flag"
    elif outcome.missing_operators and advised == "--cut-at NODE":
        step += ". This converts a part. For the whole, give --plugin FILE.py"
    return f"{step}:\n{line} {advised}"


def _after_failure(bundle: Path | None, options: Mapping[str, Any], by_own_arrays: bool) -> str:
    checks = {k: v for k, v in options.get("verify", {}).items() if by_own_arrays or k == "rtol"}
    words = ["mx2onnx", "verify", bundle]
    for key, value in checks.items():
        typed = ",".join(map(str, value)) if isinstance(value, list) else value
        words += [f"--{key}"] * value if isinstance(value, bool) else [f"--{key}", typed]
    words += [word for plugin in options.get("plugins", ()) for word in ("--plugin", plugin)]
    if "outputs" in checks:
        step = "Check that your outputs are those of your inputs. This shows the differences"
    else:
        step, words = "Find the node at fault", [*words, "--layers"]
    return f"Do not use the bundle. {step}:\n{shlex.join(map(str, words))}"


def abridged(reason: str, limit: int = 14) -> str:
    """A long list loses its middle, since the advice comes last."""
    lines = reason.split("\n")
    if (extra := len(lines) - limit) > 1:
        lines[limit - 4 : -4] = [f"  ... and {extra} more lines, which report.json has"]
    return "\n".join(lines)


def _pattern(name: str) -> str:
    """What cannot be typed is left open."""
    return "".join(each if each.isprintable() and each != "[" else "?" for each in name)
