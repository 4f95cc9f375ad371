"""`tune` and `run` on arrays."""

import re

import numpy as np
import pytest

import mx2onnx
from mx2onnx import Session
from mx2onnx.bundle import Bundle
from mx2onnx.commands.tune import arrays
from mx2onnx.parity.compare import compare
from mx2onnx.runtime.plans import Plan, PlanStore
from tests.families.berts import ragged_inputs

INPUTS = ragged_inputs((9, 0, 1, 6, 3, 9, 2, 5, 8, 7))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("MX2ONNX_THREADS", raising=False)
    np.savez(tmp_path / "x.npz", **INPUTS)
    return tmp_path / "x.npz"


def test_tune_optimizes_measures_and_saves(bert, data):
    tuning = mx2onnx.tune(bert, data, threads=2)
    plans = [trial.plan for trial in tuning.trials]
    assert {plan.variant for plan in plans} == {"fused", "fused-residual", "portable"}
    assert {(plan.workers, plan.threads) for plan in plans} == {(1, 2), (2, 1)}
    assert {plan.batch_size for plan in plans} == {None, 1, 4}
    assert not any(trial.problem for trial in tuning.trials)
    assert Session(bert, threads=2).plan == tuning.best.plan


def test_a_wrong_variant_never_wins(optimized_bert, data, monkeypatch):
    right = arrays.run_in_parts

    def wrong(session, piece, plan, feeds):
        return [
            output + (plan.variant != "portable") for output in right(session, piece, plan, feeds)
        ]

    monkeypatch.setattr(arrays, "run_in_parts", wrong)
    assert mx2onnx.tune(optimized_bert, data).best.plan.variant == "portable"


@pytest.mark.parametrize(("workers", "batch_size"), [(2, None), (1, 3), (2, 1)])
@pytest.mark.parametrize("rows", [1, 10])
def test_a_saved_plan_gives_the_same_outputs(bert, optimized_bert, data, workers, batch_size, rows):
    plan = Plan(variant="fused-residual", threads=1, workers=workers, batch_size=batch_size)
    PlanStore(Bundle.open(optimized_bert), "model", "float32", 2).save(plan)
    session, inputs = Session(optimized_bert, threads=2), {k: v[:rows] for k, v in INPUTS.items()}
    assert session.plan == plan
    for got, want in zip(session.run(inputs), Session(bert).run(inputs), strict=True):
        assert compare(got, want).problem is None


def test_a_small_batch_gets_all_threads_despite_tuned_workers(optimized_bert, monkeypatch):
    plan, used = Plan(variant="fused", threads=1, workers=2), []
    PlanStore(Bundle.open(optimized_bert), "model", "float32", 2).save(plan)
    monkeypatch.setattr(
        "mx2onnx.runtime.session.run_in_parts",
        lambda runner, piece, plan, feeds: used.append(
            (runner.get_session_options().intra_op_num_threads, plan.workers)
        ),
    )
    session = Session(optimized_bert, threads=2)
    for rows in (1, 3, 4):
        session.run({name: array[:rows] for name, array in INPUTS.items()})
    assert used == [(2, 1), (2, 1), (1, 2)]


def test_tune_then_run_from_a_tuning_dir(cli, optimized_bert, data, tmp_path):
    flags = ["--data", data, "--precision", "int8", "--tuning-dir", tmp_path / "tuned"]
    assert "agrees, best" in cli("tune", optimized_bert, *flags).out
    assert not (optimized_bert / "derived/tuning.json").exists()
    store = PlanStore(Bundle.open(optimized_bert), "model", "int8", 3, "cpu", tmp_path / "tuned")
    store.save(Plan(variant="fused-int8", threads=1, workers=3))
    outcome = cli("run", optimized_bert, *flags, "--threads", 3, "--repeat", 4)
    assert re.search(r"4 runs: median [\d.]+ ms.*fused-int8, 3 workers of 1 thread", outcome.out)


def test_repeat_on_text(cli, optimized_bert, tmp_path):
    (tmp_path / "text").write_text("a b\nc\n")
    outcome = cli("run", optimized_bert, "--text", tmp_path / "text", "--repeat", 2)
    assert "Latency over 2 runs" in outcome.out
    assert cli("run", optimized_bert, "--text", tmp_path / "text", "--repeat", 0).status == 2


def test_another_piece_on_generated_inputs(optimized_bert):
    tuning = mx2onnx.tune(optimized_bert, piece="masked_words")
    assert tuning.items == 8
    assert Session(optimized_bert, "masked_words").plan == tuning.best.plan


def test_bad_requests(cli, bert, data, tmp_path):
    np.savez(tmp_path / "bad.npz", tokens=[[1]])
    assert "valid_length is missing" in cli("tune", bert, "--data", tmp_path / "bad.npz").err
    assert "for a translator" in cli("tune", bert, "--data", data, "--pretokenized").err
    assert not (bert / "derived").exists()
