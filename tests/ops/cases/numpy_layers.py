import numpy as np
from hypothesis import strategies as st

from tests.ops.cases.numpy_elementwise import SOME, by_numpy
from tests.ops.harness import FLOATS, Tensor, case, uniform, weight

WIDE = "float32", "float64"


def einsum(subscripts, *shapes, **attrs):
    return case("_npi_einsum", *shapes, subscripts=subscripts, num_args=len(shapes), **attrs)


def masked(name, shape, axis=-1, temperature=None):
    def reference(data, mask):
        with np.errstate(all="ignore"):
            powers = np.exp(data.astype("f8") / (temperature or 1)) * mask
            shares = np.where(mask, powers / powers.sum(axis, keepdims=True), 0)
            return (np.log(shares) if "log" in name else shares).astype(data.dtype)

    mask = Tensor(shape, dtype="bool")
    row = case(name, "b,s,3", mask, axis=axis, temperature=temperature, normalize=1)
    return by_numpy(row.using(numpy_shapes=True), reference).over(*FLOATS)


def activation(name, function):
    row = case(name, Tensor("b,20", uniform(-30, 30)))
    return by_numpy(row, lambda x: function(x.astype("f8")).astype(x.dtype)).over(*FLOATS)


def positive(shape):
    return Tensor(shape, uniform(1, 2))


_RANDOM = [
    case("_npi_normal", loc=1, scale=2, size=(2, 3), dtype="float64"),
    case("_npi_normal", loc=0, scale=1),
    case("_npi_normal", "b,1", positive("s"), loc=None, scale=None),
    case("_npi_normal_n", "b", loc=None, scale=2, size=3),
    case("_npi_uniform", positive("3"), low=0, high=None, size=(2, 3), dtype="float16"),
    case("_npi_uniform_n", "b,s", low=None, high=9, size=(2, 3)),
]

CASES = [
    *(
        case(op, *shapes).over(*WIDE)
        for op in ("_np_dot", "_npi_matmul")
        for shapes in (("s", "s"), ("b,s", "s"), ("s", "b,s,3"), ("b,t,s", "b,s,3"))
    ),
    case("_np_dot", "", "b,s"),
    case("_np_dot", "b,s,4", weight("4,3")),
    case("_npi_matmul", "b,1,t,s", "4,s,3"),
    case("_npi_tensordot", "b,s,t", "t,3,b", a_axes_summed=(2, 0), b_axes_summed=(0, -1)),
    case("_npi_tensordot_int_axes", "b,s", "t,3", axes=0).over(*WIDE),
    *(case("_npi_tensordot_int_axes", "s,s", "s,s", axes=n).over(*WIDE) for n in (1, 2)),
    einsum("bnic,bnjc->bnij", "b,2,s,4", "b,2,t,4").over(*FLOATS, "int32", "int64"),
    einsum("ij, jk", "b,s", "s,t"),
    einsum("aB", "b,s"),
    einsum("ii->i", "s,s"),
    einsum("ii", "s,s"),
    einsum("...i,...i->...", "b,1,3", "s,3"),
    einsum("i...j,j", "b,s,t", "t"),
    einsum("ij,ij->i", "b,1", "b,s"),
    einsum(",i", "", "s"),
    einsum("ij,jk,kl->li", "b,s", "s,3", "3,t", optimize=1),
    case("_npi_polyval", "4", "b,s").over(*SOME),
    case("_npx_fully_connected", "b,s,4", weight("3,4"), num_hidden=3, no_bias=1, flatten=0),
    masked("masked_softmax", "b,s,3"),
    masked("masked_softmax", "b,s,1", axis=1, temperature=2),
    masked("masked_log_softmax", "b,s,3", temperature=0.5),
    activation("log_sigmoid", lambda x: -np.logaddexp(0, -x)),
    activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
    activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x))).using(
        op="Activation", attrs={"act_type": "mish"}
    ),
    activation("log_sigmoid", lambda x: -np.logaddexp(0, -x)).using(
        op="Activation", attrs={"act_type": "log_sigmoid"}
    ),
    *(row.using(random=True) for row in _RANDOM),
]


@st.composite
def contractions(draw):
    sizes = {"i": "b", "j": "s", "k": "3", "L": "1"}
    term = st.lists(st.sampled_from(list(sizes)), max_size=3).map("".join)
    terms = draw(st.lists(term, min_size=1, max_size=3).filter(any))
    used = sorted(set("".join(terms)))
    output = draw(st.none() | st.lists(st.sampled_from(used), unique=True).map("".join))
    subscripts = ",".join(terms) + ("" if output is None else f"->{output}")
    row = einsum(subscripts, *(",".join(map(sizes.get, term)) for term in terms))
    return row.over(draw(st.sampled_from(SOME)))


@st.composite
def tensordots(draw):
    dims = st.lists(st.sampled_from(["b", "s", "1", "3"]), max_size=2)
    summed, shapes, axes = draw(dims) or ["t"], [], []
    for _ in range(2):
        own = summed + draw(dims)
        order = draw(st.permutations(range(len(own))))
        shapes.append(",".join(own[axis] for axis in order))
        axes.append([order.index(axis) for axis in range(len(summed))])
    row = case("_npi_tensordot", *shapes, a_axes_summed=axes[0], b_axes_summed=axes[1])
    return row.over(draw(st.sampled_from(WIDE)))


PROPERTIES = {"numpy_einsum": contractions(), "numpy_tensordot": tensordots()}
