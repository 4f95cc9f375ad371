"""A bundle's tokenisers, as the tokenizer.json files that go beside an export."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import find_family
from mx2onnx.commands.export.saving import side_file
from mx2onnx.commands.export.tokenizer_check import measure
from mx2onnx.errors import InputError
from mx2onnx.text.portable_codec import codec_document
from mx2onnx.text.tokenizer_json import Document, dumps
from mx2onnx.translation.model import TranslationModel

SOURCE, TARGET = "source", "target"


@dataclass
class Tokenizers:
    documents: dict[str, Document] = field(default_factory=dict)  # By side, or "" if one is all.
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # Set if they disagree with the bundle.

    def files(self, graph: Path) -> dict[Path, str]:
        return {tokenizer_path(graph, side): dumps(each) for side, each in self.documents.items()}


def tokenizer_path(graph: Path, side: str) -> Path:
    return side_file(graph, f"{side}.tokenizer.json" if side else "tokenizer.json")


def tokenizers_of(bundle: Bundle, lines: Sequence[str] = ()) -> Tokenizers:
    """A translator's are compared with its codecs, on `lines` among others."""
    if (family := find_family(bundle)) is None:
        return Tokenizers()
    if model := family.translation_model(bundle):
        return translator_tokenizers(model, lines)
    try:
        portable = family.portable_tokenizer(bundle)
    except InputError as error:
        return Tokenizers(notes=[f"There is no tokenizer.json: {error}"])
    return Tokenizers({"": portable.document}, [*portable.notes]) if portable else Tokenizers()


def translator_tokenizers(model: TranslationModel, lines: Sequence[str]) -> Tokenizers:
    (source, target), found = model.codecs(), Tokenizers()
    try:
        found.documents[TARGET] = codec_document(target, skips_special=True)
    except InputError as error:
        return Tokenizers(notes=[f"There is no tokenizer.json: {error}"])
    try:
        found.documents[SOURCE] = codec_document(source, eos=model.source_has_eos)
    except InputError as error:
        found.notes.append(f"There is no tokenizer.json for the source: {error}")
    else:
        found.notes.append(
            "This model takes text that is tokenised as for training, as in `translate`."
            if model.takes_tokens
            else "Give the tokeniser one sentence at a time: only `translate` splits a line."
        )
    sides = found.documents.get(SOURCE), found.documents[TARGET]
    agreement = measure(*sides, source, target, lines=lines)
    found.notes += agreement.notes
    found.problem = agreement.problem
    return found
