"""Training a BERT classifier, with `train` and with `Trainer.save`."""

import json

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.source.params import read_params, write_params
from mx2onnx.training import Adam, CrossEntropy
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.catalog import task_for
from tests.families.berts import save_small_bert

NAMES = ["no", "yes", "may be"]
# The first two differ only in where the second sentence starts.
LINES = ["a\tb c", "a b\tc", "d", "e e e e f", "g\tg", "c b a"]
LABELS = ["yes", "no", "may be", "no", "may be", "yes"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("classifier")
    for name, lines in (("names", NAMES), ("text", LINES), ("labels", LABELS)):
        (home / name).write_text("\n".join(lines) + "\n")
    save_small_bert(home / "source", "classifier").convert(home / "bundle", labels=home / "names")
    return home


def answers(cli, bundle, text):
    outcome = cli("run", bundle, "--text", text, "--json")
    assert outcome.status == 0, outcome
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_a_classifier_learns_what_run_then_answers(home, tmp_path, cli, logged):
    text, labels, out = home / "text", home / "labels", tmp_path / "out"
    flags = ["--text", text, "--target", labels, "--valid-text", text, "--valid-target", labels]
    flags += ["--steps", 80, "--lr", 0.003, "--threads", 1]
    assert cli("train", home / "bundle", "-o", out, *flags).status == 0
    assert [each["class"] for each in answers(cli, home / "bundle", text)] != LABELS
    found = answers(cli, out, text)
    assert [each["class"] for each in found] == LABELS
    loss = -np.log([each["probability"] for each in found]).mean()
    assert logged(out, "valid_loss")[-1] == pytest.approx(loss, abs=1e-4)


def with_names(home, names):
    bundle = Bundle.open(home / "bundle")
    bundle.manifest.settings["labels"] = names
    return task_for(bundle, Recipe(batch_size=1))


@pytest.mark.parametrize(
    ("names", "label", "index"),
    [(NAMES, " may be ", 2), (NAMES, "1", 1), (None, "2", 2), (["3", "1", "2"], "1", 1)],
)
def test_a_label_is_a_name_or_a_number(home, names, label, index):
    (make,) = with_names(home, names).corpus(["a"], [label])
    assert make(None)["labels"].tolist() == [index]


@pytest.mark.parametrize(
    ("names", "label", "advice"),
    [
        (NAMES, "Yes", "Its classes are no, yes"),
        (NAMES, "", "Its classes are"),
        (["3", "1", "2"], "0", "Its classes are"),
        (["a", "b", "a"], "a", "give its number"),
        (None, "3", "from 0 to 2"),
        (None, "yes", "labels="),
    ],
)
def test_any_other_label_is_refused(home, names, label, advice):
    with pytest.raises(mx2onnx.InputError, match=f"on line 2 .*{advice}"):
        with_names(home, names).corpus(["a", "b"], ["1", label])


def test_a_file_in_order_of_class_gives_mixed_batches(home):
    task = task_for(Bundle.open(home / "bundle"), Recipe(batch_size=16))
    corpus = task.corpus(["a"] * 64, ["no"] * 32 + ["yes"] * 32)
    assert [set(make(None)["labels"]) for make in corpus] == [{0, 1}] * 4


def test_a_head_of_one_unit_learns_numbers(home, tmp_path, cli, logged):
    arrays = read_params(home / "source/model.params")
    arrays |= {name: arrays[name][:1] for name in arrays if name.startswith("classifier.")}
    write_params(tmp_path / "model.params", arrays)
    options = {"heads": 4, "vocab": home / "source/model.vocab"}
    bundle = mx2onnx.convert(tmp_path / "model.params", tmp_path / "bundle", **options)
    values, text, target = [0.5, -1, 2, 0, 1.5, 1], home / "text", tmp_path / "values"
    target.write_text("\n".join(map(str, values)))
    flags = ["train", bundle, "-o", tmp_path / "out", "--text", text, "--threads", 1]
    assert "'yes' on line 1 is no number" in cli(*flags, "--target", home / "labels").err
    flags += ["--target", target, "--valid-text", text, "--valid-target", target]
    assert "perplexity" not in cli(*flags, "--steps", 60, "--lr", 0.003).out
    found = [each["value"] for each in answers(cli, tmp_path / "out", text)]
    first, last = logged(tmp_path / "out", "valid_loss")
    assert np.square(np.subtract(found, values)).mean() == pytest.approx(last, abs=1e-4)
    assert last < first / 3


def test_a_trainer_saves_a_bundle_that_every_command_takes(home, tmp_path, cli):
    trainer = mx2onnx.Trainer(
        home / "bundle", CrossEntropy(output="class_logits"), Adam(), threads=1
    )
    inputs, labels = WordPiece(home / "bundle").encode(LINES), list(map(NAMES.index, LABELS))
    for _ in range(2):  # It may replace what it wrote.
        trainer.train_step(inputs | {"labels": labels})
        saved = trainer.save(tmp_path / "saved")
    saved = saved.rename(tmp_path / "moved")
    logits = mx2onnx.Session(saved).run(inputs)[-1]
    loss = (np.log(np.exp(logits).sum(axis=1)) - logits[range(len(labels)), labels]).mean()
    assert loss == pytest.approx(trainer.eval_step(inputs | {"labels": labels}), abs=1e-5)
    assert mx2onnx.verify(saved).passed
    assert {each["class"] for each in answers(cli, saved, home / "text")} <= set(NAMES)
    assert cli("export", saved, "-o", tmp_path / "model.onnx").status == 0
    mx2onnx.train(saved, tmp_path / "again", text=home / "text", target=home / "labels", steps=1)
    with pytest.raises(mx2onnx.InputError, match="already holds a bundle"):
        trainer.save(saved)
    for folder in (home / "bundle", home / "bundle/inner", home / "source"):
        with pytest.raises(mx2onnx.InputError, match=r"stays as it is|the folder that holds"):
            trainer.save(folder, force=True)


def test_blank_lines_may_end_one_of_the_files(home, tmp_path):
    (tmp_path / "labels").write_text("\n".join(LABELS) + "\n\n \n")
    records = []
    for number, labels in enumerate((home / "labels", tmp_path / "labels")):
        given = {"text": home / "text", "target": labels, "steps": 1, "threads": 1}
        mx2onnx.train(home / "bundle", tmp_path / f"{number}", on_record=records.append, **given)
    assert records[0]["loss"] == records[1]["loss"]
