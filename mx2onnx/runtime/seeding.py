"""Seeding a graph's random nodes as it is opened.

By default, onnxruntime seeds a node with its index in its graph plus one number for each process.
Two sessions then draw the same numbers, and so do the bodies of two loops.
"""

import functools
import mmap
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mx2onnx.errors import DamagedBundleError, InputError, argument
from mx2onnx.graph.random_nodes import RANDOM_OPERATORS, is_draw

if TYPE_CHECKING:
    import onnx

# As protobuf writes a node's `op_type`: the field's tag, the length, and the name.
_STORED = re.compile(
    b"|".join(re.escape(b"\x22%c%b" % (len(op), op.encode())) for op in RANDOM_OPERATORS)
)
_SEEDS = 2**24  # A node's seed is a float32, which holds every whole number up to this.


class PerProcess:
    """A session that a forked process opens again, since a copy would repeat its parent's draws."""

    def __init__(self, open_session: Callable[[], Any]) -> None:
        self._session = functools.cache(lambda process: open_session())
        self._session(os.getpid())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._session(os.getpid()), name)


def require_seed(seed: int | None) -> None:
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"{argument('seed')} must be a whole number from 0 up, not {seed!r}.")


def has_draws(path: Path) -> bool:
    """Whether the graph has a random node. It searches the bytes, since parsing copies weights."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return bool(_STORED.search(data))
    except (OSError, ValueError):  # Opening the graph says what is wrong with it.
        return False


def with_seeds(path: Path, seed: int | None) -> bytes:
    """The graph with a different seed on each random node. With None, the seeds are random."""
    import onnx  # Slow to import, and no other graph needs it to run.
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError as error:
        raise DamagedBundleError(f"{path} is damaged: {error}. Convert the model again.") from None
    # By name, so that a graph which `optimize` reordered draws the same.
    nodes = sorted(_unseeded(model.graph), key=lambda node: node.name)
    seeds = np.random.default_rng(seed).choice(_SEEDS, len(nodes), replace=False) + 1
    for node, own in zip(nodes, seeds, strict=True):
        node.attribute.append(onnx.helper.make_attribute("seed", float(own)))
    return model.SerializeToString()


def _unseeded(graph: "onnx.GraphProto") -> Iterator["onnx.NodeProto"]:
    for node in graph.node:
        if is_draw(node.op_type) and all(each.name != "seed" for each in node.attribute):
            yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _unseeded(attribute.g)
