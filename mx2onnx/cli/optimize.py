from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mx2onnx
from mx2onnx.cli.options import (
    DATA,
    Bgr,
    BundleDir,
    Filter,
    ImageSize,
    Mean,
    Precision,
    Resize,
    Std,
)
from mx2onnx.cli.output import say, show_table
from mx2onnx.errors import listing

if TYPE_CHECKING:
    from mx2onnx.commands.optimize.report import VariantReport


def optimize(
    bundle: BundleDir,
    precision: Precision = "float32",
    data: Annotated[
        Path | None,
        typer.Option(metavar=DATA, help="To compare on and to calibrate with."),
    ] = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    size: ImageSize = None,
    resize: Resize = None,
    filter: Filter = None,
) -> None:
    """Add fused graphs to a bundle, and with --precision int8 quantized ones too.

    \b
    Examples:
      mx2onnx optimize bert_12_768_12-onnx --precision int8
      mx2onnx optimize resnet-onnx --precision int8 --data photos/ --mean 127.5 --std 127.5
    """
    result = mx2onnx.optimize(
        bundle,
        precision=precision,
        data=data,
        mean=mean,
        std=std,
        bgr=bgr,
        size=size,
        resize=resize,
        filter=filter,
    )
    for report in result.variants:
        rewrites = (f"{name}: {count}" for name, count in report.rewrites.items())
        say(f"{report.piece}, {report.variant}{listing(rewrites)}")
    if result.variants:
        header = ("piece", "variant", "nodes before", "after", "relative error", "result")
        show_table(header, map(_row, result.variants))
    for note in result.notes:
        say(note)
    for report in result.variants:
        if report.problem:
            say(f"{report.piece}, {report.variant}: {report.problem}")
    if not result.passed:
        say("FAILED: a variant disagrees with its portable graph, and was not kept.")
        raise typer.Exit(1)
    if result.variants:
        say(f"Saved in {' and '.join(map(str, result.folders))}")


def _row(report: "VariantReport") -> tuple[object, ...]:
    errors = "\n".join(f"{error:.1e} {name}" for name, error in report.errors.items())
    verdict = "DROPPED" if report.problem else "kept"
    return report.piece, report.variant, report.nodes_before, report.nodes_after, errors, verdict
