"""The trained BERT-base in `Session`, beside MXNet and PyTorch. Downloads 440 MB."""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks import bert_engines
from benchmarks.harness import (
    DEVICE,
    PRECISIONS,
    THREADS,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from benchmarks.workloads import MULTI30K
from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.runtime.backend import open_graph
from mx2onnx.runtime.variants import CPU_CONFIG, OptimizedGraphs

BATCHES, LENGTH = (1, 8), 128
SENTENCES = MULTI30K / "test2016.en"
_PROFILED_RUNS, _COMPARED_SENTENCES = 3, 500


def full_batch(rows: int) -> dict[str, Array]:
    """No padding, so that no engine can skip any."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (rows, LENGTH))
    lengths = np.full(rows, LENGTH, np.float32)
    return {"tokens": tokens, "token_types": np.zeros_like(tokens), "valid_length": lengths}


def prepare(folder: Path) -> None:
    from tests.network.trained import save_trained_bert

    folder.mkdir(parents=True, exist_ok=True)
    saved = save_trained_bert(folder)
    mx2onnx.convert(saved.zoo_name, folder / "bundle", params=saved.params, force=True)
    assert mx2onnx.optimize(folder / "bundle", precision=PRECISIONS[1]).passed


def speed(folder: Path) -> None:
    from tests.network.trained import BERT

    bundle = folder / "bundle"
    recipes = {
        "MXNet": (bert_engines.mxnet, folder / "model.params"),
        "PyTorch": (bert_engines.pytorch, BERT),
        "onnxruntime, portable graph": (bert_engines.plain_onnxruntime, bundle),
    }
    if DEVICE == "cuda":  # MXNet's last build needs a CUDA that onnxruntime has left behind.
        del recipes["MXNet"]
    exact, fast = (f"Session {name}" for name in PRECISIONS)
    pairs = [*((peer, exact) for peer in recipes), (exact, fast)]
    if DEVICE == "cuda":
        recipes["PyTorch float16"] = bert_engines.pytorch, BERT, "float16"
        pairs.append(("PyTorch float16", fast))
    recipes |= {f"Session {name}": (bert_engines.session, bundle, name) for name in PRECISIONS}
    with start_engines(recipes) as engines:
        results = [take_turns(engines, full_batch(rows), patience=8) for rows in BATCHES]
    last, batches = results[-1], [f"batch {rows}" for rows in BATCHES]
    want = last[next(iter(recipes))].result[0]
    errors = {name: np.linalg.norm(last[name].result[0] - want) for name in recipes}
    show(
        f"BERT-base at length {LENGTH} on {DEVICE}: ms a batch",
        ["engine", *batches, "peak MB", "relative error"],
        [
            [
                name,
                *(timings[name] for timings in results),
                f"{last[name].peak_mb:,.0f}",
                f"{errors[name] / np.linalg.norm(want):.1e}",
            ]
            for name in recipes
        ],
    )
    ratios = [
        [f"{ours} over {peer}", *(f"{t[peer].median / t[ours].median:.2f}" for t in results)]
        for peer, ours in pairs
    ]
    show("Speed ratios", ["", *batches], ratios)


def profile(folder: Path) -> None:
    """The time that each kind of operator takes, by onnxruntime's own profiler."""
    graphs = OptimizedGraphs(Bundle.open(folder / "bundle"))
    profiling = {"enable_profiling": True, "profile_file_prefix": str(folder / "profile")}
    for precision in PRECISIONS:
        path = next(iter(graphs.variants("model", precision, "cpu").values()))
        session = open_graph(path, threads=THREADS, config=CPU_CONFIG, attributes=profiling)
        for _ in range(_PROFILED_RUNS):
            session.run(None, full_batch(BATCHES[-1]))
        times: Counter[str] = Counter()
        for event in json.loads(Path(session.end_profiling()).read_text()):
            if event["cat"] == "Node":
                times[event["args"]["op_name"]] += event["dur"]
        rows = [
            [name, f"{spent / 1e3 / _PROFILED_RUNS:,.0f}", f"{spent / times.total():.1%}"]
            for name, spent in times.most_common(6)
        ]
        show(f"{precision} at batch {BATCHES[-1]}", ["operator", "ms", "share"], rows)


def accuracy(folder: Path) -> None:
    from tests.network.trained import top_words

    if not SENTENCES.is_file():
        print(f"\nSkipping int8's agreement: there is no {SENTENCES}.")
        return
    lines = SENTENCES.read_text("utf-8").splitlines()[:_COMPARED_SENTENCES]
    exact, quantized = (top_words(folder / "bundle", name, lines) for name in PRECISIONS)
    same = exact == quantized
    print(f"\nint8 has float32's top masked word in {same.sum()} of {len(same):,} sentences.")


def main() -> None:
    steps = ("prepare", "speed", "profile", "accuracy")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps", nargs="+", choices=steps, default=steps if DEVICE == "cpu" else steps[:2]
    )
    parser.add_argument("--folder", type=Path, help="keep the bundle here, for later steps")
    arguments = parser.parse_args()
    show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        actions = prepare, speed, profile, accuracy
        for step, action in zip(steps, actions, strict=True):
            if step in arguments.steps:
                action(arguments.folder or Path(scratch))


if __name__ == "__main__":
    main()
