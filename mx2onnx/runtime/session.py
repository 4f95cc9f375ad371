"""Running one graph of a bundle on arrays."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg, TensorSpec
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.errors import InputError, call, warn
from mx2onnx.files.paths import user_path
from mx2onnx.runtime.backend import is_on_device, run_graph_on_device, thread_limit, to_host
from mx2onnx.runtime.batching import collecting_results, run_batches, run_to_file
from mx2onnx.runtime.data import Arrays, piece_data
from mx2onnx.runtime.dataset import Data
from mx2onnx.runtime.feeds import fit_inputs, fit_inputs_on_device
from mx2onnx.runtime.image_sizes import require_image_size
from mx2onnx.runtime.pixels import Numbers, Pixels, Size
from mx2onnx.runtime.plans import Plan, PlanStore
from mx2onnx.runtime.predictions import Predictions
from mx2onnx.runtime.rows import count_rows, has_independent_rows, run_in_parts
from mx2onnx.runtime.seeding import require_seed
from mx2onnx.runtime.thread_layouts import Layouts, for_little_work
from mx2onnx.runtime.variants import FLOAT16, PORTABLE, OptimizedGraphs, open_variant

ROWS_A_WORKER = 2  # With fewer, one odd row would leave half of the threads idle.


class Session:
    """One piece of a bundle. By default the only piece, or the one named "model".

    It runs what `tune` saved, or else what `optimize` kept, or else the portable graph.
    `plan` says which. A batch too small for its workers gets the default threads.

    In "float16", a run with an output that is not finite is repeated in float32.

    A model that samples draws anew in each run and in each session. Two sessions with the same
    `seed` give the same outputs for the same series of runs.

    A bundle whose verdict is FAILED is refused, unless `ignore_verdict`.
    """

    def __init__(
        self,
        bundle: PathArg | Bundle,
        piece: str | None = None,
        precision: str = "float32",
        threads: int | None = None,
        *,
        device: str = "cpu",
        tuning_dir: PathArg | None = None,
        seed: int | None = None,
        ignore_verdict: bool = False,
    ) -> None:
        require_seed(seed)
        opened = open_unless_failed(bundle, ignore_verdict)
        opened.warn_if_random()
        name = opened.piece_name(piece)
        self._bundle, self._name, self._piece = opened, name, opened.piece(name)
        self.inputs, self.outputs = self._piece.inputs, self._piece.outputs
        self._device = device
        self._exact: Session | None = None
        self._reopen = partial(
            Session, opened, name, threads=threads, device=device, seed=seed, ignore_verdict=True
        )
        files = OptimizedGraphs(opened).variants(name, precision, device)
        default = Plan(variant=next(iter(files)), threads=thread_limit(threads))
        saved = PlanStore(opened, name, precision, threads, device, tuning_dir).load(list(files))
        self.plan = saved or default
        if not has_independent_rows(opened, self._piece):
            self.plan = Plan(variant=self.plan.variant, threads=self.plan.threads)
        try:
            self._layouts = _open(opened, files, self.plan, default, device, seed)
        except InputError:
            if self.plan.variant == PORTABLE:
                raise
            command = call("optimize", str(opened.folder), precision=precision)
            problem = f"{files[self.plan.variant]} does not load. Run {command} again"
            if PORTABLE not in files:
                raise InputError(f"{problem}.") from None
            self.plan = Plan(variant=PORTABLE, threads=default.threads)
            self._layouts = _open(opened, files, self.plan, default, device, seed)
            warn(f"{problem}. Until then the portable graph runs.")
        opened.require_fit(name, self._layouts.runner(self._layouts.plan_for(0)))

    def run(self, inputs: Mapping[str, npt.ArrayLike]) -> list[Array]:
        """The outputs in order, for arrays by input name. An input may be of `run_on_device`."""
        if any(map(is_on_device, inputs.values())):
            return list(map(to_host, self.run_on_device(inputs)))
        feeds = fit_inputs(self.inputs, inputs)
        plan = self._layouts.plan_for(count_rows(self.inputs, feeds))
        run = partial(run_in_parts, self._layouts.runner(plan), self._piece, plan)
        try:
            outputs = run(feeds)
        except InputError:
            require_image_size(self.inputs, feeds, run)
            raise
        return self._in_float32().run(feeds) if self._overflows(outputs) else outputs

    def run_on_device(self, inputs: Mapping[str, Any]) -> list[Any]:
        """As `run`, but the outputs stay on the device, ready to be the inputs of another piece.

        They are onnxruntime's `OrtValue`s, whose `.numpy()` copies them to the host.
        """
        feeds = fit_inputs_on_device(self.inputs, inputs)
        session = self._layouts.runner(self._layouts.plan_for(0))
        outputs = run_graph_on_device(session, feeds, self._device)
        overflows = self._overflows(map(to_host, outputs))
        return self._in_float32().run_on_device(feeds) if overflows else outputs

    def _overflows(self, outputs: Iterable[Array]) -> bool:
        return self.plan.variant == FLOAT16 and not all(np.isfinite(each).all() for each in outputs)

    def _in_float32(self) -> "Session":
        if self._exact is None:
            self._bundle.require_same_model()
            warn("The model overflows float16 on some inputs. Running those in float32.")
            self._exact = self._reopen()
        return self._exact

    def read(
        self,
        data: PathArg | Arrays,
        *,
        mean: Numbers = None,
        std: Numbers = None,
        bgr: bool | None = None,
        size: Size = None,
        resize: str | None = None,
        filter: str | None = None,
    ) -> Data:
        """An `.npz`, an `.npy`, an image or a folder of images, as rows for this piece.

        `.batches(n)` yields them, and `.whole()` is all of them, ready for `run`. Images are
        prepared as the bundle says, and the keywords override that.
        """
        pixels = Pixels(mean, std, bgr, size, resize, filter)
        return piece_data(self._bundle, self._name, data, pixels, tries_size=False)

    def predict(
        self,
        data: Data | PathArg | Arrays,
        top: int | None = None,
        *,
        labels: PathArg | None = None,
        batch_size: int = 1,
        output: PathArg | None = None,
    ) -> Iterator[dict[str, Any]]:
        """For each image or row, what `run` prints as JSON: its `top` classes, or its `boxes`.

        By default those are five classes, or every box. `output` also gets what `run_to_file`
        would write, once the iterator is exhausted.
        """
        names = None if labels is None else user_path(labels)
        predictions = Predictions.of(self._bundle, self._name, top, names)
        rows = data if isinstance(data, Data) else self.read(data)
        with ExitStack() as files:
            if output:
                path = self._output_file(output, rows, names)
                keep, _ = files.enter_context(collecting_results(self.outputs, rows, path))
            for result in run_batches(self.run, rows, batch_size):
                if output:
                    keep(result)
                yield from predictions.records(rows, result)

    def run_to_file(self, data: Data, output: PathArg, batch_size: int = 1) -> list[TensorSpec]:
        """Run what `read` gave in batches, into an `.npz`. Its `files` names each row's image."""
        return run_to_file(
            self.run, self.outputs, data, self._output_file(output, data), batch_size
        )

    def _output_file(self, output: PathArg, data: Data, labels: Path | None = None) -> Path:
        path = user_path(output)
        require_safe_output(path, self._bundle, filter(None, [*data.read_from(), labels]))
        return path


def _open(
    bundle: Bundle,
    files: Mapping[str, Path],
    plan: Plan,
    default: Plan,
    device: str,
    seed: int | None,
) -> Layouts[Any]:
    def session(each: Plan) -> Any:
        return open_variant(files[each.variant], each.threads, device, seed)

    if plan.workers == 1:
        return Layouts(bundle, {0: plan}, session)
    plans = {0: for_little_work(plan, default), ROWS_A_WORKER * plan.workers: plan}
    return Layouts(bundle, plans, session)
