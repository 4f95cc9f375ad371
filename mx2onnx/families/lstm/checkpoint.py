"""An LSTM language model's checkpoint: the kind and the sizes that its weights tell."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.source.block_names import Rules
from mx2onnx.source.weights import GluonWeights, Shapes, count_layers, dense_shapes, misfit, same

_EMBEDDING, _DECODER = "embedding.0.weight", "decoder.0.weight"
_STACKED = "encoder._unfused."  # The standard model is one RNN block; AWD has a block a layer.
_GATES = 4


class Settings(BaseModel, frozen=True):
    kind: Literal["standard", "awd"]
    layers: PositiveInt
    embed: PositiveInt
    hidden: PositiveInt
    vocab: PositiveInt
    tie_weights: bool
    # Rates by GluonNLP's names, else its defaults. They mark the sites for training.
    dropouts: dict[str, float] = {}
    token_dtype: Literal["int64", "float32"] = "int64"

    @property
    def tied(self) -> dict[str, str]:
        return {_DECODER: _EMBEDDING} if self.tie_weights else {}

    @property
    def widths(self) -> list[int]:
        """The width of each layer's state. A tied last layer has the embedding's width."""
        return [self.hidden] * (self.layers - 1) + [self.embed if self.tie_weights else self.hidden]

    def shapes(self) -> Shapes:
        shapes: Shapes = {_EMBEDDING: (self.vocab, self.embed)}
        inputs = self.embed
        for index, width in enumerate(self.widths):
            layer = _layer(self.kind, index)
            for source, size in (("i2h", inputs), ("h2h", width)):
                shapes[f"{layer}.{source}_weight"] = (_GATES * width, size)
                shapes[f"{layer}.{source}_bias"] = (_GATES * width,)
            inputs = width
        return shapes | dense_shapes("decoder.0", self.vocab, inputs)


def read_settings(arrays: Mapping[str, Array], origin: str, known: Mapping[str, Any]) -> Settings:
    """`known` has the settings that weights cannot tell. Lists every weight that does not fit."""
    kind = "standard" if any(name.startswith(_STACKED) for name in arrays) else "awd"
    try:
        # A tied weight is saved under both of its names, or under one.
        embedding = arrays[_EMBEDDING if _EMBEDDING in arrays else _DECODER]
        rows, hidden = arrays[f"{_layer(kind, 0)}.h2h_weight"].shape
        sizes: dict[str, Any] = {
            "kind": kind,
            "layers": count_layers(arrays, _STACKED if kind == "standard" else "encoder."),
            "embed": embedding.shape[1],
            "hidden": hidden,
            "vocab": embedding.shape[0],
            "tie_weights": same(embedding, arrays.get(_DECODER, embedding)),
        }
        settings = Settings(**sizes, **known)
    except KeyError as error:
        raise _misfit(origin, [f"missing     {error.args[0]}"]) from None
    except (IndexError, ValueError):
        raise _misfit(origin, ["the embedding or the first h2h_weight is misshapen"]) from None
    if rows in (hidden, 3 * hidden):
        raise InputError(
            f"{origin} holds a GRU or a plain RNN, not an LSTM. Export it from MXNet as a symbol, "
            "and convert that."
        )
    if kind == "standard" and settings.tie_weights and settings.embed != hidden:
        settings = settings.model_copy(update={"tie_weights": False})  # So one of them is missing.
    if problems := GluonWeights(arrays, settings.tied).problems(settings.shapes()):
        raise _misfit(origin, problems)
    return settings


def naming(names: Collection[str]) -> Rules:
    """The rules that map prefixed names to paths. They fit no other recurrent model."""
    cell, weight = "(?:lstm|gru|rnn)", "(i2h|h2h)_(weight|bias)"
    return {
        ".*sequential0_embedding0_weight": _EMBEDDING,
        ".*sequential0_embedding0_bias": "decoder.0.bias",  # Tied, it joins the embedding.
        r".*sequential\d_dense0_(weight|bias)": r"decoder.0.\1",
        rf".*sequential\d_{cell}(\d+)_l0_{weight}": _layer("awd", r"\1") + r".\2_\3",
        rf".*{cell}0_l(\d+)_{weight}": _layer("standard", r"\1") + r".\2_\3",
    }


def _layer(kind: str, index: int | str) -> str:
    return f"{_STACKED}{index}" if kind == "standard" else f"encoder.{index}._unfused.0"


def _misfit(origin: str, problems: list[str]) -> InputError:
    return misfit(origin, "LSTM language model", problems, "StandardRNN or AWDRNN")
