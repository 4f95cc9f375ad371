"""Training the Multi30k translator beside MXNet, and a language model from scratch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.translation_model import stored_settings
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.run import Run
from mx2onnx.training.tasks.catalog import task_for

mx, nlp = load_mxnet(), load_gluonnlp()
ROOT = Path(__file__).parents[1]
MULTI30K = ROOT.parent / "shared" / "multi30k"
pytestmark = pytest.mark.skipif(not MULTI30K.is_dir(), reason="needs ../shared/multi30k")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle.open(
        mx2onnx.convert(MULTI30K / "model", tmp_path_factory.mktemp("m30k"), heads=4)
    )


def pairs(count):
    return [
        (MULTI30K / f"val.{lang}").read_text("utf-8").splitlines()[:count] for lang in ("en", "de")
    ]


def batches(task, count):
    return [make(None) for make in task.corpus(*pairs(count))]


def gluon_model(bundle, params):
    model = GluonTransformer(stored_settings(bundle))
    model.block.load_parameters(str(params))
    return model.block


def summed_loss(net, batch):
    """GluonNLP's, whose own mean counts the padding."""
    shape = batch["target"].shape
    labels = np.zeros(shape)
    labels.flat[batch["kept"]] = batch["labels"]
    lengths = mx.nd.array(np.bincount(batch["kept"] // shape[1]))
    logits, _ = net(
        *(mx.nd.array(batch[key]) for key in ("source", "target", "valid_length")), lengths
    )
    return nlp.loss.MaskedSoftmaxCELoss()(logits, mx.nd.array(labels), lengths).sum() * shape[1]


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [("sgd", {"learning_rate": 0.05, "momentum": 0.9}), ("adam", {"learning_rate": 1e-4})],
)
def test_fifty_steps_follow_mxnets_losses(bundle, optimizer, settings):
    clip_norm = 0.5 if optimizer == "sgd" else 0
    recipe = Recipe(
        optimizer=optimizer,
        lr=settings["learning_rate"],
        momentum=settings.get("momentum"),
        clip_norm=clip_norm,
        warmup=0,
        dropout=0,
        label_smoothing=0,
        batch_tokens=128,
    )
    task = task_for(bundle, recipe)
    ours, net = task.trainer(), gluon_model(bundle, MULTI30K / "model/model.params")
    weights = [weight for weight in net.collect_params().values() if weight.grad_req != "null"]
    theirs, losses = mx.gluon.Trainer(weights, optimizer, settings), []
    for batch in (batches(task, 64) * 50)[:50]:
        with mx.autograd.record(train_mode=False):
            loss = summed_loss(net, batch) / len(batch["labels"])
        loss.backward(train_mode=False)
        if clip_norm:
            mx.gluon.utils.clip_global_norm([weight.grad() for weight in weights], clip_norm)
        theirs.step(1)
        losses.append((loss.asscalar(), ours.train_step(batch)))
    expected, found = np.transpose(losses)
    print(f"largest difference {np.abs(found - expected).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
    assert found[-10:].mean() < 0.7 * found[:10].mean()


def test_training_cuts_the_loss_that_gluonnlp_measures(tmp_path, bundle):
    files = {"source": tmp_path / "pairs.en", "target": tmp_path / "pairs.de"}
    for path, lines in zip(files.values(), pairs(64), strict=True):
        path.write_text("\n".join(lines), "utf-8")
    list(Run(bundle.folder, tmp_path / "out", Recipe(steps=200, lr=1e-4, **files)).records())
    data = batches(task_for(bundle, Recipe()), 64)
    before, after = (
        sum(summed_loss(net, batch).asscalar() for batch in data)
        / sum(len(b["labels"]) for b in data)
        for net in (
            gluon_model(bundle, f / "model.params") for f in (MULTI30K / "model", tmp_path / "out")
        )
    )
    print(f"loss {before:.3f} to {after:.3f}")
    assert after <= 0.6 * before


def test_the_example_language_model_lowers_its_perplexity(tmp_path):
    script = ROOT / "examples/language_model.py"
    command = [sys.executable, script, MULTI30K / "val.en", "-o", tmp_path, "--steps", "50"]
    subprocess.run(command, check=True)
    records = map(json.loads, (tmp_path / "training/log.jsonl").read_text().splitlines())
    perplexities = [record["perplexity"] for record in records]
    assert perplexities == sorted(perplexities, reverse=True)
    assert perplexities[-1] < perplexities[0] / 5
