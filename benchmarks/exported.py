"""A translator's exported file on stock onnxruntime, beside `Translator`, at full size."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks import translation_engines
from benchmarks.harness import (
    THREADS,
    Engine,
    show,
    show_machine,
    take_turns,
)
from benchmarks.workloads import LENGTH, Ids, seeded_model
from mx2onnx.runtime.backend import PRECISIONS

BEAMS = (1, 4)


def exported(file: Path) -> Callable[..., Ids]:
    """With onnxruntime's default options. The search options are fixed in the file."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(file, options)

    def translate(sources: Ids, _: mx2onnx.SearchOptions) -> Ids:
        inputs = {"tokens": np.array(sources), "valid_length": np.array(list(map(len, sources)))}
        ids, lengths, _ = session.run(None, inputs)
        return [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)]

    return translate


def measure(bundle: Path, source: list[int], precision: str, beam: int) -> list[object]:
    file = bundle.with_name("translator.onnx")
    report = mx2onnx.export(
        bundle, file, precision=precision, beam=beam, max_length=LENGTH, force=True
    )
    assert report.passed, report.problem
    with (
        Engine(translation_engines.translator, bundle, precision) as ours,
        Engine(exported, file) as alone,
    ):
        options = mx2onnx.SearchOptions(beam, 0.6, max_length=LENGTH)
        timings = take_turns({"ours": ours, "alone": alone}, [source], options, rounds=15).values()
    # Seeded weights never end a sentence, so both take every step.
    assert {len(timing.result[0]) for timing in timings} == {LENGTH}
    first, second = timings
    speed, size = first.median / second.median, file.stat().st_size / 1e6
    return [precision, f"1x{beam}", first, second, f"{speed:.2f}", f"{size:,.0f}"]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        _, sources = seeded_model(Path(scratch))
        bundle = Path(scratch, "bundle")
        rows = [measure(bundle, sources[0], each, beam) for each in PRECISIONS for beam in BEAMS]
    show(
        f"Full size, {LENGTH} tokens in and out",
        ["precision", "batch x beam", "Translator, ms", "exported, ms", "its speed", "file, MB"],
        rows,
    )


if __name__ == "__main__":
    main()
