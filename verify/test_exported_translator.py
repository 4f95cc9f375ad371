"""Exported translators beside their toolkits' own translations, without mx2onnx."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mx2onnx
from mx2onnx.translation.model import TranslationModel

_CLIENT = """
import json, sys
import numpy as np, onnxruntime

session, sources, found = onnxruntime.InferenceSession("alone.onnx"), json.load(sys.stdin), []
for start in range(0, len(sources), 25):
    batch = sources[start : start + 25]
    width = max(map(len, batch))
    tokens = np.array([source + source[-1:] * (width - len(source)) for source in batch])
    outputs = session.run(None, {"tokens": tokens, "valid_length": np.array([*map(len, batch)])})
    found += [(ids[:length].tolist(), float(score)) for ids, length, score in zip(*outputs)]
assert "mx2onnx" not in sys.modules
json.dump(found, sys.stdout)
"""


def translate_alone(bundle, folder, sources, **options):
    report = mx2onnx.export(bundle, folder / "exported/model.onnx", **options)
    assert report.passed, report
    (folder / "alone").mkdir()
    shutil.move(report.path, folder / "alone/alone.onnx")
    command, text = [sys.executable, "-I", "-c", _CLIENT], json.dumps(sources)
    return json.loads(subprocess.check_output(command, input=text, text=True, cwd=folder / "alone"))


@pytest.fixture(scope="module")
def multi30k(shared, tmp_path_factory):
    bundle = mx2onnx.convert(shared / "multi30k/model", tmp_path_factory.mktemp("bundle"), heads=4)
    lines = (shared / "multi30k/test2016.gluonnlp.jsonl").read_text().splitlines()
    return bundle, list(map(json.loads, lines))


def test_multi30k_gives_gluonnlps_translations(multi30k, tmp_path):
    bundle, records = multi30k
    found = translate_alone(bundle, tmp_path, [record["source"] for record in records])
    errors = [
        abs(score - record["score"])
        for (ids, score), record in zip(found, records, strict=True)
        if ids == record["target"]
    ]
    assert len(records) == 1000 and len(errors) >= 998 and max(errors) <= 1e-3


def test_the_documented_client_goes_from_raw_text_to_gluonnlps_text(multi30k, shared, tmp_path):
    assert mx2onnx.export(multi30k[0], tmp_path / "out/en-de.onnx").passed
    page = (Path(__file__).parents[1] / "docs/serving.md").read_text("utf-8")
    client = re.search(r"```python\n(import sys.*?)```", page, re.DOTALL)[1]
    sources, expected = (
        ["", *(shared / f"multi30k/test2016.{name}").read_text("utf-8").splitlines()[::4]]
        for name in ("en", "gluonnlp.de")
    )
    command = [sys.executable, "-I", "-X", "utf8", "-c", client]
    found = subprocess.check_output(
        command, input="\n".join(sources), encoding="utf-8", cwd=tmp_path
    )
    same = [ours == theirs for ours, theirs in zip(found.splitlines(), expected, strict=True)]
    assert same[0] and sum(same) >= 0.99 * len(same)


def test_multi30k_keeps_its_bleu_in_int8(multi30k, shared, tmp_path):
    import sacrebleu

    bundle, records = multi30k
    found = translate_alone(bundle, tmp_path, [r["source"] for r in records], precision="int8")
    codec = TranslationModel.of(mx2onnx.Bundle.open(bundle)).codecs()[1]
    references = (shared / "multi30k/test2016.de").read_text("utf-8").splitlines()
    ours, gluonnlps = (
        sacrebleu.corpus_bleu(list(map(codec.text, ids)), [references]).score
        for ids in ([ids for ids, _ in found], [record["target"] for record in records])
    )
    assert ours > gluonnlps - 0.5


@pytest.mark.parametrize(
    "name", ["1.18-default", "1.18-factors", "2.1-digits", "2.3-default", "2.3-ssru"]
)
def test_sockeyes_models_give_sockeyes_translations(shared, tmp_path, name):
    folder = shared / "sockeye" / name
    bundle = mx2onnx.convert(folder / "model", tmp_path / "bundle")
    model = TranslationModel.of(mx2onnx.Bundle.open(bundle))
    source, target = model.codecs()
    lines, rows = (
        (folder / file).read_text("utf-8").splitlines() for file in ("source.txt", "sockeye.tsv")
    )
    parts = [model.sources(source, source.tokens(line)) for line in lines]
    # A line that is too long for the model is the client's to split.
    whole = [(p[0], *row.split("\t")) for p, row in zip(parts, rows, strict=True) if len(p) == 1]
    sources, costs, texts = zip(*whole, strict=True)
    found = translate_alone(bundle, tmp_path, sources)
    assert tuple(target.text(ids) for ids, _ in found) == texts
    assert [-score for _, score in found] == pytest.approx(list(map(float, costs)), abs=2e-3)
