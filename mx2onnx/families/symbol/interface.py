"""What a checkpoint takes: its inputs' shapes and types, and whether its weights fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.families.symbol.ids import id_inputs, multiplies_embeddings
from mx2onnx.families.symbol.outputs import distinct
from mx2onnx.families.symbol.types import Types
from mx2onnx.families.symbol.variables import Variables, sort_variables
from mx2onnx.ops.attributes import Ints, parse
from mx2onnx.ops.inference.sizes import Size
from mx2onnx.ops.inference.solver import Solver
from mx2onnx.source.input_specs import InputSpec, show_dims
from mx2onnx.source.symbol import Node, Port, Symbol

# A `__shape__` hint records one batch of training. Along these axes, other sizes run too.
_VARYING = ("batch", "seq", "depth", "height", "width")
_FLATTENED_RANKS = (2, 3, 4, 5)


@dataclass(frozen=True)
class Interface:
    variables: Variables
    inputs: list[InputSpec]  # Each has its type, and its dims unless even its rank is unknown.
    weight_problems: list[str]
    fixed: dict[str, tuple[int, Node | None]]  # The user's free sizes that a node fixes.
    solver: Solver

    def as_argument(self) -> Give:
        """The argument that says the same, with a place to fill in for each unknown shape."""
        specs = (
            replace(spec, dims=["DIMS"]) if spec.dims is None else spec for spec in self.inputs
        )
        return Give("inputs", list(map(str, specs)))


def find_interface(
    symbol: Symbol, weights: Mapping[str, Array], given: Sequence[InputSpec]
) -> Interface:
    by_name = {spec.name: spec for spec in given}
    variables = sort_variables(symbol, weights, list(by_name))
    specs = {node: by_name.get(node.name, InputSpec(node.name)) for node in variables.inputs}
    hints = {node: _hint(node, weights) for node in specs if specs[node].dims is None}
    stored = {node: weights[node.name].shape for node in variables.weights}

    solver = Solver(symbol, stored)
    problems = _weight_problems(solver, variables, stored)
    words = {} if problems else _assume(solver, specs, hints)
    ids = id_inputs(symbol, stored.keys())
    if not problems and not _all_ranked(solver, specs):
        solver, words = _guessed(symbol, stored, specs, hints, ids) or (solver, words)
    for node in ids:
        if node in hints and hints[node] is None:
            _name_id_axes(solver.shapes.get(Port(node), []))

    types = Types(
        symbol,
        {node: weights[node.name].dtype for node in stored}
        | {node: spec.dtype for node, spec in specs.items() if spec.dtype is not None},
    )
    names = _Names(words)
    inputs = []
    for node, spec in specs.items():
        shape, hint = solver.shapes.get(Port(node)), hints.get(node)
        if shape is None or hint is None or len(hint) != len(shape):
            hint = None
        dims = None if shape is None else names.dims(spec, shape, hint)
        example = spec.example or (hint if hint and min(hint) > 0 else None)
        inputs.append(InputSpec(spec.name, types.of(node), dims, example))
    fixed = {
        word: (size.root.value, size.root.cause)
        for word, size in words.items()
        if size.root.value is not None
    }
    return Interface(variables, inputs, problems, fixed, solver)


def weight_shapes(symbol: Symbol, inputs: Sequence[str]) -> dict[str, list[int | None] | None]:
    """What the graph alone tells of each variable that is likely to be a weight."""
    hints = {node: _hint(node, {}) for node in sort_variables(symbol, (), inputs).missing}
    known = {node: [size if size > 0 else None for size in h] for node, h in hints.items() if h}
    solver = Solver(symbol, known)
    return {node.name: solver.sizes(Port(node)) for node in hints}


def _hint(node: Node, weights: Mapping[str, Array]) -> Ints | None:
    with suppress(KeyError, ValueError):
        return parse(node.attrs["__shape__"], Ints) or None
    return weights[node.name].shape if node.name in weights else None


def _guessed(
    symbol: Symbol,
    stored: Mapping[Node, Ints],
    specs: Mapping[Node, InputSpec],
    hints: Mapping[Node, Ints | None],
    ids: Sequence[Node],
) -> tuple[Solver, dict[str, Size]] | None:
    """The first conventions that fit and give every input a rank, or else the first that fit."""
    id_ranks = (1, None, 2, 3) if multiplies_embeddings(symbol) else (None, 2, 1, 3)
    fitting = None
    for id_rank in id_ranks if ids else (None,):
        for flattened in _FLATTENED_RANKS:
            solver = Solver(symbol, stored)
            words = _assume(solver, specs, hints)
            conflicts = len(solver.conflicts)
            if id_rank:
                solver.guess_ids(ids, id_rank)
            solver.guess(flattened)
            if len(solver.conflicts) == conflicts:
                if _all_ranked(solver, specs):
                    return solver, words
                fitting = (solver, words) if id_rank == 2 or not fitting else fitting
                break
    return fitting


def _name_id_axes(shape: Sequence[Size]) -> None:
    if len(shape) == 2:
        first, second = (size.root for size in shape)
        other = first if second.role == "batch" else second
        other.role = other.role or "seq"


def _all_ranked(solver: Solver, specs: Mapping[Node, InputSpec]) -> bool:
    return all(Port(node) in solver.shapes for node in specs)


def _assume(
    solver: Solver, specs: Mapping[Node, InputSpec], hints: Mapping[Node, Ints | None]
) -> dict[str, Size]:
    """Tell the solver what the user said, then the hints. Returns the user's free sizes."""
    words: dict[str, Size] = {}
    for node, spec in specs.items():
        if spec.dims is None:
            continue
        shape = [
            words.setdefault(dim, Size())
            if isinstance(dim, str)
            else Size(dim, (dim and node) or None)
            for dim in spec.dims
        ]
        if not solver.assume(node, shape):
            raise _misfit(solver, node, spec, shape)
    for node, hint in hints.items():
        if hint is not None:
            solver.assume(node, [Size() for _ in hint])
    return words


def _misfit(solver: Solver, node: Node, spec: InputSpec, shape: Sequence[Size]) -> InputError:
    needed = solver.shapes[Port(node)]
    cause = solver.ranked_by[Port(node)]
    if len(needed) == len(shape):
        clash = next(old for old, new in zip(needed, shape, strict=True) if old.clashes(new))
        cause = clash.root.cause or cause
    dims = show_dims([size.root.value or size.root.role for size in needed])
    return InputError(
        f"the input {spec} does not fit the graph: with {culprit(cause)}, it must be {dims}. "
        f"Correct {argument('inputs')}, or check that these are the model's own weights.",
        Give("inputs"),
    )


def culprit(node: Node | None) -> str:
    if node is None:
        return "a weight"
    return f"the input {node.name}" if node.is_variable else f"{node.op} node {node.name}"


def _weight_problems(
    solver: Solver, variables: Variables, stored: Mapping[Node, Ints]
) -> list[str]:
    problems = {}
    for node in variables.missing:
        sizes = solver.sizes(Port(node))
        problems[node] = f"missing     {node.name} {show_dims(sizes) if sizes else ''}".rstrip()
    for reader, (node, _), needed in solver.conflicts:
        if node in stored and node not in problems:
            problems[node] = (
                f"misshapen   {node.name} is {show_dims(stored[node])}, "
                f"but {culprit(reader)} needs {show_dims(needed)}"
            )
    # MXNet ignores a hint once it has the array, so a stale one alone is no reason to refuse.
    for node, shape in stored.items() if problems else ():
        hint = _hint(node, {}) or shape
        sizes_differ = any(0 < want != got for want, got in zip(hint, shape, strict=False))
        if node not in problems and (sizes_differ or len(hint) != len(shape)):
            wanted = show_dims([size if size > 0 else None for size in hint])
            problems[node] = f"misshapen   {node.name} is {show_dims(shape)}, should be {wanted}"
    return list(problems.values())


class _Names:
    """One name for each set of free sizes that the graph holds equal."""

    def __init__(self, words: Mapping[str, Size]) -> None:
        self._names = {size.root: word for word, size in reversed(list(words.items()))}
        self._taken = set(words)

    def dims(self, spec: InputSpec, shape: Sequence[Size], hint: Ints | None) -> list[int | str]:
        dims: list[int | str] = []
        for axis, size in enumerate(each.root for each in shape):
            word = spec.dims[axis] if spec.dims else None
            # A hint with a 0 in it has said which of its sizes vary.
            varies = hint is None or (min(hint) > 0 and (axis == 0 or size.role in _VARYING))
            if size.value is not None:
                dims.append(size.value)
            elif hint and hint[axis] > 0 and not varies and size not in self._names:
                dims.append(hint[axis])
            else:
                dims.append(word or self._name(size, axis))
        return dims

    def _name(self, size: Size, axis: int) -> str:
        if size not in self._names:
            wanted = size.role or (f"size{axis}" if axis else "batch")
            (self._names[size],) = distinct([wanted], self._taken)
            self._taken.add(self._names[size])
        return self._names[size]
