"""Whole runs. Each that converts takes seconds to import MXNet, so they are few."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.commands.migrate import ledger, migrate
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import locked
from tests.checkpoints import dense, save, save_seeded, weights_for

MARKUP = "<img src=x onerror=alert(1)>\x1b[31m"


def small(mx, folder, units=2):
    folder.parent.mkdir(parents=True, exist_ok=True)
    return save_seeded(folder, dense(mx.sym.var("data"), units, "fc"), data=(1, 3))


def with_operators(mx, folder, *operators):
    path = small(mx, folder)
    graph = json.loads(path.read_text())
    for name in operators:
        graph["nodes"].append({"op": name, "name": f"n{len(graph['nodes'])}"})
        graph["nodes"][-1]["inputs"] = graph["heads"]
        graph["heads"] = [[len(graph["nodes"]) - 1, 0, 0]]
    graph.pop("node_row_ptr")
    path.write_text(json.dumps(graph))


def snapshot(root):
    return {path: path.lstat().st_mtime_ns for path in [root, *root.rglob("*")]}


def by_name(migration):
    return {entry.name: entry for entry in migration.models}


@pytest.fixture(scope="module")
def migrated(mx, tmp_path_factory):
    """A tree with every verdict, its snapshot from before, and its migration."""
    home = tmp_path_factory.mktemp("migrated")
    root = home / "tree"
    small(mx, root / "team", 2)
    small(mx, root / "Team", 4)
    net = dense(mx.sym.var("data"), 2, "fc")
    save(root / "team", net, weights_for(net, {"data": (1, 5)}), epoch=7)
    shutil.make_archive(root / "packed", "gztar", small(mx, home / "packed").parent)
    with_operators(mx, root / MARKUP, "Rare", "<b>Common</b>")
    with_operators(mx, root / "custom", "<b>Common</b>")
    shutil.copytree(home / "packed", root / os.fsdecode(b"caf\xe9"))
    for name in ("crash", "wrong", "skipped"):
        small(mx, root / name)
    for name in ("unproved", "recorded"):
        with_operators(mx, root / name, "Doubling")
    (root / "sibling.py").write_text("")
    (root / "crash.py").write_text("import os; os.abort()")
    (root / "doubling.py").write_text(
        f"import sys; sys.path.append({str(root)!r}); import sibling; sys.path.pop()\n"
        "from mx2onnx.ops import translates\n"
        "translates('Doubling')(lambda g, data: data * 2)"
    )
    x = np.random.default_rng(0).standard_normal((4, 3), "f4")
    weights = {k: v.asnumpy() for k, v in weights_for(net, {"data": (1, 3)}).items()}
    np.savez(home / "x.npz", data=x)
    np.savez(home / "y.npz", 2 * (x @ weights["arg:fc_weight"].T + weights["arg:fc_bias"]))
    arrays = {"inputs": home / "x.npz", "outputs": home / "y.npz"}
    options = {
        "crash": {"plugins": [root / "crash.py"]},
        "unproved": {"plugins": [root / "doubling.py"]},
        "recorded": {"plugins": [root / "doubling.py"], "verify": arrays},
        "wrong": {"verify": arrays},
        "skipped": {"skip": True},
    }
    return root, snapshot(root), mx2onnx.migrate(root, home / "out", options=options, jobs=2)


def test_every_model_gets_its_verdict(migrated):
    root, before, migration = migrated
    entries = {name.split("/")[0]: entry for name, entry in by_name(migration).items()}
    assert {name: entry.verdict for name, entry in entries.items()} == {
        "team": "passed",
        "Team": "passed",
        "packed.tar.gz": "passed",
        "recorded": "passed",
        "wrong": "failed",
        "unproved": "not proved",
        "crash": "refused",
        "custom": "refused",
        MARKUP: "refused",
        os.fsdecode(b"caf\xe9"): "refused",
    }
    assert entries["crash"].reason == "conversion crashed (Aborted)."
    assert entries["team"].inputs == ["data:float32[batch,5]"]
    assert "net-0007.params, the latest of 2 epochs" in entries["team"].notes[0]
    assert migration.left_out == {"skipped/net-symbol.json": "Skipped on request."}
    assert not migration.passed
    assert snapshot(root) == before


def test_names_that_differ_in_case_get_their_own_bundles(migrated):
    entries = by_name(migrated[2])
    lower, upper = (entries[f"{team}/net-symbol.json"].bundle for team in ("team", "Team"))
    assert lower.name.lower() != upper.name.lower()
    widths = [mx2onnx.Bundle.open(each).piece().outputs[0].shape[1] for each in (lower, upper)]
    assert widths == [2, 4]


def test_json_report(migrated):
    root, _, migration = migrated
    report = json.loads((migration.output / "report.json").read_bytes())
    json.dumps(report, ensure_ascii=False).encode()  # It holds no half of a surrogate pair.
    for model in report["models"]:
        assert (model["bundle"] is None) == (model["verdict"] == "refused")
        assert (model["reason"] is None) == (model["verdict"] == "passed")
        assert Path(model["source"]) == root / model["name"] and model["next_step"]
    counted = [(row["operator"], len(row["models"])) for row in report["missing_operators"]]
    assert counted == [("<b>Common</b>", 2), ("Rare", 1)]
    assert (report["passed"], report["pending"]) == (False, [])


def test_the_reports_have_evidence_whose_commands_work(migrated, cli):
    root, _, migration = migrated
    report = json.loads((migration.output / "report.json").read_bytes())
    page = (migration.output / "report.html").read_text("utf-8")
    passed = [model for model in report["models"] if model["verdict"] == "passed"]
    assert len(passed) == 4
    for model in passed:
        bundle, (piece,) = Path(model["bundle"]), model["pieces"]
        assert piece["sha256"] == file_hash(bundle / "model.onnx") and piece["sha256"] in page
        assert piece["cases"] and piece["worst_error"] <= piece["tolerance"]
        assert piece["mxnet_order"] == ["data"] and piece["inputs"][0].startswith("data:")
        assert model["outputs"]["manifest.json"] == file_hash(bundle / "manifest.json")
        assert all(file_hash(root / name) == found for name, found in model["files"].items())
        assert model["versions"]["mx2onnx"] == mx2onnx.__version__
        again = cli(*shlex.split(model["check_again"])[1:])
        assert again.status == 0 and again.out.startswith("Compared with the ")


def test_page_loads_nothing_and_keeps_names_as_text(migrated):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((migrated[2].output / "report.html").read_text("utf-8"))
    assert not {"img", "script", "link"} & {tag for tag, _ in tags}
    targets = {f"#{attributes['id']}" for _, attributes in tags if "id" in attributes}
    assert {attributes["href"] for _, attributes in tags if "href" in attributes} == targets
    assert r"<img src=x onerror=alert(1)>\x1b[31m/net-symbol.json" in text
    assert "<b>Common</b>" in text
    assert "Of 11 models: 4 passed, 1 not proved, 4 refused, 1 failed, 1 skipped." in text


@pytest.mark.slow
def test_a_killed_run_goes_on_and_a_finished_one_does_nothing(mx, cli, tmp_path):
    root = tmp_path / "tree"
    for name in "abc":
        small(mx, root / name)
    out, flags, gate = root / "out", tmp_path / "flags.txt", tmp_path / "gate"
    (tmp_path / "wait.py").write_text(
        f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    )
    flags.write_text(f"b --plugin '{tmp_path}/wait.py'")
    arguments = ["migrate", root, "-o", out, "--flags", flags]
    command = [sys.executable, "-m", "mx2onnx", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        assert any(line.startswith("[1/3] passed") for line in first.stderr)
        first.kill()
    assert not json.loads((out / "report.json").read_text())["passed"]
    (bundle,) = out.glob("a-net-*")
    done = snapshot(bundle)
    gate.touch()
    second = cli(*arguments)
    assert second.status == 0 and "3 models: 1 unchanged, 2 to convert" in second.err
    third = cli(*arguments)
    assert third.status == 0 and "3 models: 3 unchanged, 0 to convert" in third.err
    assert third.out.endswith("PASSED: 3 models converted and proved.\n")
    assert snapshot(bundle) == done


class TestWhatIsDoneAgain:
    """The workers are replaced by conversion in this process, with the endings in `stops`."""

    @pytest.fixture
    def again(self, mx, tmp_path, monkeypatch):
        def in_process(tasks, limits, prepare=None):
            for name, task in tasks.items():
                converted.append(name[0])
                model, bundle, keywords = task.args
                if name[0] in stops:
                    yield name, migrate.Ending(None, stops[name[0]])
                else:
                    keywords.pop("plugins", None)
                    mx2onnx.convert(model, bundle, force=True, **keywords)
                    yield name, migrate.Ending(migrate.Outcome("passed", family="symbol"))

        def again(**keywords):
            converted.clear()
            again.migration = mx2onnx.migrate(tmp_path / "tree", tmp_path / "out", **keywords)
            return "".join(converted)

        converted, stops = [], {}
        again.stops = stops
        monkeypatch.setattr(migrate, "run_each", in_process)
        small(mx, tmp_path / "tree/a", 100_000)  # Large enough for its hash to be kept.
        small(mx, tmp_path / "tree/b")
        assert again() == "ab"
        return again

    def test_other_content_but_not_another_time(self, again, tmp_path):
        path = tmp_path / "tree/a/net-0000.params"
        path.touch()
        assert again() == ""
        content, before = bytearray(path.read_bytes()), path.stat()
        content[1000] ^= 1
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert again() == "a"
        shutil.copy(path, path.with_name("net-0001.params"))
        assert again() == "a"

    def test_other_flags_or_a_file_that_they_name(self, again, tmp_path):
        (plugin := tmp_path / "plugin.py").write_text("")
        options = {"b": {"opset": 19, "plugins": [plugin]}}
        assert [again(options=options), again(options=options)] == ["b", ""]
        plugin.write_text("# changed")
        assert [again(options=options), again(), again(force=True)] == ["b", "b", "ab"]

    def test_another_release(self, again, monkeypatch):
        monkeypatch.setattr(ledger, "__version__", "99")
        assert again() == "ab"

    def test_a_bundle_that_is_gone_or_edited_or_a_damaged_record(self, again, tmp_path):
        first, second = (entry.bundle for entry in again.migration.models)
        shutil.rmtree(first)
        assert again() == "a"
        (second / "model.onnx").write_bytes(b"x")
        assert again() == "b"
        for record in (tmp_path / "out/.migration").iterdir():
            record.write_text("[")
        assert again() == "ab"

    def test_a_stop_at_a_limit_only_under_another_limit(self, again):
        again.stops |= {"a": "time", "b": "crash"}
        assert [again(force=True, time_limit=5), again(time_limit=5.0)] == ["ab", "b"]
        entry = again.migration.models[0]
        assert entry.reason == "conversion was stopped at the time limit of 5 s."
        assert (entry.verdict, entry.bundle) == ("refused", None)
        assert "--time-limit" in entry.next_step
        assert len(again.migration.stale_bundles) == 2
        again.stops.clear()
        assert again(time_limit=6) == "ab" and again.migration.passed


def test_a_refusal_exits_with_1_and_says_what_to_type(cli, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/\x1b a.params").symlink_to("gone")
    outcome = cli("migrate", tmp_path / "tree", "-o", tmp_path / "out")
    assert outcome.status == 1
    assert "\n    '? a.params' --skip\n" in outcome.out and "\x1b" not in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty -o out", "holds no MXNet model"),
        ("absent -o out", "is not a folder"),
        ("tree/a.params -o out", "use `convert`"),
        ("tree -o tree", "never written to"),
        ("tree -o .", "never written to"),
        ("empty -o tree", "is not a migration"),
        ("tree -o out --jobs 0", "--jobs must be"),
        ("tree -o out --time-limit nan", "--time-limit must be"),
        ("tree -o out --memory-limit 0", "--memory-limit must be"),
        ("tree -o out --flags absent", "cannot read absent"),
        ("tree -o out --flags flags", "name no model"),
    ],
)
def test_bad_usage_exits_with_2_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "tree"):
        Path(folder).mkdir()
    Path("tree/a.params").touch()
    Path("flags").write_text("b.params --heads 4")
    before = set(tmp_path.rglob("*"))
    outcome = cli("migrate", *arguments.split())
    assert outcome.status == 2 and message in outcome.err
    assert set(tmp_path.rglob("*")) == before


def test_an_output_serves_one_folder_and_one_run(migrated, tmp_path):
    root, _, migration = migrated
    with pytest.raises(mx2onnx.OutputExistsError, match="holds the migration of"):
        mx2onnx.migrate(tmp_path, migration.output)
    with locked(migration.output / "report.json"):
        command = [sys.executable, "-m", "mx2onnx", "migrate", root, "-o", migration.output]
        second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 2 and "another process is writing" in second.stderr
