"""The static engine: the whole search runs on the device, in buffers of a few fixed sizes.

On CUDA, onnxruntime captures a step on each set of buffers once, and then replays it as one launch.
"""

import functools
import itertools
import math
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import warn
from mx2onnx.runtime import cuda
from mx2onnx.runtime.backend import element_type, load_onnxruntime, open_graph
from mx2onnx.translation.cache import NEXT
from mx2onnx.translation.derived import weights_config
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.rules import CompleteOptions, Hypothesis

LENGTHS = (32, 64, 128, 256)  # Of a bucket: the most tokens of a source, and the most steps.
ROWS = (1, 8, 64)  # Of a bucket: the most sentences, where the memory allows that many.
MEMORY_BUDGET = 2 * 2**30  # Bytes, for the keys and values of all buckets together.
WIDEST_BEAM = 16  # Attention's work grows with its square.
_INHERITED: list[object] = []  # After a fork, freeing a session waits for its parent's threads.


class StaticEngine:
    """Safe to share between threads, whose calls run one after another."""

    def __init__(
        self, model: TranslationModel, precision: str, threads: int | None, device: str
    ) -> None:
        self._settings, self._lock = (model, precision, threads, device), threading.Lock()
        self._graphs = _Graphs(*self._settings, min(model.rules.beam, WIDEST_BEAM))

    def search(
        self, sources: Sequence[Source], options: CompleteOptions, batch_size: int | None
    ) -> dict[int, Hypothesis]:
        """The results by the index of their source. The others are left to another engine."""
        lacking = options.n_best > 1 or options.no_repeat_ngram or options.no_unk
        if lacking or options.beam > WIDEST_BEAM or not sources:
            return {}
        with self._lock:
            found, overflowed = self._search(sources, options, batch_size)
        if overflowed and self._graphs.dtype == "float16":
            warn("The model overflows float16 on some sentences. Translating those in float32.")
        return found

    def _search(
        self, sources: Sequence[Source], options: CompleteOptions, batch_size: int | None
    ) -> tuple[dict[int, Hypothesis], bool]:
        if self._graphs.beam != options.beam:
            self._graphs.model.bundle.require_same_model()
            self._graphs.close()  # So that the weights are never there twice.
            self._graphs = _Graphs(*self._settings, options.beam)
        graphs, found, overflowed = self._graphs, dict[int, Hypothesis](), set[int]()
        order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        needs = [_likely_length(graphs.model, options, len(source)) for source in sources]
        for length in LENGTHS:  # What does not end within one length starts again in the next.
            if not (most := min(graphs.most_rows(length), batch_size or ROWS[-1])):
                break
            waiting = [
                i for i in order if needs[i] <= length and not (i in found or i in overflowed)
            ]
            for start in range(0, len(waiting), most):
                batch = waiting[start : start + most]
                given = [sources[index] for index in batch]
                job = _runner(os.getpid()).submit(graphs.search, given, length, options)
                ended, faulty = job.result()
                found |= {batch[row]: hypothesis for row, hypothesis in ended.items()}
                overflowed |= {batch[row] for row in faulty}
        return found, bool(overflowed)


@functools.cache
def _runner(process: int) -> ThreadPoolExecutor:
    """onnxruntime captures for each thread anew, so one runs every batch. A fork needs its own."""
    return ThreadPoolExecutor(1, f"mx2onnx-static-{process}")


def _likely_length(model: TranslationModel, options: CompleteOptions, source_length: int) -> int:
    steps = max(source_length * 5 // 4 + 2, options.min_length + 1)
    return max(source_length, min(steps, model.rules.steps(options, source_length), LENGTHS[-1]))


class _Graphs:
    """The two sessions for one width of beam. All of their buckets share their weights."""

    def __init__(
        self, model: TranslationModel, dtype: str, threads: int | None, device: str, beam: int
    ) -> None:
        import onnx_ir as ir  # Slow to import, and no other engine needs it.

        from mx2onnx.translation.graphs.derive import static_graphs

        self.model, self.dtype, self.device, self.beam = model, dtype, device, beam
        self.encoder, self.step = (
            open_graph(
                ir.to_proto(graph).SerializeToString(),
                threads=threads,
                device=device,
                config=weights_config(model),
                replayed=replayed,
            )
            for graph, replayed in zip(
                static_graphs(model, dtype, beam), (False, True), strict=True
            )
        )
        self._buckets: dict[tuple[int, int], _Bucket] = {}
        self.graph_ids, self._process = itertools.count(), os.getpid()

    def close(self) -> None:
        if os.getpid() != self._process:
            _INHERITED.append((self.encoder, self.step))
        with cuda.using(self.device):
            self._buckets.clear()
            self.encoder = self.step = None
        self.beam = 0  # If the next ones fail to open, these are not used again.

    def most_rows(self, length: int) -> int:
        cache = self.model.cache
        cells = 1 if cache.recurrent else 1 + 2 * self.beam  # The source's, and two sets of past.
        row_bytes = 2 * cache.layers * cache.width * length * cells * np.dtype(self.dtype).itemsize
        return min(ROWS[-1], MEMORY_BUDGET // (len(LENGTHS) * len(ROWS)) // row_bytes)

    def search(
        self, sources: Sequence[Source], length: int, options: CompleteOptions
    ) -> tuple[dict[int, Hypothesis], list[int]]:
        """In the smallest bucket of this length that has rows for all."""
        size = min(next(n for n in ROWS if n >= len(sources)), self.most_rows(length)), length
        with cuda.using(self.device):
            if size not in self._buckets:
                self._buckets[size] = _Bucket(self, *size)
            return self._buckets[size].search(sources, options)


class _Bucket:
    """Buffers that never move. The state has two sets, and a step reads one and writes the other.

    So a step changes none of its inputs, and onnxruntime may run it several times as it captures.
    """

    def __init__(self, graphs: _Graphs, rows: int, length: int) -> None:
        self._model, self._beam, self._rows, self._length = graphs.model, graphs.beam, rows, length
        self._encoder, self._step = graphs.encoder, graphs.step
        onnxruntime, sizes = load_onnxruntime(), {"batch": rows, "length": length}
        sizes["lengths"] = length + 1

        def allocated(shape: Sequence[int | str], kind: str) -> Any:
            fixed = [sizes[size] if isinstance(size, str) else size for size in shape]
            return onnxruntime.OrtValue.ortvalue_from_shape_and_type(
                fixed, np.dtype(element_type(kind)).type, graphs.device
            )

        inputs = {
            s.name: s for session in (self._encoder, self._step) for s in session.get_inputs()
        }
        self._first = {name: allocated(spec.shape, spec.type) for name, spec in inputs.items()}
        self._first["status"] = allocated(["batch"], "tensor(float)")
        state = [inputs[spec.name.removeprefix(NEXT)] for spec in self._step.get_outputs()[1:]]
        self._sets = self._first, self._first | {s.name: allocated(s.shape, s.type) for s in state}
        self._encoding = _binding(self._encoder, self._first, self._first)
        self._steps = []
        for read, written in (self._sets, self._sets[::-1]):
            run_options = onnxruntime.RunOptions()
            run_options.add_run_config_entry("gpu_graph_id", str(next(graphs.graph_ids)))
            self._steps.append((_binding(self._step, read, written), run_options))

    def search(
        self, sources: Sequence[Source], options: CompleteOptions
    ) -> tuple[dict[int, Hypothesis], list[int]]:
        """The results of the rows that ended, and the rows whose numbers overflowed."""
        inputs = self._inputs(sources, options)
        for name, array in inputs.items():
            self._first[name].update_inplace(array)
        self._encoder.run_with_iobinding(self._encoding)
        going, faulty = np.arange(self._rows) < len(sources), np.zeros(self._rows, bool)
        for step in range(self._length):
            self._step.run_with_iobinding(*self._steps[step % 2])
            status = self._first["status"].numpy()
            faulty |= going & np.isnan(status)
            going &= status > 0
            if not going.any():
                break
        last = self._sets[(step + 1) % 2]
        history, finals, was_cut = (last[name].numpy() for name in ("history", "finals", "was_cut"))
        ends = {self._model.target_vocab.required_id("eos"), self._model.rules.other_end}
        ended = {}
        for row, beam in enumerate(finals[: len(sources)].argmax(axis=1).tolist()):
            if not (going[row] or faulty[row]) and math.isfinite(score := finals.item(row, beam)):
                ids = [token for token in history[row, beam].tolist() if token not in ends]
                is_cut = (
                    was_cut[row, beam]
                    if self._model.rules.forces_eos
                    else len(ids) == inputs["limits"][row, 0]
                )
                ended[row] = Hypothesis(ids, score, bool(is_cut))
        return ended, np.flatnonzero(faulty).tolist()

    def _inputs(self, sources: Sequence[Source], options: CompleteOptions) -> dict[str, Array]:
        """A row without a source has no live beam."""
        rules, vocab = self._model.rules, self._model.target_vocab
        beams, steps = (self._rows, self._beam), (self._rows, self._beam, self._length)
        tokens, lengths = np.zeros(self._first["source"].shape(), np.int64), [1] * self._rows
        for row, source in enumerate(sources):
            tokens[row, : len(source)], lengths[row] = source, len(source)
        limits = [rules.steps(options, length) for length in lengths]
        sums = np.full(beams, -np.inf)
        sums[: len(sources), 0] = 0
        return {
            "source": tokens,
            "valid_length": np.array(lengths, np.int64),
            "slots": np.arange(self._length, dtype=np.int64),
            "penalties": np.array(
                [rules.penalty(n, options.alpha) for n in range(self._length + 1)]
            ),
            "limits": np.array([[min(limit, self._length + 1)] for limit in limits], np.int64),
            "last_penalties": np.array([[rules.penalty(limit, options.alpha)] for limit in limits]),
            "min_length": np.array([options.min_length], np.int64),
            "position": np.zeros(1, np.int64),
            "tokens": np.full(beams, vocab.required_id("bos"), np.int64),
            "sums": sums,
            "finals": np.full(beams, -np.inf),
            "was_cut": np.zeros(beams, np.int64),
            "history": np.full(steps, vocab.required_id("eos"), np.int64),
            "ancestors": np.full(steps, -1, np.int64),
        }


def _binding(session: Any, read: Mapping[str, Any], written: Mapping[str, Any]) -> Any:
    binding = session.io_binding()
    for spec in session.get_inputs():
        binding.bind_ortvalue_input(spec.name, read[spec.name])
    for spec in session.get_outputs():
        binding.bind_ortvalue_output(spec.name, written[spec.name.removeprefix(NEXT)])
    return binding
