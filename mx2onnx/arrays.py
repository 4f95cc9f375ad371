"""Names for the numpy types that appear in signatures, and how large a trial may be."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)

# The memory budget of a trial's inputs, in numbers: 32 MiB of float32.
TRIAL_NUMBERS = 2**23


# By MXNet's type flag, which symbols also use in `__dtype__`.
DTYPES: tuple[DType, ...] = tuple(
    map(np.dtype, ["f4", "f8", "f2", "u1", "i4", "i1", "i8", "?", "i2", "u2", "u4", "u8"])
)
