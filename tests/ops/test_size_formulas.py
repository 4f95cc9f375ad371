"""Each case once more, with the attributes that may follow a size computed in the graph."""

import json
import re

import pytest

from mx2onnx.ops.registry import REGISTRY
from mx2onnx.parity.compare import compare
from tests.ops.cases import CASES
from tests.ops.harness import SIZES, Tensor, run_onnx, sample, symbol_json, translate

NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")
POSITIVE = re.compile(r"(?<![-\d])[1-9]\d*")
ONE_ITEM = re.compile(r"\(([^,()]+),\)")


def numbers_of(row):
    """In a target shape, 0 and below are codes, which a block does not compute."""
    return POSITIVE if re.search("(?i)reshape|broadcast_to", row.op) else NUMBER


def following(row):
    # onnxruntime refuses to reflect what a negative width has cut off.
    cuts_and_reflects = row.attrs.get("mode") == "reflect" and "-" in str(row.attrs)
    if row.build or cuts_and_reflects or row.op not in REGISTRY:
        return []
    names = filter(REGISTRY[row.op].follows_sizes, row.attrs)
    return [name for name in names if numbers_of(row).search(str(row.attrs[name]))]


def with_formulas(row, bare):
    """Each number is multiplied by the size of one more input, which is free and will be 1."""
    document = json.loads(symbol_json(row))
    node, count = document["nodes"].pop(), len(row.inputs)
    for name in following(row):
        text = ONE_ITEM.sub(r"\1", node["attrs"][name]) if bare else node["attrs"][name]
        node["attrs"][name] = numbers_of(row).sub(r"\g<0> * s0[0]", text)
    node["attrs"]["__sizes__"] = "1"
    node["inputs"].append([count, 0, 0])
    document["nodes"] += [{"op": "null", "name": f"x{count}", "inputs": []}, node]
    document["heads"] = [[count + 1, output, 0] for _, output, _ in document["heads"]]
    return document


@pytest.mark.parametrize("row", list(filter(following, CASES)), ids=str)
def test_a_computed_attribute_acts_like_a_fixed_one(row):
    dtype = row.dtypes[0]
    arrays = sample(row, dtype, SIZES[0])
    wanted = run_onnx(translate(row, dtype)[0], arrays)
    longer = row.using(inputs=(*row.inputs, Tensor("n")))
    arrays = sample(longer, dtype, SIZES[0] | {"n": 1})
    for bare in {False, any(ONE_ITEM.fullmatch(str(row.attrs[n])) for n in following(row))}:
        model, _ = translate(longer, dtype, arrays, with_formulas(row, bare))
        for got, want in zip(run_onnx(model, arrays), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert row.random or compare(got, want).problem is None
