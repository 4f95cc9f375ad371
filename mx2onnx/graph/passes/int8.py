"""int8 weights whose products cannot saturate on any CPU."""

import numpy as np

from mx2onnx.arrays import Array

_SMALLEST_SCALE = 1e-15  # Its product with an input's scale must not round to 0.


def quantize_pairs(matrix: Array, least_scales: Array | float = 0) -> tuple[Array, Array]:
    """An int8 matrix [inputs, outputs], and the float32 scale of each of its columns.

    Without VNNI, x86 sums two neighbouring products of a uint8 and an int8 in 16 bits. So each pair
    of weights is bounded: rounding adds at most 1 to its 127, and 255 * 128 cannot saturate.
    """
    pairs = np.pad(matrix, [(0, len(matrix) % 2), (0, 0)]).reshape(-1, 2, matrix.shape[1])
    above, below = (np.maximum(side, 0).sum(axis=1).max(axis=0) for side in (pairs, -pairs))
    steps = np.maximum(np.maximum(above, below) / 127, least_scales)
    scales = np.where(steps > 0, steps, 1).astype(np.float32)
    scaled = matrix / scales
    return np.ascontiguousarray(np.rint(scaled, out=scaled).astype(np.int8)), scales


def quantize_filters(weight: Array, least_scales: Array) -> tuple[Array, Array]:
    """The same for a layer's weight [outputs, inputs, ...], whose pairs are of input channels."""
    inputs_last = np.moveaxis(weight, 1, -1)
    matrix = inputs_last.reshape(len(weight), -1).T
    if weight.shape[1] % 2:  # How those pair up depends on the kernel. With 7 bits, any pair fits.
        least_scales = np.maximum(least_scales, np.abs(matrix).max(axis=0) / 64)
    steps, scales = quantize_pairs(matrix, np.maximum(least_scales, _SMALLEST_SCALE))
    return np.ascontiguousarray(np.moveaxis(steps.T.reshape(inputs_last.shape), -1, 1)), scales
