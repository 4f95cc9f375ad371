"""Exporting a translator as one graph with the search inside, and its tokenisers beside it."""

from collections.abc import Mapping
from pathlib import Path

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.family import find_family
from mx2onnx.bundle.settings import shown
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.saving import require_side_files, save_if_check_passes, side_file
from mx2onnx.commands.export.tokenizer_check import sample_lines
from mx2onnx.commands.export.tokenizer_files import (
    SOURCE,
    TARGET,
    tokenizer_path,
    translator_tokenizers,
)
from mx2onnx.commands.export.translator_check import TranslatorCheck
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import set_opset
from mx2onnx.runtime.backend import PRECISIONS, require_choice
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.text.codec import MosesCodec
from mx2onnx.text.settings import moses_codecs, stored_codes
from mx2onnx.text.tokenizer_json import size
from mx2onnx.translation.graphs.search import step_limits, translator_graph
from mx2onnx.translation.model import TRANSLATOR, TranslationModel
from mx2onnx.translation.rules import CompleteOptions, SearchOptions

_CODES = "bpe.codes"
_Codecs = tuple[MosesCodec, MosesCodec] | None  # None for a model that takes tokens as they are.


def whole_translator(
    bundle: Bundle, piece: str | None, search: Mapping[str, float | None], *, reshaped: bool
) -> TranslationModel | None:
    """None if one piece is to be exported. Options that belong to the other case are refused."""
    family = find_family(bundle) if piece in (None, TRANSLATOR) else None
    model = family.translation_model(bundle) if family else None
    if model and reshaped:
        raise InputError(
            f"{argument('inputs')} and {argument('nms', False)} are for one piece, not a whole "
            f"translator. Leave them out, or choose with {argument('piece')}."
        )
    if not model and (given := [name for name, value in search.items() if value is not None]):
        raise InputError(f"{argument(given[0])} is for a whole translator, not for one piece.")
    return model


def export_translator(
    model: TranslationModel,
    report: Export,
    search: Mapping[str, float | None],
    data: PathArg | Mapping[str, object] | None,
    *,
    force: bool,
) -> Export:
    """Write the file at `report.path`. An option that is None in `search` takes its default."""
    require_choice("precision", report.precision, PRECISIONS)
    if report.opset < OPSET:
        raise InputError(
            f"for a whole translator, {argument('opset')} must be from {OPSET} on. "
            f"For an older runtime, export its graphs one by one with {argument('piece')}."
        )
    if isinstance(data, Mapping):
        raise InputError(
            f"for a whole translator, {argument('data')} is a file of sentences to compare on."
        )
    read = [] if data is None else [user_path(data)]
    options = model.rules.complete(SearchOptions.given(**search))
    vocabs = model.source_vocab, model.target_vocab
    codecs = None if model.takes_tokens else moses_codecs(model.bundle, *vocabs)
    metadata = _metadata(model, options, codecs)
    lines = sample_lines(*read) if read else []
    tokenizers = translator_tokenizers(model, lines)
    texts = tokenizers.files(report.path)
    texts |= {
        side_file(report.path, name): text for name, text in _text_files(model, codecs).items()
    }
    require_side_files(model.bundle, texts, read, force=force)

    comparison = TranslatorCheck(model, search, report.precision, lines)
    source = tokenizers.documents.get(SOURCE)
    unknown_ids = size(source) - len(model.source_vocab) if source else 0
    graph = translator_graph(model, options, report.precision, unknown_ids)
    set_opset(graph, report.opset)
    graph.metadata_props.update(metadata)

    def check(path: Path) -> None:
        comparison.compare(path, tokenizers.documents, report)
        report.notes += tokenizers.notes
        report.problem = report.problem or tokenizers.problem

    report.notes.append(", ".join(f"{name} {value}" for name, value in metadata.items()))
    save_if_check_passes(graph, report, check, texts)
    if report.passed:
        if (codes := side_file(report.path, _CODES)) not in texts:
            stale = f", so {codes.name} is not from it" if codes.exists() else ""
            report.notes.append(f"The bundle has no BPE codes{stale}.")
        for path in (tokenizer_path(report.path, side) for side in (SOURCE, TARGET)):
            if path not in texts and path.exists():
                report.notes.append(f"{path.name} is not from this bundle. Do not use it.")
    return report


def _text_files(model: TranslationModel, codecs: _Codecs) -> dict[str, str]:
    """Vocabularies and BPE codes, in one layout for every model, so that one client reads all."""
    vocabs = {"source": model.source_vocab, "target": model.target_vocab}
    vocabs |= {f"factor{number}": each for number, each in enumerate(model.factor_vocabs, 1)}
    texts = {f"{side}.vocab.json": vocab.to_json() for side, vocab in vocabs.items()}
    if codecs is None:
        path = stored_codes(model.bundle)
        codes = read_bpe_codes(path) if path else None
    else:
        codes = codecs[0].codes()
    return texts | ({_CODES: codes} if codes else {})


def _metadata(model: TranslationModel, options: CompleteOptions, codecs: _Codecs) -> dict[str, str]:
    """The settings that are fixed in the file, and those that a client has to apply itself."""
    facts: dict[str, object] = {
        "beam": options.beam,
        "alpha": float(options.alpha),
        "max_length": max(step_limits(model, options)) - model.rules.forces_eos,
        "longest_source": model.longest_source,
        "source_eos": "yes" if model.source_has_eos else "no",
        "tokenizer": "none" if model.takes_tokens else "moses",
    }
    if codecs is not None:
        source, target = codecs
        facts |= {name: shown(value) for name, value in source.habits}
        if not source.refusal:
            facts |= {"src_lang": source.language, "tgt_lang": target.language}
    if caveat := model.bundle.manifest.caveat:
        facts["caveat"] = caveat
    return {name: str(value) for name, value in facts.items()}
