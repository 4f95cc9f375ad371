"""Convert MXNet models to ONNX, prove that they compute the same thing, and run them fast."""

import importlib
from typing import TYPE_CHECKING, Any

from mx2onnx.version import __version__ as __version__

if TYPE_CHECKING:
    from mx2onnx.bundle import Bundle as Bundle
    from mx2onnx.commands.convert.convert import convert as convert
    from mx2onnx.commands.export.export import export as export
    from mx2onnx.commands.inspect import inspect as inspect
    from mx2onnx.commands.learn_bpe import learn_bpe as learn_bpe
    from mx2onnx.commands.migrate.migrate import migrate as migrate
    from mx2onnx.commands.migrate.report import Migration as Migration
    from mx2onnx.commands.optimize.optimize import optimize as optimize
    from mx2onnx.commands.shortlist import shortlist as shortlist
    from mx2onnx.commands.tune.tune import tune as tune
    from mx2onnx.errors import DamagedBundleError as DamagedBundleError
    from mx2onnx.errors import DownloadError as DownloadError
    from mx2onnx.errors import Give as Give
    from mx2onnx.errors import InputError as InputError
    from mx2onnx.errors import MissingDependencyError as MissingDependencyError
    from mx2onnx.errors import Mx2onnxWarning as Mx2onnxWarning
    from mx2onnx.errors import NoReferenceError as NoReferenceError
    from mx2onnx.errors import OutputExistsError as OutputExistsError
    from mx2onnx.errors import UnsupportedError as UnsupportedError
    from mx2onnx.errors import UnsupportedOperatorError as UnsupportedOperatorError
    from mx2onnx.families.bert.tokenizer import WordPiece as WordPiece
    from mx2onnx.families.symbol.export_model import export_model as export_model
    from mx2onnx.families.symbol.export_model import get_operator_support as get_operator_support
    from mx2onnx.parity.report import Report as Report
    from mx2onnx.parity.verify import verify as verify
    from mx2onnx.runtime.forecasting.forecaster import Forecaster as Forecaster
    from mx2onnx.runtime.run_text import answer as answer
    from mx2onnx.runtime.session import Session as Session
    from mx2onnx.training.autodiff.split import build_gradient as build_gradient
    from mx2onnx.training.run import train as train
    from mx2onnx.training.trainer import Trainer as Trainer
    from mx2onnx.translation.rules import SearchOptions as SearchOptions
    from mx2onnx.translation.scoring import Score as Score
    from mx2onnx.translation.translator import Translation as Translation
    from mx2onnx.translation.translator import Translator as Translator

# Imported on first use, so that running a bundle never pays for converting one.
_MODULES = {
    "Bundle": "bundle",
    "DamagedBundleError": "errors",
    "DownloadError": "errors",
    "Forecaster": "runtime.forecasting.forecaster",
    "Give": "errors",
    "InputError": "errors",
    "Migration": "commands.migrate.report",
    "MissingDependencyError": "errors",
    "Mx2onnxWarning": "errors",
    "NoReferenceError": "errors",
    "OutputExistsError": "errors",
    "Report": "parity.report",
    "Score": "translation.scoring",
    "SearchOptions": "translation.rules",
    "Session": "runtime.session",
    "Trainer": "training.trainer",
    "Translation": "translation.translator",
    "Translator": "translation.translator",
    "UnsupportedError": "errors",
    "UnsupportedOperatorError": "errors",
    "WordPiece": "families.bert.tokenizer",
    "answer": "runtime.run_text",
    "build_gradient": "training.autodiff.split",
    "convert": "commands.convert.convert",
    "export": "commands.export.export",
    "export_model": "families.symbol.export_model",
    "get_operator_support": "families.symbol.export_model",
    "inspect": "commands.inspect",
    "learn_bpe": "commands.learn_bpe",
    "migrate": "commands.migrate.migrate",
    "optimize": "commands.optimize.optimize",
    "shortlist": "commands.shortlist",
    "train": "training.run",
    "tune": "commands.tune.tune",
    "verify": "parity.verify",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
