"""`Translator` beside CTranslate2, GluonNLP and the five uncached pieces."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks.harness import (
    THREADS,
    Recipes,
    Timing,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from benchmarks.translation_engines import ctranslate2, five_pieces, gluonnlp, translator
from benchmarks.workloads import LENGTH, MULTI30K, multi30k_bleu, multi30k_model, seeded_model
from mx2onnx.bundle import Bundle
from mx2onnx.runtime.backend import PRECISIONS
from mx2onnx.translation.rules import SearchOptions

SHAPES = ((1, 1), (1, 4), (16, 4))
_CTRANSLATE2_LINE = """
import sys, ctranslate2, sacremoses
model = ctranslate2.Translator(sys.argv[1], intra_threads=int(sys.argv[2]))
tokens = sacremoses.MosesTokenizer("en").tokenize(input())
(result,) = model.translate_batch([tokens], beam_size=4, max_decoding_length=int(sys.argv[3]))
print(sacremoses.MosesDetokenizer("de").detokenize(result.hypotheses[0]))
"""

Timings = dict[str, Timing]


def prepare_engines(folder: Path, params: Path, slow: Recipes, text: Path | None = None) -> Recipes:
    """Convert the checkpoint in `folder` for CTranslate2 and for each precision.

    If there are `slow` engines, the result has them too, and a Translator tuned on `text`.
    """
    from benchmarks.ctranslate2_model import write_ctranslate2_model

    bundle, peer, tuned = folder / "bundle", folder / "ctranslate2", folder / "tuned"
    write_ctranslate2_model(Bundle.open(bundle), params, peer)
    recipes = dict(slow)
    for precision in PRECISIONS:
        recipes[f"CTranslate2 {precision}"] = ctranslate2, bundle, peer, precision, 1
        recipes[f"CTranslate2 {precision}, workers"] = ctranslate2, bundle, peer, precision, THREADS
        recipes[f"Translator {precision}"] = translator, bundle, precision
        mx2onnx.Translator(bundle, precision)  # Its first start derives the graphs.
        if slow:
            tuning = mx2onnx.tune(
                bundle, text, precision=precision, threads=THREADS, tuning_dir=tuned
            )
            print(f"Tuned {precision}: {tuning.best.plan}", flush=True)
            recipes[f"Translator {precision}, tuned"] = translator, bundle, precision, None, tuned
    return recipes


def full_size(folder: Path, *, quick: bool) -> dict[str, Timings]:
    from benchmarks.limits import Limits
    from mx2onnx.families.transformer import zoo

    params, sources = seeded_model(folder)
    bundle, results = folder / "bundle", {}
    slow: Recipes = {
        "GluonNLP": (gluonnlp, bundle, params, 16, False),
        "GluonNLP, hybridized": (gluonnlp, bundle, params, 16, True),
        "five pieces, no cache": (five_pieces, bundle),
    }
    with start_engines(prepare_engines(folder, params, {} if quick else slow)) as started:
        for batch, beam in SHAPES:
            options = SearchOptions(beam, 0.6, min_length=LENGTH, max_length=LENGTH)
            timings = take_turns(started, sources[:batch], options, rounds=30, patience=15)
            results[f"{batch}x{beam}"] = timings
            assert {len(ids) for timing in timings.values() for ids in timing.result} == {LENGTH}
    show(
        f"Full size, {LENGTH} tokens in and out: ms a batch, by batch x beam",
        ["engine", *results, "peak MB at 1x4"],
        [
            [name, *(timings[name] for timings in results.values()), f"{timing.peak_mb:,.0f}"]
            for name, timing in results["1x4"].items()
        ],
    )
    limits = Limits.measure()

    def share(precision: str, batch: int, beam: int) -> str:
        least = limits.least_seconds(zoo.SETTINGS, precision, batch, beam, LENGTH)
        return f"{least / results[f'{batch}x{beam}'][f'Translator {precision}'].median:.0%}"

    rates = (f"{2e-9 * rate:.0f} in {name}" for name, rate in limits.products_per_second.items())
    shares = [
        [f"Translator {precision}", *(share(precision, *shape) for shape in SHAPES)]
        for precision in PRECISIONS
    ]
    title = (
        f"Share of the limit: {limits.bytes_per_second / 1e9:.0f} GB/s, GFLOP/s {', '.join(rates)}"
    )
    show(title, ["engine", *results], shares)
    first_line(folder)
    return results


def launcher(command: list[object], derived: Path | None) -> Callable[[], None]:
    def launch() -> None:
        if derived:
            shutil.rmtree(derived, ignore_errors=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, "-u", *map(str, command)], **pipes)
        with process.stdin, process.stdout:
            process.stdin.write(b"the dog ran up to the red car .\n")
            process.stdin.close()
            assert process.stdout.readline().strip()
        process.kill()

    return launch


def first_line(folder: Path) -> None:
    bundle = folder / "bundle"
    ours = ["-m", "mx2onnx", "translate", bundle, "--threads", THREADS, "--max-length", LENGTH]
    commands = {
        "CTranslate2": (["-c", _CTRANSLATE2_LINE, folder / "ctranslate2", THREADS, LENGTH], None),
        "translate, without derived/": (ours, bundle / "derived"),
        "translate": (ours, None),
    }
    with start_engines({name: (launcher, *how) for name, how in commands.items()}) as started:
        timings = take_turns(started, rounds=3)
    show("From launch to the first line, float32", ["command", "ms"], timings.items())


def multi30k(folder: Path, *, quick: bool) -> Timings:
    params, sources = multi30k_model(folder)
    bundle = folder / "bundle"
    slow: Recipes = {
        # It decodes a whole batch until the last sentence ends, and one here takes 200 steps.
        "GluonNLP, hybridized": (gluonnlp, bundle, params, 4, True),
        "five pieces, no cache": (five_pieces, bundle),
    }
    recipes = prepare_engines(folder, params, {} if quick else slow, MULTI30K / "train.en")
    with start_engines(recipes) as started:
        timings = take_turns(started, sources, SearchOptions(4, 0.6, max_length=200), rounds=5)
    rows = [
        [name, timing, f"{multi30k_bleu(bundle, timing.result):.2f}", f"{timing.peak_mb:,.0f}"]
        for name, timing in timings.items()
    ]
    show("Multi30k test2016, beam 4", ["engine", "ms", "BLEU", "peak MB"], rows)
    return timings


def lead(timings: Timings, ours: str) -> float:
    """CTranslate2's time over ours, with its threads spent in whichever way is faster."""
    precision = ours.removesuffix(", tuned")
    peers = (t.median for name, t in timings.items() if name.startswith(f"CTranslate2 {precision}"))
    return min(peers) / timings[f"Translator {ours}"].median


def draw(results: dict[str, Timings], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 2.8), layout="constrained")
    axes = figure.subplots()
    for shift, precision in zip((-0.2, 0.2), PRECISIONS, strict=True):
        leads = [lead(timings, precision) for timings in results.values()]
        bars = axes.bar(np.arange(len(leads)) + shift, leads, 0.38, label=precision)
        axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="black", linewidth=1, linestyle="--", label="CTranslate2")
    axes.set_xticks(range(len(results)), list(results))
    axes.set(ylabel="times CTranslate2's speed", xlabel="batch x beam at full size, and real text")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="leave out the slow engines, and tuning"
    )
    parser.add_argument("--chart", type=Path, help="draw the leads over CTranslate2 in this file")
    arguments = parser.parse_args()
    show_machine()
    with tempfile.TemporaryDirectory() as seeded, tempfile.TemporaryDirectory() as trained:
        results = full_size(Path(seeded), quick=arguments.quick)
        if MULTI30K.is_dir():
            results["Multi30k"] = multi30k(Path(trained), quick=arguments.quick)
        else:
            print(f"\nSkipping Multi30k: there is no {MULTI30K}.")
    ours = [name.split(maxsplit=1)[1] for name in results["1x1"] if name.startswith("Translator")]
    rows = [[p, *(f"{lead(timings, p):.2f}" for timings in results.values())] for p in ours]
    show("CTranslate2's time over Translator's", ["precision", *results], rows)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
