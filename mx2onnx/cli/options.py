"""Arguments that several commands share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

Command: TypeAlias = Callable[..., None]

BundleDir = Annotated[Path, typer.Argument(metavar="DIR", help="A bundle that `convert` wrote.")]
SourceText = Annotated[Path, typer.Option(metavar="FILE", help="One sentence a line.")]
TextOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="By default standard output.")
]
Encoding = Annotated[
    str | None, typer.Option(help="Of the text; by default UTF-8, or UTF-16 if it is marked so.")
]
Beam = Annotated[int | None, typer.Option(help="The width of the beam; by default the model's.")]
Alpha = Annotated[
    float | None, typer.Option(help="The exponent of the length penalty; by default the model's.")
]
MaxLength = Annotated[
    int | None, typer.Option(help="The most tokens in a translation; by default the model's.")
]
Trained = Annotated[
    list[str] | None,
    typer.Option("--train", metavar="GLOB", help="Weights to train; by default all trainable."),
]
PieceName = Annotated[str | None, typer.Option(help="Which graph, if there are several.")]
DATA = "X.npz|X.npy|IMAGE|FOLDER"  # The metavar of an option that `runtime.data` reads.
CalibrationData = Annotated[
    Path | None, typer.Option(metavar=DATA, help="To compare on and to calibrate with.")
]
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


@dataclass
class _SharedFlags:
    """Each field is a flag, and the library's keyword of the same name."""

    src_lang: Annotated[str | None, typer.Option(help="For Moses; by default the bundle's.")] = None
    tgt_lang: Annotated[str | None, typer.Option(help="For Moses; by default the bundle's.")] = None
    pretokenized: Annotated[
        bool, typer.Option("--pretokenized", help="The text is in the vocabulary's own tokens.")
    ] = False
    bpe: Annotated[
        Path | None, typer.Option(help="subword-nmt's BPE codes; by default the bundle's.")
    ] = None
    encoding: Encoding = None
    beam: Beam = None
    alpha: Alpha = None
    max_length: MaxLength = None
    piece: PieceName = None
    precision: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="The type of the weights.")
    ] = "float32"
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="By default one a core, up to MX2ONNX_THREADS.")
    ] = None
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where onnxruntime computes.")] = (
        "cpu"
    )
    tuning_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keeps tuning results outside the bundle.")
    ] = None
    ignore_verdict: Annotated[
        bool, typer.Option("--ignore-verdict", help="Use a bundle whose verification FAILED.")
    ] = False
    mean: Mean = None
    std: Std = None
    bgr: Bgr = None
    size: ImageSize = None
    resize: Resize = None
    filter: Filter = None


TOKENIZING = ("src_lang", "tgt_lang", "pretokenized")
PIXELS = ("mean", "std", "bgr", "size", "resize", "filter")
RUNNING = ("precision", "threads", "device", "tuning_dir", "ignore_verdict")


def shared_flags(*names: str) -> Callable[[Command], Command]:
    """Give a command these fields of `_SharedFlags`, which it receives in its `**flags`."""
    shared = inspect.signature(_SharedFlags).parameters

    def add_to(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        # typer reads a command's flags from its signature.
        vars(command)["__signature__"] = inspect.Signature(own + [shared[name] for name in names])
        return command

    return add_to


def pick(flags: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: flags[name] for name in names}
