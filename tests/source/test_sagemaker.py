import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.commands.migrate.search import search
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.source.params import read_params
from tests.checkpoints import dense, save_seeded

PAGE = Path(__file__).parents[2] / "docs" / "migrating-a-folder.md"
PCA = {"mean": (1, 5), "s": (2,), "v": (5, 2)}


@pytest.fixture
def delivered(mx, tmp_path):
    """An archive as SageMaker delivers it, from the shapes of a list or of a dict."""

    def pack(shapes):
        (folder := tmp_path / "job").mkdir()
        if isinstance(shapes, dict):
            arrays = {name: mx.nd.ones(shape) for name, shape in shapes.items()}
        else:
            arrays = [mx.nd.arange(np.prod(shape)).reshape(shape) for shape in shapes]
        mx.nd.save(str(folder / "model_algo-1"), arrays)
        mx.nd.save(str(folder / "state_0f3a-77"), [mx.nd.ones((8, 3)), mx.nd.ones(8)])
        return Path(shutil.make_archive(tmp_path / "model", "gztar", folder))

    return pack


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(4, 3)], r"k-means.*centroids\[4,3\]"),
        (PCA, r"PCA.*v\[5,2\].*s\[2\].*mean\[1,5\].*\(x - mean\) @ v"),
        (list(PCA.values()), r"PCA.*v\[5,2\].*s\[2\].*mean\[1,5\]"),
        ([(5, 5), (1, 5), (5,)], r"PCA.*v\[5,5\].*s\[5\].*mean\[1,5\]"),
        ([(2,), (5, 2)], r"PCA.*is x @ v"),
    ],
)
def test_what_has_no_graph_is_named(cli, delivered, tmp_path, shapes, words):
    archive = delivered(shapes)
    with pytest.raises(
        UnsupportedError, match=rf"model\.tar\.gz.model_algo-1 is .*{words}"
    ) as caught:
        mx2onnx.convert(archive, tmp_path / "bundle")
    assert not caught.value.remedies and not (tmp_path / "bundle").exists()
    outcome = cli("inspect", archive)
    assert outcome.status == 0 and re.search(words, " ".join(outcome.out.split()))
    found = search(tmp_path / "job")
    assert [model.name for model in found.models] == ["model_algo-1"]
    assert list(found.left_out) == ["state_0f3a-77"]


def test_other_lists_are_not_given_a_name(delivered, tmp_path):
    with pytest.raises(InputError, match=r"shapes are \[4,3\], \[7\]\."):
        mx2onnx.convert(delivered([(4, 3), (7,)]), tmp_path / "bundle")


def test_the_documented_lines_find_the_nearest_centre(delivered, tmp_path, monkeypatch):
    delivered([(4, 3)])
    monkeypatch.chdir(tmp_path / "job")
    page, names = PAGE.read_text("utf-8"), {"x": np.array([[9, 9, 12], [0, 0, 0], [4, 4, 4]])}
    exec(re.search(r"(?s)```python\n(from pathlib.*?)```", page)[1], names)
    assert eval(re.search(r"\| k-means .*`(.*)` \|", page)[1], names).tolist() == [3, 0, 1]
    assert list(read_params(Path("model_algo-1"))) == ["centroids"]


def test_an_archive_of_two_models_yields_both(mx, tmp_path):
    (job := tmp_path / "job").mkdir()
    for units in (1, 2):
        net = save_seeded(
            tmp_path / str(units), dense(mx.sym.var("data"), units, "fc"), data=(1, 3)
        )
        Path(shutil.make_archive(net.parent, "zip", net.parent)).rename(job / f"model_algo-{units}")
    mx.nd.save(str(job / "state_0"), [mx.nd.ones((8, 3))])
    archive = Path(shutil.make_archive(tmp_path / "model", "gztar", job))
    with pytest.raises(InputError, match=r"(?s)several models.*algo-1.*algo-2.*`migrate`"):
        mx2onnx.convert(archive, tmp_path / "bundle")
    migration = mx2onnx.migrate(archive, tmp_path / "out", jobs=2)
    assert migration.passed
    assert [mx2onnx.Session(each.bundle).outputs[0].shape[1] for each in migration.models] == [1, 2]
    with pytest.raises(InputError, match="holds the migration of"):
        mx2onnx.migrate(job, tmp_path / "out")
