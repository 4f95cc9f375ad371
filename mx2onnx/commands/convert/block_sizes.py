"""Finding which sizes of a plain block are free, by recording it at others."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import Give, InputError, argument, warn
from mx2onnx.gluon.recording.recorder import BlockError, Recorder, Recording
from mx2onnx.gluon.recording.source_lines import Line
from mx2onnx.gluon.recording.tape import Condition
from mx2onnx.parity.inputs.sizes import Sizes, choose_sizes, shapes_at

_MOST_ATTEMPTS = 150  # To find sizes at which the block runs at all.
_SMALL_IMAGE = (16, 32)
_LARGE = 64  # A size above this is halved for a trial, and not doubled.
_STRIDES = (2, 3, 4, 8, 16, 32, 64)


@dataclass
class Freedom:
    """How far one free size can move."""

    sizes: list[int] = field(default_factory=list)  # Others, at which the recording is the same.
    fixed_by: Line | None = None
    decisions: dict[Condition, None] = field(default_factory=dict)  # Comparisons of it.


class BlockSizes:
    """`specs` has a word for each size that may be free."""

    def __init__(self, recorder: Recorder, specs: Sequence[TensorSpec]) -> None:
        self._recorder, self.specs = recorder, list(specs)
        self.sizes: Sizes = {}  # At which the graph is recorded.
        self.others: dict[str, list[int]] = {}  # For each size that is free.

    def ones(self, sizes: Sizes) -> dict[str, Array]:
        """They are valid as ids, lengths and masks alike."""
        shapes = shapes_at(self.specs, sizes)
        return {spec.name: np.ones(shapes[spec.name], spec.dtype) for spec in self.specs}

    def record(self, sizes: Sizes) -> Recording:
        return self._recorder.record(self.ones(sizes))

    def settle(self, unnamed: Sequence[str]) -> Recording:
        """Fix the sizes that cannot be free, and record. The user has not named the `unnamed`."""
        self._join(unnamed)
        # A size of 1 hides whether an axis is broadcast, and turns a slice into a view.
        for word in [word for word, size in self.sizes.items() if size == 1]:
            with suppress(BlockError):
                if not self.record(self.sizes).other_condition(self.record(self.sizes | {word: 2})):
                    self.sizes[word] = 2
        base = self.record(self.sizes)
        decisions: dict[Condition, None] = {}
        for word, size in self.sizes.items():
            freedom = self._freedom(base, [word])
            if freedom.sizes:
                self.others[word] = freedom.sizes
                decisions |= freedom.decisions
            elif line := freedom.fixed_by:
                warn(
                    f"{self._describe(word, unnamed)} cannot be free: {line.quoted()} fixes it "
                    f"at {size}. For another size, give its number in {argument('inputs')}."
                )
            elif word not in unnamed:
                warn(f"{word} cannot be free: the block ran at no other size than {size}.")
        for line in dict.fromkeys(condition.line for condition in decisions):
            if not line.code.startswith("assert"):
                warn(
                    f"Only some sizes will run: {line.quoted()} decides on one. The graph fails "
                    "at any size for which that line would decide otherwise."
                )
        fixed = {word: size for word, size in self.sizes.items() if word not in self.others}
        self._replace(fixed)
        self._replace(self._names_for([word for word in unnamed if word in self.others]))
        return base

    def is_same(self, base: Recording, sizes: Sizes) -> Recording | None:
        with suppress(BlockError):
            return other if base.is_same(other := self.record(sizes)) else None
        return None

    def sizes_that_run(self, call: Callable[[dict[str, Array]], object]) -> Sizes:
        errors: list[BlockError] = []
        found: list[Sizes] = []

        def accepts(sizes: Sizes) -> bool:
            if not found and len(errors) < _MOST_ATTEMPTS:
                try:
                    call(self.ones(sizes))
                    found.append(sizes)
                except BlockError as error:
                    errors.append(error)
            return bool(found) or len(errors) >= (_MOST_ATTEMPTS if sizes else 1)

        # Small images first: their outputs are kept, and a plain block often sums over all pixels.
        images = (spec.shape[-2:] for spec in self.specs if len(spec.shape) > 3)
        small = {str(w): n for sides in images for w, n in zip(sides, _SMALL_IMAGE, strict=True)}
        choose_sizes(self.specs, small, accepts)
        if not found:
            cause = errors[0] if errors else "they are too large to generate"
            raise InputError(
                f"the block does not run on inputs of these shapes and types: {cause}. Give one "
                f"{argument('inputs')} for each argument of `forward`, in order, with a number "
                "for each size that is not free.",
                Give("inputs"),
            )
        return dict(found[0])

    def _freedom(self, base: Recording, words: Sequence[str]) -> Freedom:
        """Move these sizes, which are equal, together."""
        size, freedom = self.sizes[words[0]], Freedom()
        far = size // 2 if size > _LARGE else 2 * size
        near = [each for each in (size + 1, far + 1, far, size - 1) if each > 1]
        for other in dict.fromkeys([*near, *(size + stride for stride in _STRIDES)]):
            if len(freedom.sizes) > 1 and other not in near:
                break
            try:
                recording = self.record(self.sizes | dict.fromkeys(words, other))
            except BlockError:
                continue
            if not base.is_same(recording):
                return Freedom(fixed_by=base.other_line(recording))
            freedom.sizes.append(other)
            pairs = zip(base.conditions, recording.conditions, strict=True)
            moved = (a for a, b in pairs if a.values != b.values and not a.is_implied)
            freedom.decisions |= dict.fromkeys(c for c in moved if " == " not in c.formula)
        return freedom

    def _join(self, unnamed: Sequence[str]) -> None:
        """Give one word to the equal sizes that can only move together."""
        if len({self.sizes[word] for word in unnamed}) == len(unnamed):
            return
        base = self.record(self.sizes)

        def runs(words: Sequence[str]) -> bool:
            return self._freedom(base, words) != Freedom()

        for size in {self.sizes[word] for word in unnamed}:
            equal = [word for word in unnamed if self.sizes.get(word) == size]
            # Any size runs beside a 1, by broadcasting.
            rest = [word for word in equal if size == 1 or not equal[1:] or not runs([word])]
            for group in self._groups(rest):
                if group[1:] and set(group) <= set(rest) and runs(group):
                    rest = [word for word in rest if word not in group]
                    self._replace(dict.fromkeys(group[1:], group[0]))

    def _groups(self, words: Sequence[str]) -> Iterator[list[str]]:
        """Those on one axis, then all, then ever fewer."""
        for axis in sorted({self._place(word)[1] for word in words}):
            yield [word for word in words if word in self.sizes and self._place(word)[1] == axis]
        counts = range(len(words), 1, -1)
        subsets = (list(each) for n in counts for each in itertools.combinations(words, n))
        yield from itertools.islice(subsets, 16)

    def _place(self, word: str) -> tuple[TensorSpec, int]:
        spec = next(spec for spec in self.specs if word in spec.shape)
        return spec, spec.shape.index(word)

    def _describe(self, word: str, unnamed: Iterable[str]) -> str:
        spec, axis = self._place(word)
        return f"Axis {axis} of {spec.name}" if word in unnamed else word

    def _names_for(self, words: Sequence[str]) -> dict[str, str]:
        names: dict[str, str] = {}
        for word in words:
            wanted = name = f"size{axis}" if (axis := self._place(word)[1]) else "batch"
            numbers = itertools.count(2)
            while name in self.sizes or name in names.values():
                name = f"{wanted}_{next(numbers)}"
            names[word] = name
        return names

    def _replace(self, words: Mapping[str, int | str]) -> None:
        for spec in self.specs:
            spec.shape = [words.get(str(dim), dim) for dim in spec.shape]
        for word, new in words.items():
            size, others = self.sizes.pop(word), self.others.pop(word, None)
            if isinstance(new, str):
                self.sizes[new] = size
                self.others |= {new: others} if others else {}
