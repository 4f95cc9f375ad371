"""Peak memory of `migrate` on 50 small models and on 500, which is killed once on the way."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import show
from mx2onnx.gluon.loader import load_mxnet


def write_models(root: Path, count: int) -> None:
    mx = load_mxnet()
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    for number in range(count):
        (folder := root / f"team{number % 10}" / f"model{number}").mkdir(parents=True)
        weights = {"fc_weight": mx.nd.array([[1, -2, 3], [number, 5, -6]])}
        mx.model.save_checkpoint(str(folder / "net"), 0, symbol, weights, {})


def migrate(root: Path, out: Path, jobs: int, kill_at: int | None = None) -> list[object]:
    """A row of the table. Memory is the PSS of the whole process tree, 10 times a second."""
    command = [sys.executable, "-m", "mx2onnx", "migrate", root, "-o", out, "--jobs", str(jobs)]
    start, peak, own = time.monotonic(), 0, 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as top:
        while top.poll() is None:
            with suppress(psutil.Error):
                sizes = [each.memory_full_info().pss for each in (top, *top.children(True))]
                peak, own = max(peak, sum(sizes)), max(own, sizes[0])
            if kill_at and len(list(out.glob(".migration/model-*"))) >= kill_at:
                top.kill()
            time.sleep(0.1)
    seconds = time.monotonic() - start
    if kill_at:
        return ["", "", f"{peak / 1e6:.0f}", f"{own / 1e6:.0f}", f"{seconds:.0f}"]
    models = json.loads((out / "report.json").read_bytes())["models"]
    passed = sum(model["verdict"] == "passed" for model in models)
    unchanged = sum(model["unchanged"] for model in models)
    return [passed, unchanged, f"{peak / 1e6:.0f}", f"{own / 1e6:.0f}", f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as scratch:
        few, many, home = Path(scratch, "few"), Path(scratch, "many"), Path(scratch)
        write_models(few, 50)
        write_models(many, 500)
        rows = [
            ["50 models", *migrate(few, home / "a", jobs)],
            ["500 models, killed after 480", *migrate(many, home / "b", jobs, kill_at=480)],
            ["the same, resumed", *migrate(many, home / "b", jobs)],
        ]
    header = ["run", "passed", "unchanged", "peak MB", "of the first process", "seconds"]
    show(f"migrate --jobs {jobs}", header, rows)


if __name__ == "__main__":
    main()
