"""`export`: its options, and the graph that they ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy.typing as npt

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.family import example_sizes
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.commands.export.detectors import end_before_suppression
from mx2onnx.commands.export.fixed_inputs import set_inputs
from mx2onnx.commands.export.piece import export_graph
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.saving import require_target
from mx2onnx.commands.export.translator import export_translator, whole_translator
from mx2onnx.files.paths import user_path
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import require_opset
from mx2onnx.graph.passes.lowering import LOWEST_OPSET
from mx2onnx.graph.reader import load_graph, spec_of
from mx2onnx.runtime.backend import require_choice
from mx2onnx.runtime.data import piece_data, require_no_pixels
from mx2onnx.runtime.pixels import Numbers, Pixels, Size

PRECISIONS = ("float32", "float16", "int8")


def export(
    bundle: PathArg | Bundle,
    output: PathArg,
    *,
    piece: str | None = None,
    opset: int = OPSET,
    inputs: Sequence[str] = (),
    precision: str = "float32",
    data: PathArg | Mapping[str, npt.ArrayLike] | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool | None = None,
    size: Size = None,
    resize: str | None = None,
    filter: str | None = None,
    nms: bool = True,
    beam: int | None = None,
    alpha: float | None = None,
    max_length: int | None = None,
    force: bool = False,
    ignore_verdict: bool = False,
) -> Export:
    """Write one self-contained ONNX file, and keep it only if it agrees with the bundle."""
    opened = open_unless_failed(bundle, ignore_verdict)
    opened.warn_if_random()
    require_opset(opset, LOWEST_OPSET)
    read = [] if data is None or isinstance(data, Mapping) else [user_path(data)]
    require_target(opened, user_path(output), read, force=force)
    report = Export(user_path(output), opset, precision)
    search = {"beam": beam, "alpha": alpha, "max_length": max_length}
    pixels, examples = Pixels(mean, std, bgr, size, resize, filter), example_sizes(opened)
    if translator := whole_translator(opened, piece, search, reshaped=bool(inputs) or not nms):
        require_no_pixels(pixels)
        return export_translator(translator, report, search, data, force=force)

    require_choice("precision", precision, PRECISIONS)
    graph = load_graph(opened.path(opened.piece(piece).file))
    set_inputs(graph.graph, [inputs] if isinstance(inputs, str) else inputs)
    if not nms:
        report.notes.append(end_before_suppression(graph))
    given, specs = None, list(map(spec_of, graph.graph.inputs))
    if data is None:
        require_no_pixels(pixels)
    else:
        may_guess = precision == "float32"
        given = piece_data(opened, piece, data, pixels, specs=specs, may_guess=may_guess)
    with TemporaryDirectory(prefix="mx2onnx-") as scratch:
        export_graph(graph, report, Path(scratch), examples, given)
    report.notes += given.notes() if given else []
    return report
