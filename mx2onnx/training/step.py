"""One pass over a batch: a graph with its loss, reading and writing the trainer's buffers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.graph.value import Value
from mx2onnx.runtime import cuda
from mx2onnx.runtime.backend import load_onnxruntime, open_graph, runtime_errors
from mx2onnx.runtime.feeds import fit_inputs
from mx2onnx.training.autodiff.split import tensor_specs
from mx2onnx.training.buffers import Buffers
from mx2onnx.training.losses import STRAY_LABEL, Objective
from mx2onnx.training.tape import TrainingTape

_SMALL = 1024  # A frozen weight up to this size stays in the graph, where it may be a shape.
_CONFIG = {"optimization.disable_specified_optimizers": "GemmTransposeFusion"}


class BatchLoss(NamedTuple):
    """The mean loss of one batch."""

    loss: float
    unsmoothed: float  # The loss without label smoothing, whose exponential is the perplexity.
    labels: float  # How many terms those are the mean of.


class Step:
    """Reads `weights` without copying them, and writes each of `gradients` into its array."""

    def __init__(
        self,
        g: TrainingTape,
        objective: Objective,
        weights: Mapping[str, Array],
        gradients: Mapping[Value, Array],
        buffers: Buffers,
        threads: int,
    ) -> None:
        self._specs = tensor_specs(g.inputs.values())
        self._key, self._device = g.masks.key, buffers.device
        sums = g.Concat(*(g.Unsqueeze(value, [0]) for value in objective[:3]), axis=0)
        self._sums = np.zeros(3)
        outputs = {sums: self._sums, **gradients}
        model = g.extract("step", [*g.inputs.values(), *filter(None, [self._key])], list(outputs))
        self._weights = _weights_as_inputs(model.graph, weights)
        options = {
            # The order in which the nodes were made frees each tensor soonest.
            "execution_order": load_onnxruntime().ExecutionOrder.PRIORITY_BASED,
            "enable_mem_pattern": False,  # It would plan a new block for each size of batch.
        }
        graph = ir.to_proto(model).SerializeToString()
        self._session = open_graph(
            graph, threads=threads, device=buffers.device, config=_CONFIG, attributes=options
        )
        self._binding: Any = self._session.io_binding()
        with cuda.using(self._device):  # Frozen weights are copied there.
            for name, array in self._weights.items():
                self._binding.bind_input(name, *buffers.binding_arguments(array))
        for value, array in outputs.items():
            self._binding.bind_output(value.name, *buffers.binding_arguments(array))

    def run(self, batch: Mapping[str, npt.ArrayLike], key: Array | None = None) -> BatchLoss:
        feeds = fit_inputs(self._specs, batch)
        if self._key is not None and key is not None:
            feeds[str(self._key.name)] = key
        feeds = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        try:
            with cuda.using(self._device):
                for name, array in feeds.items():
                    self._binding.bind_cpu_input(name, array)
                self._session.run_with_iobinding(self._binding)
        except InputError:
            raise
        except runtime_errors() as error:
            raise InputError(
                f"the graph cannot run on this batch: {str(error).strip()}\nCheck its shapes."
            ) from None
        total, unsmoothed, count = self._sums.tolist()
        if count == STRAY_LABEL:
            raise InputError("the batch has a label that is not the number of a class.")
        if count <= 0:
            raise InputError("the batch has no labels besides padding.")
        return BatchLoss(total / count, unsmoothed / count, count)


def _weights_as_inputs(graph: ir.Graph, trained: Mapping[str, Array]) -> dict[str, Array]:
    """Turn weights into inputs, so that the session keeps no copy. Returns their arrays."""
    arrays = {}
    for name, value in list(graph.initializers.items()):
        assert value.const_value is not None
        if name not in trained and value.const_value.size <= _SMALL:
            continue
        arrays[name] = trained[name] if name in trained else value.const_value.numpy()
        del graph.initializers[name]
        value.const_value = None
        graph.inputs.append(value)
        if value.dtype is not None and value.dtype.numpy() != arrays[name].dtype:
            readers = value.uses()
            cast = ir.node("Cast", [value], {"to": int(value.dtype)})
            graph.insert_before(graph[0], cast)
            for node, index in readers:
                node.replace_input_with(index, cast.outputs[0])
            value.dtype = ir.DataType.FLOAT
    return arrays
