"""The engines of the translation benchmark. Each turns lists of source ids into target ids."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import mx2onnx
from benchmarks.harness import DEVICE, THREADS
from benchmarks.workloads import Ids
from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.translation_model import stored_settings, stored_vocabs
from mx2onnx.runtime.plans import Plan
from mx2onnx.translation.batches import padded_batches, search_all
from mx2onnx.translation.rules import SearchOptions

Translate = Callable[[Ids, SearchOptions], Ids]
BATCH_SIZE = 32

warnings.simplefilter("ignore", mx2onnx.Mx2onnxWarning)


def translator(
    bundle: Path, precision: str, shortlist: Path | None = None, tuning_dir: Path | None = None
) -> Translate:
    """Like its peers, without Moses' detokeniser."""
    model = mx2onnx.Translator(
        bundle,
        precision,
        THREADS,
        pretokenized=True,
        device=DEVICE,
        shortlist=shortlist,
        tuning_dir=tuning_dir,
    )

    def translate(sources: Ids, options: SearchOptions) -> Ids:
        results = model.translate_ids(sources, options.beam, options.min_length, options.max_length)
        return [result.ids for result in results]

    return translate


def ctranslate2(
    bundle: Path, folder: Path, precision: str, workers: int, use_vmap: bool = False
) -> Translate:
    from ctranslate2 import Translator

    source, target = stored_vocabs(Bundle.open(bundle))
    model = Translator(
        str(folder),
        DEVICE,
        compute_type=precision,
        inter_threads=workers,
        intra_threads=THREADS // workers,
    )

    def translate(sources: Ids, options: SearchOptions) -> Ids:
        results = model.translate_batch(
            [[source.tokens[index] for index in ids[:-1]] for ids in sources],
            max_batch_size=min(BATCH_SIZE, -(-len(sources) // workers)),
            beam_size=options.beam,
            length_penalty=options.alpha,
            min_decoding_length=options.min_length,
            max_decoding_length=options.max_length,
            use_vmap=use_vmap,
        )
        return [[target.ids[token] for token in result.hypotheses[0]] for result in results]

    return translate


def gluonnlp(bundle: Path, params: Path, batch_size: int, hybridize: bool) -> Translate:
    from mx2onnx.families.transformer.network import GluonTransformer
    from mx2onnx.gluon.blocks import load_weights

    opened = Bundle.open(bundle)
    model = GluonTransformer(stored_settings(opened))
    load_weights(model.block, params)
    model.block.hybridize(hybridize, static_alloc=True)
    bos, eos = map(stored_vocabs(opened)[1].required_id, ("bos", "eos"))

    def translate(sources: Ids, options: SearchOptions) -> Ids:
        found = {}
        for batch, tokens, lengths in padded_batches(sources, batch_size):
            limits = {
                "beam": options.beam,
                "alpha": options.alpha,
                "max_length": options.max_length,
            }
            best = model.beam_search(tokens, lengths, bos=bos, eos=eos, **limits)
            found.update(zip(batch, best, strict=True))
        return [found[index][0] for index in range(len(sources))]

    return translate


def five_pieces(bundle: Path) -> Translate:
    """Our search on the traced pieces, whose decoder runs the whole prefix again at each step."""
    opened = Bundle.open(bundle)
    engine = _UncachedEngine(opened)
    plan = Plan(variant="pieces", threads=THREADS, batch_size=BATCH_SIZE)
    bos, eos = map(stored_vocabs(opened)[1].required_id, ("bos", "eos"))
    return lambda sources, options: [
        best.ids for best in search_all(engine, plan, sources, options, bos=bos, eos=eos)
    ]


class _UncachedEngine:
    def __init__(self, bundle: Bundle) -> None:
        traced = (name for name, piece in bundle.manifest.pieces.items() if piece.mxnet_order)
        self._sessions = {name: mx2onnx.Session(bundle, name, threads=THREADS) for name in traced}

    def run(self, piece: str, **inputs: Any) -> Array:
        return self._sessions[piece].run(inputs)[0]

    def start(self, tokens: Array, lengths: Array, beam: int, candidates: int) -> Any:
        embedded = self.run("src_embed", tokens=tokens)
        self._memory = self.run("encoder", inputs=embedded, valid_length=lengths)
        self._mask = np.arange(tokens.shape[1]) < lengths[:, None]
        self._prefix = np.empty((len(tokens), 0), np.int64)
        self._candidates = candidates
        return self

    def step(self, tokens: Array, keep: bool = False) -> tuple[Array, Array]:
        self._beams = tokens.shape[1]
        self._prefix = np.concatenate([self._prefix, tokens.reshape(-1, 1)], axis=1)
        states = {"mem_value": self._memory, "mem_mask": self._mask}
        embedded = self.run("tgt_embed", tokens=self._prefix)
        hidden = self.run("one_step_ahead_decoder", inputs=embedded, **states)
        logits = self.run("tgt_proj", inputs=hidden.reshape(*tokens.shape, -1))
        logits -= logits.max(axis=2, keepdims=True)
        ids = np.argpartition(logits, -self._candidates)[:, :, -self._candidates :]
        total = np.log(np.exp(logits).sum(axis=2, keepdims=True))
        return np.take_along_axis(logits, ids, axis=2) - total, ids

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        rows = (sentences[:, None] * self._beams + parents).ravel()
        self._prefix, self._memory, self._mask = (
            self._prefix[rows],
            self._memory[rows],
            self._mask[rows],
        )
