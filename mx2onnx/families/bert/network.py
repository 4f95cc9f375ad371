"""The model as GluonNLP builds it, called the same way on symbols and on NDArrays."""

from collections.abc import Mapping
from typing import Any

from mx2onnx.families.bert.checkpoint import MASKED_WORDS, Settings, TokenHead
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet


class Network:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._body = _body(settings)
        self.block = _wrapped(self._body, settings)

    def call(self, piece: str, inputs: Mapping[str, Any]) -> list[Any]:
        mx = load_mxnet()
        operators = mx.sym if isinstance(next(iter(inputs.values())), mx.sym.Symbol) else mx.nd
        if piece == MASKED_WORDS:
            return [self._body._decode(operators, inputs["sequence"], inputs["masked_positions"])]
        arguments = [inputs["tokens"], inputs["valid_length"]]
        if not isinstance(self._body, load_gluonnlp().model.RoBERTaModel):
            arguments.insert(1, inputs.get("token_types", []))
        if self._settings.masked_words:
            # With this head, the model cannot be called without a position to predict.
            return _listed(self.block(*arguments, operators.zeros((1, 1))))[:-1]
        if head := self._settings.token_head:
            outputs = _listed(self._body(*arguments))
            return [*outputs, getattr(self.block, head.layer)(outputs[0])]
        if self.block is self._body:
            return _listed(self.block(*arguments))
        inner: list[Any] = []  # A classifier returns its logits alone.
        with self._body.register_forward_hook(lambda _, __, out: inner.extend(_listed(out))):
            logits = self.block(*arguments)
        return [*inner, logits]


def _listed(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def _body(settings: Settings) -> Any:
    models = load_gluonnlp().model
    encoder = models.BERTEncoder(
        num_layers=settings.layers,
        units=settings.width,
        hidden_size=settings.hidden,
        max_length=settings.positions,
        num_heads=settings.heads,
        dropout=settings.dropout,
        activation=settings.activation,
        layer_norm_eps=settings.epsilon,
        prefix="encoder_",
    )
    common = {
        "vocab_size": settings.vocab,
        "units": settings.width,
        "embed_size": settings.width,
        "use_decoder": settings.masked_words,
        "prefix": "bert_",
    }
    if not settings.token_types and not settings.pooler:  # DistilBERT is this too.
        return models.RoBERTaModel(encoder, **common)
    return models.BERTModel(
        encoder,
        token_type_vocab_size=settings.token_types,
        use_token_type_embed=bool(settings.token_types),
        use_pooler=settings.pooler,
        use_classifier=settings.next_sentence,
        **common,
    )


def _wrapped(body: Any, settings: Settings) -> Any:
    if head := settings.token_head:
        return _with_token_head(body, head, settings.width)
    if (classifier := settings.classifier) is None:
        return body
    models = load_gluonnlp().model
    wrapper = models.BERTClassifier if classifier.wraps == "bert" else models.RoBERTaClassifier
    dropout = settings.dropout if classifier.dropout else 0
    return wrapper(body, classifier.classes, dropout, prefix="classifier_")


def _with_token_head(body: Any, head: TokenHead, width: int) -> Any:
    """A block that holds the head's weights. The real one is not in GluonNLP's package."""
    gluon = load_mxnet().gluon
    block = gluon.HybridBlock(prefix="qa_" if head.predicts == "span" else "tagger_")
    setattr(block, head.wraps, body)
    with block.name_scope():
        setattr(block, head.layer, gluon.nn.Dense(head.classes, flatten=False, in_units=width))
    return block
