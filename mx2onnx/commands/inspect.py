"""`inspect`: what a bundle or a checkpoint holds."""

from collections.abc import Sequence

from mx2onnx.bundle import MANIFEST, Bundle, Manifest, PathArg, is_bundle
from mx2onnx.bundle.verdict import Verdict, last_verdict
from mx2onnx.commands.convert.options import options_from
from mx2onnx.errors import InputError, argument
from mx2onnx.families.catalog import family_taking, find_checkpoint
from mx2onnx.families.description import Description
from mx2onnx.files.paths import user_path
from mx2onnx.source.archives import Archives
from mx2onnx.source.locate import PATTERNS
from mx2onnx.source.params import read_params


class BundleDescription(Manifest):
    """A bundle's manifest, and how its last verification ended."""

    verdict: Verdict | None = None


def inspect(
    path: PathArg | Bundle,
    *,
    params: PathArg | None = None,
    inputs: Sequence[str] = (),
    cut_at: Sequence[str] = (),
) -> BundleDescription | Description:
    """A bundle's manifest with its last verdict, or a description of an unconverted checkpoint.

    The keywords are for a checkpoint, and mean what they do in `convert`.
    """
    path = path.folder if isinstance(path, Bundle) else user_path(path)
    # Other tools put a manifest.json beside a checkpoint, and ours may be damaged.
    if is_bundle(path) or ((path / MANIFEST).is_file() and any(path.glob("*.onnx"))):
        if params or inputs or cut_at:
            raise InputError(
                f"{argument('params')}, {argument('inputs')} and {argument('cut_at')} are for a "
                f"checkpoint, not for {path}."
            )
        bundle = Bundle.open(path)
        return BundleDescription(**dict(bundle.manifest), verdict=last_verdict(bundle))
    options = options_from({"inputs": inputs, "cut_at": cut_at})
    with Archives().in_use() as archives:
        weights = archives.file(user_path(params), *PATTERNS["params"]) if params else None
        checkpoint = find_checkpoint(path, weights, archives)
        family = family_taking(checkpoint)
        found = family.describe(checkpoint, options) if family else None
        if found is None:
            arrays = read_params(checkpoint.params) if checkpoint.params else {}
            found = Description.of(checkpoint, arrays)
    found.symbol = found.symbol and archives.original(found.symbol)
    found.params = found.params and archives.original(found.params)
    return found
