"""What a family provides for a bundle that translates."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import load_family
from mx2onnx.errors import InputError, argument
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import Codec, PretokenizedCodec, split_to_fit
from mx2onnx.text.settings import moses_codecs, stored_codes
from mx2onnx.text.tokens import TokenCodec, split_evenly
from mx2onnx.translation.cache import Cache
from mx2onnx.translation.rules import SearchRules

if TYPE_CHECKING:
    from mx2onnx.translation.network import Network

TRANSLATOR = "translator"  # The name of the whole engine, in reports and tuning results.
BLOCK = 64  # The fused decoder looks at its logits in blocks of this size.
NARROW = 256  # Up to this width, the work around a matrix product weighs as much as the product.

# Token ids. With source factors, each token is a list: the word's id, then the factors' ids.
Source: TypeAlias = Sequence[int] | Sequence[Sequence[int]]


class Columns(NamedTuple):
    """The part of the output layer that a batch needs, in whole blocks."""

    ids: Array  # [1 or batch, columns]: in rising order, with the last repeated as padding.
    mask: Array  # [batch, columns]: 0 where a sentence may use the token, and else -inf.

    @classmethod
    def of(cls, allowed: Array, *, apart: bool = False) -> "Columns":
        """From booleans [batch, vocabulary]. Sentences share their columns unless `apart`."""
        lists = [np.flatnonzero(row) for row in (allowed if apart else [allowed.any(axis=0)])]
        width = math.ceil(max(map(len, lists)) / BLOCK) * BLOCK
        ids = np.stack([np.pad(each, (0, width - len(each)), "edge") for each in lists])
        usable = np.take_along_axis(allowed, ids, axis=1) & (np.diff(ids, prepend=-1) > 0)
        return cls(ids, np.where(usable, np.float32(0), np.float32(-np.inf)))


@dataclass(frozen=True)
class TranslationModel:
    bundle: Bundle
    cache: Cache
    source_vocab: Vocab
    target_vocab: Vocab
    longest_source: int  # With its EOS.
    network: Callable[[Mapping[str, Array]], "Network"]  # From the weights of its two graphs.
    rules: SearchRules = SearchRules()  # noqa: RUF009
    factor_vocabs: Sequence[Vocab] = ()  # One for each source factor.
    takes_tokens: bool = False  # Otherwise it takes raw text, which Moses tokenises.
    source_has_eos: bool = True
    shortlisted: bool = False  # Whether its engines are told which tokens each batch may use.

    @staticmethod
    def of(bundle: Bundle) -> "TranslationModel":
        model: TranslationModel | None = load_family(bundle).translation_model(bundle)
        if model is None:
            raise InputError(
                f"{bundle.folder} is not a translation model. Use `run` on it instead."
            )
        return model

    @property
    def most_tokens(self) -> int:
        """The most tokens that one source can have, without its EOS."""
        return max(self.longest_source - self.source_has_eos, 1)

    def codecs(
        self,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        pretokenized: bool = False,
        bpe: Path | None = None,
    ) -> tuple[Codec, Codec]:
        """The source's codec and the target's. Languages and BPE codes default to the bundle's."""
        bundle, source, target = self.bundle, self.source_vocab, self.target_vocab
        if bpe and pretokenized:
            raise InputError(
                f"{argument('pretokenized', True)} text is not segmented again. Leave out "
                f"{argument('bpe')}."
            )
        if self.takes_tokens:
            languages = {"src_lang": src_lang, "tgt_lang": tgt_lang}
            if given := [argument(name) for name, language in languages.items() if language]:
                raise InputError(
                    f"a language is for a tokeniser, and {bundle.folder} has none. Tokenise the "
                    f"text as for training, and leave out {' and '.join(given)}."
                )
            codes = None if pretokenized else bpe or stored_codes(bundle)
            return TokenCodec(source, self.factor_vocabs, codes), TokenCodec(target, (), codes)
        if pretokenized:
            return PretokenizedCodec(source), PretokenizedCodec(target)
        return moses_codecs(bundle, source, target, src_lang, tgt_lang, bpe)

    def sources(self, codec: Codec, tokens: list[str]) -> list[Source]:
        """The ids of one line, in as many parts as the model needs."""
        parts = (split_evenly if self.takes_tokens else split_to_fit)(tokens, self.most_tokens)
        return [self.source(codec, part) for part in parts]

    def source(self, codec: Codec, tokens: Sequence[str]) -> Source:
        """The ids of tokens that fit the model, with EOS if it takes one."""
        eos = [vocab.required_id("eos") for vocab in (self.source_vocab, *self.factor_vocabs)]
        ids = list(codec.ids(tokens))
        if self.source_has_eos:
            ids.append(eos if self.factor_vocabs else eos[0])
        return ids
