"""Writing one graph as a file of its own, outside a bundle."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.errors import InputError
from mx2onnx.files.paths import real_path
from mx2onnx.files.staging import staged
from mx2onnx.graph.writer import write_graphs


def write_model(
    path: Path, model: ir.Model, read: Iterable[Path], *, external: bool, shapes: bool
) -> None:
    """Write one graph. Weights go beside it if they are `external`, or too large to embed.

    `shapes` stores what ONNX can infer of each inner tensor. `read` are its source files.
    """
    require_safe_output(path, None, read)
    if shapes:
        ShapeInferencePass()(model)
    with staged(path) as new, reporting_invalid_graphs():
        final = real_path(path)
        written = write_graphs(
            new.parent, {new.name: model}, f"{final.name}.data", external=external
        )
        if written.weights_file:
            (new.parent / written.weights_file).replace(final.with_name(written.weights_file))


@contextmanager
def reporting_invalid_graphs() -> Iterator[None]:
    try:
        yield
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"the graph is not valid ONNX: {' '.join(str(error).split())[:600]}\n"
            "An ONNX node is named after its MXNet node. Check the inputs' shapes and types."
        ) from None
