"""A training step beside MXNet and PyTorch: dropout, Adam, and clipping by the global norm."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks.harness import (
    DEVICE,
    THREADS,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from benchmarks.training_engines import mxnet_step, pytorch_step
from mx2onnx.bundle import Bundle
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Task
from mx2onnx.training.tasks.catalog import task_for

LM_VOCAB = 28_785
WORKLOADS = {
    "lm": "Language model with 28,785 words, 20 by 35 tokens",
    "translator": "transformer_en_de_512, 32 pairs of 25 tokens",
    "bert": "BERT-base, 8 by 128 tokens",
}


def converted(workload: str, folder: Path) -> Path:
    if workload == "lm":
        from examples import language_model

        return language_model.convert(language_model.new_model(LM_VOCAB), folder)
    name = {"translator": "transformer_en_de_512", "bert": "bert_12_768_12"}[workload]
    return mx2onnx.convert(name, folder, random_weights=True)


def task(workload: str, bundle: Path) -> Task:
    tokens = 32 * 25 if workload == "translator" else None
    return task_for(
        Bundle.open(bundle), Recipe(batch_tokens=tokens, threads=THREADS, device=DEVICE)
    )


def trainer_step(workload: str, bundle: Path, batch: Batch) -> Callable[[], float]:
    trainer = task(workload, bundle).trainer()
    return lambda: trainer.train_step(batch)


def compare(workload: str, folder: Path) -> None:
    bundle = converted(workload, folder / "bundle")
    batch, _ = task(workload, bundle).generated(np.random.default_rng(0))
    factories = {"MXNet": mxnet_step, "PyTorch": pytorch_step, "Trainer": trainer_step}
    if DEVICE == "cuda":  # MXNet's last build needs a CUDA that onnxruntime has left behind.
        del factories["MXNet"]
    recipes = {name: (factory, workload, bundle, batch) for name, factory in factories.items()}
    with start_engines(recipes) as engines:
        timings = take_turns(engines, rounds=9, patience=25)
    assert all(np.isfinite(timing.result) for timing in timings.values())
    ours = timings["Trainer"].median
    rows = [[name, t, f"{t.median / ours:.2f}", f"{t.peak_mb:,.0f}"] for name, t in timings.items()]
    show(WORKLOADS[workload], ["engine", "ms a step", "time over Trainer's", "peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, help="time one model")
    only = parser.parse_args().only
    show_machine()
    for workload in [only] if only else WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            compare(workload, Path(folder))


if __name__ == "__main__":
    main()
