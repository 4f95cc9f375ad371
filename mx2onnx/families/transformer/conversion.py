"""Converting a translation model: finding its files, and assembling its bundle."""

import re
from dataclasses import replace
from pathlib import Path

from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.errors import InputError, warn
from mx2onnx.families.base import Converted, Graph, Options
from mx2onnx.families.origin import zoo_origin
from mx2onnx.families.traced import traced_graphs
from mx2onnx.families.transformer import zoo
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.block_names import read_weights
from mx2onnx.families.transformer.checkpoint import Settings, read_settings
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.pieces import signatures
from mx2onnx.families.transformer.serving import require_fitting_vocabs
from mx2onnx.gluon import loader
from mx2onnx.settings import Claim, settle
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.heads import attentions_in, settle_heads
from mx2onnx.source.locate import PATTERNS, Checkpoint, files_in, only, vocab_files
from mx2onnx.source.vocab import read_vocab
from mx2onnx.translation.graphs.portable import decoder_graph, encoder_graph

_SOURCE_SIDE = re.compile(r"(?<![a-z])(src|source)(?![a-z])")
_TARGET_SIDE = re.compile(r"(?<![a-z])(tgt|trg|target)(?![a-z])")


def convert(model: Checkpoint | str, options: Options) -> Converted:
    options = (
        _from_zoo(options) if isinstance(model, str) else replace(options, params=model.params)
    )
    arrays = read_weights(options.params) if options.params else zoo.seeded_checkpoint(zoo.SETTINGS)
    told = {
        "heads": 1,  # Until the weights are known to fit.
        "scaled": options.scaled is not False,
        "token_dtype": options.token_dtype or "int64",
    }
    origin, named = str(options.params or zoo.NAME), isinstance(model, str)
    settings = read_settings(arrays, origin, told)
    options = options if isinstance(model, str) else _from_folder(model.folder, options)
    weights = settings.weights(arrays)
    attentions = attentions_in(weights.once_each(settings.shapes()))
    claims = Claim(options.heads, "given"), Claim(zoo.SETTINGS.heads if named else None, "zoo")
    heads = settle_heads(attentions, origin, *claims)
    settings = settings.model_copy(update={"heads": heads.value})
    texts = _text_files(settings, options)
    graphs: dict[str, Graph] = {}
    if loader.available("mxnet", "gluonnlp"):
        graphs = traced_graphs(GluonTransformer(settings), signatures(settings), weights)
    else:
        warn(
            "Writing the translator's two graphs only: the five pieces and verification "
            f"need {loader.INSTALL_HINT}."
        )
    network = Transformer(settings, arrays)
    graphs |= {ENCODER: Graph(encoder_graph(network)), DECODER: Graph(decoder_graph(network))}
    sources = {role: path for role in PATTERNS if (path := getattr(options, role))}
    languages = [
        settle(name, Claim(getattr(options, name), "given")) for name in ("src_lang", "tgt_lang")
    ]
    stated = [heads, *filter(None, languages)]
    return Converted(graphs, sources, settings.model_dump(), stated, texts)


def _from_zoo(options: Options) -> Options:
    # With a dataset named, the zoo's vocabulary serves the user's own weights too.
    options = replace(options, dataset=options.dataset or zoo.DATASET)
    origin = zoo_origin(zoo.NAME, options, zoo.DATASET, zoo)
    if options.bpe is None and not options.random_weights:
        warn(zoo.NO_CODES)
    return replace(options, params=origin.params, vocab=origin.vocab)


def _from_folder(folder: Path, options: Options) -> Options:
    """Fill in the files that lie beside the weights."""
    vocab, tgt_vocab = (options.vocab, None) if options.vocab else _find_vocabs(folder)
    if vocab is None:
        raise InputError(f"{folder} holds no vocabulary. Name the model's own with `vocab=`.")
    return replace(
        options,
        vocab=vocab,
        tgt_vocab=options.tgt_vocab or tgt_vocab,
        bpe=options.bpe or _find_bpe_codes(folder),
    )


def _find_vocabs(folder: Path) -> tuple[Path | None, Path | None]:
    """The source vocabulary in a folder, and the target one if it is separate."""
    found = vocab_files(folder)
    source = [path for path in found if _SOURCE_SIDE.search(path.name.lower())]
    target = [path for path in found if _TARGET_SIDE.search(path.name.lower())]
    if len(found) == 2 and len(source) == len(target) == 1 and source != target:
        return source[0], target[0]
    return only(found, "vocabularies", "Choose with `vocab=` and `tgt_vocab=`."), None


def _find_bpe_codes(folder: Path) -> Path | None:
    return only(files_in(folder, *PATTERNS["bpe"]), "BPE codes", "Choose with `bpe=`.")


def _text_files(settings: Settings, options: Options) -> dict[str, tuple[str, str]]:
    size = settings.encoder.vocab
    source = read_vocab(options.vocab) if options.vocab else zoo.made_up_vocab(size)
    target = read_vocab(options.tgt_vocab) if options.tgt_vocab else source
    origin = " and ".join(str(path) for path in (options.vocab, options.tgt_vocab) if path)
    require_fitting_vocabs(settings, source, target, origin)
    if options.tgt_vocab is None and not settings.share_embed:
        warn(
            "The source and target embeddings differ, but one vocabulary serves both. "
            "If the model had two, give the other with `tgt_vocab=`."
        )
    texts = {"vocab": ("source.vocab", source.to_json())}
    if target != source:
        texts["tgt_vocab"] = ("target.vocab", target.to_json())
    if options.bpe:
        texts["bpe"] = ("bpe.codes", read_bpe_codes(options.bpe))
    return texts
