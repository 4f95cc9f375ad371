"""The RNN operator: ONNX's own LSTM, GRU and RNN where they fit, and a Scan elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mx2onnx.errors import InputError, plural, warn
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.control_flow import scan
from mx2onnx.ops.joining import concat
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import fits

# Where each of ONNX's gates is in MXNet: i,o,f,c among i,f,c,o, and z,r,h among r,z,h.
_GATE_ORDER = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn_relu": (0,), "rnn_tanh": (0,)}


class _Weights(NamedTuple):
    """One layer's weights, in MXNet's gate order. The first axis of each is the direction."""

    i2h: Value
    h2h: Value
    i2h_bias: Value
    h2h_bias: Value
    projection: Value | None = None


@dataclass(frozen=True)
class _Cell:
    mode: str
    size: int
    directions: int
    projection_size: int | None
    clip: tuple[float, float] | None
    clip_nan: bool

    @property
    def gate_rows(self) -> int:
        return len(_GATE_ORDER[self.mode]) * self.size

    @property
    def state_sizes(self) -> list[int]:
        hidden = self.projection_size or self.size
        return [hidden, self.size] if self.mode == "lstm" else [hidden]

    def matrices(self, input_size: int) -> list[tuple[int, int]]:
        shapes = [(self.gate_rows, input_size), (self.gate_rows, self.state_sizes[0])]
        return [*shapes, (self.projection_size, self.size)] if self.projection_size else shapes


@translates("RNN", "_npx_rnn")
def rnn(
    g: Builder,
    data: Value,
    parameters: Value,
    *states_and_lengths: Value,
    state_size: int,
    num_layers: int,
    mode: Literal["lstm", "gru", "rnn_relu", "rnn_tanh"],
    bidirectional: bool = False,
    p: float = 0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> list[Value]:
    clip = None
    if lstm_state_clip_min is not None and lstm_state_clip_max is not None:
        clip = lstm_state_clip_min, lstm_state_clip_max
    elif lstm_state_clip_min is not None or lstm_state_clip_max is not None:
        raise InputError("lstm_state_clip_min and lstm_state_clip_max must be given together")
    if mode != "lstm" and (clip or projection_size):
        raise InputError(f"mode={mode} takes neither projection_size nor state clipping")
    if min(state_size, num_layers) < 1:
        raise InputError("state_size and num_layers must be positive")
    if data.rank != 3:
        raise InputError(f"its data is {data.shape}, but should be [steps,batch,features]")
    cell = _Cell(mode, state_size, 1 + bidirectional, projection_size, clip, lstm_state_clip_nan)
    wanted = len(cell.state_sizes) + use_sequence_length
    if len(states_and_lengths) != wanted:
        raise InputError(f"it needs {plural(wanted, 'input')} after its data and parameters")
    if clip or use_sequence_length:
        warn(
            "RNN's sequence lengths and state clipping are translated as MXNet runs them on a GPU. "
            "Its CPU kernel ignores them, so a comparison with it will differ."
        )

    lengths = g.cast(states_and_lengths[-1], np.int32) if use_sequence_length else None
    initial = [
        _by_layer(g, state, data, num_layers, cell.directions, size)
        for state, size in zip(states_and_lengths, cell.state_sizes, strict=False)
    ]
    # onnxruntime lists float64 LSTM and GRU kernels, but does not implement them.
    run_layer = _scanned if clip or projection_size or data.np_type == np.float64 else _native
    final = []
    for weights, *states in zip(
        _unpack(g, parameters, cell, data, num_layers), *initial, strict=True
    ):
        data, *states = run_layer(g, cell, data, weights, states, lengths)
        final.append(states)
    if not state_outputs:
        return [data]
    return [data, *(concat(g, *layers, dim=0) for layers in zip(*final, strict=True))]


translates("_rnn_param_concat", "_npi_rnn_param_concat")(concat)


def _by_layer(
    g: Builder, state: Value, data: Value, layers: int, directions: int, size: int
) -> list[Value]:
    if not fits(state, [layers * directions, data.sizes[1], size]):
        wanted = f"[{layers * directions},batch,{size}]"
        raise InputError(f"its state is {state.shape}, but should be {wanted}")
    return _split(g, state, [directions] * layers, 0)


def _unpack(g: Builder, flat: Value, cell: _Cell, data: Value, layers: int) -> list[_Weights]:
    """The flat vector holds the matrices of each layer and direction, and then all the biases."""
    directions, rows = cell.directions, cell.gate_rows

    def block_sizes(input_size: int) -> list[int]:
        widths = [input_size] + [directions * cell.state_sizes[0]] * (layers - 1)
        matrices = [sum(m * n for m, n in cell.matrices(width)) for width in widths]
        return [directions * size for size in (*matrices, *[2 * rows] * layers)]

    flat = flat if flat.rank == 1 else g.reshape(flat, [-1])
    input_size = data.sizes[2] or (flat.size(0) - sum(block_sizes(0))) // (directions * rows)
    sizes = block_sizes(max(input_size, 1))
    if flat.sizes[0] not in (None, sum(sizes)):
        raise InputError(f"it has {flat.sizes[0]:,} parameters, but needs {sum(sizes):,}")
    blocks = [g.reshape(block, [directions, -1]) for block in _split(g, flat, sizes, 0)]
    unpacked = []
    for matrices, biases in zip(blocks[:layers], blocks[layers:], strict=True):
        shapes = cell.matrices(input_size)
        parts = _split(g, matrices, [m * n for m, n in shapes], 1)
        i2h, h2h, *projection = (
            g.reshape(part, [directions, *shape]) for part, shape in zip(parts, shapes, strict=True)
        )
        i2h_bias, h2h_bias = _split(g, biases, [rows, rows], 1)
        unpacked.append(_Weights(i2h, h2h, i2h_bias, h2h_bias, *projection))
        input_size = directions * cell.state_sizes[0]
    return unpacked


def _native(
    g: Builder,
    cell: _Cell,
    data: Value,
    weights: _Weights,
    states: Sequence[Value],
    lengths: Value | None,
) -> list[Value]:
    def reordered(weight: Value) -> Value:
        order = _GATE_ORDER[cell.mode]
        if len(order) == 1:
            return weight
        gates = _split(g, weight, [cell.size] * len(order), 1)
        return g.Concat(*(gates[index] for index in order), axis=1)

    output, *final = g.node(
        cell.mode.partition("_")[0].upper(),
        data,
        reordered(weights.i2h),
        reordered(weights.h2h),
        g.Concat(reordered(weights.i2h_bias), reordered(weights.h2h_bias), axis=1),
        lengths,
        *states,
        outputs=1 + len(states),
        hidden_size=cell.size,
        direction="bidirectional" if cell.directions == 2 else "forward",
        activations=["Relu"] * cell.directions if cell.mode == "rnn_relu" else None,
        linear_before_reset=1 if cell.mode == "gru" else None,
    )
    if cell.directions == 1:
        return [g.Squeeze(output, [1]), *final]
    return [g.Reshape(g.Transpose(output, perm=[0, 2, 1, 3]), [0, 0, 2 * cell.size]), *final]


def _scanned(
    g: Builder,
    cell: _Cell,
    data: Value,
    weights: _Weights,
    states: Sequence[Value],
    lengths: Value | None,
) -> list[Value]:
    masks = []
    if lengths is not None:
        steps = g.Unsqueeze(g.arange(g.dim(data, 0)), [1, 2])
        masks.append(g.Less(steps, g.Unsqueeze(g.cast(lengths, np.int64), [1])))

    def one_direction(direction: int) -> list[Value]:
        i2h, h2h, i2h_bias, h2h_bias, *projection = (
            g.Gather(weight, direction) for weight in weights if weight is not None
        )

        def step(slices: list[Value], old: list[Value]) -> tuple[list[Value], list[Value]]:
            new = _advance(g, cell, slices[0], g.Gemm(old[0], h2h, h2h_bias, transB=1), old)
            if projection:
                new[0] = g.Gemm(new[0], projection[0], transB=1)
            if not masks:
                return new[:1], new
            kept = [g.Where(slices[1], *pair) for pair in zip(new, old, strict=True)]
            return [g.Where(slices[1], new[0], 0)], kept

        gates = g.MatMul(data, g.Transpose(i2h, perm=[1, 0])) + i2h_bias
        initial = [g.Gather(state, direction) for state in states]
        (output,), final = scan(g, step, [gates, *masks], initial, reverse=direction == 1)
        return [output, *(g.Unsqueeze(state, [0]) for state in final)]

    outputs, *final = zip(*map(one_direction, range(cell.directions)), strict=True)
    return [concat(g, *outputs, dim=2), *(concat(g, *pair, dim=0) for pair in final)]


def _advance(
    g: Builder, cell: _Cell, from_input: Value, from_state: Value, states: Sequence[Value]
) -> list[Value]:
    """One step, from the input's and the state's shares of the gates to the next states."""
    if cell.mode == "gru":
        (xr, xz, xh), (hr, hz, hh) = (
            _split(g, share, [cell.size] * 3, 1) for share in (from_input, from_state)
        )
        update = g.Sigmoid(xz + hz)
        return [(1 - update) * g.Tanh(xh + g.Sigmoid(xr + hr) * hh) + update * states[0]]
    gates = from_input + from_state
    if cell.mode == "rnn_tanh":
        return [g.Tanh(gates)]
    if cell.mode == "rnn_relu":  # MXNet's rounds to float32, also in a float64 layer.
        return [g.cast(g.Relu(g.cast(gates, np.float32)), gates.np_type)]
    admit, forget, candidate, emit = _split(g, gates, [cell.size] * 4, 1)
    memory = g.Sigmoid(forget) * states[1] + g.Sigmoid(admit) * g.Tanh(candidate)
    if cell.clip:  # ONNX's own `clip` bounds the gates instead.
        if cell.clip_nan:
            memory = g.Where(g.IsNaN(memory), cell.clip[0], memory)
        memory = g.Clip(memory, *cell.clip)
    return [g.Sigmoid(emit) * g.Tanh(memory), memory]


def _split(g: Builder, value: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    if len(sizes) == 1:
        return [value]
    return g.node("Split", value, sizes, outputs=len(sizes), axis=axis)
