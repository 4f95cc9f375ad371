"""What can be known of CUDA without a GPU: its kernels, what it is asked for, and its errors."""

import ctypes
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

import mx2onnx
from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.for_cuda import rank_finitely
from mx2onnx.graph.reader import load_graph
from mx2onnx.ops.registry import REGISTRY
from mx2onnx.parity.bundle_comparison import BundleComparison
from mx2onnx.parity.report import PieceReport
from mx2onnx.parity.static_engine import compare_static_engine
from mx2onnx.runtime import cuda
from mx2onnx.runtime.backend import WEIGHTS_FOLDER, open_graph, run_graph
from mx2onnx.training import Adam
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.run import time_batches
from mx2onnx.translation import static
from mx2onnx.translation.graphs.derive import static_graphs
from mx2onnx.translation.model import TranslationModel
from tests.cuda_kernels import as_cuda_computes, nodes_without_kernel
from tests.sockeyes import save_sockeye
from tests.training.test_trainer import batch, classifier

without_cuda = pytest.mark.skipif(
    cuda.PROVIDER in onnxruntime.get_available_providers(), reason="CUDA is available"
)
# They read sizes, wait for the host, or copy from its memory, so a replay would go wrong.
NOT_REPLAYABLE = {"Shape", "Size", "Range", "NonZero", "GatherND", "If", "Loop", "Scan"}


@pytest.fixture(scope="module", params=["gluonnlp", "1.18.106", "2.3.24", "ssru"])
def model(request, demo_bundle, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("model"), request.param
    if kind == "gluonnlp":
        return TranslationModel.of(Bundle.open(demo_bundle))
    settings = (
        {"decoder": "ssru_transformer", "factors": True} if kind == "ssru" else {"version": kind}
    )
    bundle = mx2onnx.convert(save_sockeye(folder / "model", **settings), folder / "bundle")
    return TranslationModel.of(Bundle.open(bundle))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_node_of_the_static_engine_has_a_kernel(model, dtype):
    encoder, step = static_graphs(model, dtype, 4)
    rank_finitely(step)
    assert nodes_without_kernel(encoder) == nodes_without_kernel(step) == []
    assert not NOT_REPLAYABLE & {node.op_type for node in step.graph}
    for node in step.graph:
        if node.op_type == "Concat":  # Unequal parts would be copied from the host's memory.
            assert len({tuple(part.shape) for part in node.inputs}) == 1


def test_every_node_of_the_portable_engine_has_a_kernel(model):
    for piece in (ENCODER, DECODER):
        graph = load_graph(model.bundle.path(model.bundle.piece(piece).file))
        assert nodes_without_kernel(graph) == []


def test_a_node_without_a_kernel_is_found():
    g = Builder()
    outputs = {"a": g.Det(g.input("x", "f4", [2, 2])), "b": g.Pad(g.input("y", "i8", [2]), [1, 1])}
    assert [each.split()[0] for each in nodes_without_kernel(g.model(outputs))] == ["Det", "Pad"]


@without_cuda
@pytest.mark.parametrize("command", ["translate", "verify", "tune"])
def test_a_missing_provider_is_an_error(cli, demo_bundle, command):
    outcome = cli(command, demo_bundle, "--device", "cuda", stdin=b"ten\n")
    assert (outcome.status, outcome.out) == (2, "")
    assert "CUDAExecutionProvider" in outcome.err


@dataclasses.dataclass
class Machine:
    """It says that it has CUDA, and imitates its memory and its oddities on the CPU."""

    driver: bool = True
    starts: bool = True
    error: str | None = None
    places_on_cpu: bool = False
    preloads: int = 0
    on_run: object = lambda session: None
    sessions: list = dataclasses.field(default_factory=list)  # The provider's options for each.
    runs: list = dataclasses.field(default_factory=list)  # Of replayed sessions: graph id, buffers.


@pytest.fixture
def machine(monkeypatch):
    machine, real, load = Machine(), onnxruntime.InferenceSession, ctypes.CDLL
    bind, copies, numpy = dict(vars(onnxruntime.IOBinding)), [], onnxruntime.OrtValue.numpy
    allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type

    class Session(real):
        def __init__(self, graph, options, providers, **_):
            self.on_cuda = providers[0][0] == cuda.PROVIDER
            if machine.error:
                raise RuntimeError(machine.error)
            self.replayed = "enable_cuda_graph" in providers[0][1]
            if self.replayed:
                assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
                options.add_session_config_entry("session.disable_cpu_ep_fallback", "0")
            machine.sessions.append(providers[0][1])
            if self.on_cuda and isinstance(graph, str):
                options.add_session_config_entry(WEIGHTS_FOLDER, str(Path(graph).parent))
                graph = Path(graph).read_bytes()
            graph = as_cuda_computes(graph) if self.on_cuda else graph
            super().__init__(graph, options, ["CPUExecutionProvider"])

        def get_providers(self):
            return [cuda.PROVIDER] if self.on_cuda and machine.starts else super().get_providers()

        def get_provider_graph_assignment_info(self):
            return super().get_provider_graph_assignment_info() if machine.places_on_cpu else []

        def run_with_iobinding(self, binding, options=None):
            machine.on_run(self)
            for _ in range(3 if self.replayed else 1):  # As when it captures.
                super().run_with_iobinding(binding, options)
            if self.replayed:
                buffers = tuple(value.data_ptr() for value in binding.get_outputs())
                machine.runs.append((options.get_run_config_entry("gpu_graph_id"), buffers))

    def bind_input(binding, name, device, number, dtype, shape, address):
        """What lies on the host is copied as it is bound."""
        if device == "cpu":
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            copies.append(np.frombuffer(ctypes.string_at(address, size), dtype).copy())
            address = copies[-1].ctypes.data
        bind["bind_input"](binding, name, "cpu", number, dtype, shape, address)

    def bind_output(binding, name, device="cpu", *place):
        bind["bind_output"](binding, name, "cpu", *place)

    def library(name, *arguments, **keywords):
        if name != cuda._DRIVER:
            return load(name, *arguments, **keywords)
        if not machine.driver:
            raise OSError(name)
        return None

    def preload():
        machine.preloads += 1

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda.PROVIDER])
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload)
    monkeypatch.setattr(
        onnxruntime.OrtValue,
        "ortvalue_from_shape_and_type",
        lambda shape, dtype, device: allocate(shape, dtype, "cpu"),
    )
    monkeypatch.setattr(onnxruntime.OrtValue, "numpy", lambda value: numpy(value).copy())
    monkeypatch.setattr(onnxruntime.IOBinding, "bind_input", bind_input)
    monkeypatch.setattr(onnxruntime.IOBinding, "bind_output", bind_output)
    monkeypatch.setattr(ctypes, "CDLL", library)
    cuda._load_libraries.cache_clear()
    yield machine
    cuda._load_libraries.cache_clear()


def test_cuda_replays_each_graph_on_its_own_buffers(machine, demo_bundle):
    translator = mx2onnx.Translator(demo_bundle, device="cuda")
    for lines in (["ten"], ["ten", "six"], ["six"]):
        assert translator.translate(lines)[-1].text == {"ten": "zehn", "six": "sechs"}[lines[-1]]
    assert machine.sessions == [{"use_tf32": "0"}, {"use_tf32": "0", "enable_cuda_graph": "1"}]
    ids, buffers = zip(*set(machine.runs), strict=True)
    assert (len(ids), len(set(ids)), len(set(buffers)), machine.preloads) == (4, 4, 4, 1)


@pytest.fixture
def on_cuda(request, device):
    """The real thing under `make test-gpu`."""
    if device == "cpu":
        request.getfixturevalue("machine")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("largest", [0, 1])
def test_infinities_are_ranked_on_cuda(on_cuda, dtype, largest):
    g, sign = Builder(), 1 if largest else -1
    ranked = g.node("TopK", g.input("x", dtype, [5, 1]), [4], axis=0, largest=largest, outputs=2)
    graph = ir.to_proto(g.model(dict(zip("vi", ranked, strict=True)))).SerializeToString()
    x = sign * np.array([[-np.inf], [2], [-np.inf], [np.inf], [-np.inf]], dtype)
    values, indices = run_graph(open_graph(graph, device="cuda"), {"x": x})
    assert (indices.ravel().tolist(), values.tolist()) == ([3, 1, 0, 2], x[[3, 1, 0, 2]].tolist())


def test_a_stored_graph_that_ranks_finds_its_weights_on_cuda(on_cuda, mx, tmp_path):
    x = mx.sym.var("data", dtype="float32")
    scores = mx.sym.FullyConnected(x, num_hidden=64) + mx.sym.log(x)
    net = mx.gluon.SymbolBlock(mx.sym.argsort(scores, is_ascend=False), x)
    net.initialize(mx.init.Normal(1))
    net(mx.nd.ones((1, 64)))
    bundle = mx2onnx.convert(net, tmp_path / "bundle", inputs=["data[batch,64]"])
    mask = {"data": np.float32([np.arange(64) % 16 == 1])}
    found, wanted = (mx2onnx.Session(bundle, device=each).run(mask) for each in ("cuda", "cpu"))
    np.testing.assert_array_equal(found, wanted)


def test_an_exported_suppression_needs_no_help_on_cuda():
    g, boxes = Builder(), np.zeros((1, 9, 6), "f4")
    boxes[0, 0] = [0, 0.9, 0, 0, 1, 1]
    kept = REGISTRY["_contrib_box_nms"].function(g, g.input("x", "f4", boxes.shape))
    graph = as_cuda_computes(ir.to_proto(g.model({"y": kept})).SerializeToString())
    assert run_graph(open_graph(graph), {"x": boxes})[0][0, :, 1] == pytest.approx([0.9] + [-1] * 8)


def test_masked_attention_runs_at_any_number_of_keys(on_cuda):
    """A real GPU's memory-efficient kernel would refuse 13 keys for 8 queries."""
    g, rng = Builder(), np.random.default_rng(0)
    shapes = {"query": (1, 8, 64), "key": (1, 13, 64), "bias": (1, 1, 8, 13)}
    query, key, bias = (g.input(name, "float16", shape) for name, shape in shapes.items())
    (result,) = g.contrib("MultiHeadAttention", -query, key, key, None, None, bias, num_heads=2)
    model = g.model({"y": g.declare(result, shapes["query"], "float16")})
    graph = ir.to_proto(model).SerializeToString()
    feeds = {name: rng.standard_normal(shape).astype("f2") for name, shape in shapes.items()}
    found, wanted = (run_graph(open_graph(graph, device=each), feeds) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(found, wanted, atol=0.05)
    assert cuda.prepare(graph, replayed=False)[1]["sdpa_kernel"] == "17"


def test_float16_is_refused_where_an_overflow_could_hide(machine, demo_bundle, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.22.0")
    with pytest.raises(InputError, match="overflow leaves no trace"):
        mx2onnx.Translator(demo_bundle, "float16", device="cuda")


def test_no_other_thread_uses_cuda_while_a_graph_is_captured(machine, demo_bundle):
    translator, others = mx2onnx.Translator(demo_bundle, device="cuda"), []
    translator.translate(["six"], n_best=2)
    ran = threading.Event()

    def on_run(session):
        if not session.replayed:
            ran.set()
        elif not others:
            ran.clear()
            others.append(pool.submit(translator.translate, ["six"], n_best=2))
            assert not ran.wait(0.5)

    machine.on_run = on_run
    with ThreadPoolExecutor(1) as pool:
        assert translator.translate(["ten"])[0].text == "zehn"
    assert others[0].result()[0].text == "sechs"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"driver": False}, "there is no NVIDIA driver"),
        ({"starts": False}, "did not start. onnxruntime-gpu .* needs CUDA"),
        ({"error": "CUDA failure 100: no CUDA-capable device is detected"}, "finds no GPU"),
        ({"error": "CUDA driver version is insufficient for CUDA runtime"}, "driver is too old"),
        ({"error": "Failed to allocate memory for requested buffer"}, "out of memory"),
        ({"error": "cuDNN is unavailable or disabled"}, "cuDNN cannot be loaded"),
        ({"error": "but fallback to CPU EP has been explicitly disabled"}, "a node .* on the CPU"),
    ],
)
def test_cuda_that_cannot_run_says_why(machine, demo_bundle, fault, message):
    vars(machine).update(fault)
    with pytest.raises(InputError, match=message):
        mx2onnx.Translator(demo_bundle, device="cuda")


def test_nodes_on_the_cpu_are_named(machine, demo_bundle):
    machine.places_on_cpu = True
    with pytest.warns(mx2onnx.Mx2onnxWarning, match=r"no kernel .*LayerNormalization") as caught:
        mx2onnx.Session(demo_bundle, "encoder", device="cuda")
    assert "Reshape" not in str(caught[0].message)


def trained(device, checkpoint):
    """Losses and weights, of a run that goes on from a checkpoint in mid-accumulation."""
    optimizer, losses = Adam(lr=0.05, warmup=3, accumulate=2, clip_norm=0.5), []
    for batches in (range(3), range(3, 8)):
        trainer = mx2onnx.Trainer(classifier(), optimizer=optimizer, device=device)
        if batches.start:
            trainer.load_checkpoint(checkpoint)
        losses += [trainer.train_step(batch(seed=seed)) for seed in batches]
        trainer.save_checkpoint(checkpoint)
    return [*losses, trainer.eval_step(batch()), *trainer.weights()["w"].ravel()]


def test_training_on_the_device_follows_the_cpu(request, tmp_path):
    wanted = trained("cpu", tmp_path / "a.npz")
    request.getfixturevalue("on_cuda")
    assert trained("cuda", tmp_path / "b.npz") == pytest.approx(wanted, abs=1e-4)


def test_every_node_of_a_translators_training_has_a_kernel(demo_bundle, monkeypatch):
    graphs, real = [], onnxruntime.InferenceSession

    def recording(graph, *arguments, **keywords):
        graphs.append(ir.from_proto(onnx.load_from_string(graph)))
        return real(graph, *arguments, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", recording)
    time_batches(demo_bundle, Recipe(batch_tokens=64), 1, False)
    assert len(graphs) == 3
    assert [node for graph in graphs for node in nodes_without_kernel(graph)] == []


def test_the_static_engine_agrees_with_the_dynamic_one_in_verification(model, on_cuda):
    report = compare_static_engine(model, "cuda")
    assert (len(report.cases), report.problems) == (4, [])


def test_verify_on_cuda_finds_a_replay_that_goes_wrong(machine, demo_copy, monkeypatch):
    inputs = static._Bucket._inputs

    def stale(bucket, sources, options):
        return inputs(bucket, sources if len(sources) == 1 else sources[::-1], options)

    monkeypatch.setattr(static._Bucket, "_inputs", stale)
    monkeypatch.setattr(
        BundleComparison, "_compare_piece", lambda _, name, *__: PieceReport(name, [])
    )
    report = BundleComparison(demo_copy, device="cuda").report()
    assert [piece.name for piece in report.pieces if piece.problems] == ["static engine"]
