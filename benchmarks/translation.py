"""`Translator` beside CTranslate2, GluonNLP and the five uncached pieces."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks import translators
from benchmarks.harness import THREADS, Engine, Timing, show, take_turns
from mx2onnx.bundle import Bundle
from mx2onnx.runtime.backend import PRECISIONS
from mx2onnx.runtime.plans import cpu_name
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.rules import SearchOptions

LENGTH = 25
SHAPES = ((1, 1), (1, 4), (16, 4))
MULTI30K = Path(__file__).resolve().parents[2] / "shared" / "multi30k"
_CTRANSLATE2_LINE = """
import sys, ctranslate2, sacremoses
model = ctranslate2.Translator(sys.argv[1], intra_threads=int(sys.argv[2]))
tokens = sacremoses.MosesTokenizer("en").tokenize(input())
(result,) = model.translate_batch([tokens], beam_size=4, max_decoding_length=int(sys.argv[3]))
print(sacremoses.MosesDetokenizer("de").detokenize(result.hypotheses[0]))
"""

Timings = dict[str, Timing]
Recipes = dict[str, tuple[Callable[..., translators.Translate], tuple[object, ...]]]


@contextmanager
def engines(
    folder: Path, params: Path, slow: Recipes, text: Path | None = None
) -> Iterator[dict[str, Engine]]:
    """Convert the checkpoint for each engine, in `folder`, and start them and the `slow` ones.

    With those come the rows that were tuned, on `text`.
    """
    from benchmarks.ctranslate2_model import write_ctranslate2_model

    bundle, peer = folder / "bundle", folder / "ctranslate2"
    write_ctranslate2_model(Bundle.open(bundle), params, peer)
    recipes = dict(slow)
    for precision in PRECISIONS:
        recipes[f"CTranslate2 {precision}"] = translators.ctranslate2, (peer, precision, 1)
        recipes[f"CTranslate2 {precision}, workers"] = (
            translators.ctranslate2,
            (peer, precision, THREADS),
        )
        recipes[f"Translator {precision}"] = translators.translator, (precision,)
        mx2onnx.Translator(bundle, precision)  # Its first start derives the graphs.
        if slow:
            tuned = folder / "tuned"
            tuning = mx2onnx.tune(
                bundle, text, precision=precision, threads=THREADS, tuning_dir=tuned
            )
            print(f"Tuned {precision}: {tuning.best.plan}", flush=True)
            arguments = precision, None, tuned
            recipes[f"Translator {precision}, tuned"] = translators.translator, arguments
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(Engine(factory, bundle, *arguments))
            for name, (factory, arguments) in recipes.items()
        }


def seeded_model(folder: Path) -> tuple[Path, translators.Ids]:
    """Convert the full-size model in `folder`. Returns its checkpoint, and 16 sources."""
    from mx2onnx.families.transformer import zoo
    from mx2onnx.source.params import write_params

    params, vocab = folder / "model.params", zoo.made_up_vocab(zoo.SETTINGS.encoder.vocab)
    write_params(params, zoo.seeded_checkpoint(zoo.SETTINGS))
    (folder / "model.vocab").write_text(vocab.to_json())
    mx2onnx.convert(folder, folder / "bundle", heads=zoo.SETTINGS.heads)
    words = np.random.default_rng(0).integers(4, len(vocab), (16, LENGTH - 1)).tolist()
    return params, [[*ids, vocab.required_id("eos")] for ids in words]


def full_size(folder: Path, *, quick: bool) -> dict[str, Timings]:
    from benchmarks.limits import Limits
    from mx2onnx.families.transformer import zoo

    params, sources = seeded_model(folder)
    results = {}
    slow: Recipes = {
        "GluonNLP": (translators.gluonnlp, (params, 16, False)),
        "GluonNLP, hybridized": (translators.gluonnlp, (params, 16, True)),
        "five pieces, no cache": (translators.five_pieces, ()),
    }
    with engines(folder, params, {} if quick else slow) as started:
        for batch, beam in SHAPES:
            options = SearchOptions(beam, min_length=LENGTH, max_length=LENGTH)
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
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(Engine(launcher, *how)) for name, how in commands.items()
        }
        timings = take_turns(started, rounds=3)
    show("From launch to the first line, float32", ["command", "ms"], timings.items())


def multi30k(folder: Path, *, quick: bool) -> Timings:
    import sacrebleu

    bundle = Bundle.open(mx2onnx.convert(MULTI30K / "model", folder / "bundle", heads=4))
    records = (MULTI30K / "test2016.gluonnlp.jsonl").read_text().splitlines()
    sources = [json.loads(record)["source"] for record in records]
    references = (MULTI30K / "test2016.de").read_text("utf-8").splitlines()
    codec = TranslationModel.of(bundle).codecs()[1]
    params = MULTI30K / "model/model.params"
    slow: Recipes = {
        # It decodes a whole batch until the last sentence ends, and one here takes 200 steps.
        "GluonNLP, hybridized": (translators.gluonnlp, (params, 4, True)),
        "five pieces, no cache": (translators.five_pieces, ()),
    }
    with engines(folder, params, {} if quick else slow, MULTI30K / "train.en") as started:
        timings = take_turns(started, sources, SearchOptions(), rounds=5)
    rows = []
    for name, timing in timings.items():
        bleu = sacrebleu.corpus_bleu(list(map(codec.text, timing.result)), [references]).score
        rows.append([name, timing, f"{bleu:.2f}", f"{timing.peak_mb:,.0f}"])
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
    print(f"{cpu_name()}; {THREADS} threads; medians, with the fastest and slowest run")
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
