"""Writing the one file, which appears only if it passes its check."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import onnx_ir as ir

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.commands.export.report import Export
from mx2onnx.errors import InputError, UnsupportedError, argument
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.graph.passes.constants import count_nodes
from mx2onnx.graph.reader import spec_of
from mx2onnx.graph.writer import write_graphs


class _CheckFailed(Exception):
    """Raised to leave `staged` without replacing the target."""


def require_target(bundle: Bundle, output: Path, read: Iterable[Path], *, force: bool) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as {output / 'model.onnx'}.")
    require_safe_output(output, bundle, read)
    require_replaceable(output, "an ONNX file", _is_onnx, force=force)


def _is_onnx(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".onnx"


def save_if_check_passes(model: ir.Model, report: Export, check: Callable[[Path], None]) -> None:
    """`check` is given the file as it was written, and sets the report's `problem` if it fails."""
    report.nodes = count_nodes(model)
    report.inputs = [str(spec_of(value)) for value in model.graph.inputs]
    report.outputs = [str(spec_of(value)) for value in model.graph.outputs]
    with suppress(_CheckFailed), staged(report.path) as new:
        if write_graphs(new.parent, {new.name: model}).weights_file:
            raise UnsupportedError(
                "the weights do not fit one ONNX file, which holds 2 GiB. "
                f"Try {argument('precision', 'float16')}, or use the bundle's own graph."
            )
        check(new)
        if report.problem:
            raise _CheckFailed
