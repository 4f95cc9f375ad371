"""The names and shapes of what a decoder keeps from step to step."""

from typing import NamedTuple

ROLES = ("key", "value")
NEXT = "next_"  # Before the name of a step's input, it names the output that replaces it.


class Cache(NamedTuple):
    """The keys and values that the decoder keeps."""

    layers: int
    heads: int
    width: int
    recurrent: bool = False  # Whether each layer keeps one state of the past instead.

    def names(self, kind: str) -> list[str]:
        """The graph's input or output names. `kind` is "memory", "past" or "present"."""
        roles = ("state",) if self.recurrent and kind != "memory" else ROLES
        return [f"{kind}_{role}.{index}" for index in range(self.layers) for role in roles]

    def shape(self, rows: str, length: str) -> list[int | str]:
        return [rows, self.heads, length, self.width // self.heads]

    def past_shape(self, rows: str, length: str) -> list[int | str]:
        return [rows, self.width] if self.recurrent else self.shape(rows, length)
