"""Parity at full size, with the implementation behind `mx2onnx verify`. It never downloads."""

import os
import re

import pytest

from mx2onnx.families.transformer import zoo

_FIRST = ["test_transformer.py", "test_raw_text.py"]  # The flagship.
_INSTALLABLE = re.compile(r"`make \w+`| extra\b")


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(_FIRST)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


def _failing_if_toolkits_are_required(report):
    """`make verify` installs every toolkit, so there a test may not skip for lack of one."""
    if report.skipped and os.environ.get("MX2ONNX_REQUIRE_TOOLKITS"):
        reason = str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else "")
        if _INSTALLABLE.search(reason):
            report.outcome, report.longrepr = "failed", reason
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failing_if_toolkits_are_required((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failing_if_toolkits_are_required((yield))


def trained_transformer(config):
    return config.getoption("--transformer-params") or zoo.PARAMS.cached()


def pytest_report_header(config):
    params = trained_transformer(config)
    seeded = (
        "seeded weights with perturbed gammas, betas and biases (no pretrained ones are cached)"
    )
    return f"{zoo.NAME}: {f'pretrained weights from {params}' if params else seeded}"


@pytest.fixture(scope="session")
def transformer_params(pytestconfig):
    """The trained weights, or None."""
    return trained_transformer(pytestconfig)
