"""Rules for operators that keep a shape, or broadcast two."""

import itertools
import re

from mx2onnx.ops.attributes import Ints
from mx2onnx.ops.inference.site import Site, axes, relates, replaced
from mx2onnx.ops.random import SAMPLERS

_BINARY = """add sub mul div mod power maximum minimum hypot equal not_equal greater greater_equal
    lesser lesser_equal logical_and logical_or logical_xor"""
_WITH_NUMBER = _BINARY.replace("add sub", "plus minus rminus rdiv rmod rpower")
_BROADCASTING = re.compile(r"(_sparse_)?broadcast_\w+|_np\w+")


@relates(" ".join(f"_{name}_scalar" for name in _WITH_NUMBER.split()))
@relates(
    """abs negative sign logical_not ceil floor round rint trunc fix square reciprocal sqrt rsqrt
    cbrt rcbrt exp expm1 log log1p log2 log10 degrees radians sin cos tan arcsin arccos arctan sinh
    cosh tanh arcsinh arccosh arctanh erf relu sigmoid softsign clip smooth_l1 _contrib_quadratic
    Activation hard_sigmoid _contrib_div_sqrt_dim zeros_like ones_like reverse BlockGrad Dropout
    _contrib_gradientmultiplier IdentityAttachKLSparseReg cast_storage Cast amp_cast softmax
    log_softmax softmin SoftmaxActivation L2Normalization SoftmaxOutput LogisticRegressionOutput
    LinearRegressionOutput SVMOutput MakeLoss _image_normalize _copy log_sigmoid mish _npx_relu
    _npx_sigmoid _npi_negative _npi_absolute _npi_square _npi_sqrt _npi_exp _npi_log _npi_tanh
    _npi_add_scalar _npi_subtract_scalar _npi_rsubtract_scalar _npi_multiply_scalar
    _npi_true_divide_scalar _npi_rtrue_divide_scalar _npi_power_scalar gamma gammaln erfinv"""
)
def keeps_shape(site: Site, **_: object) -> None:
    shape = axes(site.rank())
    site.takes(shape)
    site.gives(shape)


relates(" ".join(f"_random_{name}_like" for name in SAMPLERS))(keeps_shape)


@relates(" ".join(f"_sample_{name}" for name in SAMPLERS))
def sample(site: Site, *, shape: Ints, **_: object) -> None:
    parameters = axes(site.rank(len(shape), among=len(site.ports)))
    site.takes(*[parameters] * len(site.ports))
    site.gives([*parameters, *shape])


@relates("add_n")
def all_alike(site: Site, **_: object) -> None:
    shape = axes(site.rank(among=len(site.ports)))
    site.takes(*[shape] * len(site.ports))
    site.gives(shape)


@relates("where")
def where(site: Site, **_: object) -> None:
    shape = axes(site.known_rank(1) or site.known_rank(2) or site.result_rank or 0)
    if shape:
        site.takes(shape if site.known_rank(0) == len(shape) else None, shape, shape)
        site.gives(shape)


@relates(" ".join(f"broadcast_{name}" for name in _BINARY.split()))
@relates("_npi_add _npi_subtract _npi_multiply _npi_true_divide")
def binary(site: Site, **_: object) -> None:
    if not _BROADCASTING.fullmatch(site.node.op):
        all_alike(site)
        return
    unknown = [site.known_rank(index) is None for index in (0, 1)]
    if site.guess and site.ids and unknown.count(True) == 1:
        # A mask has the rank of what it masks, though it may be stretched over it.
        alike = [None] * (site.result_rank or site.rank(among=2))
        site.takes(*(alike if missing else None for missing in unknown))
        site.gives(alike)
        return
    if site.guess and site.result_rank is not None and unknown.count(True) == 1:
        # As with an image and its mean, take the unknown operand to be the whole one.
        whole = axes(site.result_rank)
        site.takes(*(whole if missing else None for missing in unknown))
        site.gives(whole)
        return
    operands = [site.sizes(0), site.sizes(1)]
    rank = max(map(len, operands))
    padded = [[1] * (rank - len(sizes)) + sizes for sizes in operands]
    names = [axes(rank, "lhs"), axes(rank, "rhs")]
    site.takes(*(own[rank - len(sizes) :] for own, sizes in zip(names, operands, strict=True)))
    site.gives(list(map(_broadcast, *padded, *names)))
    for index, axis in itertools.product((0, 1), range(-min(map(len, operands)), 0)):
        # Token ids that meet a table of positions are taken to have its length, not to broadcast.
        if (length := operands[1 - index][axis] or 1) > 1 and site.is_of_ids(index, axis):
            site.takes(*[None] * index, replaced([None] * len(operands[index]), axis, length))


def _broadcast(
    left: int | None, right: int | None, left_name: int | str | None, right_name: int | str | None
) -> int | str | None:
    if left == 1:
        return right or right_name
    return left or (left_name if right == 1 else right)
