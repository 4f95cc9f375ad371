"""Probes: generated inputs that exercise one node, whatever the earlier nodes would give it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.ops.fragments import is_random
from mx2onnx.ops.registry import inputs_read, is_one_of, parsed_attributes
from mx2onnx.parity.inputs.uses import index_use
from mx2onnx.parity.inputs.values import Kind, Meaning, Shape, values_for
from mx2onnx.parity.layers.boxes import at_thresholds, detections, just_off
from mx2onnx.parity.layers.regions import Layer
from mx2onnx.source.symbol import Node, Port

Values: TypeAlias = Callable[[np.random.Generator, Shape], Array]
_ENOUGH_VALUES, _MOST_ROUNDS = 16, 4  # A small tensor is probed several times.

RANKING = """topk sort argsort argmax argmin argmax_channel _npi_argmax _npi_argmin _contrib_box_nms
    _contrib_MultiBoxDetection _contrib_Proposal _contrib_MultiProposal"""
_DIVISIONS = "elemwise_div broadcast_div _mod broadcast_mod _rdiv_scalar _rmod_scalar _npi_mod"
_CLIPS_IDS = "Embedding pick one_hot take"
_SUPPRESSIONS = "_contrib_box_nms _contrib_MultiBoxDetection"
_CASTS = "Cast amp_cast"
_ANY_SCALE = "_sample_normal _sample_gamma _sample_poisson _sample_exponential _npi_gamma"


class Probe(NamedTuple):
    name: str
    values: Values
    scale: float = 1


def _noise(scale: float) -> Values:
    return lambda rng, shape: scale * rng.standard_normal(shape, np.float32)


def _around(number: float) -> Values:
    def values(rng: np.random.Generator, shape: Shape) -> Array:
        steps = rng.integers(2, size=shape) * rng.standard_normal(shape)
        return np.asarray(number + min(1, abs(number)) * steps)

    return values


_NOISE = Probe("noise", _noise(1))
_POSITIVE = Probe("numbers from 0 to 1", lambda rng, shape: rng.uniform(0.05, 1, shape))
_AT_THRESHOLDS = Probe("detections at the thresholds", _POSITIVE.values)
_ROUND = Probe("round numbers", lambda rng, shape: rng.integers(-4, 5, shape) / 2)
_SCALED_NOISE = (
    Probe("noise of size 0.001", _noise(1e-3), 1e-3),
    Probe("noise of size 30", _noise(30), 30),
    Probe("noise of size 10,000", _noise(1e4), 1e4),
)


def numbers_in(nodes: Sequence[Node]) -> list[float]:
    """The attributes at which a node may change its behaviour, such as the ends of a clip."""
    values = (value for node in nodes for value in (parsed_attributes(node) or {}).values())
    return [value for value in values if type(value) is float and 0 < abs(value) < 1e30]


def index_meanings(layer: Layer, shape_of: Callable[[Port], Shape]) -> dict[Port, list[Meaning]]:
    """The inputs that are ids, lengths and the like."""
    meanings: dict[Port, list[Meaning]] = {}
    for node in layer.nodes:
        for position, port in enumerate(inputs_read(node)):
            if (use := index_use(node, position)) and not is_one_of(node, "where"):
                meanings.setdefault(port, []).append(use.meaning(shape_of(use.bound)))
    return meanings


def probes(
    layer: Layer, real: Mapping[Port, Array], meanings: Mapping[Port, Sequence[Meaning]]
) -> Iterator[tuple[str, dict[Port, Array]]]:
    """Each probe's name, and its arrays, which have the shapes and types of the `real` ones."""
    node, rng = layer.node, np.random.default_rng(0)
    is_opaque = bool(node.subgraphs) or node.op == "Custom" or len(layer.nodes) > 1
    largest = max((array.size for array in real.values()), default=0)
    rounds = (
        1 if is_random(node) else min(math.ceil(_ENOUGH_VALUES / max(largest, 1)), _MOST_ROUNDS)
    )
    for probe in _probes_for(layer, real) * rounds if largest else ():
        made: dict[object, Array] = {}  # Two tensors of MXNet's may be one of the graph's.
        for port, array in sorted(real.items(), key=lambda item: item[0] not in meanings):
            if (key := layer.leaves[port] or port) in made:
                continue
            if port in meanings:
                values = _index_values(rng, node, array, meanings[port], probe)
            elif is_opaque and np.isfinite(array).all() and _is_whole(array) and array.any():
                values = array  # They may be ids or sizes.
            else:
                values = _valid_values(rng, node, port, array, probe)
            with np.errstate(all="ignore"):
                made[key] = np.asarray(values).astype(array.dtype, copy=False)
        yield probe.name, {port: made[layer.leaves[port] or port] for port in real}


def _probes_for(layer: Layer, real: Mapping[Port, Array]) -> list[Probe]:
    node = layer.node
    if is_random(node):  # MXNet can loop forever on a parameter that is not positive.
        large = Probe("numbers from 1 to 30", lambda rng, shape: rng.uniform(1, 30, shape))
        return [_POSITIVE, large] if is_one_of(node, _ANY_SCALE) else [_POSITIVE]
    if "_pdf_" in node.op:
        return [_POSITIVE]
    if node.subgraphs or node.op == "Custom":
        return [_NOISE, _POSITIVE, _SCALED_NOISE[1]]
    if not layer.onnx_nodes:
        return [_NOISE]
    numbers = dict.fromkeys(sign * n for n in numbers_in(layer.nodes) for sign in (1, -1))
    near = [Probe(f"numbers around {n:g}", _around(n), abs(n)) for n in numbers]
    kinds = [_NOISE, _POSITIVE, *_SCALED_NOISE]
    if not is_one_of(node, RANKING):  # The order of a tie is not defined.
        kinds += [_ROUND, *near]
    if any(array.dtype == np.float16 for array in real.values()):
        return [probe for probe in kinds if 0.01 < probe.scale < 10]  # Its squares overflow.
    if is_one_of(node, _SUPPRESSIONS):
        kinds.append(_AT_THRESHOLDS)
    return kinds


def _index_values(
    rng: np.random.Generator, node: Node, real: Array, meanings: Sequence[Meaning], probe: Probe
) -> Array:
    values = np.array(values_for(rng, real.shape, real.dtype.name, meanings, True))
    if values.size and {meaning.kind for meaning in meanings} == {Kind.IDS}:
        last = min(meaning.limit for meaning in meanings) - 1
        ends = [last, 0]
        if probe.scale > 1 and is_one_of(node, _CLIPS_IDS) and node.attrs.get("mode") != "raise":
            ends = [last + 1, -1]
        if np.array_equal(np.array(ends).astype(real.dtype), ends):
            values.flat[rng.integers(values.size, size=2)] = ends
    return values


def _valid_values(
    rng: np.random.Generator, node: Node, port: Port, real: Array, probe: Probe
) -> Array:
    """The probe's values, adjusted to lie where the operator is defined."""
    values = np.asarray(probe.values(rng, real.shape))
    attrs = parsed_attributes(node) or {}
    if real.dtype.kind == "b":
        return np.asarray(rng.integers(2, size=real.shape))
    if real.dtype.kind != "f":  # Small, since what overflows is not defined.
        values = np.clip(np.round(values * (2 if probe.scale == 1 else 1)), -11, 11)
        values = np.abs(values) if real.dtype.kind == "u" else values
        # MXNet dies of an integer division by zero.
        return np.where(values == 0, 1, values) if is_one_of(node, _DIVISIONS) else values
    if is_one_of(node, _CASTS) and (target := np.dtype(attrs["dtype"])).kind in "iu":
        limits = np.iinfo(target)
        return np.clip(np.abs(values) if limits.min == 0 else values, limits.min, limits.max)
    if is_one_of(node, "_sample_multinomial"):
        return np.asarray(values / values.sum(-1, keepdims=True))
    if is_one_of(node, "_sample_normal") and port == node.inputs[0] != node.inputs[1]:
        return np.asarray(values * rng.choice([-1, 1], real.shape))
    if is_one_of(node, "_random_pdf_uniform"):  # The sample lies between the ends.
        return np.asarray(values + {node.inputs[1]: -1, node.inputs[2]: 1}.get(port, 0))
    if is_one_of(node, "_contrib_box_nms"):
        rows = detections(rng, real.shape, attrs, probe.scale)
        return at_thresholds(rng, rows, attrs) if probe is _AT_THRESHOLDS else rows
    if probe is _AT_THRESHOLDS and port == node.inputs[0]:
        return just_off(rng, attrs["threshold"], real.shape)
    return values


def can_draw_from(node: Node, parameters: Iterable[Array]) -> bool:
    """Whether these are valid parameters for a random node. Generated inputs need not be."""
    if is_one_of(node, "_sample_multinomial"):
        return all((each >= 0).all() and np.allclose(each.sum(-1), 1) for each in parameters)
    return all((each > 0).all() and np.isfinite(each).all() for each in parameters)


def _is_whole(array: Array) -> bool:
    return array.dtype.kind != "f" or bool((array == np.round(array)).all())


def jittered(rng: np.random.Generator, array: Array, amount: float, keep: Sequence[float]) -> Array:
    """`array` with simulated rounding. Round numbers and those in `keep` are exact, and stay."""
    if _is_whole(array):
        return array
    digits = np.frexp(array)[0] * 2 ** (np.finfo(array.dtype).nmant // 2)
    exact = (digits == np.round(digits)) | np.isin(np.abs(array), np.abs(keep).astype(array.dtype))
    moved = array * (1 + amount * rng.standard_normal(array.shape))
    return np.where(exact, array, moved.astype(array.dtype))
