from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import DATA, PIXELS, TOKENIZING, BundleDir, Plugins, shared_flags
from mx2onnx.cli.output import require_safe_output, say, show_table, write_json
from mx2onnx.errors import NoReferenceError, first_few, listing

if TYPE_CHECKING:
    from mx2onnx.parity.report import Report


@shared_flags("device", "beam", "alpha", *TOKENIZING, "encoding", *PIXELS)
def verify(
    bundle: BundleDir,
    json: Annotated[Path | None, typer.Option(help="Also write the report here.")] = None,
    layers: Annotated[
        bool, typer.Option("--layers", help="Report on the nodes, and insist on them.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page for a reviewer, with layers.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar=DATA, help="Compare on these arrays or images.")
    ] = None,
    outputs: Annotated[
        Path | None,
        typer.Option(metavar="Y.npz", help="What the old system made of them, in place of MXNet."),
    ] = None,
    piece: Annotated[str | None, typer.Option(help="Compare only this piece.")] = None,
    rtol: Annotated[
        float | None, typer.Option(help="Your own tolerance. Nothing beyond it is excused.")
    ] = None,
    fix_sizes: Annotated[
        bool | None,
        typer.Option(
            help="Fix a dimension that runs at one size only; by default in a new bundle."
        ),
    ] = None,
    source: Annotated[Path | None, typer.Option(help="The original model, if it moved.")] = None,
    plugins: Plugins = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Use the stored samples even if MXNet is here.")
    ] = False,
    expect: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="SOURCE TARGET", help="A text, and your old system's translation."),
    ] = None,
    **flags: Any,
) -> None:
    """Compare each piece of a bundle with MXNet.

    \b
    Examples:
      mx2onnx verify my-model-onnx --json report.json
      mx2onnx verify my-model-onnx --layers --html report.html
      mx2onnx verify my-model-onnx --inputs x.npz --outputs y.npz
      mx2onnx verify my-model-onnx --expect news.en news.old.de --beam 5
    """
    for output in (json, html):
        require_safe_output(output, bundle, inputs, outputs, source, *expect or ())
    try:
        report = mx2onnx.verify(
            bundle,
            source=source,
            inputs=inputs,
            outputs=outputs,
            piece=piece,
            rtol=rtol,
            fix_sizes=fix_sizes,
            replay=replay,
            layers=layers or html is not None,
            expect=expect,
            **flags,
        )
    except NoReferenceError as error:
        if json is not None:
            write_json(json, error.report.to_json())
        raise
    if json is not None:
        write_json(json, report.to_json())
    if html is not None:
        from mx2onnx.commands.pages import write_page

        write_page(html, report, _status_and_verdict(report, layers)[1])
    if status := show_report(report, needs_layers=layers):
        raise typer.Exit(status)


def show_report(report: "Report", needs_layers: bool = False) -> int:
    """Print a report, and return the exit status that `verify` has for it."""
    say(f"Compared with {report.reference}")
    header = ("piece", "cases", "nodes tested", "worst error", "tolerance", "result")
    rows = [(p.name, len(p.cases), p.nodes_tested, *p.figures, p.verdict) for p in report.pieces]
    show_table(header, rows)
    for piece in report.pieces:
        if found := piece.problems or piece.gaps:
            say(f"{piece.name}:{listing(found, 3).rstrip()}")
        for remark in piece.remarks():
            say(f"{piece.name}: {remark}" if len(report.pieces) > 1 else remark)
    if report.files:
        say(f"Also checked: {first_few(report.files, 6)}")
    for piece in report.pieces:
        if piece.layers:
            facts = [f"{heading + ':':12} {fact}" for heading, fact in piece.layers.facts()]
            say(f"{piece.name}: {piece.layers.summary}{listing(facts).rstrip()}")
    for note in report.remarks:
        say(note)
    show_settings(report.assumptions)
    if report.passed and not report.replayed and (command := report.evidence.get("check_again")):
        say(f"To check it again without MXNet: {command}")
    status, verdict = _status_and_verdict(report, needs_layers)
    say(verdict)
    return status


def show_settings(lines: Sequence[str]) -> None:
    if lines:
        say(f"Settings, and where they come from:{listing(lines).rstrip()}")


def _status_and_verdict(report: "Report", needs_layers: bool) -> tuple[int, str]:
    if report.verdict == "failed":
        return 1, "FAILED: the bundle does not compute what the original does."
    if not report.passed:
        return 2, "INCOMPLETE (not proved): nothing differs, but not everything could be compared."
    if needs_layers and report.lacks_layers:
        return (
            2,
            "INCOMPLETE (not proved): the outputs agree, but the layers could not be compared.",
        )
    if any(piece.rounding for piece in report.pieces):
        return 0, "PASSED: every comparison agrees, up to the rounding above."
    return 0, "PASSED: every comparison agrees."
