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
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import load_onnxruntime, open_graph, run_graph

# What two right implementations of one operator may differ by: some units in the last place.
ROUNDING = {"float16": 2e-3, "float32": 2e-6, "float64": 4e-15}
DRAWS = 16
_FAULT = 0.1  # An error that must show in an output, for that output to say anything of a node.
_STRETCHES = 16
_AMOUNTS = "mx2onnx_amounts"
_FLOATS: dict[int, str] = {
    TensorProto.FLOAT16: "float16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}
# Where terms cancel, the error of a sum goes by the size of the terms.
_SUMS = """MatMul Gemm Conv ConvTranspose Einsum ReduceSum ReduceMean CumSum BatchNormalization
    LayerNormalization InstanceNormalization AveragePool GlobalAveragePool Resize GridSample
    LSTM GRU RNN""".split()  # noqa: SIM905
_EXACT = """Abs Cast CastLike Ceil Clip Concat Compress Constant ConstantOfShape DepthToSpace
    Dropout Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool Identity If Loop Max
    MaxPool Min Neg OneHot Pad Range ReduceMax ReduceMin Relu Reshape ReverseSequence Round Scan
    ScatterElements ScatterND Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu
    Unique Unsqueeze Where""".split()  # noqa: SIM905


class Shaken:
    """With `rounding`, noise follows only what rounds. Otherwise it follows every number."""

    def __init__(self, graph: Path | ModelProto, device: str, *, rounding: bool) -> None:
        stored = isinstance(graph, Path)
        model = onnx.load(graph, load_external_data=False) if isinstance(graph, Path) else graph
        model = onnx.shape_inference.infer_shapes(model)
        self._rounding = rounding
        self._types = {
            value.name: value.type.tensor_type.elem_type
            for each in _graphs(model.graph)
            for value in (*each.value_info, *each.output)
        }
        self.stretches: list[list[str]] = []  # The names of the nodes that are shaken together.
        seed_draws(model.graph)
        for body in list(_graphs(model.graph))[:-1]:
            self._shake(body, 2)
        self._shake(model.graph, _STRETCHES)
        model.graph.input.append(helper.make_tensor_value_info(_AMOUNTS, TensorProto.DOUBLE, None))
        folder = "session.model_external_initializers_file_folder_path"
        unoptimized = load_onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = open_graph(
            model.SerializeToString(),
            device=device,
            config={folder: str(Path(str(graph)).parent)} if stored else None,
            attributes={"graph_optimization_level": unoptimized},
        )

    def run(
        self, inputs: Mapping[str, Array], shaken: Iterable[int] = (), times: float = 1
    ) -> list[Array]:
        amounts = np.zeros(len(self.stretches))
        amounts[list(shaken)] = times
        return run_graph(self._session, {**inputs, _AMOUNTS: amounts})

    def draws(self, inputs: Mapping[str, Array]) -> Iterator[tuple[list[Array], list[Array]]]:
        """The outputs with all nodes shaken, each time beside those with none."""
        still = self.run(inputs)
        for _ in range(DRAWS):
            yield self.run(inputs, range(len(self.stretches))), still

    def _shake(self, graph: GraphProto, count: int) -> None:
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
        for stretch in np.array_split(np.arange(len(points)), min(count, len(points)) or 1):
            chosen = [points[position] for position in stretch]
            for place, index in chosen:
                added.setdefault(place, []).extend(self._noise(graph.node[place], index))
            self.stretches += [[graph.node[place].name for place, _ in chosen]] * bool(chosen)
        _insert(graph, added)

    def _noise(self, node: NodeProto, index: int) -> list[NodeProto]:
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
        amount = add("Cast", add("Gather", _AMOUNTS, number(len(self.stretches))), to=wide)
        amount = add("Mul", amount, ROUNDING[_FLOATS[kind]] if self._rounding else _FAULT)
        if node.op_type in _SUMS:
            size = add("Add", size, add("ReduceMean", size, keepdims=0))
        if self._rounding:  # Whole numbers throughout are positions or ids, and exact.
            fractions = add("Cast", add("Less", add("Floor", x), x), to=wide)
            any_fraction = add("Min", add("ReduceSum", fractions, keepdims=0), 1.0)
            amount = add("Mul", amount, any_fraction)
        else:  # A tenth of nothing would be no error.
            is_blank = add("Equal", add("ReduceSum", size, keepdims=0), 0.0)
            size = add("Add", size, add("Cast", is_blank, to=wide))
        noise = add("RandomNormalLike", x, seed=_seed(name))
        add("Cast", add("Add", x, add("Mul", add("Mul", noise, amount), size)), to=kind)
        nodes[-1].output[0] = name
        return nodes


def unseen_nodes(
    graph: Path | ModelProto,
    cases: Sequence[Mapping[str, Array]],
    outputs: Sequence[int],
    tolerance: Tolerance,
    device: str = "cpu",
    multiples: Sequence[float] = (1,),
) -> list[str]:
    """The nodes at which an error of a tenth moves none of these outputs, in any of the cases.

    The error is tried at each of its `multiples`.
    """
    shaken = Shaken(graph, device, rounding=False)
    unseen = dict(enumerate(shaken.stretches))
    for times, inputs in itertools.product(multiples, cases):
        still = shaken.run(inputs) if unseen else []
        for stretch in list(unseen):
            try:
                moved = shaken.run(inputs, [stretch], times)
                seen = any(tolerance.difference(moved[i], still[i]).problem for i in outputs)
            except InputError:  # The error broke a size or an index.
                seen = True
            if seen:
                del unseen[stretch]
    return list(dict.fromkeys(itertools.chain(*unseen.values())))


def force_values(root: GraphProto, numbers: Mapping[str, float]) -> None:
    """Fill each of the named values with a number, whatever its node computed."""
    for graph in list(_graphs(root)) if numbers else ():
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
        _insert(graph, added)


def seed_draws(root: GraphProto) -> None:
    """So that a verdict is the same each time."""
    for node in (node for graph in _graphs(root) for node in graph.node):
        if is_draw(node.op_type) and all(each.name != "seed" for each in node.attribute):
            node.attribute.append(helper.make_attribute("seed", _seed(node.output[0])))


def is_draw(op_type: str) -> bool:
    return op_type.startswith(("Random", "Multinomial", "Bernoulli"))


def _seed(name: str) -> float:
    return float(zlib.crc32(name.encode()) % 2**24)


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Inner ones first, since rebuilding a graph's list of nodes copies them."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
    yield graph


def _insert(graph: GraphProto, after: Mapping[int, Sequence[NodeProto]]) -> None:
    nodes = [
        each for place, node in enumerate(graph.node) for each in (node, *after.get(place, ()))
    ]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
