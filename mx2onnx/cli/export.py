from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import PIXELS, BundleDir, CalibrationData, Inputs, shared_flags
from mx2onnx.cli.output import say
from mx2onnx.errors import plural


@shared_flags("piece", *PIXELS, "beam", "alpha", "max_length", "ignore_verdict")
def export(
    bundle: BundleDir,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.onnx|FOLDER", help="What to write.")
    ],
    format: Annotated[
        str, typer.Option(metavar="onnx|transformers", help="transformers gets a folder.")
    ] = "onnx",
    opset: Annotated[int, typer.Option(metavar="11..21", help="ONNX's version.")] = 18,
    inputs: Inputs = None,
    precision: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="The type of the weights.")
    ] = "float32",
    data: CalibrationData = None,
    preprocess: Annotated[
        bool, typer.Option("--preprocess", help="The file takes uint8 photos of any size.")
    ] = False,
    nms: Annotated[
        bool, typer.Option("--nms/--no-nms", help="--no-nms ends a detector before suppression.")
    ] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier export.")] = False,
    **flags: Any,
) -> None:
    """Write one ONNX file, or a folder for transformers, checked against the bundle.

    \b
    Example:
      mx2onnx export resnet-onnx -o resnet.onnx --opset 11 --input 'data[1,3,224,224]'
      mx2onnx export resnet-onnx -o resnet.onnx --preprocess
      mx2onnx export bert-onnx -o bert-folder --format transformers
    """
    result = mx2onnx.export(
        bundle,
        output,
        format=format,
        opset=opset,
        inputs=inputs or (),
        precision=precision,
        data=data,
        preprocess=preprocess,
        nms=nms,
        force=force,
        **flags,
    )
    if format == "onnx":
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
