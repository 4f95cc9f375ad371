"""Convert a new Gluon transformer language model, and train it from scratch on onnxruntime.

    python examples/language_model.py TEXT -o lm-trained

MXNet only builds the model. TEXT has one sentence a line, with spaces between its words.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import mx2onnx
from mx2onnx.cli import main as run_command
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet
from mx2onnx.text.lines import read_lines

mx, nlp = load_mxnet(), load_gluonnlp()
WIDTH, HIDDEN, LAYERS, HEADS, DROPOUT = 200, 200, 2, 2, 0.2
BATCH_SIZE, BPTT = 20, 35


class LanguageModel(mx.gluon.HybridBlock):
    """From tokens [batch, seq] to the logits of each one's successor."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__(prefix="")
        table = nlp.model.transformer._position_encoding_init(512, WIDTH)
        self.position_weight = self.params.get_constant("position_weight", table)
        self.embed = mx.gluon.nn.Embedding(vocab_size, WIDTH, prefix="embed_")
        self.dropout = mx.gluon.nn.Dropout(DROPOUT)
        self.cells = mx.gluon.nn.HybridSequential()
        for index in range(LAYERS):
            cell = nlp.model.TransformerEncoderCell(
                units=WIDTH,
                hidden_size=HIDDEN,
                num_heads=HEADS,
                dropout=DROPOUT,
                prefix=f"cell{index}_",
            )
            self.cells.add(cell)
        self.decode = mx.gluon.nn.Dense(vocab_size, flatten=False, prefix="decode_")

    def hybrid_forward(self, F: Any, tokens: Any, position_weight: Any) -> Any:
        words = self.embed(tokens) * WIDTH**0.5
        steps = F.contrib.arange_like(words, axis=1)
        places = F.take(position_weight, steps).expand_dims(0)
        x = self.dropout(F.broadcast_add(words, places))
        past = F.broadcast_lesser_equal(steps.expand_dims(0), steps.expand_dims(1))
        mask = F.broadcast_like(past.expand_dims(0), x, lhs_axes=(0,), rhs_axes=(0,))
        for cell in self.cells:
            x, _ = cell(x, mask)
        return self.decode(x)


def new_model(vocab_size: int) -> Any:
    mx.random.seed(0)
    model = LanguageModel(vocab_size)
    model.initialize(mx.init.Xavier())
    model(mx.nd.zeros((1, 2)))  # Gluon makes the weights on the first call.
    return model


def convert(model: Any, folder: Path) -> Path:
    return mx2onnx.convert(model, folder, inputs=["tokens:int64[batch,seq]"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    words = {word for line in read_lines(arguments.text) for word in line.split()}
    with tempfile.TemporaryDirectory() as scratch:
        bundle = convert(new_model(len(words | {"<unk>", "<eos>"})), Path(scratch, "new"))
        flags = {"output": arguments.output, "text": arguments.text, "steps": arguments.steps}
        flags |= {"batch-size": BATCH_SIZE, "bptt": BPTT, "lr": 1e-3}
        run_command(["train", str(bundle), *(f"--{name}={value}" for name, value in flags.items())])


if __name__ == "__main__":
    main()
