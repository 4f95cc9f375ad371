"""`convert transformer_en_de_512`, against a mirror on loopback that serves a small model."""

import io
import zipfile
from dataclasses import replace

import pytest

import mx2onnx
from mx2onnx.errors import Mx2onnxWarning
from mx2onnx.families.transformer import zoo
from mx2onnx.files.reading import file_hash
from tests.transformers import save_transformer, tiny


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def stocked(mirror, tmp_path, monkeypatch):
    """The mirror, with the paths of the weights and of the vocabulary on it."""
    save_transformer(tmp_path / "model", tiny(heads=8))
    paths = []
    for entry, name, folder in (
        ("PARAMS", "model.params", "models"),
        ("VOCAB", "src.vocab", "dataset/vocab"),
    ):
        original = tmp_path / "model" / name
        file = replace(getattr(zoo, entry), sha1=file_hash(original, "sha1"))
        monkeypatch.setattr(zoo, entry, file)
        paths.append(f"/gluon/{folder}/{file.name}-{file.sha1[:8]}.zip")
        mirror.files[paths[-1]] = zipped(file.path.name, original.read_bytes())
    return paths


@pytest.mark.slow
def test_download_then_cache(cli, mirror, stocked, tmp_path):
    outcome = cli("convert", zoo.NAME, "-o", tmp_path / "first")
    assert outcome.status == 0
    assert "Downloading" in outcome.err and "%" not in outcome.err
    assert "heads: 8 (zoo)" in outcome.out
    assert cli("convert", zoo.NAME, "-o", tmp_path / "second", "--no-verify").status == 0
    assert mirror.requests == stocked


def test_damaged_cache_is_downloaded_again(stocked, tmp_path):
    zoo.PARAMS.path.parent.mkdir(parents=True)
    zoo.PARAMS.path.write_bytes(b"cut")
    mx2onnx.convert(zoo.NAME, tmp_path / "out")
    assert zoo.PARAMS.cached()


@pytest.mark.parametrize(
    ("failure", "cause"),
    [("404", "404"), ("cut", "IncompleteRead"), ("hash", "wrong hash"), ("page", "not a zip")],
)
def test_failed_download_leaves_nothing(cli, mirror, stocked, tmp_path, failure, cause):
    weights = stocked[0]
    if failure == "404":
        del mirror.files[weights]
    elif failure == "cut":
        mirror.cut.add(weights)
    else:
        mirror.files[weights] = (
            zipped(zoo.PARAMS.path.name, b"x") if failure == "hash" else b"<html>"
        )
    outcome = cli("convert", zoo.NAME, "-o", tmp_path / "out")
    assert outcome.status == 2
    for word in (cause, "--params", "MXNET_GLUON_REPO", "--random-weights"):
        assert word in outcome.err
    assert not (tmp_path / "out").exists()
    assert not zoo.PARAMS.path.parent.exists()


@pytest.mark.slow
def test_random_weights_need_no_network_and_say_so_everywhere(cli, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(zoo, "SETTINGS", tiny(heads=8))
    monkeypatch.chdir(tmp_path)
    bundle = f"{zoo.NAME}-onnx"
    for outcome in (
        cli("convert", zoo.NAME, "--random-weights"),
        cli("verify", bundle),
        cli("inspect", bundle),
        cli("translate", bundle, "--max-length", 3, stdin=b"abc\n"),
    ):
        assert outcome.status == 0
        assert "RANDOM WEIGHTS" in outcome.out + outcome.err
    with pytest.warns(Mx2onnxWarning, match="RANDOM WEIGHTS"):
        mx2onnx.Session(bundle, "encoder")
    assert mirror.requests == []
