"""The whole translator as one graph, with the beam search as a Loop."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.reader import read_weights
from mx2onnx.graph.value import Value
from mx2onnx.translation.graphs.beam_step import NEVER, BeamStep, Candidates
from mx2onnx.translation.graphs.standard import Decoder, Grid, StandardLayers
from mx2onnx.translation.model import TRANSLATOR, TranslationModel
from mx2onnx.translation.rules import SearchOptions

MAX_STEPS = 10_000  # The graph has a table of penalties, with a row for each step.


class _Beams(NamedTuple):
    """Each is [batch, beam]."""

    tokens: Value  # The last.
    sums: Value  # Of log probabilities; -inf for a beam that is not alive.
    finals: Value  # The scores of finished beams, and -inf for the others.
    rows: Value  # Where its past lies in the decoder's cache.
    history: Value  # With a third axis, of steps. EOS fills those after its end.


def step_limits(model: TranslationModel, options: SearchOptions) -> list[int]:
    """The most steps for each source length, from 0 to the model's longest."""
    limits = [model.rules.steps(options, n) for n in range(model.longest_source + 1)]
    if max(limits) - model.rules.forces_eos > MAX_STEPS:
        raise InputError(
            f"an exported translator takes a {argument('max_length')} of at most {MAX_STEPS:,}."
        )
    return limits


def translator_graph(
    model: TranslationModel, options: SearchOptions, precision: str, unknown_ids: int = 0
) -> ir.Model:
    """From `tokens` and `valid_length` to the best hypothesis: `ids`, `lengths` and `scores`.

    The `unknown_ids` that follow the source vocabulary's stand for its unknown token.
    """
    bundle, g = model.bundle, Builder(TRANSLATOR)
    stored = read_weights(bundle.path(bundle.piece(piece).file) for piece in (ENCODER, DECODER))
    network = model.network({name: tensor.numpy() for name, tensor in stored.items()})
    tokens = g.input("tokens", "int64", ["batch", "seq", *network.token_shape])
    valid_length = g.input("valid_length", "int64", ["batch"])
    unknown = model.source_vocab.special_id("unknown")
    if unknown_ids and unknown is not None:
        first = len(model.source_vocab)
        spare = g.And(g.GreaterOrEqual(tokens, first), g.Less(tokens, first + unknown_ids))
        tokens = g.Where(spare, unknown, tokens)
    valid_length = _checked(g, model, tokens, valid_length)
    tokens, valid_length, empty = _without_empty(g, model, tokens, valid_length)
    decoder = Decoder(StandardLayers(g, network, precision), tokens, valid_length)
    with g.scope("search"):
        graph = g.model(_Search(g, model, options, valid_length).run(decoder, empty))
    graph.graph.outputs[0].shape = ir.Shape(["batch", "steps"])
    return DeduplicateHashedInitializersPass()(graph).model  # A tied embedding has several names.


def _checked(g: Builder, model: TranslationModel, tokens: Value, valid_length: Value) -> Value:
    """`valid_length`, by way of nodes that fail on inputs which would give a wrong result.

    ONNX has no assertion, but an index out of range is an error, and that error names its node.
    """

    def require(lengths: Value, message: str, faults: Value) -> Value:
        with g.scope(message):
            count = g.ReduceSum(g.cast(faults, "int64"), keepdims=0)
            return lengths + g.Gather(g.vector([0]), count)

    unequal = g.Not(g.Equal(g.dim(tokens, 0), g.dim(valid_length, 0)))
    lengths = require(valid_length, "valid_length needs one number for each sentence", unequal)
    least = int(model.source_has_eos)
    outside = g.Or(g.Less(lengths, least), g.Greater(lengths, g.dim(tokens, 1)))
    lengths = require(lengths, f"valid_length must be from {least} to the width of tokens", outside)
    message = f"a source can have at most {model.longest_source} tokens"
    lengths = require(lengths, message, g.Greater(lengths, model.longest_source))

    valid = g.Less(g.arange(g.dim(tokens, 1)), g.Unsqueeze(lengths, [1]))
    sizes = np.array([len(vocab) for vocab in (model.source_vocab, *model.factor_vocabs)], np.int64)
    unknown = g.Or(g.Less(tokens, 0), g.Greater(tokens, sizes - 1))
    unknown = g.And(unknown, g.Unsqueeze(valid, [2]) if model.factor_vocabs else valid)
    return require(lengths, "tokens has an id outside the vocabulary", unknown)


def _without_empty(
    g: Builder, model: TranslationModel, tokens: Value, lengths: Value
) -> tuple[Value, Value, Value]:
    """Inputs that the encoder can take, and which sentences are empty, as [batch, 1]."""
    if model.source_has_eos:
        first = g.Gather(tokens, [0], axis=1)
        first = g.Gather(first, g.scalar(0), axis=2) if model.factor_vocabs else first
        is_eos = g.Equal(first, model.source_vocab.required_id("eos"))
        return tokens, lengths, g.And(is_eos, g.Equal(g.Unsqueeze(lengths, [1]), 1))
    empty = g.Equal(g.Unsqueeze(lengths, [1]), 0)
    factors = [tokens.size(2)] if model.factor_vocabs else []
    wider = g.Concat(tokens, g.full([g.dim(tokens, 0), 1, *factors], 0, "int64"), axis=1)
    filled = g.Where(g.Unsqueeze(empty, [2]) if model.factor_vocabs else empty, 0, wider)
    return filled, g.Max(lengths, 1), empty


class _Search:
    def __init__(
        self, g: Builder, model: TranslationModel, options: SearchOptions, valid_length: Value
    ) -> None:
        self.g, self._vocab = g, model.target_vocab
        self._eos = self._vocab.required_id("eos")
        options, limits = model.rules.complete(options), step_limits(model, options)
        self._batch, self._beam, self._steps = g.dim(valid_length, 0), options.beam, max(limits)
        self._candidates = min(options.beam, len(self._vocab))
        table = [model.rules.penalty(n, options.alpha) for n in range(self._steps + 1)]
        penalties = g.constant(table, "float64")
        own_limits = g.Gather(g.constant(limits, "int64"), g.Unsqueeze(valid_length, [1]))
        self._step = BeamStep(g, model, penalties, own_limits, g.Gather(penalties, own_limits))

    def run(self, decoder: Decoder, finished: Value) -> dict[str, Value]:
        """The sentences that are `finished` from the start get no token, and a score of 0."""
        g, first, empty = self.g, self._first_beams(finished), decoder.empty_past()

        def body() -> list[Value]:
            position = g.Unsqueeze(g.input("position", "int64", []), [0])
            g.input("going", "bool", [])
            beams = _Beams(*map(self._carried, first._fields, first))
            past = [self._carried("past", each) for each in empty]
            grid = Grid(g, g.Greater(beams.sums, NEVER))
            rows = grid.collect(beams.rows)
            past = [g.Gather(each, rows) for each in past]
            log_probs, present = decoder.step(grid, grid.collect(beams.tokens), position, past)
            beams = self._advance(beams, grid, log_probs, position + 1)
            return [self._any_alive(beams), *beams, *present]

        state = [*first, *empty]
        going, graph = self._any_alive(first), g.subgraph(body)
        last = g.node("Loop", g.scalar(self._steps), going, *state, outputs=len(state), body=graph)
        shape: list[int | str | None] = ["batch", self._beam, None]
        for value, initial in zip(last, first, strict=False):
            g.declare(value, shape[: initial.rank], initial.np_type)
        return self._best(_Beams(*last[: len(first)]))

    def _first_beams(self, finished: Value) -> _Beams:
        g, shape = self.g, [self._batch, self._beam]
        only_first = g.Expand(g.constant([0, *[NEVER] * (self._beam - 1)], "float64"), shape)
        return _Beams(
            tokens=g.full(shape, self._vocab.required_id("bos"), "int64"),
            sums=g.Where(finished, NEVER, only_first),
            finals=g.Where(finished, only_first, NEVER),
            rows=g.full(shape, 0, "int64"),
            history=g.Expand(g.constant(np.empty(0), "int64"), [*shape, 1]),
        )

    def _carried(self, name: str, initial: Value) -> Value:
        """The loop's input for a value whose rows and steps may change in number."""
        shape = [size if axis and size else None for axis, size in enumerate(initial.sizes)]
        return self.g.input(name, initial.np_type, shape)

    def _advance(self, beams: _Beams, grid: Grid, log_probs: Value, length: Value) -> _Beams:
        g = self.g
        best, ids = map(grid.spread, g.node("TopK", log_probs, [self._candidates], outputs=2))
        eos = grid.spread(g.Gather(log_probs, [self._eos], axis=1))
        offered = Candidates(best, g.declare(ids, ["batch", self._beam, self._candidates]), eos)
        tokens, parents, sums, finals = self._step.advance(
            beams.sums, beams.finals, offered, length
        )
        history = g.Concat(self._pick(beams.history, parents), g.Unsqueeze(tokens, [2]), axis=2)
        return _Beams(tokens, sums, finals, g.GatherElements(grid.rows, parents, axis=1), history)

    def _best(self, beams: _Beams) -> dict[str, Value]:
        g = self.g
        scores, winners = g.node("TopK", beams.finals, [1], outputs=2)
        ids = g.Squeeze(self._pick(beams.history, winners), [1])
        ended = self._step.ends(ids)
        lengths = g.ReduceSum(g.cast(g.Not(ended), "int64"), [1], keepdims=0)
        padded = g.Where(ended, self._vocab.special_id("padding") or 0, ids)
        return {
            "ids": g.Slice(padded, [0], g.ReduceMax(lengths), [1]),
            "lengths": g.declare(lengths, ["batch"]),
            "scores": g.declare(g.cast(g.Squeeze(scores, [1]), "float32"), ["batch"]),
        }

    def _pick(self, history: Value, beams: Value) -> Value:
        """The histories of these beams of each sentence."""
        g = self.g
        indices = g.Expand(g.Unsqueeze(beams, [2]), [1, 1, g.dim(history, 2)])
        return g.GatherElements(history, indices, axis=1)

    def _any_alive(self, beams: _Beams) -> Value:
        g = self.g
        alive = g.cast(g.Greater(beams.sums, NEVER), "int64")
        return g.Greater(g.ReduceSum(alive, keepdims=0), 0)
