"""Training a language model that was converted from a symbol or a live block."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, TensorSpec
from mx2onnx.errors import InputError, argument, plural, warn
from mx2onnx.graph.reader import load_graph
from mx2onnx.runtime.session import Session
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text.codec import PretokenizedCodec
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Corpus, Task

_SIZES = {"batch_size": 20, "bptt": 35}
_SPECIAL = {"unknown_token": "<unk>", "eos_token": "<eos>"}
_MANY_UNKNOWN = 0.2


class LanguageModel(Task):
    """The graph maps a matrix of tokens, and perhaps a cache, to the next tokens' logits."""

    description = "a language model"
    files = ("text",)
    options = ("batch_size", "bptt", "vocab")

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe)
        piece = bundle.piece()
        self._inputs, logits = piece.inputs, piece.outputs[0].shape
        matrices = [spec for spec in piece.inputs if len(spec.shape) == 2]
        if len(matrices) != 1 or len(logits) not in (2, 3) or not isinstance(logits[-1], int):
            raise self._misfit("it does not map one matrix of tokens to logits")
        self._tokens, self._classes, self._flat = matrices[0], logits[-1], len(logits) == 2
        if unknown := [spec.name for spec in piece.inputs if not self._is_token_or_cache(spec)]:
            raise self._misfit(f"text cannot fill its input {', '.join(unknown)}")
        self._time_first = self._is_time_first()
        fixed = self._tokens.shape[::-1] if self._time_first else self._tokens.shape
        self._rows, self._bptt = map(self._size, _SIZES, fixed)
        self._has_fixed_size = any(isinstance(size, int) for size in fixed)
        self._codec: PretokenizedCodec | None = None

    def graph(self) -> ir.Model:
        return load_graph(self.bundle.path(self.bundle.piece().file))

    def corpus(self, *texts: list[str]) -> Corpus:
        """The text is one stream, with an end token after each line, cut into windows."""
        codec = self._codec = self._codec or self._make_codec(texts[0])
        end = [codec.vocab.required_id("eos")] if codec.vocab.special_id("eos") is not None else []
        stream = np.array([i for line in texts[0] for i in codec.ids(codec.tokens(line)) + end])
        length = (len(stream) - 1) // self._rows
        if length < (self._bptt if self._has_fixed_size else 1):
            raise InputError(f"{plural(len(stream), 'token')} cannot fill a batch. Give more text.")
        if (share := np.mean(stream == codec.vocab.special_id("unknown"))) > _MANY_UNKNOWN:
            warn(f"{share:.0%} of the words are not in the vocabulary. Is the text tokenised?")
        rows = np.stack([stream[row * length :][: length + 1] for row in range(self._rows)])
        last = length - (self._bptt - 1 if self._has_fixed_size else 0)
        return [
            functools.partial(self._batch, rows[:, start : start + self._bptt + 1])
            for start in range(0, last, self._bptt)
        ]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        return self._batch(
            rng.integers(self._classes, size=(self._rows, self._bptt + 1))
        ), self._rows

    def _batch(self, window: Array, rng: np.random.Generator | None = None) -> Batch:
        tokens, labels = (p.T if self._time_first else p for p in (window[:, :-1], window[:, 1:]))
        return self._feeds(tokens) | {"labels": labels.reshape(-1) if self._flat else labels}

    def _feeds(self, tokens: Array) -> Batch:
        """The graph's inputs for these tokens, with an empty cache if it takes one."""
        sizes = dict(zip(self._tokens.shape, tokens.shape, strict=True))
        return {
            spec.name: np.zeros([d if isinstance(d, int) else sizes.get(d, 0) for d in spec.shape])
            for spec in self._inputs
        } | {self._tokens.name: tokens}

    def _is_token_or_cache(self, spec: TensorSpec) -> bool:
        own = (dim for dim in spec.shape if isinstance(dim, str) and dim not in self._tokens.shape)
        return spec is self._tokens or any(own)

    def _is_time_first(self) -> bool:
        """Find the time axis: a changed token may affect only later steps of its sequence."""
        shape = [size if isinstance(size, int) else 3 for size in self._tokens.shape]
        tokens = np.random.default_rng(0).integers(self._classes, size=shape)
        other, (row, column) = tokens.copy(), (size // 2 for size in shape)
        other[row, column] = (other[row, column] + 1) % self._classes
        session = Session(self.bundle, threads=self.recipe.threads, ignore_verdict=True)
        before, after = (session.run(self._feeds(ids))[0] for ids in (tokens, other))
        if before.size != tokens.size * self._classes:
            raise self._misfit("it does not give logits for every token")
        change = np.abs(after - before).reshape(*shape, -1).max(axis=-1)
        changed = change > 1e-6 * np.abs(before).max()
        for time_first, later in ((False, changed[row, column:]), (True, changed[row:, column])):
            if later.sum() == changed.sum():
                return time_first
        raise self._misfit("a token changes the predictions before it, so it would learn to copy")

    def _size(self, field: str, fixed: int | str | None) -> int:
        given: int | None = getattr(self.recipe, field)
        if not isinstance(fixed, int):
            return given or _SIZES[field]
        if given not in (None, fixed):
            raise InputError(f"{argument(field)} must be {fixed}, which {self._tokens} fixes.")
        return fixed

    def _make_codec(self, lines: Sequence[str]) -> PretokenizedCodec:
        stored = self.bundle.manifest.files.get("vocab")
        if path := self.recipe.vocab or (self.bundle.path(stored) if stored else None):
            vocab = read_vocab(path)
        else:
            vocab = self._commonest(lines)
            warn(
                "The bundle has no vocabulary, so one is made from the text, which suits only "
                "training from scratch. For a trained model, give its own with "
                f"{argument('vocab')}."
            )
        if len(vocab) > self._classes:
            raise InputError(f"{path} has {len(vocab):,} tokens, but the model {self._classes:,}.")
        self.texts["vocab"] = ("model.vocab", vocab.to_json())
        return PretokenizedCodec(vocab)

    def _commonest(self, lines: Sequence[str]) -> Vocab:
        splitter = PretokenizedCodec(Vocab.of([], {}))
        counts = Counter(word for line in lines for word in splitter.tokens(line))
        words = dict.fromkeys([*_SPECIAL.values(), *(word for word, _ in counts.most_common())])
        return Vocab.of(list(words)[: self._classes], _SPECIAL)

    def _misfit(self, reason: str) -> InputError:
        return InputError(
            f"{self.bundle.folder} cannot be trained as a language model: {reason}. "
            "Train it on arrays with mx2onnx.Trainer."
        )
