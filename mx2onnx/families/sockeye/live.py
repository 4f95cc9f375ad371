"""A model as Sockeye itself loads and runs it, with arrays in and out."""

import importlib
import importlib.util
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import MissingDependencyError, NoReferenceError
from mx2onnx.families.sockeye.config import read_config
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.gluon.loader import INSTALL_HINT, load_mxnet
from mx2onnx.gluon.symbols import complaint, run_symbol, to_numpy

_LAST_RELEASES = {"1.18": "1.18.106", "2.1": "2.1.21", "2.2": "2.2.8", "2.3": "2.3.24"}


class LiveSockeye(ABC):
    """Source tokens are [batch, length, factors] here, even if the word is the only factor."""

    arrays: dict[str, Array]  # Its checkpoint, as MXNet read it.

    def __init__(self, sockeye: Any, config: Path, params: Path) -> None:
        self._mx, self.version = load_mxnet(), str(sockeye.__version__)
        self._config = sockeye.model.SockeyeModel.load_config(str(config))
        self._config.disable_dropout()
        self._heads = self._config.config_decoder.attention_heads
        saved = self._mx.nd.load(str(params))
        self.arrays = {name.removeprefix("arg:"): each.asnumpy() for name, each in saved.items()}
        self._load(sockeye, params)

    @abstractmethod
    def _load(self, sockeye: Any, params: Path) -> None: ...

    @abstractmethod
    def embed_source(self, tokens: Array) -> Array: ...

    @abstractmethod
    def embed_target(self, tokens: Array) -> Array: ...

    @abstractmethod
    def encode(self, embedded: Array, lengths: Array) -> Array: ...

    @abstractmethod
    def memory_heads(self, memory: Array) -> list[Array]:
        """Each layer's cross-attention keys and values, as [batch, heads, length, head size]."""

    @abstractmethod
    def steps(
        self, embedded: Array, memory: Array, lengths: Array
    ) -> Iterator[tuple[Array, list[Array]]]:
        """As its search decodes: each step's output, and the keys and values or states after it."""

    @abstractmethod
    def project(self, hidden: Array) -> Array: ...

    def log_probs(self, hidden: Array) -> Array:
        return to_numpy(self._nd(self.project(hidden)).log_softmax())

    def _nd(self, array: Array) -> Any:
        return self._mx.nd.array(array, dtype="float32")


class Symbolic(LiveSockeye):
    """Sockeye 1."""

    def _load(self, sockeye: Any, params: Path) -> None:
        self._config.config_encoder.dtype = self._config.config_decoder.dtype = "float32"
        self._model = sockeye.model.SockeyeModel(self._config)
        self._model.load_params_from_file(str(params))
        self._weights = {name: each.astype("float32") for name, each in self._model.params.items()}
        self._x, self._lengths = map(self._mx.sym.var, ("x", "lengths"))

    def embed_source(self, tokens: Array) -> Array:
        embedded = self._model.embedding_source.encode(self._x, None, tokens.shape[1])[0]
        return self._run([embedded], x=tokens)[0]

    def embed_target(self, tokens: Array) -> Array:
        embedded = self._model.embedding_target.encode(self._x, None, tokens.shape[1])[0]
        return self._run([embedded], x=tokens)[0]

    def encode(self, embedded: Array, lengths: Array) -> Array:
        encoded = self._model.encoder.encode(self._x, self._lengths, embedded.shape[1])[0]
        return self._run([encoded], x=embedded, lengths=lengths)[0]

    def memory_heads(self, memory: Array) -> list[Array]:
        attentions = (layer.enc_attention for layer in self._model.decoder.layers)
        projected = [dense(self._x) for each in attentions for dense in (each.ff_k, each.ff_v)]
        return list(map(self._split, self._run(projected, x=memory)))

    def steps(
        self, embedded: Array, memory: Array, lengths: Array
    ) -> Iterator[tuple[Array, list[Array]]]:
        decoder, caches = self._model.decoder, list[Array]()
        for step in range(1, embedded.shape[1] + 1):
            states = decoder.state_variables(step)
            output, _, following, *_ = decoder.decode_step(step, self._x, memory.shape[1], *states)
            given = dict(zip((s.name for s in states), [memory, lengths, *caches], strict=True))
            hidden, *caches = self._run([output, *following[2:]], x=embedded[:, step - 1], **given)
            yield hidden, list(map(self._split, caches))

    def project(self, hidden: Array) -> Array:
        return self._run([self._model.output_layer(self._x)], x=hidden)[0]

    def _run(self, outputs: list[Any], **inputs: Array) -> list[Array]:
        arguments = self._weights | {name: self._nd(array) for name, array in inputs.items()}
        return run_symbol(self._mx.sym.Group(outputs), arguments)

    def _split(self, projected: Array) -> Array:
        return projected.reshape(*projected.shape[:2], self._heads, -1).transpose(0, 2, 1, 3)


class Imperative(LiveSockeye):
    """Sockeye 2."""

    def _load(self, sockeye: Any, params: Path) -> None:
        self._config.dtype = "float32"  # MXNet has no float16 products on a CPU.
        self._model = sockeye.model.SockeyeModel(self._config, inference_only=True)
        self._model.initialize()
        self._model.load_parameters(str(params), ignore_extra=True, cast_dtype=True)
        self._series = self.version[:3]
        self._recurrent = "ssru" in getattr(self._config.config_decoder, "decoder_type", "")

    def embed_source(self, tokens: Array) -> Array:
        return to_numpy(self._model.embedding_source(self._nd(tokens), self._ones(tokens))[0])

    def embed_target(self, tokens: Array) -> Array:
        tokens = tokens[:, :, None] if self._series == "2.3" else tokens
        return to_numpy(self._model.embedding_target(self._nd(tokens), self._ones(tokens))[0])

    def encode(self, embedded: Array, lengths: Array) -> Array:
        return to_numpy(self._model.encoder(self._nd(embedded), self._nd(lengths))[0])

    def memory_heads(self, memory: Array) -> list[Array]:
        states = self._model.decoder.init_state_from_encoder(self._nd(memory), self._ones(memory))
        return self._split(self._of_kind("e", states))

    def steps(
        self, embedded: Array, memory: Array, lengths: Array
    ) -> Iterator[tuple[Array, list[Array]]]:
        decoder = self._model.decoder
        flat = "forward" in vars(type(decoder))  # Until early in 2.3, a step had no time axis.
        states = decoder.init_state_from_encoder(self._nd(memory), self._nd(lengths))
        for step in embedded.swapaxes(0, 1):
            output, states = decoder(self._nd(step if flat else step[:, None]), states)
            past = self._of_kind("d", states)
            if self._recurrent:
                caches = [state.reshape(step.shape) for state in past]
            else:  # Sockeye starts each cache with one step of zeros.
                caches = [heads[:, :, 1:] for heads in self._split(past)]
            yield to_numpy(output).reshape(step.shape), caches

    def project(self, hidden: Array) -> Array:
        return to_numpy(self._model.output_layer(self._nd(hidden), None))

    def _ones(self, batch: Array) -> Any:
        return self._nd(np.ones(len(batch)))

    def _of_kind(self, kind: str, states: list[Any]) -> list[Array]:
        """The states of one kind: Sockeye marks the encoder's "e" and the decoder's "d"."""
        kinds = zip(self._model.state_structure(), states, strict=True)
        return [to_numpy(state) for found, state in kinds if found == kind]

    def _split(self, states: list[Array]) -> list[Array]:
        """From 2.2, one state is a layer's keys and values: [length, batch, heads * 2 * size]."""
        if self._series == "2.1":
            return states
        pairs = (state.reshape(*state.shape[:2], self._heads, 2, -1) for state in states)
        return [heads for pair in pairs for heads in pair.transpose(3, 1, 2, 0, 4)]


def load_sockeye(settings: Settings, config: Path, params: Path) -> LiveSockeye:
    sockeye = _import_sockeye(settings)
    read_config(config, settings.version)  # Sockeye 1 would run any code in it, so ours goes first.
    try:
        return (Symbolic if settings.symbolic else Imperative)(sockeye, config, params)
    except Exception as error:  # Such as one release's answer to the names of a later one.
        raise NoReferenceError(
            f"Sockeye {sockeye.__version__} cannot load {params} ({complaint(error)}). "
            f"If that is the file that was converted, {_advice(settings)}"
        ) from None


def _import_sockeye(settings: Settings) -> Any:
    found = "it is not installed"
    try:
        if importlib.util.find_spec("sockeye"):
            sockeye = importlib.import_module("sockeye")
            found = f"{sockeye.__version__} is installed"
            if sockeye.__version__.startswith(f"{settings.series}."):
                load_mxnet()
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    importlib.import_module("sockeye.model")
                return sockeye
    except (ImportError, AttributeError, MissingDependencyError) as error:
        found = f"it cannot be imported ({error})"
    raise NoReferenceError(
        f"the proof needs Sockeye {settings.series}, and {found}. To get it, {_advice(settings)}"
    )


def _advice(settings: Settings) -> str:
    # 2.1.17 renamed the decoder's weights, and cannot load earlier ones.
    early = re.match(r"2\.1\.(\d|1[0-6])(?!\d)", settings.version)
    release = "2.1.16" if early else _LAST_RELEASES[settings.series]
    extra = "" if importlib.util.find_spec("mxnet") else f", and install {INSTALL_HINT}"
    # Its own pins are of an MXNet that has no wheel for a current Python.
    return f"run `pip install --no-deps sockeye=={release} portalocker`{extra}."
