"""`convert`: from what the user names to a bundle."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mx2onnx.bundle import Bundle, PathArg, is_bundle
from mx2onnx.bundle.settings import Basis, Setting
from mx2onnx.commands.convert.resolve_model import Found, found
from mx2onnx.commands.convert.write_bundle import tensor_spec, write_bundle
from mx2onnx.errors import InputError, argument, first_few
from mx2onnx.families.base import Converted, Family, Options, as_tuple
from mx2onnx.families.catalog import checkpoint_family, zoo_family
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import locked, refuse_to_overwrite, require_room
from mx2onnx.gluon.vision_recipes import zoo_labels
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import require_opset
from mx2onnx.runtime.pixels import Numbers, Pixels, Size
from mx2onnx.runtime.predictions import LABELS, class_count, labels_in, output_kind
from mx2onnx.runtime.preprocessing import settle_pixels
from mx2onnx.source.archives import Archives
from mx2onnx.source.locate import PATTERNS


def convert(
    model: PathArg | Any,
    output: PathArg | None = None,
    *,
    params: PathArg | None = None,
    inputs: Sequence[str] | Any = (),
    cut_at: Sequence[str] = (),
    block: str | None = None,
    classes: int | None = None,
    vocab: PathArg | None = None,
    tgt_vocab: PathArg | None = None,
    bpe: PathArg | None = None,
    labels: PathArg | None = None,
    log: PathArg | None = None,
    heads: int | None = None,
    scaled: bool | None = None,
    residual: bool | None = None,
    scale_embed: bool | None = None,
    activation: str | None = None,
    epsilon: float | None = None,
    dataset: str | None = None,
    random_weights: bool = False,
    token_dtype: str | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    lowercase: bool | None = None,
    split_hyphens: bool | None = None,
    strip_accents: bool | None = None,
    max_length: int | None = None,
    squad_version: int | None = None,
    null_threshold: float | None = None,
    doc_stride: int | None = None,
    max_query_length: int | None = None,
    max_answer_length: int | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool | None = None,
    size: Size = None,
    resize: str | None = None,
    filter: str | None = None,
    opset: int = OPSET,
    force: bool = False,
) -> Path:
    """Write `model` as a bundle and return its folder, by default `NAME-onnx`. Does not verify.

    `model` is a zoo name, a symbol file, a checkpoint prefix, a Gluon `.params` file, or a folder,
    tar or zip archive that holds one model's files. The keywords are the command's flags.
    A zoo name is a plain string: `./NAME` and any Path are files. A name from the Gluon or
    GluonCV zoo needs `params`. `block` is `FILE.py:FUNCTION`, which builds the block for weights.

    `model` may also be a live HybridBlock. Then `inputs` may be the arrays to call it with, in a
    list or in a dict by name.
    """
    require_opset(opset)
    options = Options(
        params=_path(params),
        cut_at=as_tuple(cut_at),
        block=block,
        classes=classes,
        vocab=_path(vocab),
        tgt_vocab=_path(tgt_vocab),
        bpe=_path(bpe),
        labels=_path(labels),
        log=_path(log),
        heads=heads,
        scaled=scaled,
        residual=residual,
        scale_embed=scale_embed,
        activation=activation,
        epsilon=epsilon,
        dataset=dataset,
        random_weights=random_weights,
        token_dtype=token_dtype,
        src_lang=src_lang,
        tgt_lang=tgt_lang,
        lowercase=lowercase,
        split_hyphens=split_hyphens,
        strip_accents=strip_accents,
        max_length=max_length,
        squad_version=squad_version,
        null_threshold=null_threshold,
        doc_stride=doc_stride,
        max_query_length=max_query_length,
        max_answer_length=max_answer_length,
        mean=mean,
        std=std,
        bgr=bgr,
        size=size,
        resize=resize,
        filter=filter,
    )
    with (
        Archives().in_use() as archives,
        found(model, inputs, _unpacked(options, archives), archives) as given,
    ):
        source, options = given.source, given.options
        family = zoo_family(source) if isinstance(source, str) else checkpoint_family(source)
        assert family is not None
        name = source if isinstance(source, str) else source.name
        _check_options(options, family, from_zoo=isinstance(source, str))
        folder = _path(output) or Path(f"{name}-onnx")
        with locked(folder):
            require_room(folder, "a bundle", is_bundle, force=force)
            refuse_to_overwrite(
                folder, given.weights + ((options.labels,) if options.labels else ())
            )
            converted = family.convert(source, options)
            converted.stated += given.stated
            if "mean" in family.options:
                _state_images(converted, given, name)
            write_bundle(
                folder,
                converted,
                archives,
                name=name,
                family=family,
                opset=opset,
                random_weights=random_weights,
                keep_sources=given.traced,
            )
    Bundle.open(folder).warn_if_random()
    return folder


def _state_images(converted: Converted, found: Found, name: str) -> None:
    """Add what comes before the graph and after it: how photos are prepared, and the labels."""
    graph, options = converted.graphs["model"].model.graph, found.options
    inputs, outputs = (list(map(tensor_spec, side)) for side in (graph.inputs, graph.outputs))
    pixels = Pixels(**{key: getattr(options, key) for key in vars(Pixels())})
    examples = converted.settings.get("examples", {})
    converted.stated += settle_pixels(graph, inputs, examples, pixels, found.recipe, name)
    classes = class_count(outputs)
    if options.labels:
        labels, basis = labels_in(options.labels, outputs, len(found.labels)), Basis(origin="given")
    else:
        labels = list(found.labels or (zoo_labels(name, classes) if found.recipe else ()))
        basis = Basis(origin="zoo", detail="the names that the toolkit has for this model")
    has_names = not all(map(str.isdecimal, labels)) or options.labels
    if has_names and output_kind(outputs) and classes in (None, len(labels)):
        converted.texts[LABELS] = "labels.txt", "".join(f"{label}\n" for label in labels)
        converted.stated.append(Setting(name=LABELS, value=first_few(labels), **dict(basis)))


def _unpacked(options: Options, archives: Archives) -> Options:
    files: dict[str, Any] = {
        role: archives.file(path, *patterns)
        for role, patterns in PATTERNS.items()
        if (path := getattr(options, role))
    }
    return dataclasses.replace(options, **files)


def _path(given: PathArg | None) -> Path | None:
    return None if given is None else user_path(given)


def _check_options(options: Options, family: Family, *, from_zoo: bool) -> None:
    """An option that would be ignored is an error: the user expects something of it."""
    allowed = set(family.options) - (set() if from_zoo else {"dataset", "random_weights"})
    idle = [
        argument(field.name, value if isinstance(value, bool) else None)
        for field in dataclasses.fields(options)
        if field.name not in allowed and (value := getattr(options, field.name)) != field.default
    ]
    if idle:
        origin = "the zoo" if from_zoo else "files"
        raise InputError(
            f"{', '.join(idle)} cannot be used with a {family.name} model from {origin}."
        )
    if options.random_weights and options.params:
        raise InputError(
            f"{argument('random_weights', True)} and {argument('params')} contradict each other. "
            "Give one."
        )
    if options.heads is not None and options.heads < 1:
        raise InputError(f"{argument('heads')} must be at least 1, not {options.heads}.")
    if options.token_dtype not in (None, "int64", "float32"):
        raise InputError(
            f"{argument('token_dtype')} must be int64 or float32, not {options.token_dtype}."
        )
