import json
import shutil
import warnings

import pytest

import mx2onnx
from models.number_words import english
from mx2onnx.bundle import Bundle
from mx2onnx.errors import Mx2onnxWarning
from mx2onnx.runtime.plans import Plan, PlanStore
from mx2onnx.translation import engines, translator
from mx2onnx.translation.in_place import InPlaceDecoding

ODD_PLAN = Plan(variant="portable", threads=1, batch_size=7)


@pytest.fixture(autouse=True)
def empty_user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def data(tmp_path):
    (tmp_path / "text").write_text("\n".join(english(37 * n) for n in range(20)))
    return tmp_path / "text"


def save(bundle, plan=ODD_PLAN, **options):
    return PlanStore(Bundle.open(bundle), "translator", "float32", **options).save(plan)


def test_winner_is_loaded_by_itself(cli, demo_copy, data):
    outcome = cli("tune", demo_copy, "--data", data)
    assert outcome.status == 0
    assert "portable" in outcome.out
    assert "int8" not in outcome.out
    (saved,) = json.loads((demo_copy / "derived/tuning.json").read_text())["results"]
    assert mx2onnx.Translator(demo_copy).plan == Plan(**saved["plan"])
    save(demo_copy)
    assert mx2onnx.Translator(demo_copy).plan == ODD_PLAN
    assert mx2onnx.Translator(demo_copy, "int8").plan.variant == "fused-int8"


def test_the_layout_follows_the_work(demo_copy, monkeypatch):
    monkeypatch.delenv("MX2ONNX_THREADS", raising=False)
    untuned = mx2onnx.Translator(demo_copy, threads=2)
    lines = [english(n) for n in range(256)]
    expected = [result.text for result in untuned.translate(lines)]
    tuned = Plan(variant="fused-float32", threads=2, batch_size=8)
    save(demo_copy, tuned, threads=2)
    opened, ran, open_engine, search = [], [], engines.open_engine, translator.search_all
    monkeypatch.setattr(engines, "open_engine", lambda *a: opened.append(a[1]) or open_engine(*a))
    monkeypatch.setattr(
        translator, "search_all", lambda *a, **k: ran.append(a[1]) or search(*a, **k)
    )
    model = mx2onnx.Translator(demo_copy, threads=2)
    for count in (1, 16, 256, 1, 256):
        assert [result.text for result in model.translate(lines[:count])] == expected[:count]
    assert ran == [untuned.plan, untuned.plan, tuned, untuned.plan, tuned]
    assert opened == [untuned.plan, tuned]


def test_a_wide_int8_model_gives_enough_rows_to_workers(demo_copy, monkeypatch):
    monkeypatch.delenv("MX2ONNX_THREADS", raising=False)
    monkeypatch.setattr(engines, "NARROW", 0)
    ran, search = [], translator.search_all
    monkeypatch.setattr(
        translator, "search_all", lambda *a, **k: ran.append(a[1].workers) or search(*a, **k)
    )
    model = mx2onnx.Translator(demo_copy, "int8", threads=2)
    for count, beam in ((1, 64), (15, 4), (16, 4), (16, 1), (64, 1), (300, 1)):
        assert [each.text for each in model.translate(["ten"] * count, beam)] == ["zehn"] * count
    assert ran == [1, 1, 2, 1, 2, 2]


def test_threads_are_respected(demo_copy, data, monkeypatch):
    monkeypatch.setenv("MX2ONNX_THREADS", "1")
    trials = mx2onnx.tune(demo_copy, data, precision="int8", threads=2).trials
    assert {trial.plan.threads * trial.plan.workers for trial in trials} == {1}
    assert {t.plan.variant for t in trials} == {"fused-int8", "fused-float32", "portable"}
    assert not any(trial.problem for trial in trials)


def test_wrong_variant_cannot_win(demo_copy, data, monkeypatch):
    step = InPlaceDecoding.step

    def slightly_off(*arguments):
        log_probs, ids = step(*arguments)
        return log_probs - 0.01, ids

    monkeypatch.setattr(InPlaceDecoding, "step", slightly_off)
    tuning = mx2onnx.tune(demo_copy, data)
    assert "scores are off" in tuning.trials[0].problem
    assert tuning.best.plan.variant == "portable"


@pytest.mark.parametrize("field", ["model", "cpu", "onnxruntime"])
def test_stale_result_is_ignored_with_a_note(demo_copy, field):
    path = save(demo_copy)
    document = json.loads(path.read_text())
    document["results"][0]["key"][field] = "another"
    path.write_text(json.dumps(document))
    with pytest.warns(Mx2onnxWarning, match=f"(?i)stale.*another {field}"):
        assert mx2onnx.Translator(demo_copy).plan != ODD_PLAN


def test_result_with_too_many_threads_is_ignored(demo_copy):
    save(demo_copy, Plan(variant="portable", threads=4), threads=4)
    with pytest.warns(Mx2onnxWarning, match="number of threads"):
        assert mx2onnx.Translator(demo_copy, threads=1).plan.threads == 1


@pytest.mark.parametrize("content", ["{", '{"results": 3}', '{"format_version": 9}'])
def test_unreadable_result_is_ignored_with_a_note(demo_copy, content):
    save(demo_copy).write_text(content)
    with pytest.warns(Mx2onnxWarning, match="Ignoring a tuning result"):
        assert mx2onnx.Translator(demo_copy).translate(["ten"])[0].text == "zehn"


def test_tuning_dir_keeps_the_result_elsewhere(demo_copy, tmp_path):
    assert save(demo_copy, tuning_dir=tmp_path / "t").parent == tmp_path / "t"
    assert mx2onnx.Translator(demo_copy, tuning_dir=tmp_path / "t").plan == ODD_PLAN
    assert mx2onnx.Translator(demo_copy).plan != ODD_PLAN


def test_bundle_that_cannot_be_written_to(demo_copy, tmp_path, data):
    # Permissions do not bind root, but nobody can make a folder where a file is.
    shutil.rmtree(demo_copy / "derived")
    (demo_copy / "derived").touch()
    tuning = mx2onnx.tune(demo_copy, data)
    assert tuning.path.is_relative_to(tmp_path / "cache")
    with warnings.catch_warnings(action="error"):
        translator = mx2onnx.Translator(demo_copy)
    assert (translator.plan, translator.translate(["ten"])[0].text) == (tuning.best.plan, "zehn")


def test_naming_one_of_the_translators_graphs_tunes_both(demo_copy, data):
    tuning = mx2onnx.tune(demo_copy, data, piece="translator_encoder")
    assert mx2onnx.Translator(demo_copy).plan == tuning.best.plan
    assert tuning.items == 20
