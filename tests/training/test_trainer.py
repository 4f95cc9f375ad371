import json

import numpy as np
import onnx
import pytest

from mx2onnx import InputError, Mx2onnxWarning, Trainer
from mx2onnx.training import (
    SGD,
    Adam,
    AdamW,
    CrossEntropy,
    DivergedError,
    GraphLoss,
    MeanSquaredError,
)
from tests.autodiff.graphs import parsed, run

FEATURES, CLASSES = 6, 5


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "f4")


def classifier(ending="y = Identity(z)", features=FEATURES):
    text = f"""(float[n,t,{features}] x) => (float[n,t,{CLASSES}] y) {{
        rate = Constant<value = float {{0.25}}>()
        kept = Dropout(x, rate)
        product = MatMul(kept, w)
        z = Add(product, b)
        {ending}
    }}"""
    return parsed(text, w=noise(features, CLASSES) / features, b=noise(CLASSES))


def batch(n=4, t=3, seed=0, features=FEATURES):
    labels = np.random.default_rng(seed).integers(CLASSES, size=(n, t))
    return {"x": noise(n, t, features, seed=seed), "labels": labels}


def mxnet_loss(mx, w, b, data, smoothing=0.0):
    log_shares = (mx.nd.dot(mx.nd.array(data["x"]), w) + b).log_softmax()
    targets = np.eye(CLASSES)[data["labels"]] * (1 - smoothing) + smoothing / CLASSES
    mask = data.get("mask", np.ones(data["labels"].shape))
    return -(log_shares * mx.nd.array(targets * mask[..., None])).sum() / mask.sum()


def attached(mx, trainer):
    weights = [mx.nd.array(trainer.weights()[name]) for name in "wb"]
    for weight in weights:
        weight.attach_grad()
    return weights


def assert_weights(trainer, expected, tolerance=2e-6):
    for name, weight in zip("wb", expected, strict=True):
        np.testing.assert_allclose(trainer.weights()[name], weight, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (SGD(lr=0.1), "sgd", {}),
        (SGD(lr=0.1, momentum=0.9, weight_decay=0.1, clip_norm=0.3), "sgd", {"momentum": 0.9}),
        (Adam(lr=0.01, epsilon=0.01, warmup=3, decay="inverse-sqrt"), "adam", {"epsilon": 0.01}),
        (Adam(betas=(0.5, 0.7), weight_decay=0.5), "adam", {"beta1": 0.5, "beta2": 0.7}),
        (AdamW(lr=0.01, weight_decay=0.5), "adam", {}),
    ],
)
def test_optimizer_follows_mxnets_on_batches_of_changing_size(mx, ours, name, settings):
    trainer = Trainer(classifier(), optimizer=ours, dropout=0, threads=1)
    weights, decoupled = attached(mx, trainer), isinstance(ours, AdamW)
    theirs = mx.optimizer.create(name, wd=0 if decoupled else ours.weight_decay, **settings)
    update = mx.optimizer.get_updater(theirs)
    for step in range(1, 8):
        data = batch(step, 8 - step, step)
        with mx.autograd.record():
            loss = mxnet_loss(mx, *weights, data)
        loss.backward()
        mx.gluon.utils.clip_global_norm([w.grad for w in weights], ours.clip_norm or 1e9)
        theirs.set_learning_rate(ours.rate(step))
        for index, weight in enumerate(weights):
            weight *= 1 - ours.lr * ours.weight_decay * decoupled
            update(index, weight.grad, weight)
        assert trainer.train_step(data) == pytest.approx(loss.asscalar(), 1e-5)
    assert_weights(trainer, [weight.asnumpy() for weight in weights])


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        ("none", [2, 4, 4, 4, 4, 4, 4]),
        ("linear", [2, 4, 4, 3, 2, 1, 0]),
        ("cosine", [2, 4, 4, 3.414, 2, 0.586, 0]),
        ("inverse-sqrt", [2, 4, 3.266, 2.828, 2.530, 2.309, 2.138]),
    ],
)
def test_schedule(decay, rates):
    optimizer = SGD(lr=4, warmup=2, decay=decay, steps=6)
    assert [optimizer.rate(step) for step in range(1, 8)] == pytest.approx(rates, abs=1e-3)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Identity(z)",
        "y = Softmax(z)",
        "y = LogSoftmax(z)",
        "p = Softmax(z) y = Identity(p)",
    ],
)
@pytest.mark.parametrize("padding", ["mask", "ignore"])
def test_cross_entropy_with_padding_and_smoothing(mx, ending, padding):
    loss = CrossEntropy(smoothing=0.2, **{padding: "mask" if padding == "mask" else -100})
    trainer = Trainer(classifier(ending), loss, SGD(lr=1), dropout=0, threads=1)
    data = batch() | {"mask": np.arange(3) < np.array([[3], [1], [0], [2]])}
    weights = attached(mx, trainer)
    plain = mxnet_loss(mx, *weights, data).asscalar()
    with mx.autograd.record():
        expected = mxnet_loss(mx, *weights, data, 0.2)
    expected.backward()
    data["labels"][~data["mask"]] = -100
    trainer.train_step(data if padding == "mask" else {"x": data["x"], "labels": data["labels"]})
    assert trainer.last == pytest.approx((expected.asscalar(), plain, 6), 1e-5)
    assert_weights(trainer, [(weight - weight.grad).asnumpy() for weight in weights])


def test_cross_entropy_of_a_hopeless_label_is_finite():
    model = parsed("(float[n,2,1] x) => (float[n,2,1] y) { y = Mul(x, w) }", w=np.ones(1, "f4"))
    trainer = Trainer(model, CrossEntropy(axis=1))
    assert trainer.eval_step({"x": [[[0], [500]]], "labels": [[0]]}) == 500


@pytest.mark.parametrize("kind", ["float", "double", "float16"])
@pytest.mark.parametrize("own", [False, True])
def test_squared_error_as_a_loss_or_in_the_graph(kind, own):
    dtype = {"float": "f4", "double": "f8", "float16": "f2"}[kind]
    text = f"""({kind}[n] x, {kind}[n] wanted) => ({kind}[n] y, {kind}[n] squares) {{
        both = Add(u, v)
        y = Mul(x, both)
        error = Sub(y, wanted)
        squares = Mul(error, error)
    }}"""
    model = parsed(text, u=np.ones(1, dtype), v=np.zeros(1, dtype))
    loss = GraphLoss(output="squares") if own else MeanSquaredError(labels="wanted")
    trainer = Trainer(model, loss, SGD(lr=0.5))
    assert trainer.train_step({"x": [1, 2], "wanted": [2, 4]}) == 2.5
    assert {name: (w.dtype, w.item()) for name, w in trainer.weights().items()} == {
        "u": (dtype, 3.5),
        "v": (dtype, 2.5),
    }


def test_accumulated_batches_equal_one_large_one_across_chunks_and_threads():
    features = 40_000
    model, whole = classifier(features=features), batch(5, features=features)
    one = Trainer(model, optimizer=SGD(momentum=0.5, clip_norm=1), dropout=0, threads=1)
    optimizer = SGD(momentum=0.5, clip_norm=1, accumulate=2)
    several, start = Trainer(model, optimizer=optimizer, dropout=0, threads=2), one.weights()
    for step in (1, 2):
        one.train_step(whole)
        for rows in (slice(1), slice(1, 5)):
            assert several.step == step - 1
            several.train_step({name: array[rows] for name, array in whole.items()})
        assert_weights(several, one.weights().values(), 1e-7)
        if step == 1:
            moved = np.concatenate([(one.weights()[name] - start[name]).ravel() for name in "wb"])
            assert np.linalg.norm(moved) == pytest.approx(0.01, 1e-3)


def masks(steps=1, **options):
    """With these settings a step subtracts each of the two sites' masks from its weight."""
    text = """(float[n] x) => (float[n] y) {
        rate = Constant<value = float {0.25}>()
        a = Dropout(u, rate)
        b = Dropout(v, rate)
        y = Sum(a, b, x)
    }"""
    zeros = np.zeros(50_001, "f4")
    trainer = Trainer(parsed(text, u=zeros, v=zeros), GraphLoss(), SGD(lr=zeros.size), **options)
    seen = [np.stack([zeros, zeros])]
    for _ in range(steps):
        trainer.train_step({"x": zeros})
        seen.append(np.stack(list(trainer.weights().values())))
    assert trainer.eval_step({"x": zeros}) == pytest.approx(seen[-1].sum(axis=0).mean(), 1e-5)
    return -np.diff(seen, axis=0).reshape(2 * steps, -1).round(3)


@pytest.mark.parametrize(("override", "rate"), [(None, 0.25), (0.6, 0.6)])
def test_dropout_has_its_rate_and_is_independent_between_places_sites_and_steps(override, rate):
    drawn = masks(2, dropout=override)
    assert np.unique(drawn) == pytest.approx([0, 1 / (1 - rate)], abs=1e-3)
    assert (drawn == 0).mean(axis=1) == pytest.approx(rate, abs=0.01)
    shifted = [np.roll(drawn[0], shift) for shift in (1, 128, 256)]
    assert np.abs(np.corrcoef([*drawn, *shifted]) - np.eye(7)).max() < 0.02


def test_dropout_follows_the_seed_and_can_be_turned_off():
    assert (masks(seed=1) == masks(seed=1)).all()
    assert (masks(seed=1) != masks(seed=2)).any()
    assert (masks(dropout=0) == 1).all()


def test_a_dropout_rate_without_a_site_is_pointed_out():
    model = parsed("(float[n] x) => (float[n] y) { y = Mul(x, w) }", w=noise(1))
    with pytest.warns(Mx2onnxWarning, match="no Dropout node"):
        Trainer(model, GraphLoss(), dropout=0.1)


def test_batch_norm_keeps_its_statistics_and_export_holds_the_trained_weights(tmp_path):
    text = "(float[n,2] x) => (float[n,2] y) { y = BatchNormalization(x, gamma, beta, m, v) }"
    start = {"gamma": [1, 1], "beta": [0, 0], "m": [1, 2], "v": [4, 4]}
    model = parsed(text, **{name: np.array(value, "f4") for name, value in start.items()})
    onnx.save(model, path := tmp_path / "model.onnx")
    trainer = Trainer(path, MeanSquaredError(), SGD(lr=0.5, momentum=0.5))
    data = {"x": noise(8, 2), "labels": 3 * noise(8, 2) + 1}
    for _ in range(200):
        trainer.train_step(data)
    trainer.export(path)
    assert list(trainer.weights()) == ["gamma", "beta"]
    assert trainer.weights()["gamma"] == pytest.approx([6, 6], 1e-3)
    np.testing.assert_allclose(run(path, data)["y"], data["labels"], atol=1e-2)


def test_masked_attention_is_the_graphs_own_even_for_a_row_that_is_all_padding(tmp_path):
    text = """(float[n,3] x, bool[n,3] valid) => (float[n,3] y) {
        low = Constant<value = float {-inf}>()
        zero = Constant<value = float {0}>()
        scores = Mul(x, w)
        masked = Where(valid, scores, low)
        shares = Softmax(masked)
        y = Where(valid, shares, zero)
    }"""
    onnx.save(parsed(text, w=noise(3)), path := tmp_path / "model.onnx")
    data = {"x": noise(4, 3), "valid": np.tri(4, 3, -1, bool), "labels": noise(4, 3, seed=1)}
    trainer = Trainer(path, MeanSquaredError())
    expected = np.mean((run(path, data)["y"] - data["labels"]) ** 2)
    assert trainer.train_step(data) == pytest.approx(expected, 1e-6)


def test_checkpoint_goes_on_bit_for_bit_from_the_middle_of_an_accumulation(tmp_path):
    def trainer(seed):
        return Trainer(classifier(), optimizer=Adam(accumulate=2, warmup=3), seed=seed)

    unbroken, resumed = trainer(7), trainer(0)
    for step in range(8):
        if step == 3:
            unbroken.save_checkpoint(tmp_path / "state.npz", {"next": step})
        unbroken.train_step(batch(seed=step))
    for step in range(resumed.load_checkpoint(tmp_path / "state.npz")["next"], 8):
        resumed.train_step(batch(seed=step))
    assert_weights(resumed, unbroken.weights().values(), 0)


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    trainer, path = Trainer(classifier()), tmp_path / "state.npz"
    trainer.save_checkpoint(path)
    saved = dict(np.load(path))
    trainer.train_step(batch())
    before = trainer.weights()
    future = np.frombuffer(json.dumps({"format_version": 3}).encode(), "u1")
    for arrays, message in (
        (saved | {"progress.json": future}, "format version 3"),
        (saved | {"second/b": np.zeros(2)}, "misshapen   second/b"),
        (saved | {"weights/b": np.array([{}], object)}, "allow_pickle"),
        ({"x": np.zeros(1)}, "not a training checkpoint"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            trainer.load_checkpoint(path)
    assert_weights(trainer, before.values(), 0)


def test_a_loss_or_a_gradient_that_is_not_finite_leaves_the_weights():
    model = parsed("(float[n] x) => (float[n] y) { p = Mul(x, w) y = Sqrt(p) }", w=np.ones(1, "f4"))
    trainer = Trainer(model, GraphLoss())
    for x, message in ((-1, "the loss is nan at step 1"), (0, "a gradient is not finite")):
        with pytest.raises(DivergedError, match=message):
            trainer.train_step({"x": [x]})
    assert (trainer.step, trainer.weights()["w"]) == (0, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.full((4, 3), -1)}, "number of a class"),
        ({"labels": np.full((4, 3), CLASSES)}, "number of a class"),
        ({"labels": np.zeros((4, 2))}, "labels has the shape"),
        ({"labels": np.full((4, 3), 0.5)}, "int64 cannot hold"),
        ({"labels": np.full((4, 3), 99)}, "no labels besides padding"),
        ({"label": 0}, "label is not an input"),
    ],
)
def test_a_bad_batch_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Trainer(classifier(), CrossEntropy(ignore=99)).train_step(batch() | change)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SGD(lr=float("nan")),
        lambda: SGD(momentum=1),
        lambda: Adam(decay="linear"),
        lambda: Adam(decay="fast"),
        lambda: Adam(accumulate=0),
        lambda: CrossEntropy(smoothing=1),
        lambda: Trainer(classifier(), dropout=1),
        lambda: Trainer(classifier(), GraphLoss(output="none")),
    ],
)
def test_a_bad_setting_is_refused(make):
    with pytest.raises(InputError):
        make()
