"""The engine that `translate` runs, wrapped as a graph so that it is verified like a piece."""

from collections.abc import Mapping

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Piece, TensorSpec
from mx2onnx.parity.reference import Sample
from mx2onnx.translation.engines import default_plan, open_engine
from mx2onnx.translation.model import TranslationModel

DECODING = Piece(
    file="none",
    inputs=[
        TensorSpec(name="tokens", dtype="int64", shape=["batch", "seq"]),
        TensorSpec(name="valid_length", dtype="int64", shape=["batch"]),
        TensorSpec(name="prefixes", dtype="int64", shape=["batch", "beam", "steps"]),
        TensorSpec(name="likeliest", dtype="int64", shape=["kept", "beam", "ids"]),
    ],
    outputs=[TensorSpec(name="log_probs", dtype="float32", shape=["kept", "beam", "ids"])],
)


def forced_sample(tokens: Array, lengths: Array, prefixes: Array, log_probs: Array) -> Sample:
    """A sample for `ForcedDecoding`.

    `log_probs` are what the reference gives after `prefixes`. Both have a row for each beam. The
    first sentence is left out of the outputs, since it ends early.
    """
    beam, steps = len(prefixes) // len(tokens), prefixes.shape[1]
    kept = log_probs.reshape(len(tokens), beam, -1)[1:]
    likeliest = np.argsort(-kept)[:, :, :3]
    arrays = tokens, lengths, prefixes.reshape(-1, beam, steps), likeliest
    inputs = {spec.name: array for spec, array in zip(DECODING.inputs, arrays, strict=True)}
    expected = np.take_along_axis(kept, likeliest, axis=2)
    return Sample(f"beam {beam}, {steps} steps", inputs, [expected])


class ForcedDecoding:
    """Decodes given prefixes, with the interface of an onnxruntime session.

    To exercise the cache, the beams change places and the first sentence ends early. The output has
    the log probabilities of the `likeliest` next ids, or -inf for one that the engine missed.
    """

    def __init__(self, model: TranslationModel, device: str) -> None:
        self._engine = open_engine(model, default_plan(model, "float32", None, device), device)

    def get_inputs(self) -> list[TensorSpec]:
        return DECODING.inputs

    def get_outputs(self) -> list[TensorSpec]:
        return DECODING.outputs

    def run(self, _: None, inputs: Mapping[str, Array]) -> list[Array]:
        tokens, lengths, prefixes, likeliest = (inputs[spec.name] for spec in DECODING.inputs)
        beam, steps = prefixes.shape[1:]
        decoding = self._engine.start(tokens, lengths, beam, likeliest.shape[2] + 2)
        log_probs, ids = decoding.step(prefixes[:, :1, 0])
        for step in range(1, steps):
            kept = np.arange(len(prefixes))[int(step == steps // 2) :]
            parents = np.roll(np.arange(beam), 1) if step > 1 else np.zeros(beam, np.int64)
            prefixes = prefixes[kept]
            decoding.select(
                kept, np.tile(parents, (len(kept), 1)), np.ones((len(kept), beam), bool)
            )
            log_probs, ids = decoding.step(np.roll(prefixes[:, :, step], step + 1 - steps, axis=1))
        found = ids[:, :, None, :] == likeliest[:, :, :, None]
        return [np.where(found, log_probs[:, :, None, :], np.float32(-np.inf)).max(axis=3)]
