"""Writing the graph and its side files, which appear only if it passes its check."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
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


def require_side_files(
    bundle: Bundle, paths: Iterable[Path], read: Iterable[Path], *, force: bool
) -> None:
    inputs = list(read)
    for path in paths:
        require_safe_output(path, bundle, inputs)
        require_replaceable(path, "a file", Path.is_file, force=force)


def side_file(graph: Path, name: str) -> Path:
    return graph.with_name(f"{graph.stem}.{name}")


def _is_onnx(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".onnx"


def save_if_check_passes(
    model: ir.Model,
    report: Export,
    check: Callable[[Path], None],
    beside: Mapping[Path, str] | None = None,
) -> None:
    """`check` is given the file as it was written, and sets the report's `problem` if it fails.

    The texts `beside` it are kept only with the graph, which is put in place last.
    """
    report.nodes = count_nodes(model)
    report.inputs = [str(spec_of(value)) for value in model.graph.inputs]
    report.outputs = [str(spec_of(value)) for value in model.graph.outputs]
    with suppress(_CheckFailed), ExitStack() as stack:
        new = stack.enter_context(staged(report.path))
        if write_graphs(new.parent, {new.name: model}).weights_file:
            raise UnsupportedError(
                "the weights do not fit one ONNX file, which holds 2 GiB. "
                f"Try {argument('precision', 'float16')}, or use the bundle's own graph."
            )
        check(new)
        if report.problem:
            raise _CheckFailed
        for path, text in (beside or {}).items():
            stack.enter_context(staged(path)).write_bytes(text.encode())
    if beside and report.passed:
        report.notes.append(f"Beside it: {', '.join(path.name for path in beside)}")
