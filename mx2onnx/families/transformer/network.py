"""GluonNLP's translation model: built, traced and run by GluonNLP itself."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.families.transformer.checkpoint import Settings, Stack
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet
from mx2onnx.gluon.symbols import to_ndarray, to_numpy


class GluonTransformer:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.block = _build(settings)

    def parameter(self, name: str) -> Array:
        return to_numpy(self.block._collect_params_with_prefix()[name].data())

    def call(self, piece: str, inputs: Mapping[str, Any]) -> list[Any]:
        mx, (first, *others) = load_mxnet(), inputs.values()
        if piece == "one_step_ahead_decoder" and isinstance(first, mx.sym.Symbol):
            # Its own `forward` appends one step to the prefix, on NDArrays only.
            return [mx.gluon.HybridBlock.forward(getattr(self.block, piece), first, others)[0]]
        return [self._call(piece)(first, *others)]

    def run(self, piece: str, *inputs: Array) -> Array:
        return to_numpy(self._call(piece)(*map(to_ndarray, inputs)))

    def memory_heads(self, memory: Array) -> list[Array]:
        """Each layer's cross-attention keys and values, as [batch, heads, length, head size]."""
        return [
            self._heads(projection(to_ndarray(memory)))
            for projection in self._key_value_layers("attention_cell_inter")
        ]

    def step(self, prefix: Array, memory: Array, mask: Array) -> tuple[Array, list[Array]]:
        """Log probabilities of the next token, and the self-attention keys and values behind it."""
        seen: list[Any] = []
        with ExitStack() as hooks:
            for projection in self._key_value_layers("attention_cell_in"):
                hook = projection.register_forward_hook(lambda _, __, output: seen.append(output))
                hooks.callback(hook.detach)
            embedded = self.block.tgt_embed(to_ndarray(prefix))
            hidden = self._decode(embedded, to_ndarray(memory), to_ndarray(mask))
        return to_numpy(self.block.tgt_proj(hidden).log_softmax()), list(map(self._heads, seen))

    def beam_search(
        self,
        sources: Array,
        lengths: Array,
        *,
        bos: int,
        eos: int,
        beam: int,
        alpha: float,
        max_length: int,
    ) -> list[tuple[list[int], float]]:
        """The best ids, without BOS and EOS, and their score, for each padded source."""
        mx, nlp = load_mxnet(), load_gluonnlp()

        def log_probs(tokens: Any, states: Any) -> tuple[Any, Any]:
            logits, states, _ = self.block.decode_step(tokens, states)
            return logits.log_softmax(), states

        valid_length = to_ndarray(lengths.astype("f4"))
        memory, _ = self.block.encode(to_ndarray(sources), valid_length=valid_length)
        states = self.block.decoder.init_state_from_encoder(memory, valid_length)
        scorer = nlp.model.BeamSearchScorer(alpha=alpha, K=self.settings.length_offset)
        sampler = nlp.model.BeamSearchSampler(beam, log_probs, eos, scorer, max_length)
        samples, scores, ends = map(to_numpy, sampler(mx.nd.full(len(sources), bos), states))
        return [
            (sample[0, 1 : end[0] - 1].tolist(), float(score[0]))
            for sample, score, end in zip(samples, scores, ends, strict=True)
        ]

    def _call(self, piece: str) -> Callable[..., Any]:
        if piece == "encoder":
            return lambda inputs, valid_length: self.block.encoder(inputs, None, valid_length)[0]
        return self._decode if piece == "one_step_ahead_decoder" else getattr(self.block, piece)

    def _decode(self, prefix: Any, memory: Any, mask: Any) -> Any:
        earlier = [prefix[:, :-1]] if prefix.shape[1] > 1 else []
        return self.block.one_step_ahead_decoder(prefix[:, -1], [*earlier, memory, mask])[0]

    def _key_value_layers(self, attention: str) -> list[Any]:
        cells = (getattr(c, attention) for c in self.block.one_step_ahead_decoder.transformer_cells)
        return [layer for cell in cells for layer in (cell.proj_key, cell.proj_value)]

    def _heads(self, projected: Any) -> Array:
        return to_numpy(projected.reshape(0, 0, self.settings.heads, -1).transpose((0, 2, 1, 3)))


def _build(settings: Settings) -> Any:
    mx, nlp = load_mxnet(), load_gluonnlp()

    def stacks(stack: Stack) -> Any:
        blocks = nlp.model.transformer.get_transformer_encoder_decoder(
            num_layers=stack.layers,
            num_heads=settings.heads,
            scaled=settings.scaled,
            use_residual=settings.residual,
            units=stack.width,
            hidden_size=stack.hidden,
            dropout=settings.dropout,
            max_src_length=stack.positions,
            max_tgt_length=stack.positions,
        )
        for block in blocks:  # Their constructors take it, but this function does not pass it on.
            block._scale_embed = settings.scale_embed
        return blocks

    def embedding(stack: Stack, prefix: str) -> Any:
        block = mx.gluon.nn.HybridSequential(prefix=f"transformer_{prefix}_")
        with block.name_scope():
            block.add(mx.gluon.nn.Embedding(stack.vocab, stack.width), mx.gluon.nn.Dropout(0))
        return block

    return nlp.model.translation.NMTModel(
        range(settings.encoder.vocab),  # It asks a vocabulary for nothing but its length.
        range(settings.decoder.vocab),
        stacks(settings.encoder)[0],
        *stacks(settings.decoder)[1:],
        src_embed=embedding(settings.encoder, "src_embed"),
        tgt_embed=None if settings.share_embed else embedding(settings.decoder, "tgt_embed"),
        share_embed=settings.share_embed,
        tie_weights=settings.tie_weights,
        prefix="transformer_",
    )
