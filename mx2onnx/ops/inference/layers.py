"""Rules for the layers that have weights, and for the others on images and sequences."""

from mx2onnx.ops.attributes import Floats, Ints
from mx2onnx.ops.inference.elementwise import keeps_shape
from mx2onnx.ops.inference.site import Pattern, Site, axes, relates

_SPATIAL = {1: ["width"], 2: ["height", "width"], 3: ["depth", "height", "width"]}
_SEQUENCE_AXES = (["seq", "batch"], ["batch", "seq"])  # By the operator's `axis`.
_GATES = {"lstm": 4, "gru": 3, "rnn_relu": 1, "rnn_tanh": 1}


def _in_layout(pattern: Pattern, layout: str | None) -> Pattern:
    if layout is None or layout.startswith("NC"):
        return pattern
    return [pattern[0], *pattern[2:], pattern[1]]


def _window(
    site: Site, spatial: int, before: int | str, after: int | str, layout: str | None
) -> None:
    """`before` and `after` are the channels."""
    site.takes(_in_layout(["batch", before, *_SPATIAL[spatial]], layout))
    site.gives(_in_layout(["batch", after, *[None] * spatial], layout))


@relates("Convolution")
def convolution(
    site: Site, *, kernel: Ints, num_filter: int, num_group: int, layout: str | None, **_: object
) -> None:
    channels: int | str = "channels"
    if num_group > 1 and site.known_rank(1) == len(kernel) + 2:
        share = site.sizes(1)[1 if layout is None or layout.startswith("NC") else -1]
        channels = share * num_group if share else channels
    _window(site, len(kernel), channels, num_filter, layout)
    weight: Pattern = [num_filter, "channels" if num_group == 1 else None, *kernel]
    site.takes(None, _in_layout(weight, layout), [num_filter])


@relates("Deconvolution")
def deconvolution(
    site: Site, *, kernel: Ints, num_filter: int, num_group: int, layout: str | None, **_: object
) -> None:
    _window(site, len(kernel), "channels", num_filter, layout)
    weight: Pattern = ["channels", num_filter // num_group, *kernel]
    site.takes(None, _in_layout(weight, layout), [num_filter])


@relates("Pooling Pooling_v1")
def pooling(
    site: Site, *, kernel: Ints, global_pool: bool, layout: str | None = None, **_: object
) -> None:
    spatial = site.rank() - 2 if global_pool else len(kernel)
    _window(site, spatial, "channels", "channels", layout)
    if global_pool:
        site.gives(_in_layout([None, None, *[1] * spatial], layout))


@relates("LRN _contrib_AdaptiveAvgPooling2D _contrib_BilinearResize2D Crop")
def resized_image(site: Site, **_: object) -> None:
    _window(site, 2, "channels", "channels", None)


@relates("UpSampling")
def upsampling(site: Site, *, sample_type: str, **_: object) -> None:
    single = len(site.ports) == 1 or sample_type == "bilinear"
    _window(site, 2, "channels", "channels" if single else "joined", None)
    if sample_type == "bilinear":
        site.takes(None, ["channels", 1, None, None])


@relates("ROIPooling _contrib_ROIAlign")
def regions(site: Site, *, pooled_size: Ints, **_: object) -> None:
    site.takes(["batch", "channels", "height", "width"], ["regions", 5])
    site.gives(["regions", None, *pooled_size])


@relates("_contrib_PSROIPooling _contrib_DeformablePSROIPooling")
def position_sensitive(
    site: Site, *, output_dim: int, pooled_size: int, group_size: int, **_: object
) -> None:
    channels = output_dim * (group_size or pooled_size) ** 2
    site.takes(["batch", channels, "height", "width"], ["regions", 5], [None] * 4)
    site.gives(["regions", output_dim, pooled_size, pooled_size])


@relates("_contrib_MultiProposal")
def proposal(site: Site, *, scales: Floats, ratios: Floats, **_: object) -> None:
    maps: list[Pattern] = [
        ["batch", numbers * len(scales) * len(ratios), "height", "width"] for numbers in (2, 4)
    ]
    site.takes(*maps, ["batch", 3])
    site.gives([None, 5])


@relates("Correlation")
def correlation(site: Site, *, max_displacement: int, stride2: int, **_: object) -> None:
    site.takes(*[["batch", "channels", "height", "width"]] * 2)
    site.gives(["batch", (max_displacement // stride2 * 2 + 1) ** 2, None, None])


@relates("FullyConnected")
def fully_connected(site: Site, *, num_hidden: int, flatten: bool, **_: object) -> None:
    # A bias has no rule of its own if it is a column, as a row-sparse one is.
    bias = [num_hidden, 1] if len(site.ports) > 2 and site.known_rank(2) == 2 else [num_hidden]
    if flatten:
        rank = site.known_rank(0) or site.guess
        data = None if rank is None else ["batch", *axes(rank - 1)]
        site.takes(["batch", "features"] if rank == 2 else data)
        site.gives(["batch", num_hidden])
    elif (rank := site.known_rank(0) or site.result_rank) is not None:
        site.takes([*axes(rank - 1), "features"])
        site.gives([*axes(rank - 1), num_hidden])
    site.takes(None, [num_hidden, "features"], bias)


@relates("Embedding")
def embedding(site: Site, *, input_dim: int, output_dim: int, **_: object) -> None:
    site.takes(None, [input_dim, output_dim])
    ids = axes(site.rank(1))
    site.takes(ids)
    site.gives([*ids, output_dim])


@relates("BatchNorm _contrib_BatchNormWithReLU BatchNorm_v1 InstanceNorm LayerNorm")
def normalization(site: Site, *, axis: int = 1, **_: object) -> None:
    shape = axes(site.rank())
    site.takes(shape, *[[shape[axis]]] * 4)
    site.gives(shape)


relates("GroupNorm LeakyReLU")(keeps_shape)  # Their vectors come in several shapes.


@relates("SequenceMask SequenceReverse")
def masked_sequence(site: Site, *, axis: int, **_: object) -> None:
    shape = [*_SEQUENCE_AXES[axis], *axes(site.rank() - 2)]
    site.takes(shape, ["batch"])
    site.gives(shape)


@relates("SequenceLast")
def last_of_sequence(site: Site, *, axis: int, **_: object) -> None:
    rest = axes(site.rank(-1) - 2)
    site.takes([*_SEQUENCE_AXES[axis], *rest], ["batch"])
    site.gives(["batch", *rest])


@relates("RNN")
def rnn(
    site: Site,
    *,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    projection_size: int | None,
    state_outputs: bool,
    **_: object,
) -> None:
    directions, rows = 1 + bidirectional, _GATES[mode] * state_size
    width = projection_size or state_size
    features = None
    if site.known_rank(1) == 1 and (count := site.sizes(1)[0]):
        # Each direction of each layer has two matrices, two biases and perhaps a projection.
        besides = num_layers * (rows * (width + 2) + (projection_size or 0) * state_size)
        deeper = (num_layers - 1) * rows * directions * width
        features, rest = divmod(count - directions * (besides + deeper), directions * rows)
        features = None if rest or features < 1 else features
    sizes = [width, state_size] if mode == "lstm" else [width]
    states: list[Pattern] = [[num_layers * directions, "batch", size] for size in sizes]
    site.takes(["seq", "batch", features], None, *states, ["batch"])
    site.gives(["seq", "batch", directions * width], *(states if state_outputs else ()))
