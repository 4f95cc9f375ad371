"""What a stock translator needs beyond its network: one vocabulary, a search and a tokeniser."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.commands.export.tokenizer_check import measure
from mx2onnx.errors import InputError
from mx2onnx.families import stock
from mx2onnx.source.vocab import Vocab
from mx2onnx.source.weights import same
from mx2onnx.text import tokenizer_json
from mx2onnx.text.portable_codec import codec_document
from mx2onnx.translation.graphs.search import step_limits
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.portable import PortableEngine
from mx2onnx.translation.rules import CompleteOptions, SearchOptions

_BARRED = -1e4  # The bias of a token that the model cannot write. It fits float16.
_LEAST_POSITIONS = 1024  # Callers may raise the length limit, and transformers does not clip.
_TYPICAL_LENGTH = 15  # In tokens. The two kinds of length penalty are made to rise alike there.
_PROBE_LENGTHS, _PROBE_STEPS = (9, 2, 64), 12


def complete_translator(
    model: stock.StockModel,
    translator: TranslationModel,
    search: Mapping[str, Any],
    lines: Sequence[str],
) -> str | None:
    """Returns the problem, if the tokeniser disagrees with the bundle's."""
    options = translator.rules.complete(SearchOptions.given(**search))
    source, target = translator.source_vocab, translator.target_vocab
    problem = _add_tokenizer(model, translator, vocab := _merged(source, target), lines)
    if model.tokenizer:
        source_rows = _source_rows(source, vocab, tokenizer_json.size(model.tokenizer))
    else:  # Each side keeps its own ids.
        source_rows = np.arange(max(len(source), len(target))).clip(max=len(source) - 1)
    _share_vocabulary(model, source_rows, target)

    steps = max(step_limits(translator, options))
    _extend_positions(model, max(steps + 1, translator.longest_source, _LEAST_POSITIONS))
    ids = {f"{role}_token_id": target.required_id(role) for role in ("bos", "eos")}
    ids["decoder_start_token_id"] = ids["bos_token_id"]
    ids["pad_token_id"] = target.ids[_padding(model, target)]
    model.config |= ids | {"is_encoder_decoder": True, "forced_eos_token_id": None}
    model.generation = ids | _search(translator, options, steps)
    model.probes = partial(_probes, model.stock_class, translator, source_rows)
    return problem


def _padding(model: stock.StockModel, target: Vocab) -> str:
    """Tools start the decoder of Pegasus with its padding, so there that is BOS."""
    role = "bos_token" if model.config["model_type"] == "pegasus" else "padding_token"
    return target.special.get(role, target.special["eos_token"])


def _merged(source: Vocab, target: Vocab) -> Vocab:
    """The target's tokens keep their ids, and those of the source alone follow."""
    added = [token for token in source.ids if token not in target.ids]
    ids = target.ids | {token: index for index, token in enumerate(added, len(target))}
    return Vocab([*target.tokens, *added], ids, source.special | target.special)


def _add_tokenizer(
    model: stock.StockModel, translator: TranslationModel, vocab: Vocab, lines: Sequence[str]
) -> str | None:
    eos = translator.source_has_eos
    try:
        reading, writing = translator.codecs()
        if translator.source_vocab.special_id("unknown") is None:
            raise InputError("the source vocabulary has no unknown token.")
        document = codec_document(
            reading, eos=eos, vocab=vocab, decodes_as=writing, skips_special=True
        )
    except InputError as error:
        model.notes.append(f"No tokenizer.json can read its text: {error}")
        return None
    # Tools need an unk_token, but `skip_special_tokens` would drop the model's own from a
    # translation without a trace. So this is one more token that the model reads as unknown.
    ids, added = document["model"]["vocab"], document["added_tokens"]
    unknown = next(name for n in itertools.count(1) if (name := f"<{'?' * n}>") not in ids)
    ids[unknown] = tokenizer_json.size(document)
    added.append(added[0] | {"id": ids[unknown], "content": unknown})
    agreement = measure(document, document, reading, writing, vocab=vocab, lines=lines)
    model.notes += agreement.notes
    if len(vocab) > len(translator.target_vocab):
        model.notes.append("The two vocabularies became one, so source ids are not the bundle's.")
    model.tokenizer = document
    model.tokenizer_config = {
        "model_max_length": translator.longest_source,
        "model_input_names": ["input_ids", "attention_mask"],
        "split_special_tokens": True,  # "<eos>" in a text stays text.
        "unk_token": unknown,
        **{role: vocab.special[role] for role in ("bos_token", "eos_token")},
        "pad_token": _padding(model, translator.target_vocab),
    }
    return agreement.problem


def _source_rows(source: Vocab, merged: Vocab, size: int) -> Array:
    """For each id of the tokeniser, the id that the bundle's encoder would get."""
    rows = np.full(size, source.required_id("unknown"))
    if source.tokens == merged.tokens:
        rows[: len(source)] = range(len(source))  # With both ids of a token that is listed twice.
    for token, index in source.ids.items():
        rows[merged.ids[token]] = index
    for role, token in source.special.items():
        rows[merged.ids[merged.special[role]]] = source.ids[token]
    return rows


def _share_vocabulary(model: stock.StockModel, source_rows: Array, target: Vocab) -> None:
    """Give all three tables the same rows. Those that the target lacks are barred from output."""
    weights, size = model.weights, len(source_rows)
    target_rows = np.arange(size)
    target_rows[len(target) :] = target.special_id("unknown") or 0
    tables = {
        stock.SOURCE_TABLE: weights.pop(stock.SOURCE_TABLE)[source_rows],
        stock.TARGET_TABLE: weights.pop(stock.TARGET_TABLE)[target_rows],
        stock.PROJECTION: weights.pop(stock.PROJECTION)[target_rows],
    }
    shared = weights["model.shared.weight"] = tables[stock.SOURCE_TABLE]
    if not (tied := all(same(table, shared) for table in tables.values())):
        weights |= tables
    bias, added = weights[stock.PROJECTION_BIAS], size - len(target)
    weights[stock.PROJECTION_BIAS] = np.pad(bias, (0, added), constant_values=_BARRED)[None]
    model.config |= {"vocab_size": size, "tie_word_embeddings": tied}


def _extend_positions(model: stock.StockModel, least: int) -> None:
    """As in MXNet, every position past a table gets its last row."""
    names = [f"model.{side}.embed_positions.weight" for side in ("encoder", "decoder")]
    skipped = 2 if model.config["model_type"] == "bart" else 0
    rows = max(least + skipped, *(len(model.weights[name]) for name in names))
    for name in names:
        table = model.weights[name]
        model.weights[name] = np.pad(table, [(0, rows - len(table)), (0, 0)], "edge")
    model.config["max_position_embeddings"] = rows - skipped


def _search(translator: TranslationModel, options: CompleteOptions, steps: int) -> dict[str, Any]:
    rules, eos = translator.rules, translator.target_vocab.required_id("eos")
    search: dict[str, Any] = {"num_beams": options.beam, "max_length": steps + 1}  # With BOS.
    if options.beam > 1:
        # transformers divides by length ** penalty, with no offset.
        share = _TYPICAL_LENGTH / (rules.offset + _TYPICAL_LENGTH - (not rules.counts_eos))
        search["length_penalty"] = round(options.alpha * share, 3)
    if rules.other_end is not None:
        search["eos_token_id"] = [eos, rules.other_end]
    return search | ({"forced_eos_token_id": eos} if rules.forces_eos else {})


def _probes(name: str, translator: TranslationModel, source_rows: Array) -> Iterator[stock.Probe]:
    """A ragged batch, with the decoder forced through made-up targets."""
    rng, target = np.random.default_rng(0), translator.target_vocab
    lengths = np.minimum(_PROBE_LENGTHS, translator.longest_source)
    valid = np.arange(lengths.max()) < lengths[:, None]
    sources = rng.integers(len(source_rows), size=valid.shape)
    targets = rng.integers(len(target), size=(len(lengths), _PROBE_STEPS))
    targets[:, 0] = target.required_id("bos")

    decoding = PortableEngine(translator, 1).start(source_rows[sources], lengths, 1, 1)
    everyone, steps = np.arange(len(lengths)), []
    for tokens in targets.T:
        decoding.step(tokens[:, None], keep=True)
        steps.append(decoding.distributions().log_probs.copy())
        decoding.select(everyone, np.zeros_like(everyone)[:, None], valid[:, :1])

    def log_probs(got: Mapping[str, Array]) -> list[Array]:
        logits = got["logits"].astype(np.float64)
        normal = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
        return [normal[..., : len(target)].astype(np.float32)]

    inputs = {"input_ids": sources, "attention_mask": valid.astype(np.int64)}
    expected = {"log_probs": np.stack(steps, axis=1)}
    yield stock.Probe(name, inputs | {"decoder_input_ids": targets}, expected, log_probs)
