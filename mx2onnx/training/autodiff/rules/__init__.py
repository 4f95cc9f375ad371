"""The gradient rules, one module for each family of operators. Importing this registers them."""

import importlib
import pkgutil

from mx2onnx.training.autodiff.registry import RULES as RULES

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
