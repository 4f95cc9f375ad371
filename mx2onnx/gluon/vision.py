"""Building a model of the Gluon or GluonCV zoo around a user's weights. Nothing is downloaded."""

import difflib
import functools
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, MissingDependencyError, argument
from mx2onnx.gluon.fit_weights import (
    load_checked_weights,
    parameters_of,
    weight_problems,
    wrong_weights,
)
from mx2onnx.gluon.loader import INSTALL_HINT, available, load_mxnet

_INSTALL_HINT = "the `gluoncv` extra (`pip install '.[gluoncv]'` in a clone)"
_TRIAL_CLASSES = (3, 4)  # Building with these numbers of classes shows which weights grow.

Build = Callable[..., Any]


class Zoo(NamedTuple):
    title: str
    get_model: Build
    stores: Sequence[Any]  # The modules that would download.
    datasets: Sequence[Any] = ()  # Segmentation models take their number of classes from these.


def build_zoo_model(
    name: str, stored: Mapping[str, Array], origin: str, classes: int | None, size: Sequence[int]
) -> tuple[Any, str]:
    """Return the loaded block and its title. `size` is that of the images, if it is fixed."""
    refusals = []
    for zoo in _zoos(name):
        with _offline(zoo):
            block = _closest_block(zoo, name, stored, classes, size)
        title = f"{zoo.title}'s {name}"
        if not (problems := weight_problems(block, stored)):
            load_checked_weights(block, stored)
            return block, title
        advice = (
            f"Check the name, and give the number of classes with {argument('classes')}. If it "
            "was built with other arguments, name the weights as the model, with "
            f"{argument('block', 'FILE.py:FUNCTION')}."
        )
        # Without a given number, the one that the weights show has been tried already.
        remedy = Give("block" if classes is None else "classes")
        refusals.append(wrong_weights(origin, title, problems, advice, remedy))
    raise refusals[0]


def in_a_zoo(name: str) -> bool:
    try:
        return any(_zoos(name))
    except InputError:
        return False


def _zoos(name: str) -> Iterator[Zoo]:
    """The zoos that have this name. GluonCV has most of Gluon's, a few with other layers."""
    unknown = f"{name} is not a file, a folder or a checkpoint prefix"
    if not available("mxnet"):
        raise MissingDependencyError(f"{unknown}. A model of a zoo needs {INSTALL_HINT}.")
    gluon = load_mxnet().gluon.model_zoo
    in_gluon = _in_gluon(gluon, name)
    if in_gluon:
        yield Zoo("Gluon", gluon.vision.get_model, [gluon.model_store])
    if importlib.util.find_spec("gluoncv") is None:
        if in_gluon:
            return
        raise MissingDependencyError(
            f"{unknown}, nor in Gluon's zoo. GluonCV's needs {_INSTALL_HINT}."
        )
    gluoncv = load_gluoncv()
    if name.lower() in (names := gluoncv.model_zoo.get_model_list()):
        stores = [gluon.model_store, importlib.import_module("gluoncv.model_zoo.model_store")]
        datasets = list(gluoncv.data.datasets.values())
        yield Zoo("GluonCV", gluoncv.model_zoo.get_model, stores, datasets)
    elif not in_gluon:
        close = ", ".join(difflib.get_close_matches(name, names))
        advice = f"Similar: {close}" if close else "Check the path"
        raise InputError(f"{unknown}, nor in a zoo. {advice}.")


def _in_gluon(gluon: Any, name: str) -> bool:
    try:
        gluon.vision.get_model(name)  # It has no list of its names.
    except ValueError:
        return False
    return True


@functools.cache
def load_gluoncv() -> Any:
    for alias, kind in (("float", float), ("int", int)):
        vars(np).setdefault(alias, kind)  # numpy 1.24 removed these.
    torch = sys.modules.get("torch")
    sys.modules["torch"] = None  # type: ignore[assignment]  # It refuses to load beside torch 2.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module("gluoncv.model_zoo")
            return sys.modules["gluoncv"]
    except (ImportError, OSError, AttributeError) as error:
        raise MissingDependencyError(
            f"cannot import gluoncv ({error}). This needs {_INSTALL_HINT}."
        ) from None
    finally:
        del sys.modules["torch"]
        if torch:
            sys.modules["torch"] = torch


@contextmanager
def _offline(zoo: Zoo) -> Iterator[None]:
    """Block downloads. Some constructors fetch a backbone's weights whatever they are told."""

    def zeros(block: Any, *_: object, **__: object) -> None:
        block.initialize("zeros")

    with ExitStack() as patches, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        patches.enter_context(mock.patch.object(load_mxnet().gluon.Block, "load_parameters", zeros))
        for store in zoo.stores:
            for name in ("get_model_file", "download"):
                patches.enter_context(mock.patch.object(store, name))
        yield


def _closest_block(
    zoo: Zoo, name: str, stored: Mapping[str, Array], classes: int | None, size: Sequence[int]
) -> Any:
    """Build the variant of the model that fits the weights best."""
    build, block = _builder(zoo, name)
    if hasattr(block, "_up_kwargs"):  # Segmentation is built for one size, and has a second head.
        extra: dict[str, Any] = {"aux": any("auxlayer" in key for key in stored)}
        if size:
            extra["crop_size"] = size[0]
        if len(set(size)) == 2:
            extra |= {"height": size[0], "width": size[1]}
        build = functools.partial(build, **extra)
        block = _try_to_build(build) or _try_to_build(build := _builder(zoo, name)[0])
    if classes is None and block is not None and not weight_problems(block, stored):
        return block
    for build_for in _builders_by_classes(build, zoo):
        few, more = (_try_to_build(build_for, count) for count in _TRIAL_CLASSES)
        if few is not None and more is not None and (counts := _implied_classes(few, more, stored)):
            return _try_to_build(build_for, classes or min(counts)) or few
    if classes is not None or block is None:
        raise InputError(
            f"{zoo.title} cannot build {name} from its name and a number of classes. Name the "
            "weights as the model, with a function that builds it as "
            f"{argument('block', 'FILE.py:FUNCTION')}.",
            Give("block"),
        )
    return block


def _builder(zoo: Zoo, name: str) -> tuple[Build, Any]:
    """A function that builds the model without pretrained weights, and its block, if it can."""
    plain = functools.partial(zoo.get_model, name, pretrained=False)
    bare = functools.partial(plain, pretrained_base=False)
    for build in (bare, plain):
        if (block := _try_to_build(build)) is not None:
            return build, block
    return functools.partial(bare, transfer=None), None  # A `_custom` one needs its classes.


def _try_to_build(build: Build, *arguments: int) -> Any:
    """None if it fails. The constructors take `**kwargs`, so only a call shows what fits."""
    with suppress(Exception), load_mxnet().name.NameManager():
        return build(*arguments)
    return None


def _builders_by_classes(build: Build, zoo: Zoo) -> Iterator[Callable[[int], Any]]:
    """Functions that build it for a number of classes. Each kind of model needs another one."""

    def names(count: int) -> list[str]:
        return list(map(str, range(count)))

    def reset(count: int) -> Any:
        block = build()
        reset_class = block.reset_class
        block.initialize("zeros")
        reset_class(names(count))
        return block

    def from_dataset(count: int) -> Any:
        with ExitStack() as patches:
            for dataset in zoo.datasets:
                patches.enter_context(mock.patch.object(dataset, "NUM_CLASS", count, create=True))
            return build()

    for keyword in ("classes", "nclass", "num_joints"):
        yield functools.partial(lambda key, count: build(**{key: count}), keyword)
    yield from (lambda count: build(classes=names(count)), reset, from_dataset)


def _implied_classes(few: Any, more: Any, stored: Mapping[str, Array]) -> list[int]:
    """The number of classes that each stored size implies, for the sizes that grow with it."""
    counts = []
    grown = parameters_of(more, stored)
    for name, parameter in parameters_of(few, stored).items():
        before, after = parameter.shape or (), grown.get(name, parameter).shape or ()
        have = stored[name].shape if name in stored else before
        for low, high, size in zip(before, after, have, strict=False):
            if high > low:
                counts.append(max(1, _TRIAL_CLASSES[0] + (size - low) // (high - low)))
    return counts
