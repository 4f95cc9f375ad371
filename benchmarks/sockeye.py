"""`Translator` beside Sockeye 2.3, on its default architecture with seeded weights."""

import argparse
import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks.harness import (
    THREADS,
    Engine,
    Recipes,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.runtime.backend import PRECISIONS

LENGTH, BEAM, BATCHES = 25, 5, (1, 16)
SIZES = {"base": (6, 512, 32_000), "tiny": (2, 32, 100)}  # Layers, width and vocabulary.
PEER = "Sockeye 2.3"
SOCKEYE = Path(sys.prefix, "sockeye", "2.3.24")  # Where the Makefile installs it.

Translate = Callable[[list[str]], list[tuple[str, float]]]


def write_model(folder: Path, layers: int, width: int, words: int) -> None:
    """Sockeye writes the model. It never ends a sentence, so each search takes LENGTH steps."""
    mx = load_mxnet()
    from sockeye import data_io, encoder, model, transformer

    statistics = data_io.DataStatistics(*[0] * 6, 96, 96, words, words, 1.0, 0.0, [], [], [], [])
    embedding = encoder.EmbeddingConfig(words, width, 0.0)
    sizes = width, 8, 4 * width, "relu", layers
    stack = transformer.TransformerConfig(
        *sizes, 0.0, 0.0, 0.0, "fixed", "n", "dr", 96, 96, depth_key_value=width
    )
    data = data_io.DataConfig(statistics, 96, 96, 1, 1)
    network = model.SockeyeModel(
        model.ModelConfig(data, words, words, embedding, embedding, stack, stack)
    )
    mx.random.seed(0)
    network.initialize(mx.init.Xavier())
    network.output_layer.bias.data()[[0, 3]] = -20
    network.save_parameters(str(folder / "params.best"))
    network.save_config(str(folder))
    network.save_version(str(folder))
    tokens = ["<pad>", "<unk>", "<s>", "</s>", *map(str, range(4, words))]
    for side in ("src", "trg"):
        ids = {token: index for index, token in enumerate(tokens)}
        (folder / f"vocab.{side}.0.json").write_text(json.dumps(ids))


def writer() -> Callable[..., None]:
    return write_model


def sockeye(folder: Path) -> Translate:
    """As `sockeye.translate` sets it up by default: hybridized. One batch takes all lines."""
    context = load_mxnet().cpu()
    from sockeye import beam_search, inference, model

    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    loaded = model.load_models(context, [str(folder)], inference_only=True)
    scorer = beam_search.CandidateScorer()
    translator = inference.Translator(context, "linear", scorer, max(BATCHES), "all", *loaded, BEAM)

    def translate(lines: list[str]) -> list[tuple[str, float]]:
        inputs = [inference.make_input_from_plain_string(*line) for line in enumerate(lines)]
        results = translator.translate(inputs, fill_up_batches=False)
        return [(result.translation, -result.score) for result in results]

    return translate


def translator(bundle: Path, precision: str) -> Translate:
    warnings.simplefilter("ignore", mx2onnx.Mx2onnxWarning)
    model = mx2onnx.Translator(bundle, precision, THREADS)
    return lambda lines: [(result.text, result.score) for result in model.translate(lines, BEAM)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=Path, default=SOCKEYE, help="a folder with Sockeye 2.3")
    parser.add_argument("--size", choices=SIZES, default="base")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.packages))
    layers, width, words = size = SIZES[arguments.size]
    ids = np.random.default_rng(0).integers(4, words, (max(BATCHES), LENGTH - 1))
    lines = [" ".join(map(str, row)) for row in ids]
    show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Engine(writer) as process:
            process.run(folder, *size)
        bundle = mx2onnx.convert(folder, folder / "bundle")
        recipes: Recipes = {PEER: (sockeye, folder)}
        for precision in PRECISIONS:
            mx2onnx.Translator(bundle, precision)  # Its first start derives the graphs.
            recipes[f"Translator {precision}"] = translator, bundle, precision
        with start_engines(recipes) as engines:
            results = [take_turns(engines, lines[:batch], patience=30) for batch in BATCHES]
    for timings in results:
        assert {len(text.split()) for t in timings.values() for text, _ in t.result} == {LENGTH - 1}
    shapes = [f"{batch}x{BEAM}" for batch in BATCHES]
    show(
        f"{layers} + {layers} layers, width {width}, {words:,} words, {LENGTH} tokens in and out: "
        "ms a batch, by batch x beam",
        ["engine", *shapes, *(f"speed at {shape}" for shape in shapes), f"peak MB at {shapes[0]}"],
        [
            [
                name,
                *(timings[name] for timings in results),
                *(f"{timings[PEER].median / timings[name].median:.2f}" for timings in results),
                f"{results[0][name].peak_mb:,.0f}",
            ]
            for name in engines
        ],
    )
    pairs = list(
        zip(results[-1][PEER].result, results[-1]["Translator float32"].result, strict=True)
    )
    same = sum(theirs[0] == ours[0] for theirs, ours in pairs)
    error = max(abs(theirs[1] - ours[1]) for theirs, ours in pairs)
    print(f"\nIn float32, {same} of {len(pairs)} lines are Sockeye's; scores within {error:.0e}.")


if __name__ == "__main__":
    main()
