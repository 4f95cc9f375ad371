"""Running a family's reference in a child process, so that a crash of MXNet can be survived."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.gluon.child import Hosted
from mx2onnx.gluon.internals import Internals
from mx2onnx.parity.reference import Reference, Sample, TextAnswer, family_of
from mx2onnx.source.symbol import parse_symbol
from mx2onnx.source.symbol_json import symbol_json


def open_reference(bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
    family = family_of(bundle)
    if family.hosts_mxnet:
        return family.reference(bundle, sources)
    return _ChildReference(Hosted(_ReferenceServer, bundle, dict(sources)))


class _ReferenceServer:
    """Lives in the child process, and answers the calls of `_ChildReference`."""

    def __init__(self, bundle: Bundle, sources: Mapping[str, Path]) -> None:
        self._reference = family_of(bundle).reference(bundle, sources)
        self._internals = functools.cache(self._reference.internals)
        self._samples: Iterator[Sample] = iter(())
        self._next: tuple[str, int] | None = None

    def precision(self) -> str | None:
        return self._reference.precision

    def reference(self, method: str, *arguments: object) -> object:
        return getattr(self._reference, method)(*arguments)

    def sample(self, piece: str, number: int) -> Sample | None:
        """Samples are asked for by number, so that a restarted child can continue after a crash."""
        if self._next != (piece, number):
            self._samples = itertools.islice(self._reference.samples(piece), number, None)
        self._next = piece, number + 1
        return next(self._samples, None)

    def symbol(self, piece: str) -> str:
        return symbol_json(self._internals(piece).symbol)

    def runner(self, piece: str, method: str, *arguments: object) -> object:
        return self._internals(piece).call(method, *arguments)


class _ChildReference(Reference):
    def __init__(self, child: Hosted) -> None:
        self._child, self.precision = child, child.call("precision")

    def version(self) -> str:
        return str(self._call("version"))

    def close(self) -> None:
        self._child.close()

    def notes(self) -> list[str]:
        return list(self._call("notes"))

    def samples(self, piece: str) -> Iterator[Sample]:
        for number in itertools.count():
            if (sample := self._child.call("sample", piece, number)) is None:
                return
            yield sample

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array | None]:
        return list(self._call("run", piece, dict(inputs)))

    def internals(self, piece: str) -> Internals:
        symbol = parse_symbol(json.loads(self._child.call("symbol", piece)))
        return Internals(symbol, functools.partial(self._child.call, "runner", piece))

    def read_text(self, lines: Sequence[str]) -> list[TextAnswer] | None:
        answers: list[TextAnswer] | None = self._call("read_text", list(lines))
        return answers

    def weight(self, name: str) -> Array | None:
        weight: Array | None = self._call("weight", name)
        return weight

    def _call(self, method: str, *arguments: object) -> Any:
        return self._child.call("reference", method, *arguments)
