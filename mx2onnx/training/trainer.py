"""`Trainer`: a graph, a loss and an optimizer."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx_ir as ir
from pydantic import JsonValue

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.added_files import CHECKPOINT
from mx2onnx.bundle.own_files import require_safe_output, written_in
from mx2onnx.bundle.verdict import failure_to_inherit, open_unless_failed
from mx2onnx.errors import DamagedBundleError, InputError, argument, warn
from mx2onnx.files.paths import real_path, user_path
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.model_file import write_model
from mx2onnx.graph.value import Value
from mx2onnx.runtime.backend import require_device, thread_limit
from mx2onnx.training.autodiff.loading import ModelArg, load_model
from mx2onnx.training.autodiff.selection import trained_gradients
from mx2onnx.training.buffers import Buffers, ChunkedGraph, Values
from mx2onnx.training.checkpoint import Best, Progress, read_checkpoint, write_checkpoint
from mx2onnx.training.dropout import DropoutMasks, batch_key
from mx2onnx.training.losses import CrossEntropy, Loss
from mx2onnx.training.optimizers import GRADIENTS, WEIGHTS, Adam, Optimizer
from mx2onnx.training.output_folder import require_room_to_save
from mx2onnx.training.step import BatchLoss, Step
from mx2onnx.training.tape import TrainingTape
from mx2onnx.training.trained_bundle import write_trained_bundle

Batch = Mapping[str, npt.ArrayLike]
_LATEST = "latest"  # One batch's gradients, where several are accumulated.


class DivergedError(InputError):
    """A loss or a gradient was not finite. The weights are as they were before that batch."""


class Trainer:
    """Trains an ONNX file, a bundle with one graph, or an `onnx.ModelProto`, and changes none.

    `train` has globs for the weights, by default every trainable one. `dropout` overrides the
    rate of every Dropout node. A batch maps the graph's inputs and the loss's labels to arrays.

    On `device="cuda"`, the weights, gradients and optimizer's state stay there between steps.
    A bundle whose verdict is FAILED is refused, and so is its graph, unless `ignore_verdict`.
    """

    def __init__(
        self,
        model: ModelArg,
        loss: Loss = CrossEntropy(),  # noqa: B008 (Frozen.)
        optimizer: Optimizer = Adam(),  # noqa: B008
        *,
        train: Sequence[str] | None = None,
        dropout: float | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "cpu",
        ignore_verdict: bool = False,
    ) -> None:
        require_device(device)
        if dropout is not None and not 0 <= dropout < 1:
            raise InputError(f"{argument('dropout')} must be from 0 to below 1, not {dropout}.")
        if seed < 0:
            raise InputError(f"{argument('seed')} must be at least 0, not {seed}.")
        self.last = BatchLoss(math.nan, math.nan, 0)  # Of the last batch, trained on or evaluated.
        self.best: Best | None = None  # Set by `train`, and kept in checkpoints.
        self._read = [user_path(model)] if isinstance(model, str | PathLike) else []
        self._bundle = _bundle_of(self._read[0], ignore_verdict) if self._read else None
        self._inherited = failure_to_inherit(self._bundle) if self._bundle else None
        self._saved_in: set[Path] = set()
        self._model, self._loss, self._optimizer = load_model(model), loss, optimizer
        self._threads = threads = thread_limit(threads)
        self._progress = Progress(seed=seed)
        g = TrainingTape(self._model.clone(), DropoutMasks(dropout))
        if dropout and g.masks.key is None:
            warn(f"The graph has no Dropout node, so a rate of {dropout} has no effect.")
        objective = loss.build(g)
        gradients = trained_gradients(g, objective.seeds, train)
        batch_role = _LATEST if optimizer.accumulate > 1 else GRADIENTS
        shapes = {str(w.name): [w.size(axis) for axis in range(w.rank)] for w in gradients}
        self._buffers = Buffers(shapes, {WEIGHTS, GRADIENTS, batch_role, *optimizer.states}, device)
        self._weights = self._buffers.arrays(WEIGHTS)
        self._copy_weights(g)
        self._buffers.upload(*self._buffers.flat)
        places = self._buffers.arrays(batch_role)
        results = {
            gradient: places[str(weight.name)]
            for weight, gradient in _distinct_gradients(g, gradients).items()
        }
        self._training = Step(g, objective, self._weights, results, self._buffers, threads)
        self._sum_of_squares = ChunkedGraph(
            self._buffers, functools.partial(_sum_of_squares, batch_role), threads
        )
        self._update = ChunkedGraph(
            self._buffers, optimizer.update, threads, optimizer.numbers(1, 1)
        )
        self._accumulate = (
            ChunkedGraph(self._buffers, _accumulate, threads, ["keep"])
            if batch_role == _LATEST
            else None
        )

    @property
    def step(self) -> int:
        """How many updates the weights have had."""
        return self._progress.step

    def train_step(self, batch: Batch) -> float:
        """The batch's loss. Then the weights are updated, unless more batches must accumulate."""
        progress, optimizer = self._progress, self._optimizer
        self.last = self._training.run(batch, batch_key(progress.seed, progress.batches))
        squares = self._sum_of_squares()
        if not math.isfinite(self.last.loss + squares):
            loss = self.last.loss
            what = "a gradient is not finite" if math.isfinite(loss) else f"the loss is {loss}"
            raise DivergedError(
                f"{what} at step {self.step + 1}. Lower the learning rate, or check the data."
            )
        if self._accumulate is not None:
            squares = self._accumulate(keep=progress.waiting_batches > 0)
        progress.batches += 1
        progress.waiting_batches += 1
        progress.waiting_labels += self.last.labels
        if progress.waiting_batches >= optimizer.accumulate:
            scale = 1 / progress.waiting_labels  # The gradients are those of a sum.
            if (norm := math.sqrt(squares) * scale) > (limit := optimizer.clip_norm or math.inf):
                scale *= limit / norm
            self._update(**optimizer.numbers(self.step + 1, scale))
            progress.step += 1
            progress.waiting_batches = progress.waiting_labels = 0
        return self.last.loss

    def eval_step(self, batch: Batch) -> float:
        """The batch's loss without dropout. Nothing is changed."""
        self.last = self._evaluation.run(batch)
        return self.last.loss

    def weights(self) -> dict[str, Array]:
        """Copies of the trained weights, in their own types and layouts."""
        self._buffers.download(WEIGHTS)
        stored = self._model.graph.initializers
        return {
            name: array.astype((stored[name].dtype or ir.DataType.FLOAT).numpy())
            for name, array in self._weights.items()
        }

    def save(self, folder: PathArg, *, force: bool = False) -> Path:
        """Write the bundle that is being trained, with the present weights, and return `folder`.

        A bundle that is there already is replaced if this trainer wrote it, or with `force`.
        """
        folder, bundle = user_path(folder), self._bundle
        if bundle is None:
            raise InputError(
                "only a trainer that was made from a bundle can save one. Make it from the folder "
                "that `convert` wrote, or write the graph alone with `Trainer.export`."
            )
        if Bundle.open(bundle.folder).manifest != bundle.manifest:
            raise InputError(
                f"{bundle.folder} has changed since this trainer read it. Put it back as it was, "
                "or write the graph alone with `Trainer.export`."
            )
        require_room_to_save(folder, bundle, force=force or real_path(folder) in self._saved_in)
        write_trained_bundle(folder, bundle, self.weights(), self.step, self._inherited)
        self._saved_in.add(real_path(folder))
        return folder

    def export(self, path: PathArg) -> None:
        """Write the graph with its present weights as an ONNX file."""
        model = self._model.clone()
        for name, array in self.weights().items():
            model.graph.initializers[name].const_value = ir.Tensor(array, name=name)
        write_model(user_path(path), model, (), external=False, shapes=False)

    def save_checkpoint(self, path: PathArg, notes: JsonValue = None) -> None:
        """Write all that training needs to go on, whole or not at all, with the caller's notes."""
        require_safe_output(user_path(path), None, self._read, may_replace=[CHECKPOINT])
        progress = self._progress.model_copy(update={"best": self.best, "notes": notes})
        write_checkpoint(user_path(path), progress, self._state())

    def load_checkpoint(self, path: PathArg) -> JsonValue:
        """Go on exactly as the trainer that saved this would have. Returns its notes."""
        self._progress = read_checkpoint(user_path(path), self._state())
        self.best = self._progress.best
        self._buffers.upload(*self._saved_roles)
        return self._progress.notes

    @functools.cached_property
    def _evaluation(self) -> Step:
        g = TrainingTape(self._model.clone(), DropoutMasks(0))
        return Step(g, self._loss.build(g), self._weights, {}, self._buffers, self._threads)

    @property
    def _saved_roles(self) -> list[str]:
        roles = [WEIGHTS, *self._optimizer.states]
        return [*roles, GRADIENTS] if self._accumulate else roles

    def _state(self) -> dict[str, Array]:
        self._buffers.download(*self._saved_roles)
        return {
            f"{role}/{name}": array
            for role in self._saved_roles
            for name, array in self._buffers.arrays(role).items()
        }

    def _copy_weights(self, g: TrainingTape) -> None:
        """Copy every weight, so that the file's own copy is released and the file may change."""
        for name, value in self._model.graph.initializers.items():
            assert value.const_value is not None
            array = value.const_value.numpy()
            if name in self._weights:
                self._weights[name][...] = array
                array = np.broadcast_to(np.zeros((), array.dtype), array.shape)  # Only its shape.
            else:
                array = array.copy()
            value.const_value = g.weights[name].const_value = ir.Tensor(array, name=name)


def _bundle_of(path: Path, ignore_verdict: bool) -> Bundle | None:
    """`path` is a bundle, one of a bundle's graphs, or a lone graph."""
    if path.is_dir():
        return open_unless_failed(path, ignore_verdict)
    if path.name in written_in(path.parent):
        with suppress(DamagedBundleError):  # The graph alone is enough to train.
            return open_unless_failed(path.parent, ignore_verdict)
    return None


def _distinct_gradients(g: TrainingTape, gradients: Mapping[Value, Value]) -> dict[Value, Value]:
    """A float32 tensor for each weight, though two weights may have the same gradient."""
    uses = Counter(gradients.values())
    return {
        weight: g.like(g.cast(g.Identity(dw) if uses[dw] > 1 else dw, np.float32), weight)
        for weight, dw in gradients.items()
    }


def _sum_of_squares(role: str, g: Builder, chunks: Values, numbers: Values) -> Values:
    return {"sum": g.ReduceSumSquare(chunks[role])}


def _accumulate(g: Builder, chunks: Values, numbers: Values) -> Values:
    total = chunks[GRADIENTS] * numbers["keep"] + chunks[_LATEST]
    return {GRADIENTS: total, "sum": g.ReduceSumSquare(total)}
