"""Convert MXNet models to ONNX, prove that they compute the same thing, and run them fast."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mx2onnx.autodiff.split import build_gradient as build_gradient
    from mx2onnx.bundle import Bundle as Bundle
    from mx2onnx.conversion import convert as convert
    from mx2onnx.dropin import export_model as export_model
    from mx2onnx.dropin import get_operator_support as get_operator_support
    from mx2onnx.errors import DamagedBundleError as DamagedBundleError
    from mx2onnx.errors import DownloadError as DownloadError
    from mx2onnx.errors import InputError as InputError
    from mx2onnx.errors import MissingDependencyError as MissingDependencyError
    from mx2onnx.errors import Mx2onnxWarning as Mx2onnxWarning
    from mx2onnx.errors import NoReferenceError as NoReferenceError
    from mx2onnx.errors import OutputExistsError as OutputExistsError
    from mx2onnx.errors import UnsupportedError as UnsupportedError
    from mx2onnx.errors import UnsupportedOperatorError as UnsupportedOperatorError
    from mx2onnx.exporting.export import export as export
    from mx2onnx.forecasting.forecaster import Forecaster as Forecaster
    from mx2onnx.inspection import inspect as inspect
    from mx2onnx.migration.report import Migration as Migration
    from mx2onnx.migration.run import migrate as migrate
    from mx2onnx.optimizing.optimize import optimize as optimize
    from mx2onnx.parity.report import Report as Report
    from mx2onnx.parity.verify import verify as verify
    from mx2onnx.runtime.answering import answer as answer
    from mx2onnx.runtime.session import Session as Session
    from mx2onnx.text.relearning import learn_bpe as learn_bpe
    from mx2onnx.training.run import train as train
    from mx2onnx.training.trainer import Trainer as Trainer
    from mx2onnx.translation.learning import shortlist as shortlist
    from mx2onnx.translation.scoring import Score as Score
    from mx2onnx.translation.search import SearchOptions as SearchOptions
    from mx2onnx.translation.translator import Translation as Translation
    from mx2onnx.translation.translator import Translator as Translator
    from mx2onnx.tuning.tune import tune as tune

__version__ = "0.1.0"

# Imported on first use, so that running a bundle never pays for converting one.
_MODULES = {
    "Bundle": "bundle",
    "DamagedBundleError": "errors",
    "DownloadError": "errors",
    "Forecaster": "forecasting.forecaster",
    "InputError": "errors",
    "Migration": "migration.report",
    "MissingDependencyError": "errors",
    "Mx2onnxWarning": "errors",
    "NoReferenceError": "errors",
    "OutputExistsError": "errors",
    "Report": "parity.report",
    "Score": "translation.scoring",
    "SearchOptions": "translation.search",
    "Session": "runtime.session",
    "Trainer": "training.trainer",
    "Translation": "translation.translator",
    "Translator": "translation.translator",
    "UnsupportedError": "errors",
    "UnsupportedOperatorError": "errors",
    "answer": "runtime.answering",
    "build_gradient": "autodiff.split",
    "convert": "conversion",
    "export": "exporting.export",
    "export_model": "dropin",
    "get_operator_support": "dropin",
    "inspect": "inspection",
    "learn_bpe": "text.relearning",
    "migrate": "migration.run",
    "optimize": "optimizing.optimize",
    "shortlist": "translation.learning",
    "train": "training.run",
    "tune": "tuning.tune",
    "verify": "parity.verify",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
