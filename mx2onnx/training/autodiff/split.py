"""`build_gradient`: the forward and backward passes as one graph, and as two."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import onnx_ir as ir
from pydantic import BaseModel, ValidationError

from mx2onnx.bundle import PathArg, TensorSpec
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.graph.reader import spec_of
from mx2onnx.graph.value import Value
from mx2onnx.graph.writer import WEIGHTS_FILE, write_graphs
from mx2onnx.training.autodiff.backward import is_float
from mx2onnx.training.autodiff.loading import RANDOM_MARK, ModelArg, load_model
from mx2onnx.training.autodiff.rules.common import zeros_like
from mx2onnx.training.autodiff.selection import trained_gradients
from mx2onnx.training.autodiff.tape import Tape, by_name

SPLIT = "split.json"
_FILES = (SPLIT, "gradient.onnx", "forward.onnx", "backward.onnx", WEIGHTS_FILE)


class Split(BaseModel):
    """What passes into, out of and between `forward.onnx` and `backward.onnx`."""

    format_version: int = 1
    user_inputs: list[TensorSpec]
    user_outputs: list[TensorSpec]
    trained_weights: list[TensorSpec]
    backward_inputs: list[TensorSpec]  # The user's inputs that the backward graph reads.
    backward_weights: list[TensorSpec]  # The weights that it reads, trained or not.
    intermediates: list[TensorSpec]  # From the forward graph to the backward one.
    output_gradients: list[TensorSpec]
    backward_output_gradients: list[TensorSpec]
    gradients: list[TensorSpec]  # What the backward graph gives.


def build_gradient(
    model: ModelArg,
    output: PathArg,
    *,
    train: Sequence[str] | None = None,
    input_grads: Sequence[str] = (),
) -> Split:
    """Write `gradient.onnx`, `forward.onnx`, `backward.onnx` and `split.json` to a folder.

    `train` has globs for the weights, by default every trainable one. `input_grads` names inputs.
    """
    folder = user_path(output)
    read = [user_path(model)] if isinstance(model, str | PathLike) else []
    require_replaceable(
        folder, "a folder of gradient graphs", _is_gradient_folder, force=True, keep=read
    )
    loaded = load_model(model)
    g = Tape(loaded)
    names = [input_grads] if isinstance(input_grads, str) else list(dict.fromkeys(input_grads))
    inputs = by_name(g.inputs, names, "input")
    if whole := [str(value.name) for value in inputs if not is_float(value)]:
        raise InputError(f"{argument('input_grads', whole)}: an integer input has no gradient.")
    seeds = {y: _seed(g, y) for y in g.outputs.values() if is_float(y)}
    found = trained_gradients(g, seeds, train, inputs)
    trained = [value for value in found if value not in inputs]
    gradients = [
        _named_gradient(g, value, found.get(value) or zeros_like(g, value))
        for value in (*trained, *inputs)
    ]
    user_inputs, user_outputs = list(g.inputs.values()), list(g.outputs.values())
    needed = _backward_reads(g, gradients)

    def used(values: Iterable[Value]) -> list[Value]:
        return [value for value in values if value in needed]

    weights = [value for value in g.weights.values() if is_float(value)]
    intermediates = [value for value in needed if value.producer() is not None]
    saved = [value for value in intermediates if value not in user_outputs]
    backward_inputs = [*used(user_inputs), *intermediates, *used(seeds.values()), *used(weights)]
    models = {
        "gradient": ([*user_inputs, *seeds.values(), *weights], [*user_outputs, *gradients]),
        "forward": ([*user_inputs, *weights], [*user_outputs, *saved]),
        "backward": (backward_inputs, gradients),
    }
    split = Split(
        user_inputs=tensor_specs(user_inputs),
        user_outputs=tensor_specs(user_outputs),
        trained_weights=tensor_specs(trained),
        backward_inputs=tensor_specs(used(user_inputs)),
        backward_weights=tensor_specs(used(weights)),
        intermediates=tensor_specs(intermediates),
        output_gradients=tensor_specs(seeds.values()),
        backward_output_gradients=tensor_specs(used(seeds.values())),
        gradients=tensor_specs(gradients),
    )
    with staged(folder, _FILES if _is_gradient_folder(folder) else ()) as new:
        new.mkdir()
        graphs = {f"{name}.onnx": g.extract(name, *ends) for name, ends in models.items()}
        for graph in graphs.values() if RANDOM_MARK in loaded.metadata_props else ():
            graph.metadata_props[RANDOM_MARK] = loaded.metadata_props[RANDOM_MARK]
        write_graphs(new, graphs)
        (new / SPLIT).write_text(split.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return split


def _is_gradient_folder(folder: Path) -> bool:
    try:
        Split.model_validate_json((folder / SPLIT).read_bytes())
    except (OSError, ValidationError):  # Other tools write a split.json too.
        return False
    return True


def _seed(g: Tape, output: Value) -> Value:
    seed = g.input(f"{g.prefix}/seed", output.np_type, [None] * output.rank)
    return g.rename(g.like(seed, output), f"{output.name}_grad")


def _named_gradient(g: Tape, value: Value, gradient: Value) -> Value:
    # One tensor can be the gradient of several values, or be an output's gradient passed on.
    return g.rename(g.like(g.Identity(gradient), value), f"{value.name}_grad")


def _backward_reads(g: Tape, gradients: Sequence[Value]) -> dict[Value, None]:
    """What the backward graph reads and does not compute, in the order of the forward pass."""
    forward = set(g.forward)

    def is_forward(node: ir.Node) -> bool:
        if node.op_type == "Shape":  # Pass the size to the backward graph, not the whole tensor.
            source = node.inputs[0]
            return source is not None and (source.producer() in forward or source.name in g.inputs)
        return node in forward and node.op_type != "Constant"

    reached: set[ir.Value] = set(gradients)
    frontier: list[ir.Value] = []
    for node in reversed(gradients[0].graph or ()):
        if not reached.isdisjoint(node.outputs):
            if is_forward(node):
                frontier += [value for value in reversed(node.outputs) if value in reached]
            else:
                reached.update(value for value in node.inputs if value is not None)
    frontier += [value for value in reached if value.producer() is None]
    return dict.fromkeys(value for value in reversed(frontier) if isinstance(value, Value))


def tensor_specs(values: Iterable[Value]) -> list[TensorSpec]:
    return list(map(spec_of, values))
