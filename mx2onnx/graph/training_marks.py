"""Instructions for training that ONNX has no operator for, kept in doc strings."""

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value

_GRADIENT_SCALE = "mx2onnx: multiply the gradient by "
_SLOPE = "mx2onnx: differentiate as this function of the second input: "
FIXED = "mx2onnx: not trained"  # The doc string of a weight that MXNet never updates.


def scale_gradient(g: Builder, value: Value, scale: float) -> Value:
    """An Identity whose doc string tells its gradient rule to scale, or with 0 to stop."""
    return _noted(g.Identity(value), f"{_GRADIENT_SCALE}{scale!r}")


def gradient_scale(value: Value) -> float:
    return float(_note(value, _GRADIENT_SCALE) or 1)


def differentiate_as(g: Builder, function: str, x: Value, y: Value) -> Value:
    """`y`, with the gradient of `function(x)` in place of that of the steps that computed it.

    A CastLike between equal types carries the note: it does nothing, but reads both values.
    """
    return _noted(g.CastLike(y, x), f"{_SLOPE}{function}")


def differentiated_as(value: Value) -> str | None:
    return _note(value, _SLOPE)


def _noted(value: Value, note: str) -> Value:
    node = value.producer()
    assert node is not None
    node.doc_string = note
    return value


def _note(value: Value, prefix: str) -> str | None:
    node = value.producer()
    note = (node.doc_string if node is not None else None) or ""
    return note.removeprefix(prefix) if note.startswith(prefix) else None
