"""Exporting a translator as one graph with the search inside, and its vocabularies beside it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.family import find_family
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.bundle.settings import shown
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.saving import save_if_check_passes
from mx2onnx.commands.export.translator_check import TranslatorCheck
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import set_opset
from mx2onnx.runtime.backend import PRECISIONS, require_choice
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.text.codec import MosesCodec
from mx2onnx.text.settings import moses_codecs, stored_codes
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
    sentences = None if data is None else user_path(data)
    options = model.rules.complete(SearchOptions.given(**search))
    vocabs = model.source_vocab, model.target_vocab
    codecs = None if model.takes_tokens else moses_codecs(model.bundle, *vocabs)
    metadata = _metadata(model, options, codecs)
    texts = {_beside(report.path, name): text for name, text in _text_files(model, codecs).items()}
    for path in texts:
        require_safe_output(path, model.bundle, filter(None, [sentences]))
        require_replaceable(path, "a file", Path.is_file, force=force)

    comparison = TranslatorCheck(model, search, report.precision, sentences)
    graph = translator_graph(model, options, report.precision)
    set_opset(graph, report.opset)
    graph.metadata_props.update(metadata)

    def check(path: Path) -> None:
        comparison.compare(path, report)
        if report.passed:  # Written first, so that the graph never appears without its text files.
            with ExitStack() as stack:
                for target, text in texts.items():
                    stack.enter_context(staged(target)).write_bytes(text.encode())

    report.notes.append(", ".join(f"{name} {value}" for name, value in metadata.items()))
    save_if_check_passes(graph, report, check)
    if report.passed:
        report.notes.append(f"Beside it: {', '.join(path.name for path in texts)}")
        if (codes := _beside(report.path, _CODES)) not in texts:
            stale = f", so {codes.name} is not from it" if codes.exists() else ""
            report.notes.append(f"The bundle has no BPE codes{stale}.")
    return report


def _beside(graph: Path, name: str) -> Path:
    return graph.with_name(f"{graph.stem}.{name}")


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
