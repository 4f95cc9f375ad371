from typing import TYPE_CHECKING, Any

import typer

import mx2onnx
from mx2onnx.cli.options import PIXELS, BundleDir, CalibrationData, shared_flags
from mx2onnx.cli.output import say, show_table
from mx2onnx.errors import listing

if TYPE_CHECKING:
    from mx2onnx.commands.optimize.report import VariantReport


@shared_flags("precision", *PIXELS, "ignore_verdict")
def optimize(bundle: BundleDir, data: CalibrationData = None, **flags: Any) -> None:
    """Add fused graphs to a bundle, and with --precision float16 or int8 ones too.

    \b
    Examples:
      mx2onnx optimize bert_12_768_12-onnx --precision int8
      mx2onnx optimize resnet-onnx --precision int8 --data photos/ --mean 127.5 --std 127.5
    """
    result = mx2onnx.optimize(bundle, data=data, **flags)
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
