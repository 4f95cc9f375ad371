"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BundleDir = Annotated[Path, typer.Argument(metavar="DIR", help="A bundle that `convert` wrote.")]
Device = Annotated[str, typer.Option(metavar="cpu|cuda", help="Where onnxruntime computes.")]
IgnoreVerdict = Annotated[
    bool, typer.Option("--ignore-verdict", help="Use a bundle whose verification FAILED.")
]
Precision = Annotated[str, typer.Option(metavar="float32|int8", help="The type of the weights.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="By default one a core, up to MX2ONNX_THREADS.")
]
Encoding = Annotated[
    str | None, typer.Option(help="Of the text; by default UTF-8, or UTF-16 if it is marked so.")
]
Pretokenized = Annotated[
    bool, typer.Option("--pretokenized", help="The text is in the vocabulary's own tokens.")
]
Beam = Annotated[int | None, typer.Option(help="The width of the beam; by default the model's.")]
Alpha = Annotated[
    float | None, typer.Option(help="The exponent of the length penalty; by default the model's.")
]
Bpe = Annotated[Path | None, typer.Option(help="subword-nmt's BPE codes; by default the bundle's.")]
TargetLanguage = Annotated[str | None, typer.Option(help="For Moses; by default the bundle's.")]
SourceLanguage = Annotated[str | None, typer.Option(help="For Moses; by default the bundle's.")]
TuningDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keeps tuning results outside the bundle.")
]
Trained = Annotated[
    list[str] | None,
    typer.Option("--train", metavar="GLOB", help="Weights to train; by default all trainable."),
]
PieceName = Annotated[str | None, typer.Option(help="Which graph, if there are several.")]
DATA = "X.npz|X.npy|IMAGE|FOLDER"  # The metavar of an option that `runtime.data` reads.
Mean = Annotated[
    str | None, typer.Option(metavar="R,G,B", help="To subtract from an image's pixels.")
]
Std = Annotated[str | None, typer.Option(metavar="R,G,B", help="To divide them by afterwards.")]
Bgr = Annotated[
    bool | None, typer.Option(help="The model takes blue first, and so do --mean and --std.")
]
Resize = Annotated[
    str | None, typer.Option(metavar="stretch|crop|pad", help="How a photo gets its size.")
]
Filter = Annotated[
    str | None, typer.Option(metavar="NAME", help="What scales a photo, such as bilinear.")
]
ImageSize = Annotated[
    str | None, typer.Option(metavar="H,W", help="For images, if the model's size is free.")
]
Params = Annotated[Path | None, typer.Option(help="The weights to read.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME:DTYPE[DIMS]", help="An input; a word is a free size."),
]
CutAt = Annotated[
    list[str] | None, typer.Option(metavar="NODE", help="Make this node an output, and stop there.")
]


def _load_plugins(names: list[str] | None) -> None:
    for name in names or ():
        from mx2onnx.ops.plugins import load_plugin

        load_plugin(name)


Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py|MODULE",
        callback=_load_plugins,
        help="Python code to run first, which registers your own operators.",
    ),
]
