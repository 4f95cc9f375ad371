"""Checking a bundle's other files: its text files, and the graphs derived from its pieces."""

from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from mx2onnx.bundle import DECODER, Bundle, text_hash
from mx2onnx.bundle.added_files import DERIVED
from mx2onnx.bundle.family import example_sizes
from mx2onnx.errors import InputError, MissingDependencyError
from mx2onnx.files.reading import file_hash
from mx2onnx.graph.digest import is_as_sealed, model_digest
from mx2onnx.graph.reader import load_graph, unmap_weights
from mx2onnx.parity.inputs.from_graph import generated_samples
from mx2onnx.parity.report import PieceReport, Report
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import run_graph
from mx2onnx.runtime.variants import ALL_PRECISIONS, OptimizedGraphs, open_variant
from mx2onnx.source.archives import Archives
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import read_vocab
from mx2onnx.translation.derived import stored_graphs
from mx2onnx.translation.graphs.derive import derive
from mx2onnx.translation.model import TranslationModel

Finding = tuple[Path, str | None]  # A file, and what is wrong with it, if anything.
ROWS = ("text files", "derived files")
_REMAKE = (
    f"Delete {DERIVED}/, which is made again, and `verify`. If you had run `optimize`, repeat that."
)
# Format version 1 stored no hashes of its text files, so these make them again from their sources.
_REREAD: dict[str, Callable[[Path], str]] = {
    "vocab": lambda path: read_vocab(path).to_json(),
    "tgt_vocab": lambda path: read_vocab(path).to_json(),
    "bpe": read_bpe_codes,
}


def check_files(bundle: Bundle, device: str = "cpu") -> Report:
    """A report with a row for each kind of file that is wrong."""
    report = Report.of(bundle)
    texts = list(_check_texts(bundle, report.notes))
    # A translator cannot be built without its vocabularies.
    derived = [] if any(problem for _, problem in texts) else [*_check_translator_graphs(bundle)]
    kinds = zip(ROWS, (texts, [*derived, *_check_optimized_graphs(bundle, device)]), strict=True)
    for kind, findings in kinds:
        names = [path.relative_to(bundle.folder).as_posix() for path, _ in findings]
        report.files += names
        if problems := [f"{n} {p}" for n, (_, p) in zip(names, findings, strict=True) if p]:
            report.pieces.append(PieceReport(kind, names, problems=problems))
    return report


def _check_texts(bundle: Bundle, notes: list[str]) -> Iterator[Finding]:
    for role, file in bundle.manifest.files.items():
        path = bundle.path(file)
        wanted = bundle.manifest.file_hashes.get(role) or _hash_from_source(bundle, role)
        if wanted is None:
            notes.append(f"{file} was not checked: its hash was not kept, nor is its source here.")
        elif text_hash(path.read_text("utf-8-sig", "replace")) == wanted:
            yield path, None
        else:
            yield path, "is not the text that was converted. Copy or convert the bundle again."


def _hash_from_source(bundle: Bundle, role: str) -> str | None:
    if (source := bundle.manifest.sources.get(role)) is None or role not in _REREAD:
        return None
    own = bundle.path(bundle.manifest.files[role])
    try:
        with Archives().in_use() as archives:
            for path in (own, archives.file(bundle.folder / source.path)):
                if path.is_file() and file_hash(path) == source.sha256:
                    return text_hash(_REREAD[role](path))
    except InputError:
        pass
    return None


def _check_translator_graphs(bundle: Bundle) -> Iterator[Finding]:
    """These are quick to derive, so each is compared with a fresh copy."""
    if DECODER not in bundle.manifest.pieces:
        return
    model = TranslationModel.of(bundle)
    for name, path in stored_graphs(model).items():
        stored, fresh = path.read_bytes(), derive(model, name)
        is_same = stored == fresh or _digest(stored, bundle) == _digest(fresh, bundle)
        yield path, None if is_same else f"is not what the bundle's graphs give. {_REMAKE}"


def _digest(graph: bytes, bundle: Bundle) -> str | None:
    try:
        model = ir.from_proto(onnx.load_from_string(graph))
        ir.external_data.set_base_dir(model.graph, bundle.folder)
        unmap_weights(model)
        return model_digest(model)
    except (DecodeError, ir.serde.SerdeError, OSError, ValueError):
        return None


def _check_optimized_graphs(bundle: Bundle, device: str) -> Iterator[Finding]:
    graphs = OptimizedGraphs(bundle)
    for name, piece in bundle.manifest.pieces.items():
        files = [(p, path) for p in ALL_PRECISIONS for path in graphs.files(name, p).values()]
        if not files:
            continue
        portable = bundle.path(piece.file)
        graph, session = load_graph(portable).graph, open_variant(portable)
        samples = generated_samples(graph, piece.inputs, example_sizes(bundle), session)
        names, expected = [s.name for s in piece.outputs], [s.known_outputs for s in samples]
        del session
        for precision, path in files:
            try:
                # The digest shows damage that int8's tolerance or an argmax would hide.
                is_intact = is_as_sealed(load_graph(path))
                problem = "is not what `optimize` wrote" if is_intact is False else None
                # An intact int8 graph is not run: it may have been calibrated for real inputs.
                if samples and not problem and (precision != "int8" or is_intact is None):
                    session = open_variant(path, device="cpu" if precision == "int8" else device)
                    results = [run_graph(session, sample.inputs) for sample in samples]
                    tolerance = Tolerance(precision, is_cast=True)
                    found = tolerance.agreement(names, results, expected).problem
                    problem = found and f"differs from {piece.file}: {found}"
            except MissingDependencyError:  # The device is at fault, and not the file.
                raise
            except InputError as error:
                problem = f"does not run: {str(error).splitlines()[0].rstrip('.')}"
            yield path, problem and f"{problem}. {_REMAKE}"
