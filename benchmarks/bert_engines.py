"""BERT-base in each engine. Each is built in a process that imports only what it needs."""

from collections.abc import Callable, Mapping
from pathlib import Path

import mx2onnx
from benchmarks.harness import DEVICE, THREADS
from mx2onnx.arrays import Array
from mx2onnx.runtime.backend import open_graph

# From `tokens`, `token_types` and `valid_length` to the sequence and the pooled outputs.
Encode = Callable[[Mapping[str, Array]], list[Array]]


def session(bundle: Path, precision: str) -> Encode:
    model = mx2onnx.Session(bundle, precision=precision, threads=THREADS, device=DEVICE)
    return lambda inputs: model.run(inputs)[:2]


def plain_onnxruntime(bundle: Path) -> Encode:
    """The portable graph, with whatever onnxruntime makes of it by itself."""
    model = open_graph(bundle / "model.onnx", threads=THREADS, device=DEVICE)
    return lambda inputs: model.run(["sequence", "pooled"], inputs)


def mxnet(params: Path) -> Encode:
    from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet

    mx, nlp = load_mxnet(), load_gluonnlp()
    vocab = nlp.vocab.BERTVocab.from_json(params.with_suffix(".vocab").read_text())
    net, _ = nlp.model.bert_12_768_12(
        vocab=vocab, pretrained=False, use_decoder=False, use_classifier=False
    )
    net.load_parameters(str(params), ignore_extra=True)
    net.hybridize(static_alloc=True, static_shape=True)
    return lambda inputs: [out.asnumpy() for out in net(*map(mx.nd.array, inputs.values()))]


def pytorch(repository: str, precision: str = "float32") -> Encode:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(THREADS)
    options = {"attn_implementation": "sdpa", "use_kernels": False}  # No code from the hub.
    model = transformers.BertModel.from_pretrained(repository, **options)
    model.to(DEVICE, getattr(torch, precision)).eval()

    @torch.inference_mode()
    def encode(inputs: Mapping[str, Array]) -> list[Array]:
        tokens, types, lengths = (torch.from_numpy(each).to(DEVICE) for each in inputs.values())
        mask = torch.arange(tokens.shape[1], device=DEVICE) < lengths[:, None]
        outputs = model(input_ids=tokens, token_type_ids=types, attention_mask=mask)
        return [each.float().cpu().numpy() for each in outputs[:2]]

    return encode
