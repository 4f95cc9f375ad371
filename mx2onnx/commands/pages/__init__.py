"""Reports as single pages of HTML, which load nothing and run no script."""

from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from mx2onnx.bundle import Bundle
from mx2onnx.commands.pages import chart
from mx2onnx.files.staging import staged
from mx2onnx.text.printable import printable
from mx2onnx.version import __version__

if TYPE_CHECKING:
    from mx2onnx.parity.report import Report


def write_page(path: Path, report: "Report", verdict: str) -> None:
    """`verdict` is the line that ends the report on the terminal, such as "PASSED: ..."."""
    render(
        path,
        "report.html",
        report=report,
        verdict=verdict,
        manifest=Bundle.open(report.bundle).manifest,
        notes=report.remarks,
        chart=chart,
        version=__version__,
    )


def render(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with staged(path) as new, new.open("w", encoding="utf-8") as file:
        file.writelines(environment.get_template(template).generate(values))
