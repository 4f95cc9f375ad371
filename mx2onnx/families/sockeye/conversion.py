"""Converting a model's folder. It takes neither MXNet nor Sockeye."""

from pathlib import Path

from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.bundle.settings import Setting
from mx2onnx.errors import warn
from mx2onnx.families.base import Converted, Graph, Options
from mx2onnx.families.sockeye import folder
from mx2onnx.families.sockeye.architecture import Sockeye
from mx2onnx.families.sockeye.config import read_config, read_version
from mx2onnx.families.sockeye.pieces import piece_graphs
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.families.sockeye.translation_model import vocab_sizes
from mx2onnx.families.sockeye.weights import bundle_weights
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.params import read_params
from mx2onnx.translation.graphs.portable import decoder_graph, encoder_graph


def convert(checkpoint: Checkpoint, options: Options) -> Converted:
    home = checkpoint.folder
    config = folder.required(home, folder.CONFIG, "the model's settings")
    version = read_version(folder.required(home, folder.VERSION, "the version of Sockeye"))
    settings = read_config(config, version)
    texts = _vocabularies(home, settings)
    if options.bpe:
        texts["bpe"] = ("bpe.codes", read_bpe_codes(options.bpe))
    params = checkpoint.params or folder.best_params(home)
    arrays = read_params(params)
    network = Sockeye(settings, bundle_weights(settings, arrays, str(params)))
    if any(array.dtype == "float16" for array in arrays.values()):
        warn("The float16 weights become float32, so results are those of Sockeye in float32.")
    graphs = piece_graphs(network)
    graphs |= {ENCODER: encoder_graph(network), DECODER: decoder_graph(network)}
    sources = {"params": params, "config": config} | ({"bpe": options.bpe} if options.bpe else {})
    return Converted(
        {name: Graph(graph) for name, graph in graphs.items()},
        sources,
        settings.model_dump(),
        _stated(settings, options.bpe),
        texts,
    )


def _stated(settings: Settings, bpe: Path | None) -> list[Setting]:
    """The config states everything. These are the values that no shape would contradict."""
    stacks = settings.stacks.values()
    values = {
        "heads": [stack.attention_heads for stack in stacks],
        "activation": [stack.act_type for stack in stacks],
        "positions": [stack.positional_embedding_type for stack in stacks],
        "longest_source": settings.longest_source,
        "length_ratio": settings.length_ratio,
    }
    stated = [Setting(name=name, value=value, origin="config") for name, value in values.items()]
    return [*stated, Setting(name="bpe", value=bpe.name, origin="given")] if bpe else stated


def _vocabularies(home: Path, settings: Settings) -> dict[str, tuple[str, str]]:
    numbers = range(1, settings.config_data.num_source_factors)
    files = [  # In Sockeye's folder, in words, and in the bundle.
        ("vocab.src.0.json", "the source vocabulary", "source.vocab"),
        ("vocab.trg.0.json", "the target vocabulary", "target.vocab"),
        *((f"vocab.src.{n}.json", f"factor {n}'s vocabulary", f"factor{n}.vocab") for n in numbers),
    ]
    return {
        role: (stored, folder.read_vocab(folder.required(home, name, content), size).to_json())
        for (role, size), (name, content, stored) in zip(
            vocab_sizes(settings).items(), files, strict=True
        )
    }
