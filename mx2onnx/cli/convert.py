from pathlib import Path
from typing import Annotated

import typer

import mx2onnx
from mx2onnx.cli.inspect import show_signature
from mx2onnx.cli.options import (
    CutAt,
    Inputs,
    Params,
    Plugins,
)
from mx2onnx.cli.output import require_safe_output, say, write_json
from mx2onnx.cli.verify import show_report, show_settings
from mx2onnx.errors import InputError, NoReferenceError


def convert(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A zoo name, a symbol file, a checkpoint prefix, a .params file, a folder, "
            "or a tar or zip archive.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The bundle; by default NAME-onnx.")
    ] = None,
    params: Params = None,
    inputs: Inputs = None,
    cut_at: CutAt = None,
    plugins: Plugins = None,
    block: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Builds the block for a .params file."),
    ] = None,
    classes: Annotated[
        int | None, typer.Option(help="Of a zoo model; by default read from its weights.")
    ] = None,
    opset: Annotated[int, typer.Option(help="ONNX's operator set, from 18 to 21.")] = 18,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing bundle.")] = False,
    verify: Annotated[bool, typer.Option(help="Compare the result with MXNet.")] = True,
    require_proof: Annotated[
        bool, typer.Option("--require-proof", help="Exit with 2 if it could not be proved.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Also write the report here.")] = None,
) -> None:
    """Write a model as a bundle of ONNX graphs, then verify it.

    \b
    Examples:
      mx2onnx convert transformer_en_de_512
      mx2onnx convert my-model/ -o my-model-onnx
      mx2onnx convert resnet-symbol.json --input 'data:float32[batch,3,224,224]'
    """
    from mx2onnx.bundle import Bundle
    from mx2onnx.parity.report import Report

    if require_proof and not verify:
        raise InputError("--require-proof and --no-verify contradict each other. Give one.")
    named_files = (value for value in context.obj.values() if isinstance(value, Path))
    require_safe_output(json, None, Path(model), params, *named_files)
    folder = mx2onnx.convert(
        model,
        output,
        params=params,
        inputs=inputs or (),
        cut_at=cut_at or (),
        block=block,
        classes=classes,
        opset=opset,
        force=force,
        **context.obj,
    )
    bundle = Bundle.open(folder)
    written = sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
    say(f"Wrote {folder} ({written / 1e6:.1f} MB): {', '.join(bundle.manifest.pieces)}")
    require_safe_output(json, folder, *(folder / s.path for s in bundle.manifest.sources.values()))
    report = Report.of(bundle, unproved="verification was turned off.")
    try:
        report = mx2onnx.verify(folder) if verify else report
    except NoReferenceError as error:
        report = error.report
    if json is not None:
        write_json(json, report.to_json())
    if len(bundle.manifest.pieces) == 1:
        show_signature(Bundle.open(folder).piece())  # Verification may have fixed a size.
    if report.unproved:
        show_settings(report.assumptions)
        say(f"Not verified (not proved): {report.unproved}" if verify else "Not verified.")
    else:
        show_report(report)
    if status := {"failed": 1, "not proved": 2 * require_proof}.get(report.verdict):
        raise typer.Exit(status)
