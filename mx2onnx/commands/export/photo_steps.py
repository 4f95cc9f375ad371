"""How photos are prepared for an exported piece, whether by the file or by its client."""

from dataclasses import fields, replace

import onnx_ir as ir

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import example_sizes
from mx2onnx.commands.export.fixed_inputs import set_specs
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.reader import spec_of
from mx2onnx.runtime.pixels import ImageInput, ImageSpec, Pixels, takes_images
from mx2onnx.runtime.preprocessing import bundle_pixels
from mx2onnx.source.input_specs import InputSpec


def steps_for_graph(
    bundle: Bundle, piece: str | None, graph: ir.Graph, given: Pixels
) -> ImageInput:
    """The steps to put in the file. The network's input gets the size that they give photos."""
    specs, own = list(map(spec_of, graph.inputs)), bundle.piece(piece).inputs
    if not (_is_for_photos(bundle, graph) or takes_images(specs)) and given.is_empty:
        raise InputError(
            f"{argument('preprocess', True)} is for a model of images, and this one takes "
            f"{' '.join(map(str, specs))}. Leave it out."
        )
    if [spec.dtype for spec in specs] != [spec.dtype for spec in own]:
        raise InputError(
            f"with {argument('preprocess', True)} the file takes uint8 already. "
            f"Leave the type out of {argument('inputs')}."
        )
    steps = _steps(bundle, piece, graph, given)
    if size := steps.framing.size:
        sides = dict(zip("HW", size, strict=True))
        set_specs(graph, [InputSpec(specs[0].name, dims=list(map(sides.get, steps.image.layout)))])
    return replace(steps, image=replace(steps.image, spec=spec_of(graph.inputs[0])))


def steps_for_client(
    bundle: Bundle, piece: str | None, graph: ir.Graph, given: Pixels, notes: list[str]
) -> ImageInput | None:
    """The steps to put in the metadata. A guess is not written down."""
    if not _is_for_photos(bundle, graph) and given.is_empty:
        return None
    try:
        return _steps(bundle, piece, graph, given)
    except InputError as error:
        if not error.remedies:
            return None
        lacking = " and ".join(argument(remedy.name) for remedy in error.remedies[:2])
        notes.append(f"The metadata cannot say how to prepare a photo: the bundle lacks {lacking}.")
        return None


def steps_in_words(steps: ImageInput, *, in_graph: bool) -> list[str]:
    who = "The file prepares" if in_graph else "As the metadata says, you prepare"
    notes = [f"{who} each photo: {steps}."]
    if steps.is_framed_by_default and steps.framing.scales:
        notes.append(
            "The bundle does not say how photos got their size in training. As for `run`, "
            f"stretching is the default, and Gluon's classifiers take {argument('resize', 'crop')}."
        )
    return notes


def _is_for_photos(bundle: Bundle, graph: ir.Graph) -> bool:
    """With fewer than four axes, an input may as well be a series."""
    specs = list(map(spec_of, graph.inputs))
    is_stored = any(field.name in bundle.manifest.origins for field in fields(Pixels))
    return is_stored or (takes_images(specs) and len(specs[0].shape) == 4)


def _steps(bundle: Bundle, piece: str | None, graph: ir.Graph, given: Pixels) -> ImageInput:
    specs = list(map(spec_of, graph.inputs))
    pixels = bundle_pixels(bundle, piece, ImageSpec.of(specs), given, may_guess=False)
    return ImageInput.of(specs, pixels, example_sizes(bundle))
