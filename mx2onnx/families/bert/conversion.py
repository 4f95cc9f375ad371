"""Converting BERT: from a checkpoint or a zoo name to a bundle."""

from mx2onnx.arrays import Array
from mx2onnx.bundle.settings import Claim, Setting
from mx2onnx.errors import all_at_once, call
from mx2onnx.families.base import Converted, Options
from mx2onnx.families.bert import zoo
from mx2onnx.families.bert.block_names import naming
from mx2onnx.families.bert.checkpoint import Settings, read_settings
from mx2onnx.families.bert.logs import training_log
from mx2onnx.families.bert.network import Network
from mx2onnx.families.bert.pieces import signatures
from mx2onnx.families.bert.settle_settings import SettingSources
from mx2onnx.families.bert.vocabulary import is_wordpiece, lowercase_claim, made_up_vocab
from mx2onnx.families.gluonnlp_files import checkpoint_files, vocab_texts, zoo_files
from mx2onnx.families.traced import traced_graphs
from mx2onnx.source.block_names import read_by_path
from mx2onnx.source.heads import attentions_in, settle_heads, shown_heads
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.vocab import read_vocab
from mx2onnx.source.weights import GluonWeights


def convert(model: Checkpoint | str, options: Options) -> Converted:
    known = {"token_dtype": options.token_dtype or "int64"}
    zoo_name, named = None, None
    if isinstance(model, str):
        zoo_name, origin = model, zoo_files(model, options, zoo.MODELS[model].dataset)
        named = zoo.zoo_settings(model, origin.seeded_vocab_size(zoo.MODELS[model].vocab), known)
    else:
        origin = checkpoint_files(model, options)
    if origin.params is None:
        assert named is not None
        settings, arrays = named, zoo.seeded_checkpoint(named)
    else:
        arrays = read_by_path(origin.params, naming)
        settings = read_settings(arrays, str(origin.params), known | {"heads": 1})
    log = training_log(options.log, origin.params, settings)
    sources, name = SettingSources(settings, options, log), str(origin.params or model)
    claims = Claim(options.heads, "given"), sources.logged_heads()
    heads, labels, vocab_path, length = all_at_once(
        lambda: _heads(arrays, settings, name, zoo_name, *claims),
        sources.labels,
        lambda: origin.find_vocab(settings.vocab),
        sources.max_length,
    )
    stated = [heads, *sources.network(zoo_name)]
    if labels:
        stated.append(labels)
    settings = settings.model_copy(update={each.name: each.value for each in stated})

    vocab = read_vocab(vocab_path) if vocab_path else None
    if vocab is None and origin.params is None and not name.startswith("roberta"):
        vocab = made_up_vocab(settings.vocab)
    wordpieces = vocab if vocab is not None and is_wordpiece(vocab) else None
    spelling = sources.spelling(lowercase_claim(wordpieces, origin.dataset))
    if wordpieces is not None:
        casing = "uncased" if spelling[0].value else "cased"
        settings = settings.model_copy(update={"wordpiece": casing})
    stated += [*spelling, length] if length else spelling
    unknown = ["max_length"]  # These stay None unless they are stated.
    if settings.task == "span":
        stated += sources.answering(length)
        unknown.append("squad_version")

    files = {"labels": options.labels, "log": log.path if log else None}
    return Converted(
        traced_graphs(Network(settings), signatures(settings), GluonWeights(arrays, settings.tied)),
        origin.sources(vocab_path) | {role: path for role, path in files.items() if path},
        settings.model_dump() | dict.fromkeys(unknown),
        stated,
        vocab_texts(vocab),
    )


def _heads(
    arrays: dict[str, Array], settings: Settings, name: str, zoo_name: str | None, *claims: Claim
) -> Setting:
    advice = f"Or name its model in the zoo: {call('convert', 'bert_12_768_12', params=name)}."
    if zoo_name:
        named = zoo.zoo_settings(zoo_name, settings.vocab, {})
        advice = f"It has the width {settings.width}, not the {named.width} of {zoo_name}."
        if named.width == settings.width:
            claims += (Claim(named.heads, "zoo", zoo_name),)
    attentions = attentions_in(arrays)
    shown = Claim(shown_heads(attentions), "weights")
    return settle_heads(attentions, name, *claims, shown, advice=advice)
