"""The settings that no shape states: from flags, the log, weights, vocabularies or the zoo."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from mx2onnx.arrays import Array
from mx2onnx.bundle.settings import Claim, Setting, settle
from mx2onnx.errors import InputError, argument
from mx2onnx.families.base import Options
from mx2onnx.families.transformer import zoo
from mx2onnx.families.transformer.checkpoint import Alpha, Beam, LengthOffset, Settings
from mx2onnx.families.transformer.weight_evidence import Evidence, weigh
from mx2onnx.files.reading import file_hash
from mx2onnx.source.heads import attentions_in, settle_heads
from mx2onnx.source.training_log import Shown, TrainingLog, find_log
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.conventions import Habits
from mx2onnx.text.languages import (
    OTHER,
    given_language,
    moses_code,
    shown_languages,
    written_language,
)

_LOG = "train_transformer.log"
# By our name: the script's argument, and what it may be.
_ONLY_LOGGED = {
    "beam": ("beam_size", Beam),
    "alpha": ("lp_alpha", Alpha),
    "length_offset": ("lp_k", LengthOffset),
    "dropout": ("dropout", Annotated[float, Field(ge=0, lt=1)]),
}
_UNKNOWN = Claim(None, "config")


def training_log(sizes: Settings, options: Options, folder: Path | None) -> TrainingLog | None:
    log = find_log(options.log, folder, [_LOG], ["scaled", "num_heads"])
    stack = sizes.decoder
    shapes = {"num_layers": stack.layers, "num_units": stack.width, "hidden_size": stack.hidden}
    shown = {argument: Shown.exactly(size) for argument, size in shapes.items()}
    return log and log.fitting(shown, options.params or zoo.NAME)


class Sources:
    """All that can know a setting. `sizes` has what the weights' shapes tell."""

    def __init__(
        self,
        sizes: Settings,
        arrays: Mapping[str, Array],
        vocabs: tuple[Vocab, Vocab],
        options: Options,
        log: TrainingLog | None,
        *,
        named: bool,
    ) -> None:
        self._sizes, self._arrays, self._vocabs = sizes, arrays, vocabs
        self._options, self._log = options, log
        self._name = str(options.params or zoo.NAME)
        self._is_zoos = not options.params or file_hash(options.params, "sha1") == zoo.PARAMS.sha1
        self._named = named or self._is_zoos

    def settings(self) -> list[Setting]:
        heads = self._heads()
        evidence = Evidence()
        if not self._is_zoos:  # Of those, all is known.
            sizes = self._sizes.model_copy(update={"heads": heads.value})
            evidence = weigh(sizes, self._arrays, *self._vocabs)
        found = [
            heads,
            self._scaled(evidence),
            *(self._usually_on(name, evidence) for name in ("residual", "scale_embed")),
            *self._languages(evidence),
            *self._habits(),
            *(settle(name, self._logged(*argument)) for name, argument in _ONLY_LOGGED.items()),
        ]
        return [setting for setting in found if setting]

    def _heads(self) -> Setting:
        weights = self._sizes.weights(self._arrays).once_each(self._sizes.shapes())
        claims = self._given("heads"), self._logged("num_heads", PositiveInt)
        return settle_heads(
            attentions_in(weights), self._name, *claims, self._zoo(zoo.SETTINGS.heads)
        )

    def _scaled(self, evidence: Evidence) -> Setting:
        claims = self._given("scaled"), self._logged("scaled", bool)
        scaled = settle("scaled", *claims, Claim(evidence.scaled, "weights"), self._zoo(True))
        if scaled is None:
            raise InputError(
                f"{self._name} does not show clearly whether its attention is scaled, and the "
                f"wrong choice still runs. Give {argument('scaled', True)} or "
                f"{argument('scaled', False)}, or the training log with {argument('log')}. "
                "GluonNLP's script scales only if it is told to."
            )
        return scaled

    def _usually_on(self, name: str, evidence: Evidence) -> Setting | None:
        """GluonNLP's script and zoo always have these on. Only code of one's own turns them off."""
        logged = Claim(True, "config", self._log.path.name) if self._log else _UNKNOWN
        found = settle(name, self._given(name), logged, Claim(getattr(evidence, name), "weights"))
        if found and found.origin == "weights" and not found.value:  # Too rare to take on a hint.
            raise InputError(
                f"{self._name} seems to have been trained with GluonNLP's {name} turned off. Give "
                f"{argument(name, False)} if it was, and {argument(name, True)} if not."
            )
        return found or settle(name, Claim(True, "zoo", "as in GluonNLP's script"))

    def _languages(self, evidence: Evidence) -> list[Setting | None]:
        source, target = map(shown_languages, self._vocabs)
        written = Claim(_only(target), "vocabulary")
        if self._vocabs[0] is self._vocabs[1]:
            written = Claim(written_language(evidence.written, target), "weights")
        tgt_lang = self._language("tgt_lang", written)
        if self._vocabs[0] is self._vocabs[1]:
            source = [code for code in source if tgt_lang and code != tgt_lang.value]
        return [self._language("src_lang", Claim(_only(source), "vocabulary")), tgt_lang]

    def _language(self, name: str, shown: Claim) -> Setting | None:
        given = Claim(given_language(getattr(self._options, name), name), "given")
        logged = self._logged(name, str)
        logged = logged._replace(value=logged.value and (moses_code(logged.value) or OTHER))
        return settle(name, given, logged, shown, self._zoo(zoo.LANGUAGES[name]))

    def _habits(self) -> list[Setting | None]:
        return [
            settle(name, self._given(name), Claim(value, "vocabulary"))
            for name, value in Habits.of(self._vocabs[0])
        ]

    def _given(self, name: str) -> Claim:
        return Claim(getattr(self._options, name, None), "given")

    def _logged(self, argument: str, kind: object) -> Claim:
        return self._log.claim(argument, kind) if self._log else _UNKNOWN

    def _zoo(self, value: object) -> Claim:
        return Claim(value if self._named else None, "zoo")


def _only(codes: list[str]) -> str | None:
    return codes[0] if len(codes) == 1 else None
