"""Converting a checkpoint: a symbol file, and weights if it has any."""

from dataclasses import dataclass, replace

import numpy as np

from mx2onnx.bundle.settings import Setting
from mx2onnx.errors import first_few, plural, warn
from mx2onnx.families.base import Converted, Options
from mx2onnx.families.symbol.assembly import Network, assemble
from mx2onnx.families.symbol.gluonts import Predictor, read_predictor
from mx2onnx.families.symbol.interface import weight_shapes
from mx2onnx.families.symbol.outputs import cut, output_names
from mx2onnx.families.symbol.photos import add_photo_settings
from mx2onnx.families.symbol.settings import Settings
from mx2onnx.families.symbol.training_heads import require_prediction, training_heads, without
from mx2onnx.families.symbol.variables import check_names, read_variables
from mx2onnx.parity import block_outputs
from mx2onnx.source.input_specs import InputSpec, parse_inputs
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.matching import match_weights
from mx2onnx.source.params import read_params
from mx2onnx.source.symbol import read_symbol


@dataclass(frozen=True)
class Reading:
    checkpoint: Checkpoint
    network: Network  # The part to convert.
    given: list[InputSpec]  # What is known of its inputs.
    unused: list[str]  # Weights.
    settings: Settings  # How it differs from the files.
    texts: dict[str, tuple[str, str]]
    stated: list[Setting]


def convert(model: Checkpoint, options: Options) -> Converted:
    read = read_checkpoint(model, options)
    symbol = read.network.symbol
    if not options.cut_at:  # First, since the cut may remove whatever else would be refused.
        require_prediction(symbol, read.network.symbol_origin)
    assembled = assemble(read.network, read.given, output_names(symbol))
    if read.unused:
        count = plural(len(read.unused), "weight")
        warn(f"Leaving out {count} that the symbol does not use: {first_few(read.unused)}")
    settings = read.settings
    settings.precision, settings.examples = (
        assembled.precision,
        {**assembled.examples, **options.recorded_at},
    )
    files = {
        "symbol": read.checkpoint.symbol,
        "params": read.checkpoint.params,
        block_outputs.ROLE: options.block_outputs,
    }
    converted = Converted(
        {"model": assembled.graph},
        {role: path for role, path in files.items() if path is not None},
        settings.model_dump(exclude_defaults=True),
        stated=read.stated,
        texts=read.texts,
    )
    add_photo_settings(converted, options, model.name)
    return converted


def read_checkpoint(checkpoint: Checkpoint, options: Options) -> Reading:
    predictor = read_predictor(checkpoint) if checkpoint.claimed else None
    checkpoint = predictor.checkpoint if predictor else checkpoint
    assert checkpoint.symbol is not None
    given = parse_inputs(options.inputs) + [
        InputSpec(
            example.name,
            np.dtype(example.dtype),
            [None] * len(example.shape),
            [size for size in example.shape if isinstance(size, int)],
        )
        for example in options.examples
    ]
    whole, origin = read_symbol(checkpoint.symbol), checkpoint.symbol.name
    settings = Settings(cut_at=list(options.cut_at))
    named = [spec.name for spec in given]
    # Whoever names the symbol's own inputs keeps those names.
    if predictor and predictor.inputs.keys().isdisjoint(named):
        settings.input_names = {name: spec.name for name, spec in predictor.inputs.items()}
        settings.name_inputs(whole)
        given = _predictor_inputs(predictor, given)
    variables = {node.name for node in whole.variables()}
    weights = read_params(checkpoint.params) if checkpoint.params else {}
    if checkpoint.params and weights and variables.isdisjoint(weights):
        shapes = weight_shapes(whole, named)
        settings.stored_as = match_weights(shapes, weights, checkpoint.params.name)
        for name, stored in list(settings.stored_as.items())[:1]:
            warn(f"Matching the weights under other names, such as {stored} for {name}.")
        weights = settings.renamed(weights)
    settings.dropped = [] if options.cut_at else training_heads(whole, origin)
    symbol = without(cut(whole, options.cut_at), settings.dropped)
    check_names(whole, symbol, named)
    read = {node.name for node in read_variables(symbol)}
    return Reading(
        checkpoint,
        Network(
            symbol,
            weights,
            origin,
            checkpoint.params.name if checkpoint.params else None,
            options.block_outputs is not None,
        ),
        [spec for spec in given if spec.name in read],
        sorted(weights.keys() - variables),
        settings,
        predictor.texts if predictor else {},
        predictor.stated if predictor else [],
    )


def _predictor_inputs(predictor: Predictor, given: list[InputSpec]) -> list[InputSpec]:
    """The predictor's inputs, overridden by what the user says of them."""
    specs = {spec.name: spec for spec in predictor.inputs.values()}
    for spec in given:
        said = spec.dims is not None or spec.name not in specs
        specs[spec.name] = spec if said else replace(specs[spec.name], dtype=spec.dtype)
    return list(specs.values())
