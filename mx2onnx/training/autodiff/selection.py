"""Choosing the weights to train."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from mx2onnx.errors import InputError, argument, listing
from mx2onnx.graph.training_marks import FIXED
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.backward import backpropagate, is_float
from mx2onnx.training.autodiff.tape import Tape

_POSITION_TABLE = re.compile(r"(^|[._/])(pos(ition(al)?)?_?(weight|emb|enc|table)|wpe\b|pe$)")
_STATISTIC = re.compile(r"(moving|running)_(mean|var|avg)")


def trained_gradients(
    g: Tape, seeds: Mapping[Value, Value], train: Sequence[str] | None, inputs: Sequence[Value] = ()
) -> dict[Value, Value]:
    """The gradients of the chosen weights, then of `inputs`. `train` has globs, or is None."""
    train = [train] if isinstance(train, str) else train
    floats = {name: value for name, value in g.weights.items() if is_float(value)}
    matches = {glob: _matching(floats, glob) for glob in train or ()}
    if train is None:
        chosen = {name for name, value in floats.items() if not _is_fixed(name, value)}
    else:
        chosen = {name for names in matches.values() for name in names}
    weights = [value for name, value in floats.items() if name in chosen]
    gradients = backpropagate(g, seeds, [*weights, *inputs])
    for glob, names in matches.items():
        if not any(floats[name] in gradients for name in names):
            raise InputError(
                f"{argument('train', glob)} matches no weight that an output depends on."
            )
    if not gradients and not inputs:
        raise InputError("the graph has no trainable weight that an output depends on.")
    return gradients


def _matching(weights: Mapping[str, Value], glob: str) -> list[str]:
    """A glob takes fixed weights only if it matches nothing else."""
    names = [name for name in weights if name == glob or fnmatchcase(name, glob)]
    if not names:
        raise InputError(
            f"{argument('train', glob)} matches none of the weights:{listing(weights)}".rstrip()
        )
    return [name for name in names if not _is_fixed(name, weights[name])] or names


def _is_fixed(name: str, value: Value) -> bool:
    """A constant, a position table, a running statistic, or a scalar, which is seldom a weight."""
    normalises = (node.op_type == "BatchNormalization" and i > 2 for node, i in value.uses())
    named = _POSITION_TABLE.search(name.lower()) or _STATISTIC.search(name)
    return value.doc_string == FIXED or bool(named) or value.rank == 0 or any(normalises)
