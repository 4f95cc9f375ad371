"""The settings that no shape states: from flags, the log, weights, vocabularies or the zoo."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from mx2onnx.arrays import Array
from mx2onnx.bundle.settings import Claim, Setting, settle
from mx2onnx.errors import Give, InputError, all_at_once, argument
from mx2onnx.families.base import Options
from mx2onnx.families.transformer import zoo
from mx2onnx.families.transformer.checkpoint import Alpha, Beam, LengthOffset, Settings
from mx2onnx.families.transformer.weight_evidence import (
    Evidence,
    has_learnt_to_attend,
    weight_evidence,
)
from mx2onnx.files.reading import file_hash
from mx2onnx.source.heads import attentions_in, settle_heads, shown_heads
from mx2onnx.source.training_log import Shown, TrainingLog, find_log
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.conventions import Conventions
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


class SettingSources:
    """All that can know a setting. `sizes` has what the weights' shapes tell."""

    def __init__(
        self,
        sizes: Settings,
        arrays: Mapping[str, Array],
        options: Options,
        log: TrainingLog | None,
        *,
        named: bool,
    ) -> None:
        self._sizes, self._arrays, self._options, self._log = sizes, arrays, options, log
        self._name = str(options.params or zoo.NAME)
        is_zoos = not options.params or file_hash(options.params, "sha1") == zoo.PARAMS.sha1
        self._named = named or is_zoos
        self._attentions = attentions_in(sizes.weights(arrays).once_each(sizes.shapes()))
        self._shown_heads = shown_heads(self._attentions)
        self._is_learnt = not is_zoos and has_learnt_to_attend(sizes, arrays)
        # Of the zoo's weights all is known, and what untrained weights write means nothing.
        self._can_weigh = not is_zoos and (self._is_learnt or self._shown_heads is not None)

    def heads(self) -> Setting:
        return settle_heads(self._attentions, self._name, *self._claims_of_heads())

    def require_source_of_scaling(self) -> None:
        """Where the weights cannot be tried, refuse now, along with all else that is missing."""
        if not (self._can_weigh and any(claim.value for claim in self._claims_of_heads())):
            claims = self._given("scaled"), self._logged("scaled", bool), self._zoo(True)
            if all(claim.value is None for claim in claims):
                self._scaled(Evidence())

    def settings(self, heads: Setting, source: Vocab, target: Vocab) -> list[Setting]:
        evidence = Evidence()
        if self._can_weigh:  # A wrong flag must not change what the weights show.
            sizes = self._sizes.model_copy(update={"heads": self._shown_heads or heads.value})
            evidence = weight_evidence(sizes, self._arrays, source, target, self._is_learnt)
        found = [
            heads,
            *all_at_once(
                lambda: self._scaled(evidence),
                lambda: self._usually_on("residual", evidence),
                lambda: self._usually_on("scale_embed", evidence),
            ),
            *self._languages(source, target, evidence),
            *(
                settle(name, self._given(name), Claim(value, "vocabulary"))
                for name, value in Conventions.of(source)
            ),
            *(settle(name, self._logged(*argument)) for name, argument in _ONLY_LOGGED.items()),
        ]
        return [setting for setting in found if setting]

    def _claims_of_heads(self) -> list[Claim]:
        return [
            self._given("heads"),
            self._logged("num_heads", PositiveInt),
            Claim(self._shown_heads, "weights"),
            self._zoo(zoo.SETTINGS.heads),
        ]

    def _scaled(self, evidence: Evidence) -> Setting:
        claims = self._given("scaled"), self._logged("scaled", bool)
        scaled = settle("scaled", *claims, Claim(evidence.scaled, "weights"), self._zoo(True))
        if scaled is None:
            raise InputError(
                f"{self._name} does not show clearly whether its attention is scaled, and the "
                f"wrong choice still runs. Give {argument('scaled', True)} or "
                f"{argument('scaled', False)}, or the training log with {argument('log')}. "
                "GluonNLP's script scales only if it is told to.",
                Give("scaled"),
            )
        return scaled

    def _usually_on(self, name: str, evidence: Evidence) -> Setting | None:
        """GluonNLP's script and zoo always have these on. Only code of one's own turns them off."""
        logged = Claim(True, "config", self._log.path.name) if self._log else _UNKNOWN
        found = settle(name, self._given(name), logged, Claim(getattr(evidence, name), "weights"))
        if found and found.origin == "weights" and not found.value:  # Too rare to take on a hint.
            raise InputError(
                f"{self._name} seems to have been trained with GluonNLP's {name} turned off. Give "
                f"{argument(name, False)} if it was, and {argument(name, True)} if not.",
                Give(name),
            )
        return found or settle(name, Claim(True, "zoo", "as in GluonNLP's script"))

    def _languages(self, source: Vocab, target: Vocab, evidence: Evidence) -> list[Setting | None]:
        sources, targets = shown_languages(source), shown_languages(target)
        written = Claim(_only(targets), "vocabulary")
        if source is target:
            written = Claim(written_language(evidence.written, targets), "weights")
        tgt_lang = self._language("tgt_lang", written)
        if source is target:
            sources = [code for code in sources if tgt_lang and code != tgt_lang.value]
        return [self._language("src_lang", Claim(_only(sources), "vocabulary")), tgt_lang]

    def _language(self, name: str, shown: Claim) -> Setting | None:
        given = Claim(given_language(getattr(self._options, name), name), "given")
        logged = self._logged(name, str)
        logged = logged._replace(value=logged.value and (moses_code(logged.value) or OTHER))
        return settle(name, given, logged, shown, self._zoo(zoo.LANGUAGES[name]))

    def _given(self, name: str) -> Claim:
        return Claim(getattr(self._options, name, None), "given")

    def _logged(self, argument: str, kind: object) -> Claim:
        return self._log.claim(argument, kind) if self._log else _UNKNOWN

    def _zoo(self, value: object) -> Claim:
        return Claim(value if self._named else None, "zoo")


def _only(codes: list[str]) -> str | None:
    return codes[0] if len(codes) == 1 else None
