"""Each weight of a bundle, and where it lies in the checkpoint of each version of Sockeye.

A bundle uses 2.3's names, but keeps each attention's queries, keys and values apart.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument, listing
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.source.weights import Shapes, same

SOURCE_EMBED, TARGET_EMBED = "embedding_source.embed_weight", "embedding_target.embed_weight"
PROJECTION = "output_layer"
NORM_SCALE, NORM_EPSILON = "target_output_wn_scale", 1e-10
_DIRECTION = f"{PROJECTION}.direction"  # In training, a normalised projection before it is scaled.
_ROLES = ("query", "key", "value")
# The auxiliary length task, and the factors that `sockeye.quantize` adds to float32 weights.
_IDLE_PREFIX, _IDLE_SUFFIX = "length_ratio", ".scaling"


class Origin(NamedTuple):
    names: tuple[str, ...]  # A checkpoint has it under any of these.
    shape: tuple[int, ...]
    roles: tuple[str, ...] = ()  # What a fused matrix holds, if this is a part of one.


def tied(settings: Settings) -> dict[str, str]:
    """Maps each other name of a shared weight to its name in the bundle."""
    names = {TARGET_EMBED: SOURCE_EMBED} if settings.ties("src") else {}
    if settings.ties("softmax") and not settings.weight_normalization:
        names[f"{PROJECTION}.weight"] = names.get(TARGET_EMBED, TARGET_EMBED)
    factors = enumerate(settings.config_embed_source.factors, 1)
    return names | {factor_table(n): SOURCE_EMBED for n, each in factors if each.share_embedding}


def factor_table(number: int) -> str:
    return f"embedding_source.factor{number}_weight"


def bundle_shapes(settings: Settings) -> Shapes:
    further = tied(settings)
    return {
        name: (shape[0] // max(len(roles), 1), *shape[1:])
        for name, (_, shape, roles) in checkpoint_layout(settings).items()
        if name not in further
    }


def bundle_weights(settings: Settings, arrays: Mapping[str, Array], file: str) -> dict[str, Array]:
    """The bundle's weights, in float32, from a checkpoint's arrays."""
    origins, further = checkpoint_layout(settings), tied(settings)
    expected = list(origins.values())
    if settings.weight_normalization:
        expected.append(Origin((NORM_SCALE,), (settings.config_embed_target.vocab_size, 1)))
    if problems := list(dict.fromkeys(_problems(expected, arrays))):
        raise InputError(
            f"{file} does not hold the weights of the Sockeye {settings.series} model that its "
            f"config describes{listing(problems, 8)}"
            f"Give the checkpoint of that model with {argument('params')}.",
            Give("params"),
        )
    weights = {}
    for name, (names, _, roles) in origins.items():
        if name not in further:
            array = next(arrays[each] for each in names if each in arrays)
            array = _part(settings, name, array, roles) if roles else array
            weights[name] = array.astype(np.float32, copy=False)
    if settings.weight_normalization:
        scale = arrays[NORM_SCALE].astype(np.float32)
        weights[f"{PROJECTION}.weight"] = _unit_rows(weights[f"{PROJECTION}.weight"]) * scale
    return weights


def direction_name(settings: Settings) -> str:
    """The weight whose rows a normalised projection scales."""
    if settings.ties("softmax"):
        return tied(settings).get(TARGET_EMBED, TARGET_EMBED)
    return _DIRECTION


def trainable(settings: Settings, weights: Mapping[str, Array]) -> dict[str, Array]:
    """A bundle's weights, and the two that it has folded into a normalised projection."""
    if not settings.weight_normalization:
        return dict(weights)
    projection = weights[f"{PROJECTION}.weight"]
    arrays = {**weights, _DIRECTION: projection}
    products = _unit_rows(arrays[direction_name(settings)]) * projection
    return arrays | {NORM_SCALE: products.sum(axis=1, keepdims=True)}


def checkpoint_arrays(
    settings: Settings, weights: Mapping[str, Array], original: Mapping[str, Array]
) -> dict[str, Array]:
    """A checkpoint of `trainable` weights, with the names and the length task of the original."""
    owners = tied(settings)
    arrays = {name: array for name, array in original.items() if name.startswith(_IDLE_PREFIX)}
    if settings.weight_normalization:
        owners[f"{PROJECTION}.weight"] = direction_name(settings)
        arrays[NORM_SCALE] = weights[NORM_SCALE]
    for name, (names, shape, roles) in checkpoint_layout(settings).items():
        array = weights[owners.get(name, name)]
        for saved in [each for each in names if each in original] or names[:1]:
            if roles:
                rows = _part(settings, name, np.arange(shape[0])[:, None], roles).ravel()
                arrays.setdefault(saved, np.empty(shape, np.float32))[rows] = array
            else:
                arrays[saved] = array
    return arrays


def _unit_rows(matrix: Array) -> Array:
    lengths = np.sqrt(np.square(matrix).sum(axis=1, keepdims=True) + np.float32(NORM_EPSILON))
    return np.asarray(matrix / lengths)


def _part(settings: Settings, name: str, fused: Array, roles: tuple[str, ...]) -> Array:
    role, width = name.removesuffix(".weight").rpartition("proj_")[2], len(fused) // len(roles)
    if settings.series in ("1.18", "2.1") or role == "query":
        return fused[roles.index(role) * width :][:width]
    # From 2.2, each head's keys are followed by its values.
    heads = settings.stacks[name.partition(".")[0]].attention_heads
    pairs = fused[-2 * width :].reshape(heads, 2, width // heads, -1)
    return pairs[:, int(role == "value")].reshape(width, -1)


def _problems(origins: list[Origin], arrays: Mapping[str, Array]) -> Iterator[str]:
    for names, shape, _ in origins:
        found = [name for name in names if name in arrays]
        if not found:
            yield f"missing     {names[0]}"
        for name in found:
            if arrays[name].shape != shape:
                yield f"misshapen   {name} is {arrays[name].shape}, should be {shape}"
            elif arrays[name].dtype.kind != "f":
                yield f"mistyped    {name} is {arrays[name].dtype}, should be float32 or float16"
            elif name != found[0] and not same(arrays[name], arrays[found[0]]):
                yield f"differs     {name} from {found[0]}, to which it is tied"
    known = {name for origin in origins for name in origin.names}
    for name in arrays:
        if not (name in known or name.startswith(_IDLE_PREFIX) or name.endswith(_IDLE_SUFFIX)):
            yield f"unexpected  {name}"


def checkpoint_layout(settings: Settings) -> dict[str, Origin]:
    origins = _table_origins(settings)
    for side in settings.stacks:
        origins |= _stack_origins(settings, side)
    return origins


def _table_origins(settings: Settings) -> dict[str, Origin]:
    """The embeddings and the projection. Gluon saves a shared one under any of its names."""
    source, target, old = (
        settings.config_embed_source,
        settings.config_embed_target,
        settings.symbolic,
    )
    prefix, shift = "source_embed_" if old else "embedding_source.", settings.series != "2.3"
    factors = {
        number: f"{prefix}factor{number - shift}_weight"  # Only 2.3 counts them from 1.
        for number in range(1, len(source.factors) + 1)
    }
    shared = [factors[n] for n, factor in enumerate(source.factors, 1) if factor.share_embedding]
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    outputs: tuple[str, ...]
    sources = ("source_embed_weight",) if old else (SOURCE_EMBED, "source_embed_weight", *shared)
    targets = ("target_embed_weight",) if old else (TARGET_EMBED, "target_embed_weight")
    outputs = ("target_output_weight",) if old else (f"{PROJECTION}.weight", "output_weight")
    if settings.ties("softmax") and not old:
        targets = (*outputs, *targets)
    if settings.ties("src"):
        sources = targets = ("source_target_embed_weight",) if old else (*targets, *sources)
    if settings.ties("softmax"):
        outputs = targets
    bias = "target_output_bias" if old else f"{PROJECTION}.bias"
    return {
        SOURCE_EMBED: Origin(sources, (source.vocab_size, source.num_embed)),
        **{
            factor_table(n): Origin(
                sources if factor.share_embedding else (factors[n],),
                (factor.vocab_size, factor.num_embed),
            )
            for n, factor in enumerate(source.factors, 1)
        },
        TARGET_EMBED: Origin(targets, (target.vocab_size, target.num_embed)),
        f"{PROJECTION}.weight": Origin(outputs, (target.vocab_size, target.width)),
        f"{PROJECTION}.bias": Origin((bias,), (target.vocab_size,)),
    }


def _stack_origins(settings: Settings, side: str) -> dict[str, Origin]:
    stack, origins = settings.stacks[side], {}
    width, hidden = stack.model_size, stack.feed_forward_num_hidden

    def add(name: str, old: str, *shape: int, saved: str = "", roles: tuple[str, ...] = ()) -> None:
        """`old` is its name in 1.18, and `saved` that in 2.x if it is not the bundle's."""
        saved = saved or name
        # Until 2.1.16, the decoder's first sublayer had the encoder's name.
        names = dict.fromkeys([saved, saved.replace("autoregr_layer", "self_attention")])
        origins[name] = Origin((old,) if settings.symbolic else tuple(names), shape, roles)

    def norm(block: str, old: str, sequence: str) -> None:
        for part in ("gamma", "beta") if "n" in sequence else ():
            add(f"{block}.layer_norm.{part}", f"{old}_norm_{part}", width)

    def dense(name: str, old: str, units: int, inputs: int, *, bias: bool = False) -> None:
        add(f"{name}.weight", f"{old}_weight", units, inputs)
        if bias:
            add(f"{name}.bias", f"{old}_bias", units)

    def attention(name: str, old: str, fused: dict[str, tuple[str, ...]], inputs: int) -> None:
        for layer, roles in fused.items():
            shape = len(roles) * width, width if "query" in roles else inputs
            for role in roles:
                names = f"{name}.proj_{role}.weight", f"{old}_{layer[0]}2h_weight"
                add(
                    *names,
                    *shape,
                    saved=f"{name}.ff_{layer}.weight",
                    roles=roles if roles[1:] else (),
                )
        dense(f"{name}.ff_out", f"{old}_h2o", width, width)

    if rows := settings.table_rows(side):
        table = f"{'source' if side == 'encoder' else 'target'}_pos_embed_weight"
        add(f"{side}.pos_embedding.weight", table, rows, width)
    first = "self_attention" if side == "encoder" else "autoregr_layer"
    sublayers = {first: "att_self", "ff": "ff"} | (
        {"enc_attention": "att_enc"} if side == "decoder" else {}
    )
    for index in range(stack.num_layers):
        layer, old = f"{side}.layers.{index}", f"{side}_transformer_{index}"
        for name, old_name in sublayers.items():
            norm(f"{layer}.pre_{name}", f"{old}_{old_name}_pre", stack.preprocess_sequence)
            norm(f"{layer}.post_{name}", f"{old}_{old_name}_post", stack.postprocess_sequence)
        if side == "decoder" and settings.cache.recurrent:
            dense(f"{layer}.{first}.forget_gate", f"{old}_ssru_gate", width, width, bias=True)
            dense(f"{layer}.{first}.linear", f"{old}_ssru_linear", width, width)
        else:
            attention(f"{layer}.{first}", f"{old}_att_self", {"in": _ROLES}, width)
        if side == "decoder":
            apart = settings.series in ("1.18", "2.1")
            memory = {"k": _ROLES[1:2], "v": _ROLES[2:]} if apart else {"kv": _ROLES[1:]}
            read = settings.config_encoder.model_size
            attention(f"{layer}.enc_attention", f"{old}_att_enc", {"q": _ROLES[:1], **memory}, read)
        dense(f"{layer}.ff.ff1", f"{old}_ff_i2h", hidden, width, bias=True)
        if stack.use_glu:
            dense(f"{layer}.ff.linear", f"{old}_ff_i2l", hidden, width, bias=True)
        dense(f"{layer}.ff.ff2", f"{old}_ff_h2o", width, hidden, bias=True)
        if stack.use_lhuc:
            add(f"{layer}.lhuc.weight", f"{old}_lhuc", width)
    norm(f"{side}.final_process", f"{side}_transformer_final_process", stack.preprocess_sequence)
    return origins
