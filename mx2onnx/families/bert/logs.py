"""The log of GluonNLP's classifier or SQuAD script, and whether it is that of these weights."""

import re
from pathlib import Path

from mx2onnx.errors import InputError, argument, plural
from mx2onnx.families.bert import zoo
from mx2onnx.families.bert.checkpoint import Settings
from mx2onnx.families.bert.text_settings import SCRIPT_LENGTHS
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.source.training_log import Shown, TrainingLog, find_log

LENGTH_ARGUMENTS = {"classifier": "max_len", "span": "max_seq_length"}
_OWN_ARGUMENTS = {
    "classifier": ("task_name", "max_len"),
    "span": ("max_seq_length", "version_2", "uncased", "doc_stride", "null_score_diff_threshold"),
}
_SHARED_ARGUMENTS = ("bert_model", "bert_dataset")
_SAVED_BY_TASK = re.compile(r"model_bert_(.+)_\d+")  # How the classifier script names weights.
_DEFAULT_MODEL = "bert_12_768_12"


def training_log(given: Path | None, params: Path | None, model: Settings) -> TrainingLog | None:
    """The runs that can have saved `params`, from the log that is `given` or lies beside them."""
    if params is None or model.task not in _OWN_ARGUMENTS:
        if given:
            raise InputError(
                f"{argument('log')} is for the weights of a classifier or of question answering. "
                f"Give the settings of other models as flags, such as {argument('max_length')}."
            )
        return None
    shown: dict[str, Shown] = _model_and_dataset(model) | _length(model)
    patterns = ["finetune_squad.log"]
    if model.task == "classifier":
        named = _SAVED_BY_TASK.fullmatch(params.stem)
        shown["task_name"] = _task(model, named[1] if named else None)
        has_own = named and params.with_name(f"log_{named[1]}.txt").is_file()
        patterns = [f"log_{named[1] if named and has_own else '*'}.txt"]
    for task, arguments in _OWN_ARGUMENTS.items():
        if task != model.task:
            shown |= dict.fromkeys(arguments, Shown("it has no part", lambda _: False))
    log = find_log(given, params.parent, patterns, _OWN_ARGUMENTS[model.task] + _SHARED_ARGUMENTS)
    return log.fitting(shown, params) if log else None


def task_labels(task: object) -> list[str] | None:
    """Empty for regression, and None for a task that someone added to the script."""
    try:
        return list(load_gluonnlp().data.classification.get_task(str(task)).class_labels or ())
    except ValueError:
        return None


def _model_and_dataset(model: Settings) -> dict[str, Shown]:
    """A script that was changed to build a model of its own still prints the default names.

    So those are contradicted only by the sizes of another model or dataset of the zoo.
    """

    def is_model(name: object) -> bool:
        if not isinstance(name, str) or name not in zoo.MODELS:
            return True
        if alike := zoo.names_with_shape(model):
            return name in alike
        named = zoo.zoo_settings(name, model.vocab, {})
        is_ernie = model.positions == zoo.ERNIE_POSITIONS
        return (
            bool(named.token_types) == bool(model.token_types)
            and (named.positions == model.positions or not is_ernie)
            and named.width == zoo.zoo_settings(_DEFAULT_MODEL, model.vocab, {}).width
        )

    def is_dataset(name: object) -> bool:
        size = zoo.VOCAB_SIZES.get(str(name), model.vocab)
        return size == model.vocab or model.vocab not in zoo.VOCAB_SIZES.values()

    shape = (
        f"there are {plural(model.layers, 'layer')} of width {model.width}, {model.positions} "
        f"positions and {model.token_types or 'no'} token types"
    )
    return {
        "bert_model": Shown(shape, is_model),
        "bert_dataset": Shown(f"the vocabulary has {model.vocab:,} tokens", is_dataset),
    }


def _length(model: Settings) -> dict[str, Shown]:
    """Check the logged length. GluonNLP lets the default exceed the position table."""
    assert model.task is not None
    usual = SCRIPT_LENGTHS[model.task]

    def allows(length: object) -> bool:
        return not isinstance(length, int) or length <= model.positions or length == usual

    return {LENGTH_ARGUMENTS[model.task]: Shown(f"there are {model.positions} positions", allows)}


def _task(model: Settings, in_file_name: str | None) -> Shown:
    def allows(task: object) -> bool:
        labels = task_labels(task)
        has_the_classes = labels is None or len(labels) == (model.classes or 0)
        return has_the_classes and in_file_name in (None, task)

    words = f"there are {model.classes or 'no'} classes"
    return Shown(f"{words} for {in_file_name}" if in_file_name else words, allows)
