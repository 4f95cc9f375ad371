"""The same training step in MXNet and in PyTorch, each in the fastest of its usual forms."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.harness import DEVICE, THREADS
from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle

Batch = dict[str, Array]
RATE, CLIP_NORM, SMOOTHING = 1e-4, 1.0, 0.1


def mxnet_step(workload: str, bundle: Path, batch: Batch) -> Callable[[], float]:
    from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet

    mx, nlp = load_mxnet(), load_gluonnlp()
    arrays = {name: mx.nd.array(array) for name, array in batch.items()}
    net, logits = _gluon_model(workload, Bundle.open(bundle), arrays)
    labels = arrays["labels"].reshape(-1)
    criterion = mx.gluon.loss.SoftmaxCELoss(sparse_label=workload != "translator")
    smooth = nlp.loss.LabelSmoothing(epsilon=SMOOTHING, units=logits().shape[-1])
    for block in (net, criterion, smooth):
        block.hybridize(static_alloc=True)
    weights = [weight for weight in net.collect_params().values() if weight.grad_req != "null"]
    trainer = mx.gluon.Trainer(weights, "adam", {"learning_rate": RATE})

    def step() -> float:
        targets = smooth(labels) if workload == "translator" else labels
        with mx.autograd.record():
            loss = criterion(logits().reshape(-3, 0), targets).mean()
        loss.backward()
        nlp.utils.clip_grad_global_norm(weights, CLIP_NORM)
        trainer.step(1, ignore_stale_grad=True)
        mx.nd.waitall()
        return float(loss.asscalar())

    return step


def _gluon_model(workload: str, bundle: Bundle, arrays: dict[str, Any]) -> tuple[Any, Any]:
    """The block, and a function that gives its logits."""
    if workload == "lm":
        from examples.language_model import new_model

        net = new_model(bundle.piece().outputs[0].shape[-1])
        return net, lambda: net(arrays["tokens"])
    if workload == "translator":
        from mx2onnx.families.transformer import zoo
        from mx2onnx.families.transformer.network import GluonTransformer
        from mx2onnx.gluon.blocks import assign_weights

        model = GluonTransformer(zoo.SETTINGS)
        assign_weights(model.block, zoo.seeded_checkpoint(zoo.SETTINGS))
        lengths = [arrays["valid_length"]] * 2
        return model.block, lambda: model.block(arrays["source"], arrays["target"], *lengths)[0]
    from mx2onnx.families.bert import checkpoint, network
    from mx2onnx.families.bert import zoo as bert_zoo
    from mx2onnx.gluon.blocks import assign_weights

    settings = bundle.settings(checkpoint.Settings)
    settings = settings.model_copy(update={"pooler": False, "next_sentence": False})
    bert = network.Network(settings).block
    assign_weights(bert, bert_zoo.seeded_checkpoint(settings))
    names = ("tokens", "token_types", "valid_length", "masked_positions")
    return bert, lambda: bert(*(arrays[name] for name in names))[-1]


def pytorch_step(workload: str, bundle: Path, batch: Batch) -> Callable[[], float]:
    import torch

    from benchmarks.pytorch_models import MODELS

    torch.set_num_threads(THREADS)
    torch.set_default_device(DEVICE)
    model = MODELS[workload](Bundle.open(bundle))
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    smoothing = SMOOTHING if workload == "translator" else 0.0

    def step() -> float:
        tensors = {name: torch.tensor(array) for name, array in batch.items()}
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            model(tensors).flatten(0, 1), tensors["labels"].flatten(), label_smoothing=smoothing
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM, foreach=True)
        optimizer.step()
        return loss.item()

    return step
