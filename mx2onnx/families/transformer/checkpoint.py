"""A GluonNLP translation checkpoint: the sizes that its weights tell, and where each one is."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field, PositiveInt

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.source.weights import (
    GluonWeights,
    count_layers,
    dense_shapes,
    misfit,
    norm_shapes,
    same,
    shape_problems,
)
from mx2onnx.translation.cache import Cache
from mx2onnx.translation.rules import MAX_BEAM, SearchRules

Beam: TypeAlias = Annotated[int, Field(ge=1, le=MAX_BEAM)]
Alpha: TypeAlias = Annotated[float, Field(ge=-10, le=10)]
LengthOffset: TypeAlias = Annotated[float, Field(ge=0, le=1e6)]

SRC_EMBED, TGT_EMBED, TGT_PROJ = "src_embed.0.weight", "tgt_embed.0.weight", "tgt_proj.weight"
_ONE_STEP = "one_step_ahead_"
_RECURRENT = re.compile(r"encoder\.rnn_cells\.|enc_rnn\d+_")  # By path, or by block prefix.


class Stack(BaseModel, frozen=True):
    layers: PositiveInt
    width: PositiveInt
    hidden: PositiveInt
    positions: PositiveInt
    vocab: PositiveInt


class Settings(BaseModel, frozen=True):
    encoder: Stack
    decoder: Stack
    heads: PositiveInt
    scaled: bool = True
    residual: bool = True
    scale_embed: bool = True
    share_embed: bool = True
    tie_weights: bool = True
    dropout: float = 0.1  # Marks the sites for training; it has no effect on inference.
    token_dtype: Literal["int64", "float32"] = "int64"
    # The search of the training log, or else that of GluonNLP's script.
    beam: Beam = SearchRules.beam
    alpha: Alpha = SearchRules.alpha
    length_offset: LengthOffset = SearchRules.offset

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every parameter, leaving out the one-step decoder's names for the decoder's."""
        source, target = self.encoder, self.decoder
        return {
            SRC_EMBED: (source.vocab, source.width),
            **_stack_shapes("encoder", source, {"": source.width}),
            TGT_EMBED: (target.vocab, target.width),
            **_stack_shapes("decoder", target, {"_in": target.width, "_inter": source.width}),
            TGT_PROJ: (target.vocab, target.width),
            "tgt_proj.bias": (target.vocab,),
        }

    @property
    def cache(self) -> Cache:
        return Cache(self.decoder.layers, self.heads, self.decoder.width)

    @property
    def rules(self) -> SearchRules:
        return SearchRules(self.beam, self.alpha, self.length_offset)

    @property
    def tied(self) -> dict[str, str]:
        """Maps each other name of a shared parameter to its first name."""
        tied = {_ONE_STEP + name: name for name in self.shapes() if name.startswith("decoder.")}
        tied |= {TGT_EMBED: SRC_EMBED} if self.share_embed else {}
        return tied | ({TGT_PROJ: tied.get(TGT_EMBED, TGT_EMBED)} if self.tie_weights else {})

    def weights(self, arrays: Mapping[str, Array]) -> GluonWeights:
        return GluonWeights(arrays, self.tied, keeps_names=True)


def read_settings(arrays: Mapping[str, Array], origin: str, known: Mapping[str, Any]) -> Settings:
    """`known` has the settings that weights cannot tell. Takes any layout that GluonNLP saved."""
    if any(map(_RECURRENT.search, arrays)):
        raise UnsupportedError(
            f"{origin} holds GNMT, GluonNLP's recurrent translator, which is not supported. "
            "Only its transformer is. To keep these weights, export the encoder and one decoder "
            "step from MXNet as symbols, convert each, and write the search around them. Or train "
            "a transformer on the same text, or on this model's translations, and convert that."
        )
    full = _under_every_name(arrays, origin)
    try:
        settings = Settings(
            encoder=_read_stack(full, "encoder", SRC_EMBED),
            decoder=_read_stack(full, "decoder", TGT_EMBED),
            share_embed=same(full[SRC_EMBED], full[TGT_EMBED]),
            tie_weights=same(full[TGT_EMBED], full[TGT_PROJ]),
            **known,
        )
    except KeyError as error:
        raise _misfit(origin, [f"missing     {error.args[0]}"]) from None
    except (IndexError, ValueError):
        raise _misfit(origin, ["a position table, embedding or ffn_1 is misshapen"]) from None
    if problems := shape_problems(full, settings.shapes()):
        raise _misfit(origin, problems)
    return settings


def _under_every_name(arrays: Mapping[str, Array], origin: str) -> dict[str, Array]:
    full = {name.removeprefix(_ONE_STEP): array for name, array in arrays.items()}
    twice = [name for name in arrays if _ONE_STEP + name in arrays]
    if differ := [name for name in twice if not same(arrays[name], arrays[_ONE_STEP + name])]:
        raise _misfit(origin, [f"differs     {name} from {_ONE_STEP}{name}" for name in differ])
    if not twice:
        # `deduplicate=True` keeps the last of a shared parameter's names.
        for name, later in ((TGT_EMBED, TGT_PROJ), (SRC_EMBED, TGT_EMBED)):
            if name not in full and later in full:
                full[name] = full[later]
    return full


def _read_stack(full: Mapping[str, Array], stack: str, embedding: str) -> Stack:
    positions, width = full[f"{stack}.position_weight"].shape
    return Stack(
        layers=count_layers(full, f"{stack}.transformer_cells."),
        width=width,
        hidden=full[f"{stack}.transformer_cells.0.ffn.ffn_1.weight"].shape[0],
        positions=positions,
        vocab=full[embedding].shape[0],
    )


def _stack_shapes(
    name: str, stack: Stack, attended: Mapping[str, int]
) -> dict[str, tuple[int, ...]]:
    """`attended` has the width that each attention of a cell reads, by the suffix of its name."""
    width = stack.width
    shapes = {
        f"{name}.position_weight": (stack.positions, width),
        **norm_shapes(f"{name}.layer_norm", width),
    }
    for index in range(stack.layers):
        cell = f"{name}.transformer_cells.{index}"
        for suffix, read in attended.items():
            shapes |= {
                f"{cell}.attention_cell{suffix}.proj_query.weight": (width, width),
                f"{cell}.attention_cell{suffix}.proj_key.weight": (width, read),
                f"{cell}.attention_cell{suffix}.proj_value.weight": (width, read),
                f"{cell}.proj{suffix}.weight": (width, width),
                **norm_shapes(f"{cell}.layer_norm{suffix}", width),
            }
        shapes |= {
            **dense_shapes(f"{cell}.ffn.ffn_1", stack.hidden, width),
            **dense_shapes(f"{cell}.ffn.ffn_2", width, stack.hidden),
            **norm_shapes(f"{cell}.ffn.layer_norm", width),
        }
    return shapes


def _misfit(origin: str, problems: list[str]) -> InputError:
    return misfit(origin, "transformer", problems, "NMTModel")
