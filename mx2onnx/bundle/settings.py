"""A setting is what changes an answer and no graph states. Each has a value and an origin."""

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from pydantic import BaseModel

from mx2onnx.errors import warn

# In the order in which they win. "zoo" is the toolkit's own recipe for such a model.
Origin: TypeAlias = Literal["given", "config", "weights", "vocabulary", "zoo"]


class Basis(BaseModel, frozen=True):
    """What a manifest keeps beside a setting's value."""

    origin: Origin
    detail: str = ""  # Such as the file that states it.

    def __str__(self) -> str:
        return f"{self.origin}: {self.detail}" if self.detail else self.origin


class Setting(Basis, frozen=True):
    """Something that changes answers, with where its value came from."""

    name: str  # That of `convert`'s argument, if there is one.
    value: Any

    def __str__(self) -> str:
        return f"{self.name}: {shown(self.value)} ({super().__str__()})"

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.value} | self.model_dump(mode="json")


class Claim(NamedTuple):
    """What one source says of a setting. The value is None if that source does not know."""

    value: Any
    origin: Origin
    detail: str = ""


def settle(name: str, *claims: Claim) -> Setting | None:
    """The first origin that knows wins, and the user is told of any that disagrees."""
    known = [claim for claim in claims if claim.value is not None]
    if not known:
        return None
    winner, *others = sorted(known, key=lambda claim: get_args(Origin).index(claim.origin))
    details = [winner.detail]
    for other in others:
        source = other.detail if other.origin == "config" else f"the {other.origin}"
        if other.value == winner.value:
            details.append(f"confirmed by {source}")
            continue
        details.append(f"CONTRADICTED by {source}: {shown(other.value)}")
        warn(
            f"Taking {name} = {shown(winner.value)} ({winner.detail or winner.origin}), which "
            f"contradicts {source}: {shown(other.value)}. A wrong value still runs and verifies."
        )
    detail = "; ".join(filter(None, details))
    return Setting(name=name, value=winner.value, origin=winner.origin, detail=detail)


def shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return f"{value:g}" if isinstance(value, float) else str(value) or "none"
