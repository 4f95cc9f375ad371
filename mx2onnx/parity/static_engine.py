"""Comparing the static engine with the dynamic one, which has been compared with MXNet."""

import numpy as np

from mx2onnx.parity.compare import Difference
from mx2onnx.parity.report import PieceReport
from mx2onnx.parity.tolerance import MAX_SCORE_ERROR
from mx2onnx.translation.batches import search_all
from mx2onnx.translation.engines import default_plan, open_engine
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.rules import SearchOptions
from mx2onnx.translation.static import WIDEST_BEAM, StaticEngine

NAME = "static engine"
_STEPS = 12
# Sentences, how many of them at a time, and their most tokens: each size of batch, and two lengths.
_CASES = ((5, 1, 9), (5, 5, 14), (11, 11, 20), (5, 5, 40))


def compare_static_engine(model: TranslationModel, device: str) -> PieceReport:
    """The median score is judged, since rounding can send a single search another way."""
    rules, rng = model.rules, np.random.default_rng(0)
    options = rules.complete(SearchOptions(min(rules.beam, WIDEST_BEAM), max_length=_STEPS))
    plan = default_plan(model, "float32", None, device)
    dynamic, static = open_engine(model, plan, device), StaticEngine(model, "float32", None, device)
    bos, eos = map(model.target_vocab.required_id, ("bos", "eos"))
    report = PieceReport(NAME, [])
    for count, at_a_time, longest in _CASES:
        lengths = np.minimum(longest - rng.integers(8, size=count), model.longest_source)
        sources = [_random_source(model, length, rng) for length in lengths]
        wanted = search_all(dynamic, plan, sources, options, rules, bos=bos, eos=eos)
        found = static.search(sources, options, at_a_time)
        errors = [
            abs(found[index].score - best.score) if index in found else np.inf
            for index, best in enumerate(wanted)
        ]
        error, case = float(np.median(errors)), f"{at_a_time} of up to {longest} tokens"
        report.cases.append(case)
        report.record(case, Difference(error, MAX_SCORE_ERROR))
        if not error <= MAX_SCORE_ERROR:
            report.fail(case, f"its scores are off by {error:.2g} from the dynamic engine's")
    return report


def _random_source(model: TranslationModel, length: int, rng: np.random.Generator) -> Source:
    sizes = [len(vocab) for vocab in (model.source_vocab, *model.factor_vocabs)]
    ids = rng.integers(sizes, size=(length, len(sizes)))
    return list((ids if model.factor_vocabs else ids[:, 0]).tolist())
