"""Listening to MXNet: to its operators, and to each other way in which an array is made or read."""

import builtins
import ctypes
import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.nested import leaves
from mx2onnx.gluon.recording import indexing, refusals
from mx2onnx.gluon.recording.sizes import STAND_INS, has_sizes, plain
from mx2onnx.gluon.recording.tape import Tape, View
from mx2onnx.source.symbol import Node, Port, parse_symbol

Original = Callable[..., Any]


@contextmanager
def listening(tape: Tape, paths: Mapping[int, str]) -> Iterator[None]:
    """`paths` has the attribute path of each block, by its id."""
    mx = load_mxnet()
    classic, numpy = sys.modules["mxnet.ndarray.ndarray"], sys.modules["mxnet.numpy.multiarray"]
    packed = sys.modules["mxnet.ndarray.numpy._api_internal"]
    arrays = (classic.NDArray, numpy.ndarray)
    hooks: list[tuple[Any, str, Original]] = [
        (mx.nd.register, "_imperative_invoke", _invoke),
        *((module, "_new_alloc_handle", _allocate) for module in (classic, numpy)),
        *((kind, "__getitem__", indexing.get_item) for kind in arrays),
        *((kind, "__setitem__", indexing.set_item) for kind in arrays),
        *((kind, "detach", _detach) for kind in arrays),
        (classic.NDArray, "asnumpy", _read_values),
        (classic.NDArray, "reshape", functools.partial(_reshape, "Reshape")),
        (numpy, "_reshape_view", functools.partial(_reshape, "_np_reshape")),
        (classic.NDArray, "broadcast_to", _broadcast_to),
        (classic.NDArray, "as_np_ndarray", _alias),
        (numpy.ndarray, "as_nd_ndarray", _alias),
        (mx.nd.utils, "_array", _array),
        (mx.np, "array", _array),
        (packed, "zeros", _zeros),
        (packed, "tensordot", _tensordot),
        (mx.gluon.Block, "__call__", functools.partial(_call_block, paths)),
        (mx.gluon.HybridBlock, "_call_cached_op", _call_hybridized),
    ]
    shape, delete = classic.NDArray.shape.fget, classic.NDArrayBase.__del__

    def sizes(array: Any) -> Any:
        follows = tape.is_listening and tape.depends_on_inputs(array)
        return tape.sizes(array, shape(array)) if follows else shape(array)

    def forget(array: Any) -> None:
        tape.forget(array)
        delete(array)

    def hooked(original: Original, hook: Original) -> Original:
        def call(*arguments: Any, **keywords: Any) -> Any:
            tape.operator_calls += hook is _invoke
            if not tape.is_listening:
                return original(*arguments, **keywords)
            return hook(tape, original, *arguments, **keywords)

        return call

    with ExitStack() as stack:
        for owner, name, hook in hooks:
            stack.enter_context(mock.patch.object(owner, name, hooked(getattr(owner, name), hook)))
        stack.enter_context(mock.patch.object(classic.NDArray, "shape", property(sizes)))
        stack.enter_context(mock.patch.object(classic.NDArrayBase, "__del__", forget))
        for name in ("__copy__", "__deepcopy__"):  # Or the values would pass through pickle.
            stack.enter_context(mock.patch.object(classic.NDArray, name, _copy, create=True))
        yield


@contextmanager
def following_sizes(namespaces: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Have `math.sqrt(n)` follow a size, and in these modules `float(n)` and `len(x)` too."""
    originals = {id(getattr(*place)): stand_in for place, stand_in in STAND_INS.items()}
    shadows = {name: new for (module, name), new in STAND_INS.items() if module is builtins}
    with ExitStack() as stack:
        for namespace in namespaces:
            imported = {n: originals[id(v)] for n, v in namespace.items() if id(v) in originals}
            for name in shadows.keys() - namespace.keys():
                namespace[name] = shadows[name]
                stack.callback(namespace.pop, name, None)
            stack.callback(namespace.update, {name: namespace[name] for name in imported})
            namespace.update(imported)
        for (module, name), stand_in in STAND_INS.items():
            if module is not builtins:
                stack.enter_context(mock.patch.object(module, name, stand_in))
        yield


def _invoke(
    tape: Tape,
    original: Original,
    handle: int,
    arrays: Any,
    keys: Any,
    values: Any,
    out: Any,
    *rest: Any,
) -> Any:
    op, count = _operator(handle)
    inputs, attrs = list(map(tape.port, arrays)), dict(zip(keys, values, strict=True))
    attrs.pop("ctx", None)
    tape.numpy_shapes |= load_mxnet().is_np_shape()
    if count:
        attrs.setdefault(count, len(inputs))
    if op in ("Dropout", "BatchNorm") and load_mxnet().autograd.is_training():
        tape.refuse(refusals.trains(op))
    if op == "Reshape" and attrs.get("shape"):  # The operator would corrupt memory, and not fail.
        view = load_mxnet().nd.NDArray.reshape
        tape.unrecorded(view, arrays[0], attrs["shape"], reverse=bool(attrs.get("reverse")))
    elif op == "Pooling" and _pools_everything(arrays[0], attrs):
        attrs |= {"kernel": (1,) * (arrays[0].ndim - 2), "global_pool": True}
        attrs.pop("stride", None)
    result = tape.unrecorded(original, handle, arrays, keys, values, out, *rest)
    results = list(result) if isinstance(result, list | tuple) else [result]
    if op == "_copyto":
        is_same = result.dtype == arrays[0].dtype
        op, attrs = ("_copy", {}) if is_same else ("Cast", {"dtype": np.dtype(result.dtype).name})
    node = tape.add(op, *inputs, **attrs).node
    ports = [Port(node, output) for output in range(len(results))]
    if out is None:
        tape.made(results, ports)
    else:
        for array, port in zip(results, ports, strict=True):
            tape.overwrote(array, port)
    return result


@functools.cache
def _operator(handle: int) -> tuple[str, str]:
    """Its name, and the attribute that counts its inputs, which MXNet fills in for a call."""
    name, count, text = ctypes.c_char_p(), ctypes.c_char_p(), ctypes.c_char_p()
    lists = [ctypes.POINTER(ctypes.c_char_p)() for _ in range(3)]
    answers = (name, text, ctypes.c_uint(), *lists, count, text)
    base = load_mxnet().base
    base.check_call(
        base._LIB.MXSymbolGetAtomicSymbolInfo(ctypes.c_void_p(handle), *map(ctypes.byref, answers))
    )
    return (name.value or b"").decode(), (count.value or b"").decode()


def _pools_everything(data: Any, attrs: Mapping[str, Any]) -> bool:
    """As in `kernel=x.shape[2:]`. ONNX's kernels are fixed, but its global pooling is not."""
    kernel = tuple(leaves(attrs.get("kernel", ())))
    is_plain = not np.any(plain(attrs.get("pad", 0))) and "NC" in (attrs.get("layout") or "NC")
    is_valid = attrs.get("pooling_convention", "valid") != "same"
    return has_sizes(kernel) and is_plain and is_valid and kernel == data.shape[2:]


def _allocate(
    tape: Tape, original: Original, shape: Any, ctx: Any, delay: bool, dtype: Any = np.float32
) -> Any:
    handle = tape.unrecorded(original, shape, ctx, delay, dtype)
    op = "_npi_zeros" if load_mxnet().is_np_shape() else "_zeros"
    tape.hold_handle(handle, tape.add(op, shape=tuple(shape), dtype=np.dtype(dtype).name))
    return handle


def _array(tape: Tape, original: Original, items: Any, *more: Any, **keywords: Any) -> Any:
    """`nd.array([n, 2])`, of which numpy would fix each size."""
    if not has_sizes(items):
        return original(items, *more, **keywords)
    result = tape.unrecorded(original, items, *more, **keywords)
    tape.made([result], [tape.table(items, np.dtype(result.dtype).name)])
    return result


def _copy(array: Any, *_: object) -> Any:
    return array.detach().copy()  # No gradient passes through the real one either.


def _zeros(tape: Tape, original: Original, shape: Any, dtype: str | None, ctx: str) -> Any:
    return load_mxnet().nd.numpy._internal.zeros(shape=shape, dtype=dtype, ctx=ctx)


def _tensordot(tape: Tape, original: Original, a: Any, b: Any, axes: Any) -> Any:
    operators = load_mxnet().nd.numpy._internal
    if isinstance(axes, int):
        return operators.tensordot_int_axes(a, b, axes)
    return operators.tensordot(a, b, *(tuple(np.ravel(side).tolist()) for side in axes))


def _view(
    tape: Tape, array: Any, result: Any, read: Callable[[Port], Port], write: Original
) -> Any:
    whole = tape.port(array)
    tape.made([result], [read(whole)], View(tape.slot(array), read, write, whole))
    return result


def _reshape(op: str, tape: Tape, original: Original, array: Any, *shape: Any, **more: Any) -> Any:
    result = tape.unrecorded(original, array, *shape, **more)
    shape = shape or (more["shape"],)
    sizes = tuple(shape[0]) if isinstance(shape[0], list | tuple) else shape
    attrs: dict[str, Any] = {"newshape": sizes}
    if op == "Reshape" and sizes:
        attrs = {"shape": sizes, "reverse": bool(more.get("reverse"))}
    return _view(
        tape,
        array,
        result,
        lambda whole: tape.add(op if sizes else "_np_reshape", whole, **attrs),
        lambda whole, part: tape.add("reshape_like", part, whole),
    )


def _detach(tape: Tape, original: Original, array: Any) -> Any:
    result = tape.unrecorded(original, array)
    return _view(tape, array, result, functools.partial(tape.add, "BlockGrad"), lambda _, new: new)


def _alias(tape: Tape, original: Original, array: Any) -> Any:
    result = tape.unrecorded(original, array)
    tape.hold(result, tape.slot(array))
    return result


def _broadcast_to(tape: Tape, original: Original, array: Any, shape: Any) -> Any:
    result, port = tape.unrecorded(original, array, shape), tape.port(array)
    for _ in range(len(shape) - array.ndim):
        port = tape.add("expand_dims", port, axis=0)
    tape.made([result], [tape.add("broadcast_to", port, shape=tuple(shape))])
    return result


def _read_values(tape: Tape, original: Original, array: Any) -> Any:
    if tape.depends_on_inputs(array):
        tape.refuse(refusals.reads_a_value(tape.cut_before(array)))
    return tape.unrecorded(original, array)


def _call_block(
    paths: Mapping[int, str], tape: Tape, original: Original, block: Any, *arguments: Any
) -> Any:
    tape.scopes.append(paths.get(id(block), tape.scopes[-1]))
    try:
        result = original(block, *arguments)
    finally:
        tape.scopes.pop()
    for output in _arrays_in(result)[:1]:
        tape.left_layer(output)
    return result


def _call_hybridized(tape: Tape, original: Original, block: Any, *arguments: Any) -> Any:
    """Copy the block's own symbol, so that a loop or a branch in it stays one."""
    result = tape.unrecorded(original, block, *arguments)
    tape.numpy_shapes |= load_mxnet().is_np_shape()
    given, graph = _arrays_in(arguments), block._cached_graph[1]
    sources = {
        name: given[source] if is_given else source.data()
        for name, (is_given, source) in zip(graph.list_inputs(), block._cached_op_args, strict=True)
    }
    symbol = parse_symbol(json.loads(graph.tojson(), strict=False))
    copies: dict[Node, Node] = {}

    def copy(port: Port) -> Port:
        node = port.node
        return (
            tape.port(sources[node.name]) if node.is_variable else Port(copies[node], port.output)
        )

    for node in symbol.nodes():
        if not node.is_variable:
            inputs, name = list(map(copy, node.inputs)), tape.new_name(node.op)
            copies[node] = tape.append(replace(node, name=name, inputs=inputs, index=None))
    tape.made(_arrays_in(result), list(map(copy, symbol.heads)))
    return result


def _arrays_in(item: Any) -> list[Any]:
    return [each for each in leaves(item) if isinstance(each, load_mxnet().nd.NDArray)]
