"""Whole-model gradients against MXNet's autograd, from one graph and from the split pair."""

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.checkpoint import Settings
from mx2onnx.families.bert.network import Network
from mx2onnx.families.random_weights import seeded_weight
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.task import full_sequence_graph
from mx2onnx.families.transformer.zoo import SETTINGS, seeded_checkpoint
from mx2onnx.gluon.blocks import assign_weights, load_weights
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.training import SGD, CrossEntropy
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.catalog import task_for
from mx2onnx.training.tasks.sentence_pairs import pair_batch
from tests.autodiff.graphs import whole_and_split
from tests.families.berts import ragged_inputs, save_small_bert
from tests.families.gpt2 import SMALL, seeded_gpt2
from tests.transformers import UNEQUAL, save_transformer

mx = load_mxnet()
nn = mx.gluon.nn
TOLERANCE = 1e-3  # Of each tensor's largest value.
FLOOR = 1e-6  # Of the model's largest gradient, for those that are zero in theory.


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def assert_close(ours, theirs):
    floor = FLOOR * max(np.abs(gradient).max() for gradient in theirs.values())
    assert floor > 0
    for name, gradient in theirs.items():
        limit = max(TOLERANCE * np.abs(gradient).max(), floor)
        assert ours[name].shape == gradient.shape
        assert np.abs(ours[name] - gradient).max() <= limit, name


def assert_same_gradients(folder, model, call, parameters, inputs, input_grads=()):
    """`call` gives MXNet's outputs for NDArrays by name. Returns the weights that were compared."""
    split = mx2onnx.build_gradient(model, folder, input_grads=input_grads)
    arrays = {name: mx.nd.array(array) for name, array in inputs.items()}
    for name in input_grads:
        arrays[name].attach_grad()
    with mx.autograd.record(train_mode=False):
        outputs = call(arrays)
    seeds = [noise(*output.shape) for output in outputs]
    mx.autograd.backward(outputs, list(map(mx.nd.array, seeds)), train_mode=False)
    trained = [s.name for s in split.trained_weights if parameters[s.name].grad_req != "null"]
    expected = {f"{name}_grad": parameters[name].grad().asnumpy() for name in trained}
    expected |= {f"{name}_grad": arrays[name].grad.asnumpy() for name in input_grads}
    feeds = {spec.name: inputs[spec.name].astype(spec.dtype) for spec in split.user_inputs}
    feeds |= {spec.name: seed for spec, seed in zip(split.output_gradients, seeds, strict=True)}
    for result in whole_and_split(folder, feeds):
        assert_close(result, expected)
    return trained


def trainable(parameters):
    return {parameter for parameter in parameters.values() if parameter.grad_req != "null"}


@pytest.mark.parametrize("settings", [SETTINGS, UNEQUAL], ids=["full size", "unequal widths"])
def test_transformer(tmp_path, settings):
    arrays, model = seeded_checkpoint(settings), GluonTransformer(settings)
    assign_weights(model.block, arrays)
    rng = np.random.default_rng(0)
    lengths = [(7, 4), (2, 9), (5, 2)]
    batch = pair_batch([[rng.integers(30, size=size) for size in pair] for pair in lengths])
    del batch["labels"]

    def call(given):
        steps = mx.nd.array([size - 1 for _, size in lengths])
        logits, _ = model.block(given["source"], given["target"], given["valid_length"], steps)
        return [logits.reshape(-3, 0).take(given["kept"])]

    parameters = model.block._collect_params_with_prefix()
    graph = full_sequence_graph(Transformer(settings, arrays))
    trained = assert_same_gradients(tmp_path, graph, call, parameters, batch)
    assert {parameters[name] for name in trained} == trainable(parameters)


def test_transformer_pieces(tmp_path):
    model = save_transformer(tmp_path, UNEQUAL)
    bundle = mx2onnx.convert(tmp_path, tmp_path / "bundle", heads=4)
    tokens = {"tokens": np.array([[3, 5, 3], [0, 3, 36]])}
    memory = {"mem_value": noise(2, 5, 48), "mem_mask": np.tri(2, 5, 2)}
    for piece, inputs in {
        "src_embed": tokens,
        "tgt_embed": tokens,
        "encoder": {"inputs": noise(3, 5, 48), "valid_length": np.array([5, 1, 3])},
        "one_step_ahead_decoder": {"inputs": noise(2, 4, 32), **memory},
        "tgt_proj": {"inputs": noise(2, 3, 32)},
    }.items():
        assert assert_same_gradients(
            tmp_path / piece,
            bundle / f"{piece}.onnx",
            lambda given, piece=piece: [model._call(piece)(*given.values())],
            model.block._collect_params_with_prefix(),
            inputs,
            [name for name in ("inputs", "mem_value") if name in inputs],
        )


@pytest.mark.parametrize("kind", ["bert_12_768_12", "roberta classifier"])
def test_bert(tmp_path, kind):
    if kind == "bert_12_768_12":
        from mx2onnx.families.bert.zoo import seeded_checkpoint

        with pytest.warns(mx2onnx.Mx2onnxWarning, match="RANDOM"):
            bundle = Bundle.open(mx2onnx.convert(kind, tmp_path / "bundle", random_weights=True))
        network = Network(settings := bundle.settings(Settings))
        assign_weights(network.block, seeded_checkpoint(settings))
    else:
        saved = save_small_bert(tmp_path, kind)
        bundle = Bundle.open(saved.convert(tmp_path / "bundle"))
        network = Network(bundle.settings(Settings))
        load_weights(network.block, saved.params)
    inputs = {spec.name: ragged_inputs()[spec.name] for spec in bundle.piece().inputs}
    parameters = network.block._collect_params_with_prefix()
    trained = assert_same_gradients(
        tmp_path / "grad",
        bundle.folder,
        lambda given: network.call("model", given),
        parameters,
        inputs,
    )
    left = parameters.keys() - trained
    assert all(name.startswith("decoder.") or name.endswith("position_weight") for name in left)


def test_trainer_takes_mxnets_step_on_berts_masked_words(tmp_path):
    """The trainer rewrites attention masks, and joins two pieces that share the embedding."""
    saved = save_small_bert(tmp_path)
    graph = task_for(Bundle.open(saved.convert(tmp_path / "bundle")), Recipe()).graph()
    trainer = mx2onnx.Trainer(graph, CrossEntropy(), SGD(lr=1000), dropout=0)
    batch = ragged_inputs() | {"masked_positions": np.array([[8, 2], [1, 1], [0, 5]])}
    labels, before = np.arange(6).reshape(3, 2), trainer.weights()
    trainer.train_step(batch | {"labels": labels})
    with mx.autograd.record(train_mode=False):
        logits = saved.net(*map(mx.nd.array, batch.values()))[-1]
        loss = -logits.log_softmax().pick(mx.nd.array(labels)).mean()
    loss.backward(train_mode=False)
    parameters = saved.net._collect_params_with_prefix()
    assert_close(
        {name: (before[name] - weight) / 1000 for name, weight in trainer.weights().items()},
        {name: parameters[name].grad().asnumpy() for name in before},
    )


def test_gpt2(tmp_path):
    net = seeded_gpt2(SMALL)
    inputs = {f"data{index}": array for index, array in enumerate(net.example(3, 4, 2))}
    bundle, parameters = net.convert_exported(tmp_path), net.collect_params()
    trained = assert_same_gradients(
        tmp_path / "grad", bundle, lambda given: net(*given.values()), parameters, inputs, ["data1"]
    )
    assert set(trained) == set(parameters)


def mixed_layers():
    """What the zoo's classifiers lack."""
    net = nn.HybridSequential()
    net.add(
        nn.ReflectionPad2D(2),
        nn.Conv2D(8, (3, 2), strides=(2, 1), dilation=(1, 2)),
        nn.PReLU(in_channels=8),
        nn.HybridLambda(lambda F, x: F.LRN(x, nsize=3, alpha=0.3)),
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.Conv2DTranspose(6, 3, strides=2, padding=1, output_padding=1, groups=2, in_channels=8),
        nn.InstanceNorm(scale=True),
        nn.ELU(),
        nn.AvgPool2D(3, 2, 1, ceil_mode=True),
        nn.HybridLambda(lambda F, x: F.UpSampling(x, scale=2, sample_type="nearest")),
        nn.HybridLambda(lambda F, x: F.contrib.BilinearResize2D(x, height=9, width=7)),
        nn.Conv2D(5, 1, activation="softrelu"),
        nn.GlobalMaxPool2D(),
        nn.Dense(4, activation="tanh"),
    )
    return net


def use_stored_statistics(block):
    if isinstance(block, nn.BatchNorm):
        block._kwargs["use_global_stats"] = True


def zoo_model(name):
    vision = mx.gluon.model_zoo.vision
    if name == "densenet":
        return vision.DenseNet(16, 8, [2, 2, 2, 2], classes=10)
    return vision.get_model(name, classes=10)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("resnet18_v1", 40),
        ("resnet18_v2", 40),
        ("mobilenetv2_0.25", 64),
        ("densenet", 224),
        ("mixed", 21),
    ],
)
def test_cnn(tmp_path, name, size):
    net, images = mixed_layers() if name == "mixed" else zoo_model(name), noise(2, 3, size, size)
    net.initialize()
    net(mx.nd.array(images))
    for key, parameter in net._collect_params_with_prefix().items():
        weight = seeded_weight(key.replace("running_var", "gamma"), parameter.shape)
        parameter.set_data(mx.nd.array(weight / np.sqrt(np.prod(weight.shape[1:-1]))))
    dims = "224,224" if name == "densenet" else "height,width"
    bundle = mx2onnx.convert(net, tmp_path / "bundle", inputs=[f"data:float32[batch,3,{dims}]"])
    parameters = net.collect_params()
    net.apply(use_stored_statistics)

    def call(given):
        with mx.autograd.train_mode():  # Outside it, MXNet's gradient of max pooling is wrong.
            return [net(given["data"])]

    trained = assert_same_gradients(
        tmp_path / "grad",
        bundle,
        call,
        parameters,
        {"data": images},
        ["data"],
    )
    assert {parameters[name] for name in trained} == trainable(parameters)
