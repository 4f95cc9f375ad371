"""Counting what a vocabulary lacks, for one warning about a whole text."""

from mx2onnx.errors import first_few, plural, warn


class UnknownTokens:
    def __init__(self, text: str = "the text") -> None:
        self._text = text
        self._count = 0
        self._first_lines: list[str] = []

    def add(self, line: int, count: int) -> None:
        self._count += count
        if count and len(self._first_lines) < 4 and str(line) not in self._first_lines:
            self._first_lines.append(str(line))

    def warn(self) -> None:
        if self._count:
            lines = "lines" if len(self._first_lines) > 1 else "line"
            warn(
                f"The vocabulary lacks {plural(self._count, 'token')} of {self._text} "
                f"({lines} {first_few(self._first_lines)}). "
                "The model sees its unknown token in their place."
            )
