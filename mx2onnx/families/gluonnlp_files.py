"""Where a GluonNLP model's weights and its one, optional, vocabulary come from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mx2onnx.errors import Give, InputError, argument, listing, warn
from mx2onnx.families.base import Options
from mx2onnx.gluon import zoo as gluonnlp_zoo
from mx2onnx.source.locate import Checkpoint, only, vocab_files
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.source.zoo import ZooFile, fetch_or_advise


class Zoo(Protocol):
    def params_files(self, model: str) -> dict[str, ZooFile]: ...

    def vocab_file(self, dataset: str) -> ZooFile | None: ...


@dataclass(frozen=True)
class ModelFiles:
    params: Path | None  # None stands for seeded weights.
    vocab: Path | None  # Named by the user or by the zoo.
    folder: Path | None = None  # Where else a vocabulary may be.
    dataset: str | None = None

    def find_vocab(self, size: int) -> Path | None:
        """The vocabulary for weights of `size` tokens, if there is one."""
        if self.vocab is None:
            found = vocab_files(self.folder) if self.folder else []
            fitting = [path for path in found if _fits(path, size)]
            if found and not fitting:
                warn(
                    f"Leaving out {', '.join(path.name for path in found)}: the weights need a "
                    f"GluonNLP vocabulary of {size:,} tokens. Name it with {argument('vocab')}."
                )
            return only(fitting, "vocabularies", f"Choose with {argument('vocab')}.", Give("vocab"))
        if (tokens := len(read_vocab(self.vocab))) != size:
            raise InputError(
                f"{self.vocab} has {tokens:,} tokens, but the weights are for {size:,}. "
                f"Name the vocabulary that the model was trained with, as {argument('vocab')}.",
                Give("vocab"),
            )
        return self.vocab

    def seeded_vocab_size(self, default: int) -> int:
        return len(read_vocab(self.vocab)) if self.vocab else default

    def sources(self, vocab: Path | None) -> dict[str, Path]:
        return {role: path for role, path in (("params", self.params), ("vocab", vocab)) if path}


def checkpoint_files(checkpoint: Checkpoint, options: Options) -> ModelFiles:
    return ModelFiles(checkpoint.params, options.vocab, checkpoint.folder)


def zoo_files(
    model: str, options: Options, default_dataset: str, zoo: Zoo = gluonnlp_zoo
) -> ModelFiles:
    """Download what the user has not brought. Their own weights imply no dataset."""
    files = zoo.params_files(model)
    dataset = options.dataset or default_dataset
    if dataset not in files:
        raise InputError(f"{model} has no dataset {dataset}. It has{listing(files).rstrip()}")
    if options.random_weights:
        return ModelFiles(None, options.vocab, dataset=options.dataset)
    if options.params and not options.dataset:
        return ModelFiles(options.params, options.vocab, options.params.parent)
    params = options.params or fetch_or_advise(files[dataset])
    if options.vocab or (vocab := zoo.vocab_file(dataset)) is None:
        return ModelFiles(params, options.vocab, dataset=dataset)
    return ModelFiles(params, fetch_or_advise(vocab), dataset=dataset)


def vocab_texts(vocab: Vocab | None) -> dict[str, tuple[str, str]]:
    return {} if vocab is None else {"vocab": ("model.vocab", vocab.to_json())}


def _fits(path: Path, size: int) -> bool:
    try:
        return len(read_vocab(path)) == size
    except InputError:
        return False
