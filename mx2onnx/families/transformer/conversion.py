"""Converting a translation model: from its files to its settings, and then its graphs."""

from collections.abc import Mapping

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.errors import all_at_once, warn
from mx2onnx.families.base import Converted, Graph, Options
from mx2onnx.families.gluonnlp_files import zoo_files
from mx2onnx.families.traced import traced_graphs
from mx2onnx.families.transformer import files, zoo
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.block_names import read_weights
from mx2onnx.families.transformer.checkpoint import Settings, read_settings
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.pieces import signatures
from mx2onnx.families.transformer.settle_settings import SettingSources, training_log
from mx2onnx.gluon import loader
from mx2onnx.source.locate import PATTERNS, Checkpoint
from mx2onnx.translation.graphs.portable import decoder_graph, encoder_graph


def convert(model: Checkpoint | str, asked: Options) -> Converted:
    named = isinstance(model, str)
    options = _from_zoo(asked) if isinstance(model, str) else asked.replace(params=model.params)
    arrays = read_weights(options.params) if options.params else zoo.seeded_checkpoint(zoo.SETTINGS)
    known = {"heads": 1, "token_dtype": options.token_dtype or "int64"}  # No shape has the heads.
    sizes = read_settings(arrays, str(options.params or zoo.NAME), known)
    beside = model.folder if isinstance(model, Checkpoint) else None
    log = training_log(sizes, options, beside or (asked.params and asked.params.parent))
    options = options.replace(log=log.path if log else None)
    sources = SettingSources(sizes, arrays, options, log, named=named)
    (options, (source, target)), heads, _ = all_at_once(
        lambda: files.find_and_read(sizes, options, beside),
        sources.heads,
        sources.require_source_of_scaling,
    )
    stated = sources.settings(heads, source, target)
    settings = Settings.model_validate(dict(sizes) | {each.name: each.value for each in stated})
    texts = files.text_files(source, target, options.bpe)
    codes = files.codes_setting(texts, source, options.bpe, given=asked.bpe is not None)
    return Converted(
        _graphs(settings, arrays),
        {role: path for role in PATTERNS if (path := getattr(options, role))},
        settings.model_dump(),
        [*stated, codes],
        texts,
    )


def _from_zoo(options: Options) -> Options:
    # With a dataset named, the zoo's vocabulary serves the user's own weights too.
    options = options.replace(dataset=options.dataset or zoo.DATASET)
    origin = zoo_files(zoo.NAME, options, zoo.DATASET, zoo)
    return options.replace(params=origin.params, vocab=origin.vocab)


def _graphs(settings: Settings, arrays: Mapping[str, Array]) -> dict[str, Graph]:
    graphs: dict[str, Graph] = {}
    if loader.available("mxnet", "gluonnlp"):
        weights = settings.weights(arrays)
        graphs = traced_graphs(GluonTransformer(settings), signatures(settings), weights)
    else:
        warn(
            "Writing the translator's two graphs only: the five pieces and verification "
            f"need {loader.INSTALL_HINT}."
        )
    network = Transformer(settings, arrays)
    return graphs | {ENCODER: Graph(encoder_graph(network)), DECODER: Graph(decoder_graph(network))}
