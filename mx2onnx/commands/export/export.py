"""`export`: its options, and the graph that they ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy.typing as npt

from mx2onnx.bundle import DECODER, Bundle, PathArg
from mx2onnx.bundle.family import example_sizes
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.commands.export.detectors import end_before_suppression
from mx2onnx.commands.export.fixed_inputs import set_inputs
from mx2onnx.commands.export.metadata import piece_metadata
from mx2onnx.commands.export.photo_steps import steps_for_client, steps_for_graph, steps_in_words
from mx2onnx.commands.export.piece import export_graph
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.saving import require_side_files, require_target
from mx2onnx.commands.export.tokenizer_files import tokenizer_path, tokenizers_of
from mx2onnx.commands.export.translator import export_translator, whole_translator
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import require_opset
from mx2onnx.graph.passes.lowering import LOWEST_OPSET
from mx2onnx.graph.reader import load_graph, spec_of
from mx2onnx.runtime.backend import require_choice
from mx2onnx.runtime.data import holds_images, piece_data, require_no_pixels
from mx2onnx.runtime.pixels import ImageInput, Numbers, Pixels, Size

FORMATS = ("onnx", "transformers")
PRECISIONS = ("float32", "float16", "int8")


def export(
    bundle: PathArg | Bundle,
    output: PathArg,
    *,
    format: str = "onnx",
    piece: str | None = None,
    opset: int = OPSET,
    inputs: Sequence[str] = (),
    precision: str = "float32",
    data: PathArg | Mapping[str, npt.ArrayLike] | None = None,
    preprocess: bool = False,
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
    """Write one self-contained ONNX file, and keep it only if it agrees with the bundle.

    With `preprocess`, the file takes photos of any size. With `format="transformers"`, the output
    is a folder for that library.
    """
    require_choice("format", format, FORMATS)
    opened = open_unless_failed(bundle, ignore_verdict)
    opened.warn_if_random()
    search = {"beam": beam, "alpha": alpha, "max_length": max_length}
    pixels, examples = Pixels(mean, std, bgr, size, resize, filter), example_sizes(opened)
    if format == "transformers":
        from mx2onnx.commands.export.stock.folder import export_folder

        shaping: dict[str, object] = {
            "piece": piece,
            "inputs": inputs or None,
            "preprocess": preprocess or None,
            "opset": None if opset == OPSET else opset,
            "nms": None if nms else False,
            "precision": None if precision == "float32" else precision,
        }
        _require_none_for_folder(shaping | vars(pixels))
        return export_folder(opened, user_path(output), search, data, force=force)

    require_opset(opset, LOWEST_OPSET)
    read = [] if data is None or isinstance(data, Mapping) else [user_path(data)]
    require_target(opened, user_path(output), read, force=force)
    report = Export(user_path(output), opset, precision)
    if translator := whole_translator(opened, piece, search, reshaped=bool(inputs) or not nms):
        require_no_pixels(pixels)
        if preprocess:
            raise InputError(
                f"{argument('preprocess', True)} is for a model of images. Leave it out: a "
                "translator's tokenisers are written beside the file."
            )
        return export_translator(translator, report, search, data, force=force)

    require_choice("precision", precision, PRECISIONS)
    graph = load_graph(opened.path(opened.piece(piece).file))
    set_inputs(graph.graph, [inputs] if isinstance(inputs, str) else inputs)
    if not nms:
        report.notes.append(end_before_suppression(graph))
    if not preprocess and data is None and not pixels.is_empty:
        raise InputError(
            f"{_named(vars(pixels))}: these steps are for images. Put them in the graph with "
            f"{argument('preprocess', True)}, or name photos in {argument('data')}.",
            Give("preprocess", True),
        )
    specs = list(map(spec_of, graph.graph.inputs))
    steps: ImageInput | None
    if preprocess:
        steps = steps_for_graph(opened, piece, graph.graph, pixels)
    else:
        steps = steps_for_client(opened, piece, graph.graph, pixels, report.notes)
    given = None
    if data is not None:
        if preprocess and not (read and holds_images(read[0])):
            pixels, specs = Pixels(), list(map(spec_of, graph.graph.inputs))  # Prepared arrays.
        may_guess = precision == "float32"
        given = piece_data(opened, piece, data, pixels, specs=specs, may_guess=may_guess)
    beside = _tokenizer_file(opened, report)
    require_side_files(opened, beside, read, force=force)
    graph.metadata_props.clear()  # They describe nodes that the export folds away.
    graph.metadata_props.update(piece_metadata(opened, steps, in_graph=preprocess))
    if steps:
        report.notes += steps_in_words(steps, in_graph=preprocess)
    with TemporaryDirectory(prefix="mx2onnx-") as scratch:
        in_graph = steps if preprocess else None
        export_graph(graph, report, Path(scratch), examples, given, in_graph, beside)
    report.notes += given.notes() if given else []
    return report


def _tokenizer_file(bundle: Bundle, report: Export) -> dict[Path, str]:
    """A translator's tokenisers go with the whole translator, and not with its pieces."""
    if DECODER in bundle.manifest.pieces:
        return {}
    found = tokenizers_of(bundle)
    report.notes += found.notes
    files = found.files(report.path)
    if not files and (stale := tokenizer_path(report.path, "")).exists():
        report.notes.append(f"{stale.name} is not from this bundle.")
    return files


def _require_none_for_folder(options: Mapping[str, object]) -> None:
    if names := _named(options):
        raise InputError(
            f"{argument('format', 'transformers')} writes the whole model in float32, and no ONNX "
            f"graph. Leave out {names}."
        )


def _named(options: Mapping[str, object]) -> str:
    """The arguments that were given."""
    given = {name: value for name, value in options.items() if value is not None}
    return ", ".join(
        argument(name, False if value is False else None) for name, value in given.items()
    )
