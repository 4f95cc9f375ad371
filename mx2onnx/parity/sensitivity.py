"""Copies of a graph with noise after its nodes. They show how far an error at a node carries."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.graph.random_nodes import is_draw
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import WEIGHTS_FOLDER, load_onnxruntime, open_graph, run_graph

# How far two correct implementations of an operator may differ: a few units in the last place.
ROUNDING = {"float16": 2e-3, "float32": 2e-6, "float64": 4e-15}
DRAWS = 16
_FAULT = 0.1  # Outputs test a node only if a relative error of this size there shows in them.
_GROUPS = 16
_AMOUNTS = "mx2onnx_amounts"
_FLOATS: dict[int, str] = {
    TensorProto.FLOAT16: "float16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
# A sum's error depends on the size of its terms, which may cancel, and not on its result.
_SUMS = """MatMul Gemm Conv ConvTranspose Einsum ReduceSum ReduceMean CumSum BatchNormalization
    LayerNormalization InstanceNormalization AveragePool GlobalAveragePool Resize GridSample
    LSTM GRU RNN""".split()  # noqa: SIM905
_EXACT = """Abs Cast CastLike Ceil Clip Concat Compress Constant ConstantOfShape DepthToSpace
    Dropout Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool Identity If Loop Max
    MaxPool Min Neg OneHot Pad Range ReduceMax ReduceMin Relu Reshape ReverseSequence Round Scan
    ScatterElements ScatterND Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu
    Unique Unsqueeze Where""".split()  # noqa: SIM905


class NoisyGraph:
    """A copy of a graph in which noise can be switched on after each group of nodes.

    With `rounding`, the noise is as small as rounding, and only follows operators that round.
    Otherwise it is an error of a tenth, after every floating-point value.
    """

    def __init__(self, graph: Path | ModelProto, device: str, *, rounding: bool) -> None:
        stored = isinstance(graph, Path)
        model = onnx.load(graph, load_external_data=False) if isinstance(graph, Path) else graph
        model = onnx.shape_inference.infer_shapes(model)
        self._rounding = rounding
        self._types = {
            value.name: value.type.tensor_type.elem_type
            for each in _all_graphs(model.graph)
            for value in (*each.value_info, *each.output)
        }
        self.groups: list[list[str]] = []  # The names of the nodes whose noise shares a switch.
        seed_draws(model.graph)
        for body in list(_all_graphs(model.graph))[:-1]:
            self._add_noise(body, 2)
        self._add_noise(model.graph, _GROUPS)
        model.graph.input.append(helper.make_tensor_value_info(_AMOUNTS, TensorProto.DOUBLE, None))
        unoptimized = load_onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = open_graph(
            model.SerializeToString(),
            device=device,
            config={WEIGHTS_FOLDER: str(Path(str(graph)).parent)} if stored else None,
            attributes={"graph_optimization_level": unoptimized},
        )

    def run(
        self, inputs: Mapping[str, Array], noisy_groups: Iterable[int] = (), times: float = 1
    ) -> list[Array]:
        amounts = np.zeros(len(self.groups))
        amounts[list(noisy_groups)] = times
        return run_graph(self._session, {**inputs, _AMOUNTS: amounts})

    def draws(self, inputs: Mapping[str, Array]) -> Iterator[tuple[list[Array], list[Array]]]:
        """Pairs of outputs: with fresh noise after every node, and without any."""
        clean = self.run(inputs)
        for _ in range(DRAWS):
            yield self.run(inputs, range(len(self.groups))), clean

    def _add_noise(self, graph: GraphProto, count: int) -> None:
        skipped = _EXACT if self._rounding else ["Constant"]
        weights = {weight.name for weight in graph.initializer}
        points = [
            (place, index)
            for place, node in enumerate(graph.node)
            for index, name in enumerate(node.output)
            # Noise on every weight would take most of the time. Their products get it.
            if not (node.op_type == "Transpose" and node.input[0] in weights)
            if node.op_type not in skipped and self._types.get(name) in _FLOATS
        ]
        added: dict[int, list[NodeProto]] = {}
        for group in np.array_split(np.arange(len(points)), min(count, len(points)) or 1):
            chosen = [points[position] for position in group]
            for place, index in chosen:
                added.setdefault(place, []).extend(self._noise_nodes(graph.node[place], index))
            if chosen:
                self.groups.append([graph.node[place].name for place, _ in chosen])
        _insert_after(graph, added)

    def _noise_nodes(self, node: NodeProto, index: int) -> list[NodeProto]:
        name, nodes = node.output[index], list[NodeProto]()
        node.output[index], kind = f"{name}~", self._types[name]
        wide = TensorProto.DOUBLE if kind == TensorProto.DOUBLE else TensorProto.FLOAT

        def add(op: str, *inputs: str | float, **attrs: object) -> str:
            names = [i if isinstance(i, str) else add("Cast", number(i), to=wide) for i in inputs]
            nodes.append(helper.make_node(op, names, [f"{name}~{len(nodes)}"], **attrs))  # type: ignore[arg-type]
            return nodes[-1].output[0]

        def number(value: float) -> str:
            return add("Constant", value=numpy_helper.from_array(np.array(value)))

        x = add("Cast", f"{name}~", to=wide)
        size = add("Where", add("Less", add("Abs", x), 1e15), add("Abs", x), 0.0)
        amount = add("Cast", add("Gather", _AMOUNTS, number(len(self.groups))), to=wide)
        amount = add("Mul", amount, ROUNDING[_FLOATS[kind]] if self._rounding else _FAULT)
        if node.op_type in _SUMS:
            size = add("Add", size, add("ReduceMean", size, keepdims=0))
        if self._rounding:  # A tensor of whole numbers holds positions or ids, which are exact.
            fractions = add("Cast", add("Less", add("Floor", x), x), to=wide)
            any_fraction = add("Min", add("ReduceSum", fractions, keepdims=0), 1.0)
            amount = add("Mul", amount, any_fraction)
        else:  # A tensor of zeros gets absolute noise, since relative noise would be zero.
            is_blank = add("Equal", add("ReduceSum", size, keepdims=0), 0.0)
            size = add("Add", size, add("Cast", is_blank, to=wide))
        noise = add("RandomNormalLike", x, seed=_seed(name))
        add("Cast", add("Add", x, add("Mul", add("Mul", noise, amount), size)), to=kind)
        nodes[-1].output[0] = name
        return nodes


def undetectable_nodes(
    graph: Path | ModelProto,
    cases: Sequence[Mapping[str, Array]],
    outputs: Sequence[int],
    tolerance: Tolerance,
    device: str = "cpu",
    multiples: Sequence[float] = (1,),
) -> list[str]:
    """The nodes at which an error of a tenth changes none of these outputs, in any case.

    The error is tried at each of its `multiples`.
    """
    shaken = NoisyGraph(graph, device, rounding=False)
    unseen = dict(enumerate(shaken.groups))
    for times, inputs in itertools.product(multiples, cases):
        clean = shaken.run(inputs) if unseen else []
        for group in list(unseen):
            try:
                result = shaken.run(inputs, [group], times)
                seen = any(tolerance.difference(result[i], clean[i]).problem for i in outputs)
            except InputError:  # The error broke a size or an index.
                seen = True
            if seen:
                del unseen[group]
    return list(dict.fromkeys(itertools.chain(*unseen.values())))


def force_values(root: GraphProto, numbers: Mapping[str, float]) -> None:
    """Fill each of the named values with a number, whatever its node computed."""
    for graph in list(_all_graphs(root)) if numbers else ():
        added: dict[int, list[NodeProto]] = {}
        for place, node in enumerate(graph.node):
            for index, name in enumerate(node.output):
                if name in numbers:
                    old, wide, cast, shape = (f"{name}~{part}" for part in range(4))
                    node.output[index] = old
                    added.setdefault(place, []).extend(
                        [
                            helper.make_node("Constant", [], [wide], value_float=numbers[name]),
                            helper.make_node("CastLike", [wide, old], [cast]),
                            helper.make_node("Shape", [old], [shape]),
                            helper.make_node("Expand", [cast, shape], [name]),
                        ]
                    )
        _insert_after(graph, added)


def seed_draws(root: GraphProto) -> None:
    """Give each random node a fixed seed, so that a verdict is the same each time."""
    for node in (node for graph in _all_graphs(root) for node in graph.node):
        if is_draw(node.op_type) and all(each.name != "seed" for each in node.attribute):
            node.attribute.append(helper.make_attribute("seed", _seed(node.output[0])))


def _seed(name: str) -> float:
    return float(zlib.crc32(name.encode()) % 2**24)


def _all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and its subgraphs. Inner ones come first, since rebuilding a graph copies them."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_graphs(attribute.g)
    yield graph


def _insert_after(graph: GraphProto, after: Mapping[int, Sequence[NodeProto]]) -> None:
    nodes = [
        each for place, node in enumerate(graph.node) for each in (node, *after.get(place, ()))
    ]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
