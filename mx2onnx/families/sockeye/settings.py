"""A model's settings, under the names that Sockeye's `config` has for them.

A name that is neither a field here nor known to be idle is refused, and so is any other value.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, StringConstraints, model_validator

from mx2onnx.translation.cache import Cache
from mx2onnx.translation.rules import SearchRules, StepLimit

# None of these can change a translation by the default search. The sizes among them repeat others.
_IDLE = {
    *("_frozen", "allow_sparse_grad", "config_loss", "intgemm_custom_lib"),
    *("config_length_task", "config_length_task_loss"),  # Only for a learned brevity penalty.
    *("depth_key_value", "num_factors", "vocab_source_size", "vocab_target_size"),
    "lhuc",  # Each stack has its own `use_lhuc`.
}
_PAD = 0
_DEVIATIONS, _BUCKET = 2, 10  # Sockeye's defaults for the length limit.

Size = Annotated[int, Field(gt=0, le=2**24, strict=True)]
Ratio = Annotated[float, Field(ge=0, le=1000, allow_inf_nan=False)]
Rate = Annotated[float, Field(ge=0, lt=1)]  # Of dropout, for `train`. The defaults are Sockeye's.
Precision = Literal["float32", "float16"]
Combination = Literal["concat", "sum", "average"]


class _Section(BaseModel, frozen=True, extra="forbid", protected_namespaces=()):
    @model_validator(mode="before")
    @classmethod
    def _without_idle(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if name not in _IDLE}


class Stack(_Section, frozen=True):
    num_layers: Annotated[Size, Field(le=1000)]
    model_size: Size
    attention_heads: Size
    feed_forward_num_hidden: Size
    act_type: Literal["relu", "gelu", "swish1", "sigmoid", "tanh", "softrelu", "softsign"]
    positional_embedding_type: Literal["fixed", "learned", "none"]
    # What comes before and after each sublayer: d for dropout, r for the residual, n for a norm.
    preprocess_sequence: Annotated[str, StringConstraints(pattern="^[dn]{0,16}$")]
    postprocess_sequence: Annotated[str, StringConstraints(pattern="^[drn]{0,16}$")]
    max_seq_len_source: Size
    max_seq_len_target: Size
    decoder_type: Literal["transformer", "ssru_transformer"] = "transformer"
    use_glu: bool = False
    use_lhuc: bool = False
    dropout_act: Rate = 0.1
    dropout_attention: Rate = 0.1
    dropout_prepost: Rate = 0.1
    dtype: Precision = "float32"


class Factor(_Section, frozen=True):
    vocab_size: Size
    num_embed: Size
    combine: Combination | None = None  # In 1.18 the embedding has one for all its factors.
    share_embedding: bool = Field(
        False, validation_alias=AliasChoices("share_embedding", "share_source_embedding")
    )


class Embedding(_Section, frozen=True):
    vocab_size: Size
    num_embed: Size
    factor_configs: Annotated[list[Factor], Field(max_length=100)] | None = None
    source_factors_combine: Combination = "concat"
    dropout: Rate = 0.0
    dtype: Precision = "float32"

    @property
    def factors(self) -> list[Factor]:
        return [
            factor.model_copy(update={"combine": factor.combine or self.source_factors_combine})
            for factor in self.factor_configs or ()
        ]

    @property
    def vocab_sizes(self) -> list[int]:
        """The size of the word vocabulary, then that of each factor's."""
        return [self.vocab_size, *(factor.vocab_size for factor in self.factors)]

    @property
    def width(self) -> int:
        return self.num_embed + sum(f.num_embed for f in self.factors if f.combine == "concat")


class Statistics(BaseModel, frozen=True):
    """The rest of this section only describes the training set."""

    length_ratio_mean: Annotated[Ratio, Field(gt=0)]
    length_ratio_std: Ratio
    max_observed_len_source: Size


class Data(_Section, frozen=True):
    data_statistics: Statistics
    max_seq_len_source: Size
    max_seq_len_target: Size
    num_source_factors: Size
    num_target_factors: Size = 1
    source_with_eos: bool = False  # 1.18's own default for a model from before the setting.


class Settings(_Section, frozen=True):
    version: Annotated[str, StringConstraints(pattern=r"^(1\.18|2\.[123])\.\d{1,4}")]
    config_data: Data
    config_embed_source: Embedding
    config_embed_target: Embedding
    config_encoder: Stack
    config_decoder: Stack
    weight_tying: bool = True  # 2.x has only the type.
    weight_tying_type: Literal["none", "src_trg", "trg_softmax", "src_trg_softmax"] | None
    weight_normalization: bool = False
    num_pointers: Literal[0] = 0
    dtype: Precision = "float32"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, stack in self.stacks.items():
            embedding, size = self.embeddings[name], stack.model_size
            if size % stack.attention_heads:
                raise ValueError(f"{stack.attention_heads} heads do not divide the {name}'s {size}")
            if embedding.width != size:
                raise ValueError(f"the {name} is {size} wide, and its embedding {embedding.width}")
            if size % 2 and stack.positional_embedding_type == "fixed":
                raise ValueError(f"fixed positions need an even model_size, not {size}")
            added = (factor for factor in embedding.factors if factor.combine != "concat")
            if any(factor.num_embed != embedding.num_embed for factor in added):
                raise ValueError("a factor that is added to its word must be as wide as the word")
        if self.config_data.num_source_factors != 1 + len(self.config_embed_source.factors):
            raise ValueError("num_source_factors does not match factor_configs")
        return self

    @property
    def series(self) -> str:
        """Such as "2.3". Sockeye loads only a model of its own."""
        return ".".join(self.version.split(".")[:2])

    @property
    def symbolic(self) -> bool:
        """Sockeye 1 is built on symbols, and 2 on Gluon. Most differences follow that line."""
        return self.series == "1.18"

    @property
    def stacks(self) -> dict[str, Stack]:
        return {"encoder": self.config_encoder, "decoder": self.config_decoder}

    @property
    def embeddings(self) -> dict[str, Embedding]:
        return {"encoder": self.config_embed_source, "decoder": self.config_embed_target}

    @property
    def cache(self) -> Cache:
        stack = self.config_decoder
        ssru = stack.decoder_type == "ssru_transformer"
        return Cache(stack.num_layers, stack.attention_heads, stack.model_size, recurrent=ssru)

    @property
    def token_shape(self) -> tuple[int, ...]:
        count = self.config_data.num_source_factors
        return (count,) if count > 1 else ()

    @property
    def source_has_eos(self) -> bool:
        return self.config_data.source_with_eos or not self.symbolic

    def ties(self, part: Literal["src", "softmax"]) -> bool:
        """Whether the source embedding, or the projection, is the target embedding."""
        return self.weight_tying and part in (self.weight_tying_type or "")

    def table_rows(self, name: str) -> int | None:
        """The length of a stack's table of positions. 1.18 has one only if they are learned."""
        stack = self.stacks[name]
        kind = stack.positional_embedding_type
        if kind == "none" or (kind == "fixed" and self.symbolic):
            return None
        return stack.max_seq_len_source if name == "encoder" else stack.max_seq_len_target

    @property
    def length_ratio(self) -> float:
        """The most target tokens that the search allows for each source token."""
        statistics = self.config_data.data_statistics
        return statistics.length_ratio_mean + statistics.length_ratio_std * _DEVIATIONS

    @property
    def longest_source(self) -> int:
        """The most tokens of a source, counting its EOS."""
        if not self.symbolic:
            return self.config_data.max_seq_len_source
        observed = self.config_data.data_statistics.max_observed_len_source
        longest, target = self.table_rows("encoder") or observed, self.table_rows("decoder")
        # The longest translation, with BOS and EOS, has to fit the decoder's table too.
        if target and math.ceil(self.length_ratio * longest) > target - 2:
            return max(math.floor((target - 2) / self.length_ratio), 1)
        return longest

    @property
    def rules(self) -> SearchRules:
        old, ratio = self.symbolic, self.length_ratio
        return SearchRules(
            beam=5,
            alpha=1.0,
            offset=0,
            limit=StepLimit(ratio, 1, _BUCKET, self.longest_source) if old else StepLimit(ratio, 0),
            penalises_live=False,
            counts_eos=not old,
            forces_eos=not old,
            other_end=_PAD,
            rescales_parts=True,
        )
