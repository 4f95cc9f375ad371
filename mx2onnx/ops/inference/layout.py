"""Rules for operators that move, join, split, add or remove axes."""

import math
from collections.abc import Iterable

from mx2onnx.ops.attributes import Ints
from mx2onnx.ops.inference.site import Site, UndeterminedError, axes, relates, replaced
from mx2onnx.ops.registry import is_one_of

FILLING = "_full _zeros _ones _zeros_without_dtype _npi_zeros _npi_ones"
_COPY, _INFER = 0, -1


def _product(sizes: Iterable[int | None]) -> int | None:
    return math.prod(size or 0 for size in sizes) or None


@relates(FILLING)
def filled(site: Site, *, shape: Ints | None, **_: object) -> None:
    if shape:
        site.gives([size if size > (-1 if site.numpy_shapes else 0) else None for size in shape])


@relates("_arange")
def arange(
    site: Site,
    *,
    start: float,
    stop: float | None,
    step: float,
    repeat: int,
    infer_range: bool,
    **_: object,
) -> None:
    count = (start if stop is None else stop - start) / step
    site.gives([math.ceil(count) * repeat if 0 < count < math.inf and not infer_range else None])


@relates("transpose _np_transpose")
def transpose(site: Site, **attributes: Ints | None) -> None:
    order = attributes["axes"]
    shape = axes(len(order) if order else site.rank())
    site.takes(shape)
    site.gives([shape[axis] for axis in order] if order else shape[::-1])


@relates("SwapAxis")
def swap_axes(site: Site, *, dim1: int, dim2: int) -> None:
    shape = axes(site.rank())
    site.takes(shape)
    site.gives(replaced(replaced(shape, dim1, shape[dim2]), dim2, shape[dim1]))


@relates("expand_dims stack")
def added_axis(site: Site, *, axis: int, **_: object) -> None:
    shape = axes(site.rank(1, among=len(site.ports)))
    place = axis % (len(shape) + 1)
    site.takes(*[shape] * len(site.ports))
    site.gives([*shape[:place], len(site.ports), *shape[place:]])


@relates("_np_sum _npi_mean _np_max _np_min")
@relates("sum mean prod max min nansum nanprod norm squeeze")
def reduction(
    site: Site, *, axis: Ints | None, keepdims: bool = False, exclude: bool = False, **_: object
) -> None:
    if not axis or exclude:
        return
    shape = axes(site.rank(0 if keepdims else -len(axis)))
    gone = {shape[index] for index in axis}
    squeezes = is_one_of(site.node, "squeeze")
    site.takes([1 if squeezes and name in gone else name for name in shape])
    site.gives([1 if name in gone else name for name in shape if keepdims or name not in gone])


@relates("Concat _rnn_param_concat")
def concat(site: Site, *, dim: int, **_: object) -> None:
    count = len(site.ports)
    shape = replaced(axes(site.rank(among=count)), dim, None)
    site.takes(*[shape] * count)
    site.gives(shape)
    parts = [site.sizes(index)[dim] or 0 for index in range(count)]
    if all(parts):
        site.gives(replaced(shape, dim, sum(parts)))


@relates("SliceChannel")
def split(site: Site, *, num_outputs: int, axis: int, squeeze_axis: bool) -> None:
    if not squeeze_axis:
        shape = axes(site.rank())
        whole = site.sizes()[axis] if site.known_rank(0) else None
        site.takes(shape)
        site.gives(*[replaced(shape, axis, whole and whole // num_outputs)] * num_outputs)
        return
    shape = axes(2 if axis == site.result_rank == 1 else site.rank(-1))
    site.takes(replaced(shape, axis, num_outputs))
    site.gives(*[[name for name in shape if name != shape[axis]]] * num_outputs)


@relates("slice_axis repeat")
def resized_axis(site: Site, *, axis: int | None, **_: object) -> None:
    if axis is not None:
        shape = axes(site.rank())
        site.takes(shape)
        site.gives(replaced(shape, axis, None))


@relates("slice slice_like broadcast_to broadcast_axis broadcast_like")
def keeps_rank(site: Site, **_: object) -> None:
    shape = [None] * site.rank()
    site.takes(shape)
    site.gives(shape)


@relates("Pad")
def pad(site: Site, *, pad_width: Ints, **_: object) -> None:
    shape = axes(len(pad_width) // 2)
    site.takes(shape)
    site.gives([None if any(pad_width[2 * i : 2 * i + 2]) else n for i, n in enumerate(shape)])


@relates("Flatten")
def flatten(site: Site) -> None:
    site.gives(["batch", "features"])
    if (rank := site.known_rank(0) or site.guess) is not None:
        site.takes(["batch", "features"] if rank == 2 else ["batch", *axes(rank - 1)])


@relates("Reshape")
def reshape(
    site: Site, *, shape: Ints, reverse: bool, target_shape: Ints, keep_highest: bool
) -> None:
    if target_shape and not shape:  # The old spelling, in which 0 is the size to infer.
        shape = tuple(size or _INFER for size in target_shape)
        shape = (_COPY, *shape[1:]) if keep_highest else shape
    if not shape or min(shape) < _INFER:
        return
    target: list[int | str | None] = [size if size > 0 else None for size in shape]
    site.gives(target)
    if site.guess and site.known_rank(0) is None and min(shape[1:], default=0) > 0:
        row = math.prod(shape[1:])
        rows = shape[0] if shape[0] > 0 else "batch"
        site.takes([rows] if row == 1 else [rows, row])
        site.gives(replaced(target, 0, rows))
        return
    sizes = site.sizes()
    source = axes(len(sizes))
    site.takes(source)
    shift = len(source) - len(shape) if reverse else 0
    target = [source[i + shift] if size == _COPY else target[i] for i, size in enumerate(shape)]
    if _COPY not in shape and _INFER in shape and (count := _product(sizes)):
        target[shape.index(_INFER)] = count // -math.prod(shape)
    site.gives(target)
    if site.ids and sizes[:2] == [None, None] and min(shape[1:], default=0) > 0:
        # If each new row holds several embeddings, their number is the sentence's length.
        length, rest = divmod(math.prod(shape[1:]), _product(sizes[2:]) or 0)
        if length > 1 and not rest:
            rows = shape[0] if shape[0] > 0 else "batch"
            site.takes([rows, length, *source[2:]])
            site.gives(replaced(target, 0, rows))


@relates("dot batch_dot")
def product(site: Site, *, transpose_a: bool, transpose_b: bool, **_: object) -> None:
    batch = ["batch"] if "batch" in site.node.op else []
    ranks = [site.known_rank(0), site.known_rank(1)]
    if site.guess and not any(ranks[:1]) and ranks[1]:
        ranks[0] = ranks[1]
    if ranks != [2 + len(batch)] * 2:
        raise UndeterminedError
    left = ["inner", "rows"] if transpose_a else ["rows", "inner"]
    right = ["columns", "inner"] if transpose_b else ["inner", "columns"]
    site.takes([*batch, *left], [*batch, *right])
    site.gives([*batch, "rows", "columns"])
