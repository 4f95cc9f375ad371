"""Loading the family that a manifest names.

The layers below `families` reach one only through here, and each declares what it needs of it.
"""

import importlib.metadata
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.bundle import Bundle
from mx2onnx.errors import MissingDependencyError

ENTRY_POINTS = "mx2onnx.families"
_BUILT_IN = Path(__file__).parent.parent / "families"


def family_homes() -> dict[str, str]:
    """Where each family is, by name. Installed ones come first, so they get first pick."""
    return _installed() | _built_in()


def find_family(bundle: Bundle) -> Any:
    """None if it is not installed. The graphs run without it."""
    name = bundle.manifest.family
    home = _built_in().get(name) or _installed().get(name)  # Listing what is installed is slow.
    return pkgutil.resolve_name(home) if home else None


def load_family(bundle: Bundle) -> Any:
    if (family := find_family(bundle)) is None:
        raise MissingDependencyError(
            f"this release has no model family {bundle.manifest.family!r}. Upgrade mx2onnx, or "
            "install the package that adds that family."
        )
    return family


def example_sizes(bundle: Bundle) -> Mapping[str, int]:
    """Free sizes at which the model is known to run."""
    family = find_family(bundle)
    return family.example_sizes(bundle) if family else {}


def _built_in() -> dict[str, str]:
    names = (found.name for found in pkgutil.iter_modules([str(_BUILT_IN)]) if found.ispkg)
    return {name: f"mx2onnx.families.{name}.family:FAMILY" for name in names}


def _installed() -> dict[str, str]:
    return {each.name: each.value for each in importlib.metadata.entry_points(group=ENTRY_POINTS)}
