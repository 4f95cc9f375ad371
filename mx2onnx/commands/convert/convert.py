"""`convert`: find the model, have its family read and translate it, and write the bundle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mx2onnx.bundle import Bundle, PathArg, is_bundle
from mx2onnx.commands.convert.options import checked_options, options_from
from mx2onnx.commands.convert.resolve_model import resolve_model
from mx2onnx.commands.convert.write_bundle import write_bundle
from mx2onnx.families.catalog import checkpoint_family, zoo_family
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import locked, refuse_to_overwrite, require_replaceable
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import require_opset
from mx2onnx.source.archives import Archives


def convert(
    model: PathArg | Any,
    output: PathArg | None = None,
    *,
    params: PathArg | None = None,
    inputs: Sequence[str] | Any = (),
    cut_at: Sequence[str] = (),
    block: str | None = None,
    classes: int | None = None,
    opset: int = OPSET,
    force: bool = False,
    **family_options: Any,
) -> Path:
    """Write `model` as a bundle and return its folder, by default `NAME-onnx`. Does not verify.

    `model` is a zoo name, a symbol file, a checkpoint prefix, a Gluon `.params` file, or a folder,
    tar or zip archive that holds one model's files. The keywords are the command's flags, such as
    `heads=8` or `vocab="model.vocab"`.
    A zoo name is a plain string: `./NAME` and any Path are files. A name from the Gluon or
    GluonCV zoo needs `params`. `block` is `FILE.py:FUNCTION`, which builds the block for weights.

    `model` may also be a live Gluon block. Then `inputs` may be the arrays to call it with, in a
    list or in a dict by name.
    """
    require_opset(opset)
    options = options_from(
        {"params": params, "cut_at": cut_at, "block": block, "classes": classes} | family_options
    )
    with Archives().in_use() as archives, resolve_model(model, inputs, options, archives) as found:
        source = found.source
        family = zoo_family(source) if isinstance(source, str) else checkpoint_family(source)
        assert family is not None
        options = checked_options(found.options, family, from_zoo=isinstance(source, str))
        name = source if isinstance(source, str) else source.name
        folder = Path(f"{name}-onnx") if output is None else user_path(output)
        with locked(folder):
            require_replaceable(folder, "a bundle", is_bundle, force=force)
            refuse_to_overwrite(folder, filter(None, (found.weights, options.labels)))
            converted = family.convert(source, options)
            converted.stated[:0] = found.stated
            write_bundle(
                folder,
                converted,
                archives,
                name=name,
                family=family,
                opset=opset,
                random_weights=options.random_weights,
                keep_sources=found.traced,
            )
    Bundle.open(folder).warn_if_random()
    return folder
