"""BERT's settings that no shape states, each from the first source that knows it."""

from typing import Any

from pydantic import FiniteFloat, PositiveInt

from mx2onnx.bundle.settings import Claim, Setting, settle
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.families.base import Options
from mx2onnx.families.bert import zoo
from mx2onnx.families.bert.checkpoint import Settings, default_epsilon
from mx2onnx.families.bert.logs import LENGTH_ARGUMENTS, task_labels
from mx2onnx.families.bert.options import SQUAD_OPTIONS, Length
from mx2onnx.families.bert.text_settings import (
    SCRIPT_ANSWER_LENGTH,
    SCRIPT_LENGTHS,
    SCRIPT_QUERY_LENGTH,
    SCRIPT_STRIDE,
    window_defaults,
)
from mx2onnx.source.labels import read_labels
from mx2onnx.source.training_log import TrainingLog

_SCRIPT = "the default of GluonNLP's script"


class SettingSources:
    """What can tell the settings of the weights that `model` describes."""

    def __init__(self, model: Settings, options: Options, log: TrainingLog | None) -> None:
        self._model, self._options, self._log = model, options, log
        idle = [each.name for each in SQUAD_OPTIONS if getattr(options, each.name) is not None]
        if idle and model.task != "span":
            raise InputError(
                f"{', '.join(map(argument, idle))} cannot be used with these weights, which have "
                "no head for question answering."
            )

    def logged_heads(self) -> Claim:
        recipe = self._logged_recipe()
        fits = recipe and recipe.width == self._model.width
        return self._from_log(recipe.heads if recipe and fits else None)

    def network(self, zoo_name: str | None) -> list[Setting]:
        """The activation and the epsilon."""
        model, logged = self._model, self._logged_recipe()
        has_types = bool(model.token_types)
        usual = {"activation": "gelu", "epsilon": default_epsilon(token_types=has_types)}
        recipe = "GluonNLP's BERT" if has_types else "GluonNLP's RoBERTa and DistilBERT"
        if zoo_name:
            usual, recipe = zoo.zoo_settings(zoo_name, model.vocab, {}).model_dump(), zoo_name
        is_ernie = has_types and model.positions == zoo.ERNIE_POSITIONS
        ernie = zoo.zoo_settings(zoo.ERNIE, model.vocab, {}) if is_ernie else None
        return [
            self._settle(
                name,
                self._from_log(getattr(logged, name, None)),
                Claim(getattr(ernie, name, None), "weights", "ERNIE's position table"),
                otherwise=Claim(usual[name], "zoo", recipe),
            )
            for name in ("activation", "epsilon")
        ]

    def labels(self) -> Setting | None:
        options = self._options
        logged = task_labels(self._logged("task_name", str).value) or None
        if options.labels is None:
            return settle("labels", self._from_log(logged))
        given = read_labels(options.labels, self._model.classes)
        # Other names for the classes contradict nothing, but the same in another order do.
        rival = logged if logged and sorted(logged) == sorted(given) else None
        return settle("labels", Claim(given, "given", options.labels.name), self._from_log(rival))

    def spelling(self, casing: Claim) -> list[Setting]:
        """Lower case and accents. `casing` is what the dataset or the vocabulary says of it."""
        logged = self._logged("uncased", bool)  # The SQuAD script does not go by its dataset.
        if self._model.task == "classifier" and (name := self._logged("bert_dataset", str).value):
            logged = self._from_log("uncased" in name)
        if (lowercase := self._known("lowercase", logged, casing)) is None:
            return [each for each in [self._known("strip_accents")] if each]
        recipe = Claim(lowercase.value, "zoo", f"{'uncased' if lowercase.value else 'cased'} BERT")
        return [lowercase, self._settle("strip_accents", otherwise=recipe)]

    def max_length(self) -> Setting | None:
        """None if the model can read more than the script's default, and may have been told to."""
        positions, task = self._model.positions, self._model.task or ""
        if (self._options.max_length or 0) > positions:
            raise InputError(
                f"{argument('max_length')} must be at most the weights' {positions} positions."
            )
        if known := self._known("max_length", self._logged(LENGTH_ARGUMENTS.get(task, ""), Length)):
            return known
        if positions <= SCRIPT_LENGTHS.get(task, positions):
            return settle("max_length", Claim(positions, "weights", "the position table"))
        # The tagging script refuses a longer line, so there is no old answer to differ from.
        return settle(
            "max_length", Claim(SCRIPT_LENGTHS[task] if task == "tag" else None, "zoo", _SCRIPT)
        )

    def answering(self, max_length: Setting | None) -> list[Setting]:
        """The settings of question answering. Windows default to those of GluonNLP's script."""
        length = max_length.value if max_length else SCRIPT_LENGTHS["span"]
        usual = {"doc_stride": SCRIPT_STRIDE, "max_query_length": SCRIPT_QUERY_LENGTH}
        detail = _SCRIPT
        if length <= SCRIPT_QUERY_LENGTH + 3 or (max_length and max_length.origin == "weights"):
            usual, detail = window_defaults(length), f"{_SCRIPT}, within half a window"
        defaults = {name: Claim(value, "zoo", detail) for name, value in usual.items()}
        defaults["max_answer_length"] = Claim(SCRIPT_ANSWER_LENGTH, "zoo", _SCRIPT)
        stated = {
            name: self._settle(name, self._logged(name, PositiveInt), otherwise=default)
            for name, default in defaults.items()
        }
        if (query := stated["max_query_length"]).origin == "given" and query.value + 3 >= length:
            raise InputError(
                f"{argument('max_query_length', query.value)} leaves no room for a context in "
                f"{length} tokens."
            )
        best = settle("n_best_size", self._logged("n_best_size", PositiveInt))
        return [*self._no_answer(), *stated.values(), *([best] if best else [])]

    def _no_answer(self) -> list[Setting]:
        has_threshold = self._options.null_threshold is not None
        is_second = self._logged("version_2", bool).value
        logged = self._from_log(None if is_second is None else 2 if is_second else 1)
        version = self._known("squad_version", logged)
        if version is None and has_threshold:
            version = settle("squad_version", Claim(2, "given", "implied by the null threshold"))
        if version and version.value == 2:
            threshold = self._logged("null_score_diff_threshold", FiniteFloat)
            usual = Claim(0.0, "zoo", _SCRIPT)
            return [version, self._settle("null_threshold", threshold, otherwise=usual)]
        if has_threshold:
            raise InputError(
                f"{argument('null_threshold')} is for SQuAD 2. Give "
                f"{argument('squad_version', 2)} with it.",
                Give("squad_version", 2),
            )
        return [version] if version else []

    def _known(self, name: str, *claims: Claim) -> Setting | None:
        return settle(name, Claim(getattr(self._options, name), "given"), *claims)

    def _settle(self, name: str, *claims: Claim, otherwise: Claim) -> Setting:
        """Use `otherwise` only if no source knows. Departing from it is no contradiction."""
        value, origin, detail = otherwise
        usual = Setting(name=name, value=value, origin=origin, detail=detail)
        return self._known(name, *claims) or usual

    def _logged(self, name: str, kind: Any) -> Claim:
        return self._log.claim(name, kind) if self._log else self._from_log(None)

    def _from_log(self, value: object) -> Claim:
        return Claim(value, "config", self._log.path.name if self._log else "")

    def _logged_recipe(self) -> Settings | None:
        name = self._logged("bert_model", str).value
        return zoo.zoo_settings(name, self._model.vocab, {}) if name in zoo.MODELS else None
