"""Importing MXNet and GluonNLP, which predate current numpy and Python."""

import functools
import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mx2onnx.errors import MissingDependencyError, warn

INSTALL_HINT = "the `mxnet` extra (`pip install '.[mxnet]'` in a clone, on Python 3.11 or 3.12)"


def installed(*packages: str) -> bool:
    """Whether these packages are installed. It does not import them."""
    return all(importlib.util.find_spec(package) is not None for package in packages)


def available(*packages: str) -> bool:
    """Whether the packages, "mxnet" or "gluonnlp", are installed and can be imported."""
    if not installed(*packages):
        return False
    try:
        load_mxnet()
        if "gluonnlp" in packages:
            load_gluonnlp()
    except MissingDependencyError as error:  # This happens beside numpy 2, for example.
        warn(str(error))
        return False
    return True


@functools.cache
def load_mxnet() -> Any:
    # MKLDNN's subgraph fusion, which is on by default, gives wrong outputs for some real models.
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"
    os.environ.setdefault("MXNET_SUBGRAPH_VERBOSE", "0")
    # The same kernels on every CPU: with AVX-512, MKLDNN's backward pass fails on DenseNet.
    os.environ.setdefault("DNNL_MAX_CPU_ISA", "AVX2")
    vars(np).setdefault("bool", bool)  # numpy 1.24 removed this alias.
    if sys.version_info >= (3, 12):
        _import("setuptools")  # It supplies distutils.
    # Gluon registers an initializer for each constant, under an address that Python reuses.
    warnings.filterwarnings("ignore", ".*New initializer .* registered with name constant_")
    return _import("mxnet")


@functools.cache
def load_gluonnlp() -> Any:
    load_mxnet()
    return _import("gluonnlp")


@contextmanager
def keeping_numpy_mode() -> Iterator[None]:
    """Undo an `npx.set_np()` of the user's code, which would change every later model."""
    mx = load_mxnet()
    shapes, arrays = mx.is_np_shape(), mx.is_np_array()
    try:
        yield
    finally:
        mx.util._set_np_array(False)  # MXNet has no numpy arrays without numpy's shapes.
        mx.set_np_shape(shapes)
        mx.util._set_np_array(arrays)


def _import(package: str) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(package)
    except (ImportError, OSError, AttributeError) as error:
        raise MissingDependencyError(
            f"cannot import {package} ({error}). This needs {INSTALL_HINT}."
        ) from None
