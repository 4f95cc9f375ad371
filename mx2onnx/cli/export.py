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
        Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    opset: Annotated[int, typer.Option(metavar="11..21", help="ONNX's version.")] = 18,
    inputs: Inputs = None,
    precision: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="The type of the weights.")
    ] = "float32",
    data: CalibrationData = None,
    nms: Annotated[
        bool, typer.Option("--nms/--no-nms", help="--no-nms ends a detector before suppression.")
    ] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    **flags: Any,
) -> None:
    """Write one self-contained ONNX file for another runtime, checked against the bundle.

    \b
    Example:
      mx2onnx export resnet-onnx -o resnet.onnx --opset 11 --input 'data[1,3,224,224]'
    """
    result = mx2onnx.export(
        bundle,
        output,
        opset=opset,
        inputs=inputs or (),
        precision=precision,
        data=data,
        nms=nms,
        force=force,
        **flags,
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
