"""What ties a report to files and versions, so that a reviewer can sign it."""

import importlib.metadata
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.bundle import Bundle
from mx2onnx.errors import Give
from mx2onnx.files.reading import file_hash
from mx2onnx.parity.report import Report
from mx2onnx.parity.stored_samples import FILE
from mx2onnx.version import __version__

_PACKAGES = (
    *("mxnet", "mxnet-cu112", "gluonnlp", "gluoncv", "gluonts", "sockeye"),
    *("numpy", "onnx", "onnxruntime", "onnxruntime-gpu"),
)


def add_evidence(report: Report, bundle: Bundle, recorded: Mapping[str, object]) -> None:
    """`recorded` has the arguments that repeat a comparison with the old system's outputs."""
    manifest = bundle.manifest
    names = dict.fromkeys([*(path.name for path in bundle.own_files()), *report.files])
    hashes = {name: file_hash(bundle.folder / name) for name in names}
    for row in report.pieces:
        if piece := manifest.pieces.get(row.name):
            row.graph = {
                "sha256": hashes[piece.file],
                "inputs": [str(spec) for spec in piece.inputs],
                "mxnet_order": piece.mxnet_order,
            }
    # A graph whose outputs are all random was proved by its nodes, which takes MXNet.
    has_outputs = all(row.worst_case for row in report.pieces if row.graph)
    report.evidence = {
        "sources": {source.path: source.sha256 for source in manifest.sources.values()},
        "outputs": hashes,
        "versions": {"mx2onnx": __version__} | installed_versions(),
        "check_again": _command_without_mxnet(bundle, recorded) if has_outputs else None,
    }


def installed_versions(packages: Iterable[str] = _PACKAGES) -> dict[str, str]:
    versions = {}
    for package in packages:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def _command_without_mxnet(bundle: Bundle, recorded: Mapping[str, object]) -> str | None:
    """A command that verifies the bundle again without MXNet, if there is one."""
    if not recorded and not (bundle.folder / FILE).exists():
        return None
    return verify_command(bundle.folder, recorded or {"replay": True})


def verify_command(folder: Path | None, keywords: Mapping[str, Any], *more: str) -> str:
    """What to type in place of calling `verify` with these keywords."""
    words = ["mx2onnx", "verify", str(folder)]
    for name, value in keywords.items():
        if name == "expect":
            words += ["--expect", *value]
        else:
            typed = ",".join(map(str, np.ravel(value))) if np.ndim(value) else value
            words += Give(name, typed, "verify").flags()
    return shlex.join([*words, *more])
