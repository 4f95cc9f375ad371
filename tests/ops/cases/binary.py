import itertools

import numpy as np
from hypothesis import strategies as st

from tests.ops.harness import NUMBERS, Tensor, case, exactly, integers, one_of, uniform

PREDICATES = """equal not_equal greater greater_equal lesser lesser_equal
    logical_and logical_or logical_xor""".split()  # noqa: SIM905
COMMON = ["mul", "div", "mod", "power", "maximum", "minimum", "hypot", *PREDICATES]
WITH_TENSOR = ["add", "sub", *COMMON]
WITH_NUMBER = ["plus", "minus", "rminus", "rdiv", "rmod", "rpower", *COMMON]

SPECIAL = [np.nan, np.inf, -np.inf, 0, 1, -1, 2.5, -3]
LEFT, RIGHT = (
    Tensor(str(len(side)), exactly(side))
    for side in zip(*itertools.product(SPECIAL, SPECIAL), strict=True)
)


def operand(name, shape, dtype):
    """With ties and zeros, but no integer division by zero and no power that overflows."""
    if dtype.startswith("float"):
        return Tensor(shape, one_of(-2.5, -1, 0, 0.3, 1, 2) if name in PREDICATES else None)
    if name.endswith(("div", "power")):
        return Tensor(shape, one_of(1, 2, 3) if dtype == "uint8" else one_of(-3, -1, 1, 2, 3))
    return Tensor(shape)


def with_tensor(name, dtype, shapes=("b,1,4", "s,4"), prefix="broadcast_"):
    return case(prefix + name, *(operand(name, shape, dtype) for shape in shapes)).over(dtype)


def with_number(name, dtype, scalar=2.5, **attrs):
    return case(f"_{name}_scalar", operand(name, "b,7", dtype), scalar=scalar, **attrs).over(dtype)


CASES = [
    *(with_tensor(name, dtype) for name in WITH_TENSOR for dtype in ("float32", "int32")),
    *(with_number(name, dtype) for name in WITH_NUMBER for dtype in ("float32", "int32")),
    *(case(f"_{name}", LEFT, RIGHT).over("float32", "float64") for name in WITH_TENSOR),
    *(case(op, "b,s", "b,s") for op in ("elemwise_add", "_Plus", "_Minus", "_Greater_Equal")),
    *(case(op, "b,s", "b,1", axis=1) for op in ("broadcast_maximum", "broadcast_mul")),
    case("_RMinusScalar", "b,s", scalar=1),
    case("_plus_scalar", "b,s"),
    case("_mul_scalar", "b,s", scalar=0.1).over("float64", "float16"),
    case("_mul_scalar", "b,s", scalar=-1).over("uint8"),
    case("_mul_scalar", "b,s", scalar=-1e18).over("float16"),
    case("_mod_scalar", "b,s", scalar=0).over("float32", "int32"),
    case("_mod_scalar", "b,s", scalar=-2).over("float16", "int8", "int64"),
    case("_plus_scalar", "b,s", scalar=1.5).over("bool"),
    case("_greater_scalar", "b,s", scalar=-1.5, is_int=False).over("int32", "bool", "float16"),
    case("_rdiv_scalar", Tensor("5", integers(1, 3)), scalar=2**24 + 1).over("int32"),
    case("_power", Tensor("40", integers(2, 9)), Tensor("40", integers(0, 9))).over("int64"),
    case("_hypot", Tensor("9", uniform(1e30, 1e31)), Tensor("9", uniform(1e30, 1e31))),
    *(
        case("_hypot", *[Tensor("9", uniform(size, 9 * size))] * 2).over("float64")
        for size in (1e-200, 1e200)
    ),
    case("add_n", "b,s", num_args=1),
    case("ElementWiseSum", "b,s", "b,s", "b,s", num_args=3).over(*NUMBERS),
]

SHAPES = [("b,s", "b,s"), ("b,1", "1,s"), ("1", "b,3"), ("b,s,3", "3"), ("b,1,t", "b,s,1")]

PROPERTIES = {
    "binary": st.builds(
        with_tensor, st.sampled_from(WITH_TENSOR), st.sampled_from(NUMBERS), st.sampled_from(SHAPES)
    ),
    "scalar": st.builds(
        with_number,
        st.sampled_from(WITH_NUMBER),
        st.sampled_from(NUMBERS),
        st.sampled_from([1, 2, 3, 1.5, 2.7]),
        is_int=st.booleans(),
    ),
}
