"""Comparing every piece of a bundle with live MXNet, stored samples or recorded outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy.typing as npt

from mx2onnx.bundle import DECODER, ENCODER, Bundle, PathArg, Piece
from mx2onnx.errors import Give, InputError, MissingDependencyError, NoReferenceError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.files.reading import file_hash
from mx2onnx.gluon import loader
from mx2onnx.graph.reader import load_graph
from mx2onnx.graph.writer import weights_hash
from mx2onnx.parity import advice
from mx2onnx.parity.advice import Advice
from mx2onnx.parity.child_reference import open_reference
from mx2onnx.parity.decoding import DECODING, ForcedDecoding
from mx2onnx.parity.pieces import PieceComparison
from mx2onnx.parity.raw_text import compare_raw_text
from mx2onnx.parity.recorded_outputs import RecordedReference, by_name, random_outputs
from mx2onnx.parity.reference import Reference, Sample, family_of
from mx2onnx.parity.report import PieceReport, Report
from mx2onnx.parity.static_engine import compare_static_engine
from mx2onnx.parity.stored_samples import SampleRecorder, StoredReference
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.parity.weights import weight_problems
from mx2onnx.progress import track
from mx2onnx.runtime.backend import old_runtime_advice, open_graph, require_device
from mx2onnx.runtime.feeds import fit_inputs
from mx2onnx.source.archives import Archives
from mx2onnx.source.locate import relocate
from mx2onnx.translation.model import TRANSLATOR, TranslationModel

Arrays = Mapping[str, npt.ArrayLike]
Given = Arrays | Sequence[Arrays]  # A sequence holds several batches for one piece.


class BundleComparison:
    """Chooses the reference for a bundle, and compares its pieces with that.

    MXNet loads the original files itself, so that a fault in our readers shows too.
    """

    def __init__(
        self,
        bundle: PathArg | Bundle,
        *,
        source: PathArg | None = None,
        device: str = "cpu",
        replay: bool = False,
        recorded: Arrays | None = None,
        rtol: float | None = None,
    ) -> None:
        self.bundle = Bundle.open(bundle)
        self.device = device
        self.sources: dict[str, Path] = {}
        self._archives = Archives()  # Holds what `sources` was unpacked to.
        self.reference: Reference
        self._recorder, self._is_live = SampleRecorder(), not replay and recorded is None
        require_device(device)
        if recorded is not None:
            self.reference = RecordedReference(self.bundle, recorded)
        elif replay:
            self.reference = StoredReference(self.bundle)
        else:
            with self._adding_advice(), self._archives.naming_originals():
                self.reference = self._live_reference(source)
        self._tolerance = Tolerance(self.reference.precision, rtol)

    def _live_reference(self, source: PathArg | None) -> Reference:
        if not loader.installed(*family_of(self.bundle).packages):
            raise NoReferenceError(f"verification needs {loader.INSTALL_HINT}.")
        self.sources = _original_files(self.bundle, source, self._archives)
        try:
            return open_reference(self.bundle, self.sources)
        except MissingDependencyError as error:  # MXNet cannot be imported beside numpy 2.
            raise NoReferenceError(*error.args) from None

    @contextmanager
    def _adding_advice(self) -> Iterator[None]:
        """Where live MXNet gives nothing to compare with, say what else suits this bundle."""
        try:
            yield
        except NoReferenceError as error:
            if self._is_live and not error.remedies:
                text, error.remedies = _advice_without_mxnet(self.bundle)
                error.args = (f"{error.args[0].rstrip('.')}. {text}".rstrip(),)
            raise

    def piece(self, name: str, given: Given | None = None, *, layers: bool = False) -> PieceReport:
        """Compare on generated inputs, or on the given ones."""
        return self._compare_piece(name, given, layers, set())

    def _compare_piece(
        self, name: str, given: Given | None, layers: bool, agreed_weights: set[object]
    ) -> PieceReport:
        session: Any
        if name == TRANSLATOR:
            piece, graph = DECODING, None
            session = ForcedDecoding(TranslationModel.of(self.bundle), self.device)
        else:
            piece = self.bundle.piece(name)
            session = open_graph(graph := self.bundle.path(piece.file), device=self.device)
        comparison = PieceComparison(name, piece, graph, self._tolerance, self.device)
        comparison.compare_outputs(
            session, track(self._samples(name, piece, given), "case", label=name)
        )
        del session  # It holds a copy of the weights.
        wrong_weights = (
            weight_problems(graph, self.reference, agreed_weights)
            if graph and self._is_live
            else {}
        )
        by_nodes = comparison.compare_nodes(
            self.reference, wrong_weights, is_real=given is not None
        )
        report = comparison.report
        for gap, own_advice in report.nodes.gaps() if report.nodes else ():
            report.add_gap(gap, own_advice or _advice_without_mxnet(self.bundle))
        stored = self.reference if isinstance(self.reference, StoredReference) else None
        was_proved = stored is not None and piece.file not in stored.changed
        if not by_nodes and not was_proved:
            comparison.find_blind_spots(
                self._advice_on_blind_spots(report), is_generated=given is None
            )
        comparison.conclude(was_proved=was_proved)
        if report.undefined:
            self._recorder.drop(name, report.undefined)
        if self._is_live and given is None and graph is not None:
            for dim, size in report.single_sizes.items():
                gap = f"{dim} is declared free, but MXNet ran it only at {size}."
                report.add_gap(gap, advice.fix_size())
        explains_failure = report.problems and report.layers and report.layers.layers
        if not layers and not explains_failure:
            report.layers = None
        return report

    def report(
        self, given: Given | None = None, *, layers: bool = False, piece: str | None = None
    ) -> Report:
        """Compare the bundle. A complete pass against live MXNet stores samples for a replay."""
        manifest, self._recorder = self.bundle.manifest, SampleRecorder()
        names = self._pieces_to_compare(given, piece)
        report = Report.of(self.bundle, self._describe_reference())
        agreed_weights: set[object] = set()
        with self._adding_advice():
            report.pieces = [
                self._compare_piece(name, given, layers, agreed_weights) for name in names
            ]
        report.remedies = list(dict.fromkeys(r for each in report.pieces for r in each.remedies))
        if self.device == "cuda" and TRANSLATOR in names:  # It is what `translate` runs there.
            report.pieces.append(compare_static_engine(TranslationModel.of(self.bundle), "cuda"))
        is_complete = self._is_live and given is None and piece is None
        if is_complete and report.verdict != "failed":  # Raw text would only repeat a failure.
            raw_text = compare_raw_text(self.bundle, self.reference, self.device)
            if raw_text:
                report.pieces.append(raw_text)
        report.replayed = isinstance(self.reference, StoredReference)
        report.notes = [
            f"{self._archives.original(path)} is not the file that was converted: "
            "its SHA-256 differs."
            for role, path in self.sources.items()
            if role not in manifest.sources or file_hash(path) != manifest.sources[role].sha256
        ]
        if others := [name for name in manifest.pieces if name not in names]:
            report.notes.append(f"This says nothing of the other pieces: {', '.join(others)}.")
        report.notes += self.reference.notes()
        if report.passed and not self._is_live and self._has_other_weights():
            report.pieces[0].gaps.append(
                "the weights are not those that were converted, and no sample reaches them all. "
                "Copy the bundle again, or verify where MXNet is."
            )
        if any(piece.problems for piece in report.pieces) and (upgrade := old_runtime_advice()):
            report.notes.append(upgrade)
        if report.passed and is_complete:
            report.notes += self._store_samples()
        return report

    def _pieces_to_compare(self, given: Given | None, piece: str | None) -> list[str]:
        pieces = self.bundle.manifest.pieces
        if piece is not None or isinstance(given, Sequence):
            return [self.bundle.piece_name(piece)]
        if given is None:
            return [*pieces, TRANSLATOR] if DECODER in pieces else list(pieces)
        if given and all(name.startswith("arr_") for name in given):
            return [self.bundle.piece_name()]
        taking = self.bundle.pieces_taking(given)
        if len(taking) > 1 and isinstance(self.reference, RecordedReference):
            raise InputError(
                f"say with {argument('piece', to='verify')} what was recorded: "
                f"{' or '.join(taking)}.",
                Give("piece", to="verify"),
            )
        return taking

    def _samples(self, name: str, piece: Piece, given: Given | None) -> Iterator[Sample]:
        if given is not None:
            batches = given if isinstance(given, Sequence) else [given]
            fitted = (fit_inputs(piece.inputs, by_name(each, piece.inputs)) for each in batches)
            return (Sample("given inputs", each, self.reference.run(name, each)) for each in fitted)
        samples = self.reference.samples(name)
        return self._recorder.watch(name, samples) if self._is_live else samples

    def _advice_on_blind_spots(self, report: PieceReport) -> Advice:
        if isinstance(self.reference, RecordedReference):
            return advice.RECORD_MORE
        if report.layers and report.layers.unavailable:
            return Advice(f"Its nodes were not compared: {report.layers.unavailable}.")
        if isinstance(self.reference, StoredReference):
            return advice.USE_MXNET
        if report.name in (ENCODER, DECODER):  # MXNet cannot run these on the user's inputs.
            return advice.expect_translations()
        return advice.give_real_inputs()

    def _has_other_weights(self) -> bool:
        if isinstance(self.reference, StoredReference) and not self.reference.changed:
            return False
        manifest = self.bundle.manifest
        models = (load_graph(self.bundle.path(piece.file)) for piece in manifest.pieces.values())
        return weights_hash(models) != manifest.weights_sha256

    def _describe_reference(self) -> str:
        if not self._is_live:
            return self.reference.version()
        files = ", ".join(str(self._archives.original(path)) for path in self.sources.values())
        return f"{self.reference.version()} on {files or 'the same seeded weights'}"

    def _store_samples(self) -> list[str]:
        reference = self.reference
        try:
            too_large = self._recorder.store(self.bundle, reference.version(), reference.precision)
        except InputError as error:
            return [f"No samples were stored for a replay: {error}"]
        return [f"No sample of {name} is small enough to store for a replay." for name in too_large]


def _advice_without_mxnet(bundle: Bundle) -> Advice:
    """How the old system can check this bundle, if it can.

    It cannot if the weights are random, or if every output is.
    """
    pieces = bundle.manifest.pieces
    if bundle.manifest.random_weights:
        return Advice()
    if DECODER in pieces:
        return advice.expect_translations()
    if any(len(random_outputs(bundle.path(p.file))) < len(p.outputs) for p in pieces.values()):
        return advice.record_outputs(bundle)
    return Advice()


def _original_files(bundle: Bundle, source: PathArg | None, archives: Archives) -> dict[str, Path]:
    recorded, family = bundle.manifest.sources, family_of(bundle)
    files = {role: bundle.folder / recorded[role].path for role in family.reference_roles(recorded)}
    if source is not None:
        claims = family.takes_folder
        files |= relocate(archives.model(user_path(source), claims), files, claims)
    files = {role: archives.file(path) for role, path in files.items()}
    remedy = Give("source", to="verify")
    if gone := [str(archives.original(path)) for path in files.values() if not path.is_file()]:
        raise NoReferenceError(
            f"cannot find {' and '.join(gone)}. Say where the original model is now with {remedy}.",
            remedy,
        )
    if not files and not bundle.manifest.random_weights:
        raise NoReferenceError(f"name the original model with {remedy}.", remedy)
    return files
