"""The kernels of onnxruntime's CUDA provider, for checking graphs on a machine without a GPU.

To write the table again, on Linux with a C compiler:

    pip install --no-deps --target FOLDER onnxruntime-gpu
    python tests/cuda_kernels.py FOLDER
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = Path(__file__).with_name("data") / "cuda-kernels.json"
_LIST = """
import json, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
kernels = [
    [k.domain, k.op_name, k.version_range, k.type_constraints]
    for k in get_all_opkernel_def()
    if k.provider == "CUDAExecutionProvider"
]
print(json.dumps([onnxruntime.__version__, kernels]))
"""
_TYPES = {"float", "float16", "double", "int32", "int64", "bool", "uint8", "int8"}
_OPSET = 18


@functools.cache
def _kernels():
    return json.loads(TABLE.read_text())["kernels"]


def nodes_without_kernel(model):
    """The nodes of an ONNX model, subgraphs included, that CUDA would leave to the CPU."""
    from mx2onnx.graph.shapes import infer_shapes

    assert model.opset_imports[""] == _OPSET
    infer_shapes(model)
    missing = []
    for node in model.graph.all_nodes():
        if node.op_type == "Constant":  # onnxruntime makes a weight of it.
            continue
        if node.domain:  # onnxruntime's own operators have one type, that of their first input.
            name, bound = f"{node.domain}.{node.op_type}", {"T": node.inputs[0].dtype.name.lower()}
        else:
            name, bound = node.op_type, _bound_types(node)
        if not any(
            all(kind in kernel.get(variable, kind).split() for variable, kind in bound.items())
            for kernel in _kernels().get(name, ())
        ):
            missing.append(f"{node.op_type} of {', '.join(bound.values())} ({node.name})")
    return missing


def as_cuda_computes(graph):
    """A serialised graph that does on the CPU what CUDA's kernels do with infinities.

    TopK pads a row with the lowest finite number, which may win a tie and has an arbitrary index.
    cuDNN's maximum starts from that number too.
    """
    import numpy as np
    import onnx
    import onnx_ir as ir

    from mx2onnx.graph.passes.editing import attributes_of, edit, operands, tidy

    def is_float(value):
        return value.dtype is not None and value.dtype.is_floating_point()

    def top_k(e, node):
        (data, count), attributes = operands(node), attributes_of(node)
        if not is_float(data):
            return None
        limits, axis = np.finfo(data.dtype.numpy()), attributes.get("axis", -1)
        padding = e.constant(limits.min if attributes.get("largest", 1) else limits.max)
        padded = e.Concat(e.Expand(padding, e.Shape(data)), data, axis=axis)
        values, indices = e.add("TopK", [padded, count], attributes, outputs=2).outputs
        return [values, e.Max(e.Sub(indices, e.Gather(e.Shape(data), axis)), 0)]

    def maximum(e, node):
        if not is_float(data := node.inputs[0]):
            return None
        return e.Max(
            e.ReduceMax(*node.inputs, **attributes_of(node)), np.finfo(data.dtype.numpy()).min
        )

    model = ir.from_proto(onnx.load_from_string(graph))
    edit(model, {"TopK": top_k, "ReduceMax": maximum})
    tidy(model)
    return ir.to_proto(model).SerializeToString()


def _bound_types(node):
    import onnx

    schema = onnx.defs.get_schema(node.op_type, _OPSET)
    return {
        formals[min(place, len(formals) - 1)].type_str: value.dtype.name.lower()
        for formals, values in ((schema.inputs, node.inputs), (schema.outputs, node.outputs))
        for place, value in enumerate(values)
        if value is not None
    }


def _stand_in_for_cuda(providers, folder):
    """Listing kernels computes nothing, so libraries whose functions just succeed will do."""

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    needed = re.findall(r"U (?!Provider_)(\w+)(?:@(\S+))?", output("nm", "-D", *providers))
    for library in set(re.findall(r"(lib(?:cu|nv)\S+) =>", output("ldd", *providers))):
        names = {name for name, version in needed if version in (library, "")}
        (folder / "stub.c").write_text("".join(f"long {n}() {{ return 0; }}\n" for n in names))
        (folder / "versions").write_text(f"{library} {{ global: *; }};")
        script = f"-Wl,--version-script={folder / 'versions'}"
        output("cc", "-shared", "-fPIC", script, folder / "stub.c", "-o", folder / library)


def write_table(wheel):
    with tempfile.TemporaryDirectory() as scratch:
        _stand_in_for_cuda(list(wheel.rglob("*_providers_*.so")), Path(scratch))
        paths = {"PYTHONPATH": str(wheel), "LD_LIBRARY_PATH": scratch, "ORT_DISABLE_TELEMETRY": "1"}
        listed = subprocess.check_output([sys.executable, "-c", _LIST], env=os.environ | paths)
    version, kernels = json.loads(listed)
    table = {}
    for domain, operator, (first, last), constraints in sorted(kernels, key=str):
        types = {
            variable: " ".join(sorted(_TYPES & {kind[7:-1] for kind in kinds}))
            for variable, kinds in sorted(constraints.items())
        }
        if not domain and first <= _OPSET <= last and all(types.values()):
            table.setdefault(operator, []).append(types)
        elif domain == "com.microsoft" and types.get("T"):
            table.setdefault(f"{domain}.{operator}", []).append({"T": types["T"]})
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in table.items())
    TABLE.write_text(f'{{"onnxruntime": "{version}", "kernels": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    write_table(Path(sys.argv[1]))
