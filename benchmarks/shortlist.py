"""`Translator` with a shortlist, beside CTranslate2 with the same vocabulary map."""

import argparse
import inspect
import tempfile
from pathlib import Path

import numpy as np

import mx2onnx
from benchmarks.harness import (
    THREADS,
    Recipes,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from benchmarks.translation import lead
from benchmarks.translation_engines import ctranslate2, translator
from benchmarks.workloads import LENGTH, MULTI30K, multi30k_bleu, multi30k_model, seeded_model
from mx2onnx.families.transformer.translation_model import stored_vocabs
from mx2onnx.runtime.backend import PRECISIONS

_DEFAULTS = inspect.signature(mx2onnx.shortlist).parameters
# Target tokens for each source token, and those that are always allowed.
SIZES = (30, 300), (_DEFAULTS["per_token"].default, _DEFAULTS["always"].default)


def prepare_engines(folder: Path, precisions: list[str]) -> Recipes:
    """CTranslate2 reads the map from its model's folder."""
    bundle, peer = folder / "bundle", folder / "ctranslate2"
    recipes: Recipes = {}
    for each in precisions:
        recipes[f"CTranslate2 {each}"] = ctranslate2, bundle, peer, each, 1, True
        recipes[f"CTranslate2 {each}, workers"] = ctranslate2, bundle, peer, each, THREADS, True
        recipes[f"Translator {each}"] = translator, bundle, each, peer / "vmap.txt"
        recipes[f"Translator {each}, no shortlist"] = translator, bundle, each
        for shortlist in (None, peer / "vmap.txt"):  # A first start derives the graphs.
            mx2onnx.Translator(bundle, each, shortlist=shortlist)
    return recipes


def write_peer(folder: Path, params: Path) -> Path:
    """Convert the checkpoint for CTranslate2. Returns the path that it reads its map from."""
    from benchmarks.ctranslate2_model import write_ctranslate2_model

    write_ctranslate2_model(mx2onnx.Bundle.open(folder / "bundle"), params, folder / "ctranslate2")
    return folder / "ctranslate2" / "vmap.txt"


def full_size(folder: Path, precisions: list[str]) -> None:
    """The map is drawn evenly, so a batch's sentences share fewer tokens than real ones do."""
    params, sources = seeded_model(folder)
    path, rng = write_peer(folder, params), np.random.default_rng(0)
    tokens = np.array(stored_vocabs(mx2onnx.Bundle.open(folder / "bundle"))[1].tokens[4:])
    options = mx2onnx.SearchOptions(4, 0.6, min_length=LENGTH, max_length=LENGTH)
    for per_token, always in SIZES:
        sizes = {"": always} | dict.fromkeys(tokens, per_token)
        lines = (f"{key}\t{' '.join(rng.choice(tokens, size))}\n" for key, size in sizes.items())
        path.write_text("".join(lines), "utf-8")
        with start_engines(prepare_engines(folder, precisions)) as started:
            results = {
                f"{n}x4": take_turns(started, sources[:n], options, rounds=30, patience=15)
                for n in (1, 16)
            }
        found = (timing.result for timings in results.values() for timing in timings.values())
        assert {len(ids) for batch in found for ids in batch} == {LENGTH}
        rows = [
            [name, *(timings[name] for timings in results.values()), f"{timing.peak_mb:,.0f}"]
            for name, timing in results["1x4"].items()
        ]
        rows += [
            [f"CTranslate2's time over ours, {p}", *(f"{lead(t, p):.2f}" for t in results.values())]
            for p in precisions
        ]
        title = f"Full size, {per_token} tokens a source token and {always} always: ms a batch"
        show(title, ["engine", *results, "peak MB at 1x4"], rows)


def multi30k(folder: Path, precisions: list[str]) -> None:
    params, sources = multi30k_model(folder)
    bundle = folder / "bundle"
    mx2onnx.shortlist(bundle, MULTI30K / "train.en", write_peer(folder, params))
    with start_engines(prepare_engines(folder, precisions)) as started:
        timings = take_turns(
            started, sources, mx2onnx.SearchOptions(4, 0.6, max_length=200), rounds=3
        )
    rows = [[name, t, f"{multi30k_bleu(bundle, t.result):.2f}"] for name, t in timings.items()]
    show("Multi30k test2016, beam 4, learnt from train.en", ["engine", "ms", "BLEU"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["int8"])
    precisions = parser.parse_args().precision
    show_machine()
    with tempfile.TemporaryDirectory() as seeded, tempfile.TemporaryDirectory() as trained:
        full_size(Path(seeded), precisions)
        if MULTI30K.is_dir():
            multi30k(Path(trained), precisions)
        else:
            print(f"\nSkipping Multi30k: there is no {MULTI30K}.")


if __name__ == "__main__":
    main()
