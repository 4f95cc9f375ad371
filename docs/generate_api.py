"""Write docs/api.md from the docstrings: `python docs/generate_api.py`."""

import ast
import inspect
import pkgutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

import mx2onnx
import mx2onnx.training
from mx2onnx.families.catalog import every_family
from mx2onnx.families.options import every_option

PAGE = Path(__file__).with_name("api.md")
_HEAD = """# Python API

Generated from the docstrings by `python docs/generate_api.py`. `PathArg` is a string or a path.

Bad input raises `InputError`, or one of its subclasses. What you should know of a result comes as
an `Mx2onnxWarning`. The library prints nothing and shows no progress, and its messages name Python
arguments where the command's name flags.
"""
_SECTIONS = {
    "mx2onnx": mx2onnx.__all__,
    "mx2onnx.training": [name for name in mx2onnx.training.__all__ if name != "Trainer"],
    "mx2onnx.ops": ["translates"],
    "mx2onnx.families.base": ["Family", "Option", "Reference"],
}


def page() -> str:
    parts = [_HEAD]
    for module, names in _SECTIONS.items():
        parts.append(f"## {module}\n")
        for name in sorted(names, key=lambda name: ("Error" in name, name[0].isupper(), name)):
            source = inspect.getsource(pkgutil.resolve_name(f"{module}:{name}"))
            (node,) = ast.parse(source).body
            assert isinstance(node, ast.FunctionDef | ast.ClassDef)
            if not (doc := ast.get_docstring(node)):
                raise ValueError(f"{module}.{name} has no docstring")
            lines = source.splitlines()
            is_class = isinstance(node, ast.ClassDef)
            code = "\n".join(_members(node, lines) if is_class else _header(node, lines))
            parts.append(f"### {name}\n\n{doc}\n\n```text\n{textwrap.dedent(code)}\n```\n")
            if (module, name) == ("mx2onnx", "convert"):
                parts.append("\n".join(_family_options()) + "\n")
    return "\n".join(parts)


def _family_options() -> Iterator[str]:
    yield "| keyword | type | for | meaning |\n|---|---|---|---|"
    for name, option in every_option().items():
        takers = [each.name for each in every_family() if {name, option} & set(each.options)]
        yield f"| `{name}` | {option.kind.__name__} | {', '.join(takers)} | {option.help} |"


def _header(node: ast.FunctionDef | ast.ClassDef, lines: list[str]) -> list[str]:
    header = lines[node.lineno - 1 : node.body[0].lineno - 1]
    return [line.partition("  # ")[0] for line in header if not line.strip().startswith("#")]


def _members(node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """Its public fields, its constructor, and the methods that have a docstring."""
    yield from _header(node, lines)
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            yield from lines[member.lineno - 1 : member.end_lineno]
        elif isinstance(member, ast.FunctionDef):
            documented = ast.get_docstring(member) and not member.name.startswith("_")
            if documented or member.name == "__init__":
                yield from (f"    @{ast.unparse(each)}" for each in member.decorator_list)
                yield from _header(member, lines)
            if documented:
                yield from lines[member.body[0].lineno - 1 : member.body[0].end_lineno]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
