"""A verdict binds the commands that use a bundle, and says no more than was shown."""

import json
import pickle
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import verdict
from mx2onnx.errors import Give, InputError, Mx2onnxWarning, naming_flags_of
from mx2onnx.files.reading import file_hash
from mx2onnx.parity import evidence
from mx2onnx.runtime import backend
from tests.checkpoints import dense, save_seeded
from tests.faults import becomes, edited

DATA = Path(__file__).parents[1] / "data" / "format-1"


@pytest.fixture(scope="module")
def passed(demo_bundle, tmp_path_factory):
    folder = shutil.copytree(demo_bundle, tmp_path_factory.mktemp("passed") / "bundle")
    assert mx2onnx.verify(folder).passed
    return folder


@pytest.fixture
def translator(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "translator")


@pytest.fixture
def network(mx, tmp_path):
    symbol = mx.sym.relu(dense(mx.sym.var("data"), 4, "fc"))
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    np.savez(tmp_path / "x.npz", data=np.arange(8, dtype="f4").reshape(2, 4) - 4)
    return mx2onnx.convert(model, tmp_path / "network", inputs="data[batch,4]")


@pytest.mark.slow
def test_a_translator_that_failed_is_refused(cli, translator, tmp_path):
    (text := tmp_path / "text").write_text("seven\n")
    commands = [
        ("translate", translator, "-i", text),
        ("score", translator, "--source", text, "--target", text),
    ]
    with edited(translator / "encoder.onnx", becomes("Less", "LessOrEqual")):
        for _ in range(2):  # The second opens a bundle that has failed.
            assert mx2onnx.verify(translator).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert (refused.status, refused.out) == (2, "")
            assert "FAILED" in refused.err and "--ignore-verdict" in refused.err
            assert cli(*command, "--ignore-verdict").status == 0
        copy = pickle.loads(pickle.dumps(mx2onnx.Translator(translator, ignore_verdict=True)))
        assert copy.translate(["seven"])[0].text


@pytest.mark.slow
def test_a_network_that_failed_is_refused(cli, network, tmp_path):
    commands = [
        ("run", network, "--data", tmp_path / "x.npz", "-o", tmp_path / "y.npz"),
        ("export", network, "-o", tmp_path / "one.onnx"),
    ]
    with edited(network / "model.onnx", becomes("Relu", "Elu")):
        assert mx2onnx.verify(network).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert refused.status == 2 and "--ignore-verdict" in refused.err
            assert not command[-1].exists()
            assert cli(*command, "--ignore-verdict").status == 0 and command[-1].exists()
        for use in (mx2onnx.Forecaster, lambda bundle: mx2onnx.answer(bundle, "A line.")):
            with pytest.raises(InputError, match="FAILED"):
                use(network)
    with pytest.warns(Mx2onnxWarning, match=r"model\.onnx changed after it"):
        mx2onnx.Session(network)


def test_only_a_bundle_that_failed_is_hashed_on_opening(translator, monkeypatch):
    monkeypatch.delattr(verdict, "file_hash")
    assert mx2onnx.Translator(translator).translate(["seven"])[0].text == "sieben"


def kept(bundle):
    return verdict.last_verdict(mx2onnx.Bundle.open(bundle)).verdict


def test_another_piece_does_not_raise_the_verdict(translator):
    with edited(translator / "encoder.onnx", becomes("Less", "LessOrEqual")):
        assert mx2onnx.verify(translator, replay=True, piece="encoder").verdict == "failed"
        report = mx2onnx.verify(translator, replay=True, piece="tgt_proj")
        assert report.passed and "stays FAILED" in report.notes[-1] and kept(translator) == "failed"


def test_one_piece_neither_makes_a_verdict_nor_lowers_it(translator):
    assert mx2onnx.verify(translator, replay=True, piece="tgt_proj").passed
    assert kept(translator) == "passed"
    (translator / verdict.FILE).unlink()
    assert mx2onnx.verify(translator, replay=True, piece="tgt_proj").passed
    assert kept(translator) == "not proved"


def test_a_weaker_check_does_not_raise_the_verdict(network, tmp_path):
    with edited(network / "model.onnx", becomes("Relu", "Elu")):
        x = dict(np.load(tmp_path / "x.npz"))
        (y,) = mx2onnx.Session(network).run(x)
        assert mx2onnx.verify(network).verdict == "failed"
        with pytest.raises(mx2onnx.NoReferenceError):
            mx2onnx.verify(network, replay=True)
        assert mx2onnx.verify(network, inputs=x, outputs={"arr_0": y}).verdict != "failed"
        assert mx2onnx.verify(network, rtol=1e9).verdict != "failed"
        assert kept(network) == "failed"
    assert mx2onnx.verify(network).passed and kept(network) == "passed"


def test_a_failure_of_version_1_stands_until_its_check_is_repeated(tmp_path):
    bundle = shutil.copytree(DATA / "graph", tmp_path / "bundle")
    shutil.copy(DATA / "failed-verdict.json", bundle / verdict.FILE)
    with pytest.raises(InputError, match="FAILED a comparison with the recorded outputs"):
        mx2onnx.Session(bundle)
    assert mx2onnx.verify(bundle, replay=True).passed and kept(bundle) == "failed"
    x = {"data": np.random.default_rng(0).standard_normal((8, 4), "f4")}
    (y,) = mx2onnx.Session(bundle, ignore_verdict=True).run(x)
    assert mx2onnx.verify(bundle, inputs=x, outputs={"arr_0": y}).passed
    assert kept(bundle) == "passed"


def test_verify_gives_evidence_and_a_command_that_needs_no_mxnet(cli, network, tmp_path):
    said = cli("verify", network, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html").out
    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    hashes = report["sources"] | {network / name: h for name, h in report["outputs"].items()}
    assert len(hashes) == 4 and report["versions"]["onnxruntime"] in page
    assert all(file_hash(Path(path)) == h and h in page for path, h in hashes.items())
    assert report["pieces"][0]["sha256"] == report["outputs"]["model.onnx"]
    assert report["check_again"] in said and report["check_again"] in page
    assert "replayed" in cli(*shlex.split(report["check_again"])[1:]).out


def test_a_case_that_is_not_judged_shows_no_error(mx, tmp_path):
    symbol = mx.sym.Activation(mx.sym.log(dense(mx.sym.var("data"), 16, "fc")), act_type="relu")
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    report = mx2onnx.verify(mx2onnx.convert(model, tmp_path / "out", inputs="data[batch,4]"))
    (piece,) = report.pieces
    assert piece.undefined and report.passed and piece.worst.share <= 1
    with suppress(mx2onnx.NoReferenceError):
        mx2onnx.verify(report.bundle, replay=True)
    assert kept(report.bundle) == "passed"


def test_no_replay_is_offered_of_outputs_that_are_all_random(mx, tmp_path):
    symbol = mx.sym.random.normal_like(dense(mx.sym.var("data"), 4, "fc"))
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    report = mx2onnx.verify(mx2onnx.convert(model, tmp_path / "out", inputs="data[batch,4]"))
    assert report.passed and report.to_json()["check_again"] is None


X = {"data": np.random.default_rng(0).standard_normal((8, 4), "f4")}


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """A bundle that replays without MXNet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(DATA / "graph", tmp_path / "graph")


def compare_with_outputs(bundle, error, **keywords):
    (y,) = mx2onnx.Session(bundle, ignore_verdict=True).run(X)
    return mx2onnx.verify(bundle, inputs=X, outputs={"arr_0": y + error}, **keywords)


@pytest.mark.parametrize("command", ["optimize", "tune"])
def test_a_failed_bundle_is_not_made_faster(cli, graph, command):
    shutil.rmtree(graph / "derived")
    assert compare_with_outputs(graph, 1).verdict == "failed"
    refused = cli(command, graph)
    assert refused.status == 2 and "FAILED" in refused.err and "--ignore-verdict" in refused.err
    with pytest.raises(InputError, match="ignore_verdict=True") as raised:
        getattr(mx2onnx, command)(graph)
    assert raised.value.remedies == (Give("ignore_verdict", True),)
    assert not (graph / "derived").exists()
    assert cli(command, graph, *raised.value.remedies[0].flags()).status == 0
    assert any(graph.glob("derived/optimized-*"))


def test_a_changed_cache_does_not_end_a_failure(tmp_path):
    graph = shutil.copytree(DATA / "optimized", tmp_path / "graph")
    assert compare_with_outputs(graph, 1).verdict == "failed"
    next(graph.glob("derived/optimized-int8-*/*.onnx")).write_bytes(b"made from other data")
    with pytest.raises(InputError, match="FAILED"):
        mx2onnx.Session(graph)


def test_a_trainer_refuses_a_failed_bundle_and_its_graph(graph):
    compare_with_outputs(graph, 1)
    for model in (graph, graph / "model.onnx"):
        with pytest.raises(InputError, match="FAILED"):
            mx2onnx.Trainer(model)
        assert mx2onnx.Trainer(model, ignore_verdict=True).weights()
    assert mx2onnx.Trainer(shutil.copy(graph / "model.onnx", graph / "mine.onnx")).weights()


@pytest.mark.slow
def test_a_failed_translator_teaches_nothing_unless_told(cli, translator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("en").write_text("seven\n")
    Path("de").write_text("acht\n")
    expect = Path("en"), Path("de")
    assert mx2onnx.verify(translator, replay=True, expect=expect).verdict == "failed"
    text = "--source", "en", "--target", "de"
    for command in (
        ("shortlist", translator, "--source", "en", "-o", "map"),
        ("train", translator, "--perf", 1, "--batch-tokens", 64),
        ("train", translator, *text, "--steps", 1, "-o", "trained"),
    ):
        before = set(tmp_path.iterdir())
        refused = cli(*command)
        assert refused.status == 2 and "FAILED" in refused.err and "--ignore-verdict" in refused.err
        assert set(tmp_path.iterdir()) == before
        assert cli(*command, "--ignore-verdict").status == 0
    assert "trained from" in cli("inspect", "trained").out and kept("trained") == "failed"
    report = mx2onnx.verify("trained")
    assert report.passed and "stays FAILED" in report.notes[-1]
    with pytest.raises(InputError, match="Train it again"):
        mx2onnx.Translator("trained")
    (translator / verdict.FILE).unlink()
    assert cli("train", translator, *text, "--steps", 1, "-o", "trained", "--force").status == 0
    assert mx2onnx.Translator("trained")


@pytest.mark.parametrize(("failing", "other"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_failure_is_settled_only_on_its_device(graph, monkeypatch, failing, other):
    monkeypatch.setitem(backend._PROVIDERS, "cuda", "CPUExecutionProvider")
    monkeypatch.setattr(backend.cuda, "require_cuda", lambda: None)
    assert compare_with_outputs(graph, 1, device=failing).verdict == "failed"
    assert compare_with_outputs(graph, 1, device=other).verdict == "failed"
    report = compare_with_outputs(graph, 0, device=other)
    assert report.passed and f"on {failing}" in report.notes[-1] and kept(graph) == "failed"
    assert compare_with_outputs(graph, 0, device=failing).passed and kept(graph) == "passed"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:50], "does not parse"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"failed"', '"fa1led"'), "is damaged"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "newer"),
    ],
    ids=["cut short", "empty", "changed", "newer"],
)
def test_a_verdict_that_cannot_be_read_is_refused(cli, graph, damage, cause):
    compare_with_outputs(graph, 1)
    (file := graph / verdict.FILE).write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=f"(?s){cause}.*`verify`.*ignore_verdict=True") as raised:
        mx2onnx.Session(graph)
    assert raised.value.remedies == (Give("ignore_verdict", True),)
    assert mx2onnx.Session(graph, ignore_verdict=True).run(X)
    assert cli("inspect", graph).status == 0
    assert verdict.failed_verdict(mx2onnx.Bundle.open(graph)) is None  # As `migrate` asks.
    assert verdict.failure_to_inherit(mx2onnx.Bundle.open(graph))
    assert mx2onnx.verify(graph, replay=True).passed and mx2onnx.Session(graph).run(X)


def test_one_piece_does_not_replace_a_verdict_that_cannot_be_read(translator):
    (translator / verdict.FILE).write_text("{")
    report = mx2onnx.verify(translator, replay=True, piece="tgt_proj")
    assert report.passed and "cannot be read" in report.notes[-1]
    with pytest.raises(InputError, match="cannot tell"):
        mx2onnx.Translator(translator)


def test_a_failure_that_cannot_be_recorded_says_so(graph):
    (graph / verdict.FILE).unlink(missing_ok=True)
    (graph / verdict.FILE).mkdir()
    assert "does not record this failure" in compare_with_outputs(graph, 1).notes[-1]


def test_the_command_that_checks_again_finds_files_in_the_home_folder(cli, graph, monkeypatch):
    monkeypatch.setenv("HOME", str(graph.parent))
    np.savez("x.npz", **X)
    np.savez("y.npz", *mx2onnx.Session(graph).run(X))
    report = mx2onnx.verify(graph, inputs="~/x.npz", outputs="~/y.npz")
    assert cli(*shlex.split(report.evidence["check_again"])[1:]).status == 0


def test_verify_hashes_a_file_once_for_its_evidence_and_its_verdict(graph, monkeypatch):
    mx2onnx.verify(graph, replay=True)
    hashed = []
    for module in (evidence, verdict):
        monkeypatch.setattr(module, "file_hash", lambda p: hashed.append(p.name) or file_hash(p))
    assert mx2onnx.verify(graph, replay=True).passed and hashed.count("model.onnx") == 1


def test_advice_names_no_flag_that_the_command_lacks(cli, graph, translator, monkeypatch):
    np.save("x.npy", X["data"])
    error = cli("optimize", translator, "--data", "x.npy").err
    assert "--data X.npz" in error and "--piece" not in error
    assert "--decay must be" in cli("train", translator, "--perf", 1, "--decay", "fast").err
    with naming_flags_of("migrate"), pytest.raises(InputError, match="`verify --inputs`"):
        mx2onnx.verify(graph, outputs={"arr_0": X["data"]})

    def exhaust_memory(*_, **__):
        raise MemoryError

    monkeypatch.setattr(mx2onnx.Bundle, "open", exhaust_memory)
    error = cli("optimize", graph).err
    assert "out of memory" in error and "--" not in error
