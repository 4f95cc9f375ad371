"""What a client needs besides the graph: a piece's labels and settings, as ONNX metadata."""

import json

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.settings import shown
from mx2onnx.runtime.pixels import ImageInput
from mx2onnx.runtime.predictions import LABELS
from mx2onnx.source.labels import read_names


def piece_metadata(bundle: Bundle, steps: ImageInput | None, *, in_graph: bool) -> dict[str, str]:
    """`in_graph` says whether the file does the `steps` for photos itself."""
    manifest = bundle.manifest
    facts = {each.name: each.value for each in manifest.stated()}
    facts.pop("block", None)  # A path on the user's machine.
    file = manifest.files.get(LABELS)
    facts[LABELS] = read_names(bundle.path(file)) if file else manifest.settings.get(LABELS)
    facts["caveat"] = manifest.caveat
    if steps:
        facts |= {"preprocessed_by": "graph" if in_graph else "client"} | _photo_facts(steps)
    return {name: _as_text(value) for name, value in facts.items() if value is not None}


def _photo_facts(steps: ImageInput) -> dict[str, object]:
    framing = steps.framing
    resize = f"{framing.mode}:{','.join(map(str, framing.sides))}".rstrip(":")
    return {
        "preprocessing": str(steps),
        "resize": resize if framing.scales else None,
        "filter": framing.filter if framing.scales else None,
        "size": framing.size,
        "size_before_crop": framing.size_before_crop() if framing.mode == "crop" else None,
        "bgr": steps.bgr,
        "divisor": steps.divisor,
        **steps.normalization._asdict(),
        "layout": steps.image.layout,
    }


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple | dict):  # As JSON, since a label may hold a comma.
        return json.dumps(value, ensure_ascii=False)
    return shown(value) if isinstance(value, bool) else str(value)
