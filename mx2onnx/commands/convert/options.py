"""Reading the keywords of `convert`, which the families declare."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.errors import InputError, argument
from mx2onnx.families.base import Family
from mx2onnx.families.options import (
    MODEL_OPTIONS,
    ZOO_OPTIONS,
    Option,
    Options,
    every_option,
)
from mx2onnx.files.paths import user_path


def options_from(given: Mapping[str, Any]) -> Options:
    """From keywords of `convert`. Their values are checked once the family is known."""
    declared = every_option()
    values = {name: option.default for name, option in declared.items()} | dict(MODEL_OPTIONS)
    for name, value in given.items():
        if name not in values:
            raise TypeError(f"convert() got an unexpected keyword argument {name!r}")
        if name in ("inputs", "cut_at"):
            values[name] = (value,) if isinstance(value, str) else tuple(value)
        elif value is not None:
            is_path = name == "params" or (name in declared and declared[name].kind is Path)
            values[name] = user_path(value) if is_path else value
    return Options(**values)


def checked_options(options: Options, family: Family, *, from_zoo: bool) -> Options:
    """An option that would be ignored is an error: the user expects something of it."""
    declared = every_option() | {o.name: o for o in family.options if isinstance(o, Option)}
    defaults = dict(MODEL_OPTIONS) | {name: option.default for name, option in declared.items()}
    given = {name: v for name in defaults if (v := getattr(options, name)) is not defaults[name]}
    taken = {each.name if isinstance(each, Option) else each for each in family.options}
    if not from_zoo:
        taken -= {option.name for option in ZOO_OPTIONS}
    if idle := [
        argument(name, value if isinstance(value, bool) else None)
        for name, value in given.items()
        if name not in taken and value != defaults[name]
    ]:
        origin = "the zoo" if from_zoo else "files"
        raise InputError(
            f"{', '.join(idle)} cannot be used with a {family.name} model from {origin}."
        )
    if options.random_weights and options.params:
        raise InputError(
            f"{argument('random_weights', True)} and {argument('params')} contradict each other. "
            "Give one."
        )
    return options.replace(**{n: declared[n].checked(v) for n, v in given.items() if n in declared})
