from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mx2onnx
from mx2onnx.cli.options import CutAt, Inputs, Params, Plugins
from mx2onnx.cli.output import say, to_json
from mx2onnx.cli.verify import show_settings
from mx2onnx.errors import first_few, listing, plural

if TYPE_CHECKING:
    from mx2onnx.bundle import Piece
    from mx2onnx.commands.inspect import BundleDescription
    from mx2onnx.families.description import Description


def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A bundle or an MXNet checkpoint.")],
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    params: Params = None,
    inputs: Inputs = None,
    cut_at: CutAt = None,
    plugins: Plugins = None,
) -> None:
    """Describe a bundle, or a checkpoint without converting it.

    \b
    Examples:
      mx2onnx inspect my-model-onnx
      mx2onnx inspect resnet-symbol.json
    """
    from mx2onnx.families.description import Description

    found = mx2onnx.inspect(path, params=params, inputs=inputs or (), cut_at=cut_at or ())
    if json:
        say(to_json(found.model_dump(mode="json")))
    elif isinstance(found, Description):
        _show_checkpoint(found)
    else:
        _show_bundle(found)


def _show_checkpoint(model: "Description") -> None:
    from mx2onnx.ops.translate import untranslatable_rows

    def section(title: str, lines: list[str]) -> None:
        if lines:
            say(f"\n{title}{listing(lines).rstrip()}")

    say(f"{model.name}: an MXNet checkpoint")
    say(f"  symbol from {model.symbol or 'nowhere: these are weights without a graph'}")
    say(f"  params from {model.params or 'nowhere: name them with --params'}")
    if model.algorithm:
        say(f"This is {model.algorithm}")
    section("Inputs", list(map(str, model.inputs)))
    if any(spec.shape is None for spec in model.inputs):
        say(f"To convert, put the sizes in place of DIMS: {model.input_line}")
    section("Labels, which inference does not need", model.labels)
    section("Outputs", model.outputs)
    arrays, values = plural(len(model.parameters), "array"), plural(model.parameter_count, "value")
    section(f"Parameters: {arrays}, {values}", list(map(str, model.parameters)))
    section("Parameters that the symbol does not use", model.unused_parameters)
    section("Parameters that do not fit", model.weight_problems)
    if model.operators:
        counts = [f"{count:6,} {operator}" for operator, count in model.operators.items()]
        say(f"\nOperators{listing(counts, len(counts))}")
        if rows := untranslatable_rows(model.untranslatable):
            say(f"No translation{listing(rows, len(rows)).rstrip()}")
        else:
            say("Every operator has a translation.")


def _show_bundle(manifest: "BundleDescription") -> None:
    say(f"{manifest.name}: a {manifest.family} bundle of format version {manifest.format_version}")
    if manifest.caveat:
        say(manifest.caveat)
    if manifest.languages and not manifest.origins:
        say(f"  languages: {manifest.languages.source} to {manifest.languages.target}")
    for key, value in manifest.settings.items():
        shown = (
            ", ".join(f"{k} {v}" for k, v in value.items()) if isinstance(value, dict) else value
        )
        if key not in manifest.origins:
            say(f"  {key}: {shown}")
    for role, source in manifest.sources.items():
        say(f"  {role} from {source.path}")
    show_settings(manifest.settings_in_words())
    if (last := manifest.verdict) is None:
        say("Last verdict: none. Run `mx2onnx verify`.")
    elif last.changed:
        say(f"Last verdict: out of date, since {first_few(last.changed)} changed after it.")
    else:
        when = f"{last.time:%Y-%m-%d %H:%M} UTC, compared with {last.reference}"
        say(f"Last verdict: {last.verdict.upper()}, on {when}")
        if last.reason:
            say(f"  {last.reason}")
    for piece in manifest.pieces.values():
        say(f"\n{piece.file}")
        show_signature(piece)


def show_signature(piece: "Piece") -> None:
    for direction, specs in (("in ", piece.inputs), ("out", piece.outputs)):
        for spec in specs:
            say(f"  {direction} {spec}")
    if piece.mxnet_order is not None and len(piece.inputs) > 1:
        order = ", ".join(piece.mxnet_order)
        say(f"  MXNet's order is ({order}): the permutation {piece.permutation}")
