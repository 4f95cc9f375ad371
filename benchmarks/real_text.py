"""`Translator` beside CTranslate2 on real text, on the CPU or with BENCH_DEVICE=cuda on a GPU.

The trained model is small. So the full-size one, which has seeded weights, also translates
sentences of Multi30k's lengths, each into as many tokens as the trained model wrote.
"""

import argparse
import itertools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.ctranslate2_model import write_ctranslate2_model
from benchmarks.harness import (
    DEVICE,
    PRECISIONS,
    THREADS,
    Recipes,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from benchmarks.translation_engines import Translate, ctranslate2, translator
from benchmarks.workloads import MULTI30K, Ids, multi30k_bleu, multi30k_model, seeded_model
from mx2onnx import Bundle, SearchOptions

# How many sentences make a document at full size, and how many are given one at a time.
DOCUMENT, SINGLES = (100, 10) if DEVICE == "cpu" else (1000, 100)

Calls = list[tuple[Ids, SearchOptions]]


def in_calls(factory: Callable[..., Translate], *arguments: Any) -> Callable[[Calls], Ids]:
    translate = factory(*arguments)
    return lambda calls: [ids for call in calls for ids in translate(*call)]


def measure(
    folder: Path, params: Path, workloads: dict[str, Calls], *, bleu: bool
) -> list[list[object]]:
    bundle, peer, rows = folder / "bundle", folder / "ctranslate2", []
    write_ctranslate2_model(Bundle.open(bundle), params, peer)
    for precision in PRECISIONS:
        recipes: Recipes = {"ours": (in_calls, translator, bundle, precision)}
        for workers in {1, THREADS}:  # It is compared in whichever way is faster.
            recipes[f"{workers} workers"] = in_calls, ctranslate2, bundle, peer, precision, workers
        with start_engines(recipes) as engines:
            for name, calls in workloads.items():
                ours, *others = take_turns(engines, calls, rounds=7, patience=20).values()
                best = min(others, key=lambda timing: timing.median)
                scores = ""
                if not bleu:
                    assert list(map(len, ours.result)) == list(map(len, best.result))
                elif len(ours.result) == 1000:
                    scores = " and ".join(
                        f"{multi30k_bleu(bundle, t.result):.2f}" for t in (ours, best)
                    )
                rows.append(
                    [name, precision, ours, best, f"{best.median / ours.median:.2f}", scores]
                )
    return rows


def with_real_lengths(seeded: Ids) -> list[tuple[list[int], int]]:
    """Made-up sources, each with the length that its translation must have."""
    rng, words, eos = np.random.default_rng(0), np.array(seeded)[:, :-1].ravel(), seeded[0][-1]
    records = map(json.loads, (MULTI30K / "test2016.gluonnlp.jsonl").read_text().splitlines())
    return [
        ([*rng.choice(words, len(record["source"]) - 1).tolist(), eos], len(record["target"]))
        for record in records
    ]


def exactly(length: int) -> SearchOptions:
    return SearchOptions(4, 0.6, min_length=length, max_length=length)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    show_machine()
    if not MULTI30K.is_dir():
        print(f"Skipping real text: there is no {MULTI30K}.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        params, sources = multi30k_model(folder := Path(scratch))
        options = SearchOptions(4, 0.6, max_length=200)
        workloads = {
            "Multi30k, a document of 1,000": [(sources, options)],
            "Multi30k, 100 one at a time": [([source], options) for source in sources[:100]],
        }
        rows = measure(folder, params, workloads, bleu=True)
    with tempfile.TemporaryDirectory() as scratch:
        params, seeded = seeded_model(folder := Path(scratch))
        pairs = with_real_lengths(seeded)
        # A call has one length limit, so a document is given as one call for each length.
        groups = itertools.groupby(sorted(pairs[:DOCUMENT], key=lambda p: p[1]), lambda p: p[1])
        workloads = {
            f"full size, a document of {DOCUMENT:,}": [
                ([source for source, _ in group], exactly(length)) for length, group in groups
            ],
            f"full size, {SINGLES} one at a time": [
                ([source], exactly(length)) for source, length in pairs[:SINGLES]
            ],
        }
        rows += measure(folder, params, workloads, bleu=False)
    header = ["text", "precision", "Translator, ms", "CTranslate2, ms", "speed over it", "BLEU"]
    show(f"Beam 4 on {DEVICE}", header, rows)


if __name__ == "__main__":
    main()
