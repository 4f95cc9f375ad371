from pathlib import Path
from typing import Annotated

import typer

import mx2onnx
from mx2onnx.cli.options import (
    DATA,
    Alpha,
    Beam,
    Bgr,
    BundleDir,
    Filter,
    IgnoreVerdict,
    ImageSize,
    Inputs,
    Mean,
    PieceName,
    Resize,
    Std,
)
from mx2onnx.cli.output import say
from mx2onnx.errors import plural


def export(
    bundle: BundleDir,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    piece: PieceName = None,
    opset: Annotated[int, typer.Option(metavar="11..21", help="ONNX's version.")] = 18,
    inputs: Inputs = None,
    precision: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="The type of the weights.")
    ] = "float32",
    data: Annotated[
        Path | None, typer.Option(metavar=DATA, help="To compare on and to calibrate with.")
    ] = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    size: ImageSize = None,
    resize: Resize = None,
    filter: Filter = None,
    nms: Annotated[
        bool, typer.Option("--nms/--no-nms", help="--no-nms ends a detector before suppression.")
    ] = True,
    beam: Beam = None,
    alpha: Alpha = None,
    max_length: Annotated[
        int | None, typer.Option(help="The most tokens in a translation; by default the model's.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    ignore_verdict: IgnoreVerdict = False,
) -> None:
    """Write one self-contained ONNX file for another runtime, checked against the bundle.

    \b
    Example:
      mx2onnx export resnet-onnx -o resnet.onnx --opset 11 --input 'data[1,3,224,224]'
    """
    result = mx2onnx.export(
        bundle,
        output,
        piece=piece,
        opset=opset,
        inputs=inputs or (),
        precision=precision,
        data=data,
        mean=mean,
        std=std,
        bgr=bgr,
        size=size,
        resize=resize,
        filter=filter,
        nms=nms,
        beam=beam,
        alpha=alpha,
        max_length=max_length,
        force=force,
        ignore_verdict=ignore_verdict,
    )
    say(f"opset {result.opset}, {result.precision}, {plural(result.nodes, 'node')}")
    say(f"inputs:  {' '.join(result.inputs)}")
    say(f"outputs: {' '.join(result.outputs)}")
    for name, error in result.errors.items():
        say(f"relative error of {name}: {error:.1e}")
    for note in result.notes:
        say(note)
    if not result.passed:
        say(f"FAILED: {result.problem}")
        say("The export disagrees with the bundle, and was not kept.")
        raise typer.Exit(1)
    say(f"Saved {result.path}")
