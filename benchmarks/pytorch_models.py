"""The benchmark's three architectures from PyTorch's own layers, with Gluon's dropout sites."""

import torch
from torch import Tensor, nn

from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.checkpoint import Settings
from mx2onnx.families.transformer.translation_model import stored_settings

Batch = dict[str, Tensor]


def stack(kind: type, layers: int, *sizes: float, activation: str = "relu") -> nn.ModuleList:
    """`sizes` are the width, the heads, the hidden width and the dropout rate."""
    cells = nn.ModuleList(kind(*sizes, activation, batch_first=True) for _ in range(layers))
    for cell in cells:
        cell.dropout = nn.Identity()  # Gluon has none inside the feed-forward layer.
    return cells


class Embedding(nn.Module):
    def __init__(self, vocab: int, width: int, dropout: float) -> None:
        super().__init__()
        self.words, self.dropout = nn.Embedding(vocab, width), nn.Dropout(dropout)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.places, self.scale = torch.randn(512, width), width**0.5

    def forward(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.words(tokens) * self.scale + self.places[: tokens.shape[1]])


def causal(tokens: Tensor) -> Tensor:
    return nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])


def padding(tokens: Tensor, valid_length: Tensor) -> Tensor:
    return torch.arange(tokens.shape[1]) >= valid_length[:, None]


class LanguageModel(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        vocab = bundle.piece().outputs[0].shape[-1]
        self.embed, self.decode = Embedding(vocab, 200, 0.2), nn.Linear(200, vocab)
        self.cells = stack(nn.TransformerEncoderLayer, 2, 200, 2, 200, 0.2)

    def forward(self, batch: Batch) -> Tensor:
        x, mask = self.embed(batch["tokens"]), causal(batch["tokens"])
        for cell in self.cells:
            x = cell(x, mask, is_causal=True)
        return self.decode(x)


class Translator(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        settings = stored_settings(bundle)
        side = settings.encoder
        sizes = (side.layers, side.width, settings.heads, side.hidden, settings.dropout)
        self.embed = Embedding(side.vocab, side.width, settings.dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(side.width) for _ in range(2))
        self.encoder = stack(nn.TransformerEncoderLayer, *sizes)
        self.decoder = stack(nn.TransformerDecoderLayer, *sizes)
        self.project = nn.Linear(side.width, side.vocab)
        self.project.weight = self.embed.words.weight

    def forward(self, batch: Batch) -> Tensor:
        memory = self.norms[0](self.embed(batch["source"]))
        x, future = self.norms[1](self.embed(batch["target"])), causal(batch["target"])
        padded = padding(batch["source"], batch["valid_length"])
        for cell in self.encoder:
            memory = cell(memory, src_key_padding_mask=padded)
        for cell in self.decoder:
            x = cell(x, memory, future, memory_key_padding_mask=padded, tgt_is_causal=True)
        return self.project(x)


class Bert(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        settings = bundle.settings(Settings)
        width = settings.width
        sizes = (settings.layers, width, settings.heads, settings.hidden, settings.dropout)
        self.embed = Embedding(settings.vocab, width, settings.dropout)
        self.types, self.norm = nn.Embedding(settings.token_types, width), nn.LayerNorm(width)
        self.cells = stack(nn.TransformerEncoderLayer, *sizes, activation="gelu")
        self.head = nn.Sequential(
            nn.Linear(width, width),
            nn.GELU(),
            nn.LayerNorm(width),
            nn.Linear(width, settings.vocab),
        )
        self.head[-1].weight = self.embed.words.weight

    def forward(self, batch: Batch) -> Tensor:
        x = self.norm(self.embed(batch["tokens"]) + self.types(batch["token_types"]))
        padded = padding(batch["tokens"], batch["valid_length"])
        for cell in self.cells:
            x = cell(x, src_key_padding_mask=padded)
        return self.head(x[torch.arange(len(x))[:, None], batch["masked_positions"]])


MODELS = {"lm": LanguageModel, "translator": Translator, "bert": Bert}
