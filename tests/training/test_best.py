"""Which weights `train` keeps, and when it stops."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.source.params import read_params

DATA = Path(__file__).parents[1] / "data"
TRANSLATOR = DATA / "format-1/translator"
# Learning one of these lowers the other's loss at first, and then raises it.
TEXTS = {"text": "a b c\nb c a\n", "valid": "a b c\nd d\n"}


@pytest.fixture
def home(tmp_path):
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def settings(home, validates=True):
    given = {"source": home / "text", "target": home / "text", "pretokenized": True}
    if validates:
        given |= {"valid_source": home / "valid", "valid_target": home / "valid"}
    given |= {"train": ["tgt_proj.bias"], "lr": 0.1, "warmup": 0, "dropout": 0}
    return given | {"checkpoint_every": 5, "threads": 1}


def run(home, out, validates=True, **changes):
    """The records of the validations."""
    records = []
    given = settings(home, validates) | changes
    mx2onnx.train(TRANSLATOR, home / out, on_record=records.append, **given)
    return [record for record in records if "valid_loss" in record]


def kept(folder):
    step = mx2onnx.inspect(folder).settings["trained_step"]
    return step, (folder / "model.params").read_bytes()


def test_the_best_weights_are_kept_through_a_resume_and_a_stop(home):
    records = run(home, "whole", steps=60)
    best = min(records, key=lambda record: record["valid_loss"])
    step = best["step"]
    assert step == records[-1]["best_step"] == 15
    assert records[-1]["valid_loss"] > best["valid_loss"] + 0.2
    lines = TEXTS["valid"].splitlines()
    scores = mx2onnx.Translator(home / "whole", pretokenized=True).score(lines, lines)
    loss = -np.concatenate([each.log_probs for each in scores]).mean()
    assert loss == pytest.approx(best["valid_loss"], abs=1e-4)

    assert run(home, "stopped", steps=60, patience=2)[-1]["step"] == step + 10
    assert kept(home / "stopped") == kept(home / "whole")
    assert run(home, "stopped", steps=60, patience=2, resume=True) == []
    later = run(home, "stopped", steps=60, resume=True)
    assert later == [record for record in records if record["step"] > step + 10]
    assert kept(home / "stopped") == kept(home / "whole")
    for changes in ({"validates": False}, {"valid_target": home / "text"}):
        with pytest.raises(mx2onnx.InputError, match="the validation text is another"):
            run(home, "stopped", steps=70, resume=True, **changes)


def test_the_starting_weights_win_if_training_only_harms(home, train):
    (home / "other").write_text("d\nd\n")
    flags = ["--source", home / "text", "--target", home / "other", "--pretokenized"]
    flags = [TRANSLATOR, "-o", home / "out", *flags, "--lr", 0.1, "--checkpoint-every", 20]
    assert "Give --valid-source and --valid-target" in train(*flags, "--patience", 1)[1]
    assert "weights of step 20." in train(*flags, "--steps", 20)[1]
    flags += ["--valid-source", home / "text", "--valid-target", home / "text", "--resume"]
    code, said = train(*flags, "--patience", 2)
    assert code == 0 and "  40/1000" in said and "  50/1000" not in said
    assert "Stopped" in said and "the starting weights" in said
    before, after = (mx2onnx.inspect(folder) for folder in (TRANSLATOR, home / "out"))
    assert (after.settings["trained_step"], after.weights_sha256) == (0, before.weights_sha256)


def test_a_checkpoint_of_version_2_resumes_with_its_best_weights(home):
    """It was stopped well after its best step. Never write it again."""
    shutil.copytree(DATA / "checkpoint-2", home / "out")
    known = json.loads((home / "out/results.json").read_text())
    (record,) = run(home, "out", steps=35, resume=True)
    assert record["valid_loss"] == pytest.approx(known["next_loss"], abs=1e-3)
    assert kept(home / "out")[0] == known["best_step"]
    assert read_params(home / "out/model.params")["tgt_proj.bias"].tolist() == known["best_bias"]
