"""What `tests/` and `verify/` share."""

import gc
import os
from pathlib import Path

import hypothesis
import pytest

from mx2onnx.gluon.loader import load_mxnet

# No test may reach the real zoo.
os.environ["MXNET_GLUON_REPO"] = "http://127.0.0.1:9/"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the tests that import onnxruntime themselves.
gc.set_threshold(100_000)  # As the command line does. Collecting took a fifth of the time.

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", "25")),
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--transformer-params",
        type=Path,
        help="trained weights of transformer_en_de_512 for `pytest verify/`",
    )
    parser.addoption("--device", default="cpu", help="for the tests that `make test-gpu` runs")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[1] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session")
def mx():
    return load_mxnet()
