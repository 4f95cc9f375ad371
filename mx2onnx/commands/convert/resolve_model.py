"""From what the user names to a checkpoint on disk, or a family's zoo name."""

import dataclasses
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from mx2onnx.bundle.settings import Setting
from mx2onnx.commands.convert.check_trace import trace_problem
from mx2onnx.commands.convert.record_block import has_shapes, needs_shapes, record_block
from mx2onnx.errors import InputError, argument, warn
from mx2onnx.families.base import Options
from mx2onnx.families.catalog import family_taking, find_checkpoint, zoo_family
from mx2onnx.files.paths import user_path
from mx2onnx.gluon.loader import keeping_numpy_mode
from mx2onnx.gluon.save_block import (
    TraceError,
    input_names,
    is_block,
    is_plain,
    run_examples,
    runs_as_symbol,
    save_block,
)
from mx2onnx.gluon.user_block import build_user_block
from mx2onnx.gluon.vision import build_zoo_model, in_a_zoo
from mx2onnx.gluon.vision_recipes import block_recipe, class_names
from mx2onnx.source.archives import Archives
from mx2onnx.source.input_specs import parse_inputs
from mx2onnx.source.locate import PATTERNS, Checkpoint, names_symbol
from mx2onnx.source.params import read_params

MAX_CLASSES = 10_000_000


class Found(NamedTuple):
    source: Checkpoint | str
    options: Options  # With the inputs filled in, and without what has been used up.
    traced: bool = False  # Whether the checkpoint was made from a block, and does not last.
    stated: tuple[Setting, ...] = ()
    weights: Path | None = None  # The file that such a block was loaded from.


@contextmanager
def resolve_model(model: Any, inputs: Any, options: Options, archives: Archives) -> Iterator[Found]:
    names = list(inputs) if isinstance(inputs, Mapping) else []
    items = list(inputs.values()) if names else inputs
    items = tuple(items) if isinstance(items, list | tuple) else (items,)
    texts = items if all(isinstance(item, str) for item in items) else ()
    examples = () if texts else items
    options = _with_files_unpacked(options, archives).replace(inputs=texts)
    if is_block(model):
        if options.params is not None:
            raise InputError(
                "a live block brings its own weights. Load them into it, and drop params."
            )
        if examples:
            options = options.replace(examples=run_examples(model, examples, names))
        with _traced(model, options, examples) as (checkpoint, options):
            yield Found(checkpoint, options.replace(class_names=class_names(model)), traced=True)
    elif not isinstance(model, str | PathLike):
        raise InputError(
            f"the model must be a path, a zoo name or a Gluon block, not {type(model).__name__}. "
            "For a Symbol and its weights, use export_model."
        )
    elif examples:
        raise InputError("arrays are inputs for a live block. For a file, give NAME:DTYPE[DIMS].")
    elif isinstance(model, str) and zoo_family(model):
        yield Found(model, options)
    elif options.block is not None or _names_a_vision_model(model, options, archives):
        with keeping_numpy_mode(), _load_into_block(model, options, archives) as built:
            yield built
    else:
        yield Found(find_checkpoint(user_path(model), options.params, archives), options)


def _with_files_unpacked(options: Options, archives: Archives) -> Options:
    paths = {role: path for role in PATTERNS if (path := vars(options).get(role))}
    return options.replace(**{r: archives.file(path, *PATTERNS[r]) for r, path in paths.items()})


def _names_a_vision_model(model: object, options: Options, archives: Archives) -> bool:
    """Files go first: an export, or the folder of a training run, is named after its model."""
    if not isinstance(model, str) or options.params is None:
        return False
    if not re.fullmatch(r"[A-Za-z][\w.]*", model) or model.endswith((".json", ".params")):
        return False
    if (path := Path(model)).is_file() or names_symbol(path):
        return False
    if not path.is_dir():
        return True
    taken = family_taking(find_checkpoint(path, options.params, archives))
    return taken is None and in_a_zoo(model)


@contextmanager
def _load_into_block(model: Any, options: Options, archives: Archives) -> Iterator[Found]:
    """Weights without a graph, in the block of the user's code or of a zoo."""
    if options.classes is not None and not 1 <= options.classes <= MAX_CLASSES:
        raise InputError(
            f"{argument('classes')} must be from 1 to {MAX_CLASSES:,}, not {options.classes}."
        )
    inputs, recipe, from_zoo = options.inputs, None, options.block is None
    if options.block is not None:
        files = find_checkpoint(user_path(model), options.params, archives)
        if (params := files.params) is None:
            raise InputError(
                f"{argument('block')} needs weights, and {model} has none. Name a .params file."
            )
        name, title = files.name, options.block
        block = build_user_block(title, read_params(params), params.name, options.classes)
    else:
        assert options.params is not None
        name, params = model, options.params
        sides = [dim for spec in parse_inputs(inputs) for dim in (spec.dims or ())[2:]]
        size = [side for side in sides if isinstance(side, int)]
        size = size if size == sides else []
        block, title = build_zoo_model(
            name, read_params(params), params.name, options.classes, size
        )
        recipe = block_recipe(name, block)
        if not inputs and (built_for := getattr(block, "_up_kwargs", None)):
            inputs = [f"data[batch,3,{built_for['height']},{built_for['width']}]"]
    options = options.replace(params=None, block=None, classes=None, inputs=inputs)
    saved_from = Setting(name="block", value=title, origin="given", detail=f"for {params.name}")
    with _traced(block, options, from_zoo=from_zoo) as (checkpoint, options):
        checkpoint = dataclasses.replace(checkpoint, name=name)
        options = options.replace(recipe=recipe, class_names=class_names(block))
        yield Found(checkpoint, options, True, (saved_from,), archives.original(params))


@contextmanager
def _traced(
    block: Any, options: Options, examples: tuple[Any, ...] = (), *, from_zoo: bool = False
) -> Iterator[tuple[Checkpoint, Options]]:
    """The block's own symbol if it has one, or else a recording of it."""
    # Windows cannot remove the weights while they are mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder, checkpoint = Path(scratch), None
        try:
            if not (is_plain(block) and has_shapes(options)):
                checkpoint = _own_symbol(block, options, examples, folder, from_zoo)
        except TraceError as error:
            if not has_shapes(options):
                raise needs_shapes(block, options, error) from error
        yield (
            (checkpoint, options) if checkpoint else record_block(block, options, examples, folder)
        )


def _own_symbol(
    block: Any, options: Options, examples: tuple[Any, ...], folder: Path, from_zoo: bool
) -> Checkpoint:
    given = options.examples or parse_inputs(options.inputs)
    names = [spec.name for spec in given] or input_names(block)
    checkpoint = save_block(block, names, folder, examples)
    is_trusted = from_zoo or runs_as_symbol(block)
    if not is_trusted and (problem := trace_problem(block, checkpoint, names, options, examples)):
        if has_shapes(options):
            warn(f"{problem} It is recorded on arrays, which renames its nodes and outputs.")
        raise TraceError(problem)
    return checkpoint
