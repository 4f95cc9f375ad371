"""From lines of text to BERT's inputs, as GluonNLP's BERTSentenceTransform makes them."""

from collections.abc import Iterable, Sequence

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.errors import InputError, argument, plural, warn
from mx2onnx.families.bert.checkpoint import FAMILY_NAME, Settings
from mx2onnx.families.bert.text_settings import SCRIPT_LENGTHS, text_settings
from mx2onnx.source.vocab import read_vocab
from mx2onnx.text.tokenizer_json import Portable, load, template
from mx2onnx.text.unknown import UnknownTokens
from mx2onnx.text.wordpiece import wordpiece_document

Row = tuple[list[int], list[int]]  # The ids of each sentence, with [CLS] and [SEP].


class WordPiece:
    """The tokeniser of a BERT bundle."""

    def __init__(self, bundle: PathArg | Bundle) -> None:
        bundle = Bundle.open(bundle)
        self._settings = _wordpiece_settings(bundle)
        self.vocab = read_vocab(bundle.path(bundle.manifest.files["vocab"]))
        self.text = text = text_settings(bundle)
        # The most tokens of one row. If no source knew it, rows that need more are refused.
        self.length = text.max_length or SCRIPT_LENGTHS[self._settings.task or "classifier"]
        self._document = wordpiece_document(
            self.vocab,
            lowercase=text.lowercase,
            strip_accents=text.strip_accents,
            keep_mask=self._settings.task is None,
        )
        self._tokenizer = load(self._document)

    def portable(self) -> Portable:
        """The same tokeniser as a tokenizer.json, which adds [CLS] and [SEP] itself."""
        start, end = (self.vocab.special[f"{role}_token"] for role in ("cls", "sep"))
        added = template([start, None, end], [None, end], self.vocab.ids)
        document = self._document | {"post_processor": added}
        too_long = f"The tokeniser does not cut a text of more than {self.length} tokens"
        if self._settings.token_head:
            return Portable(document, [f"{too_long}, which `run` reads in overlapping windows."])
        if self.text.max_length is None:
            return Portable(document, [f"{too_long}: the length of fine-tuning is unknown."])
        cut = {"max_length": self.length, "strategy": "LongestFirst", "direction": "Right"}
        note = (
            f"The tokeniser cuts a text to {self.length} tokens. If it cuts both texts of a pair, "
            "it may keep one token more of the second than `run`, and one fewer of the first."
        )
        return Portable(document | {"truncation": cut | {"stride": 0}}, [note])

    def encode(self, lines: Iterable[str]) -> dict[str, Array]:
        """A padded row for each line. A tab separates the two sentences of a pair."""
        return self.padded(self.rows(lines))

    def ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def row(self, first: Sequence[int], second: Sequence[int]) -> Row:
        start, end = self.vocab.required_id("cls"), self.vocab.required_id("sep")
        return [start, *first, end], [*second, end] if second else []

    def rows(self, lines: Iterable[str]) -> list[Row]:
        limit, rows, cut = self.length, [], []
        unknown, unknown_id = UnknownTokens(), self.vocab.required_id("unknown")
        for number, line in enumerate(lines, 1):
            whole = self._pair(line, number)
            unknown.add(number, [*whole[0], *whole[1]].count(unknown_id))
            first, second = _shortened(*whole, room=limit - (3 if whole[1] else 2))
            if (first, second) != whole:
                self.require_length(number, sum(map(len, self.row(*whole))))
                cut.append(number)
            rows.append(self.row(first, second))
        unknown.warn()
        if cut:
            warn(
                f"Cut {plural(len(cut), 'line')} to the model's {limit} tokens, from line {cut[0]}."
            )
        return rows

    def require_length(self, line: int, tokens: int) -> None:
        # Asked for a line that does not fit one row.
        if self.text.max_length is None:
            raise InputError(
                f"line {line} has {tokens:,} tokens, so its answer depends on the length at which "
                "the model was fine-tuned, and no training log told that. Convert it again with "
                f"{argument('log', to='convert')} or {argument('max_length', to='convert')}. The "
                f"default of GluonNLP's script is {self.length}."
            )

    def padded(self, rows: Sequence[Row]) -> dict[str, Array]:
        if not rows:
            raise InputError("the text has no lines, so there is nothing to run.")
        lengths = [len(first) + len(second) for first, second in rows]
        tokens = np.full((len(rows), max(lengths)), self.vocab.special_id("padding") or 0, np.int64)
        types = np.zeros_like(tokens)
        for index, (first, second) in enumerate(rows):
            tokens[index, : lengths[index]] = first + second
            types[index, len(first) : lengths[index]] = 1
        inputs = {"tokens": tokens} | ({"token_types": types} if self._settings.token_types else {})
        return inputs | {"valid_length": np.array(lengths, np.float32)}

    def _pair(self, line: str, number: int) -> tuple[list[int], list[int]]:
        first, _, second = line.rstrip().partition("\t")
        if "\t" in second:
            raise InputError(
                f"line {number} has more than two tab-separated columns. "
                "Give one sentence a line, or two with a tab between them."
            )
        return self.ids(first), self.ids(second)


def _shortened(first: list[int], second: list[int], room: int) -> tuple[list[int], list[int]]:
    """The longer gives way, and on a tie the second. `tokenizers` breaks ties differently."""
    second = second[: max(room // 2, room - len(first))]
    return first[: room - len(second)], second


def _wordpiece_settings(bundle: Bundle) -> Settings:
    if bundle.manifest.family != FAMILY_NAME:
        raise InputError(
            f"WordPiece is for BERT, and {bundle.folder} is a {bundle.manifest.family} bundle. "
            "Run it on arrays."
        )
    if "vocab" not in bundle.manifest.files:
        raise InputError(
            f"{bundle.folder} has no vocabulary. If the model uses WordPiece, convert it again "
            f"with {argument('vocab', to='convert')}. Otherwise tokenise the text yourself, and "
            "run it on the ids."
        )
    if (settings := bundle.settings(Settings)).wordpiece is None:
        raise InputError(
            f"the vocabulary of {bundle.folder} is not WordPiece's, and mx2onnx knows no other, "
            "such as RoBERTa's byte-level BPE. Tokenise the text yourself, and run it on the ids."
        )
    return settings
