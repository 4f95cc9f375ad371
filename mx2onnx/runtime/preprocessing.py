"""A bundle's settings for photos: how `convert` finds them, and how a command overrides them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from mx2onnx.bundle import Bundle, TensorSpec
from mx2onnx.bundle.settings import Claim, Setting, settle, shown
from mx2onnx.errors import Give, InputError, argument, arguments, warn
from mx2onnx.runtime.framing import Sides, keeps_ratio
from mx2onnx.runtime.pixels import ImageInput, ImageSpec, Pixels, in_bytes, takes_images
from mx2onnx.source.recipes import (
    CENTRED,
    IMAGENET,
    SEGMENTER,
    Normalization,
    Recipe,
    recipe_of_export,
    recipe_of_layer,
)

if TYPE_CHECKING:
    import onnx_ir as ir

    from mx2onnx.runtime.pixel_evidence import Evidence


class _Stored(BaseModel):
    mean: list[float] | None = None
    std: list[float] | None = None
    bgr: bool | None = None
    size: list[int] | None = None
    resize: str | None = None
    filter: str | None = None


def settle_pixels(
    graph: "ir.Graph",
    specs: Sequence[TensorSpec],
    examples: Mapping[str, int],
    given: Pixels,
    recipe: Recipe | None,
    name: str,
) -> list[Setting]:
    """The settings that the user, the weights or a zoo's recipe give. `name` is the model's."""
    from mx2onnx.runtime.pixel_evidence import first_layer, pixel_evidence

    if given.is_empty and not takes_images(specs):
        return []
    image = ImageSpec.of(specs)
    backbone = recipe or recipe_of_layer(first_layer(graph), name)
    settings = _normalization_settings(image, given, pixel_evidence(graph), backbone)
    size = (
        image.size(given.size, examples) if given.size is not None else image.known_size(examples)
    )
    settings += _framing_settings(image, given, size, recipe or _recipe_of_head(graph, name, size))
    stated = [setting for setting in settings if setting is not None]
    if not given.is_empty:  # What does not fit is refused now, and not at the first photo.
        ImageInput.of(specs, Pixels(**{each.name: each.value for each in stated}), examples)
    return stated


def bundle_pixels(
    bundle: Bundle, piece: str | None, image: ImageSpec, given: Pixels, *, may_guess: bool
) -> Pixels:
    """The bundle's settings, overridden by the `given` ones.

    `may_guess` allows a likely normalization. That is safe when two graphs are compared with each
    other, since they must agree on any input.
    """
    stored, origins = Pixels(**dict(bundle.settings(_Stored))), bundle.manifest.origins
    # A stored mean and std are overridden as a pair, unless the user gave them to `convert`.
    if given.normalizes and ("mean" not in origins or origins["mean"].origin != "given"):
        stored = replace(stored, mean=None, std=None)
    if image.is_fixed or keeps_ratio(given.resize):
        stored = replace(stored, size=None)
    head = recipe_of_layer(bundle.piece(piece).outputs[0].name, bundle.manifest.name)
    is_sized = image.is_fixed or given.size is not None
    if is_sized and (keeps_ratio(stored.resize) or (head and head.choices and not stored.resize)):
        stored = replace(stored, resize=head.resize if head else "stretch")
        if head and ("filter" not in origins or origins["filter"].origin == "zoo"):
            stored = replace(stored, filter=head.filter)
    pixels = given.over(stored)
    is_open = not (is_sized or pixels.size or pixels.resize) and bundle.manifest.format_version > 2
    if head and head.choices and is_open and not may_guess:
        raise _size_not_shown(bundle, head)
    if pixels.normalizes or not image.takes_floats:
        return pixels
    return pixels.over(_infer_normalization(bundle, piece, image, pixels, may_guess))


def _size_not_shown(bundle: Bundle, head: Recipe) -> InputError:
    choices = (argument("resize", "short:{},{}".format(*each)) for each in head.choices)
    return InputError(
        f"{bundle.folder} does not show the size that its photos were scaled to. In "
        f"{head.title}, that is {' or '.join(choices)}, with {argument('filter', 'bicubic')}. "
        "Given to `convert`, they are stored.",
        Give("resize"),
    )


def _infer_normalization(
    bundle: Bundle, piece: str | None, image: ImageSpec, pixels: Pixels, may_guess: bool
) -> Pixels:
    """For a bundle that stores none. If the weights leave a doubt, ask the user for it."""
    from mx2onnx.graph.reader import load_graph  # onnx is slow to import.
    from mx2onnx.runtime.pixel_evidence import first_layer, pixel_evidence

    graph, name = load_graph(bundle.path(bundle.piece(piece).file)).graph, bundle.manifest.name
    evidence, recipe = pixel_evidence(graph), recipe_of_layer(first_layer(graph), name)
    likeliest = Pixels()
    if evidence is not None:
        numbers = evidence.likeliest
        numbers = recipe.normalization if recipe and numbers == IMAGENET else numbers
        mean, std = (each if image.channels == 3 else each[1:2] or each for each in numbers)
        likeliest = Pixels(mean, std, evidence.bgr and image.channels > 1)
    convert_checked = bundle.manifest.format_version > 2 and image.layout != "NHW"
    if may_guess or (not convert_checked and _is_conclusive(evidence)):
        return likeliest
    problem = f"{bundle.folder} does not show how its pixels were scaled in training"
    then = "Given to `convert`, they are stored."
    if evidence is None:
        raise InputError(
            f"{problem}. Give {argument('mean')} and {argument('std')}. The usual are "
            f"{argument('mean', 0)} for pixels from 0 to 255, {argument('std', 255)} for 0 to 1, "
            f"{arguments(mean=127.5, std=127.5)} for -1 to 1, and for ImageNet's "
            f"{arguments(mean='0.485,0.456,0.406', std='0.229,0.224,0.225')}. {then}",
            Give("mean"),
            Give("std"),
        )
    flags = {"mean": _as_flag_value(likeliest.mean), "std": _as_flag_value(likeliest.std)}
    if likeliest.bgr:
        flags["bgr"] = True
    head = _recipe_of_head(graph, name, image.known_size({}))
    if head and head.side and pixels.resize is None:
        flags |= {"size": head.side, "resize": head.resize}
    raise InputError(
        f"{problem}: {evidence.reason}, which fits more than one way. The likeliest is "
        f"{arguments(**flags)}. Check that against the code that trained it, and give those or "
        f"your own. {then}",
        *(Give(name, value) for name, value in flags.items()),
    )


def _normalization_settings(
    image: ImageSpec, given: Pixels, evidence: "Evidence | None", recipe: Recipe | None
) -> list[Setting | None]:
    sources: list[Claim] = []
    if given.normalizes:
        sources.append(Claim(image.normalization(given), "given"))
    bgr = [Claim(given.bgr, "given")]
    if evidence and image.takes_floats and _is_conclusive(evidence):
        sources.append(Claim(evidence.likeliest, "weights", evidence.reason))
        bgr.append(Claim(evidence.bgr or None, "weights", "the graph subtracts blue's mean first"))
    if recipe and image.takes_floats and image.channels == 3:
        agrees = evidence is not None and evidence.likeliest == IMAGENET
        if recipe.is_named and (sources or evidence is None):
            sources.append(Claim(recipe.normalization, "zoo", recipe.title))
        elif evidence and agrees and (recipe.is_named or evidence.is_clear):
            sources.append(Claim(recipe.normalization, "zoo", f"{recipe.title}; {evidence.reason}"))
        elif evidence and recipe.is_named:
            warn(f"Not taking {recipe.title} for the pixels, since {evidence.reason}.")
    # One normalization has two spellings, and is often rounded.
    first = sources[0].value if sources else None
    sources = [
        each._replace(value=first) if _same_normalization(each.value, first) else each
        for each in sources
    ]
    return [
        settle(name, *(each._replace(value=list(getattr(each.value, name))) for each in sources))
        for name in ("mean", "std")
    ] + [settle("bgr", *bgr)]


def _is_conclusive(evidence: "Evidence | None") -> bool:
    """Whether the evidence alone settles it. Statistics do not show which mean was subtracted."""
    doubtful = IMAGENET, CENTRED
    return evidence is not None and evidence.is_clear and evidence.likeliest not in doubtful


def _same_normalization(one: Normalization, other: Any) -> bool:
    return np.allclose(in_bytes(one)[:, :3], in_bytes(other)[:, :3], rtol=0.02)


def _framing_settings(
    image: ImageSpec, given: Pixels, size: Sides | None, recipe: Recipe | None
) -> list[Setting | None]:
    from_user: dict[str, Any] = {"resize": given.resize, "filter": given.filter}
    from_user["size"] = list(size) if size and given.size is not None else None
    from_zoo: dict[str, Any] = {}
    if recipe is not None and not keeps_ratio(given.resize):
        is_free = not image.is_fixed and given.size is None and given.resize is None
        if recipe.short and is_free:
            from_zoo = {"resize": "short:{},{}".format(*recipe.short), "filter": "bicubic"}
        elif size or recipe.side:
            from_zoo = {"resize": recipe.resize, "filter": recipe.filter}
            if not size:
                from_zoo["size"] = [recipe.side, recipe.side]
            if size and recipe.title == SEGMENTER.title:  # It crops without a margin.
                from_zoo["resize"] = f"crop:{min(size)}"
    title = recipe.title if recipe else ""
    return [
        settle(name, Claim(from_user[name], "given"), Claim(from_zoo.get(name), "zoo", title))
        for name in ("size", "resize", "filter")
    ]


def _recipe_of_head(graph: "ir.Graph", name: str, size: Sides | None) -> Recipe | None:
    """The zoo's recipe, if the model has the zoo's head and size as well as its backbone."""
    first = graph.outputs[0]
    recipe = recipe_of_layer(first.name or "", name) or recipe_of_export(graph.initializers, name)
    if recipe is None or recipe.side is None:
        return recipe
    is_classifier = len(graph.outputs) == 1 and len(first.shape or ()) == 2
    return recipe if is_classifier and size in (None, (recipe.side, recipe.side)) else None


def _as_flag_value(numbers: object) -> Any:
    return shown(numbers).replace(" ", "")
