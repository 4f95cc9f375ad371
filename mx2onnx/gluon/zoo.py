"""Which files the zoo has for a model, as the installed GluonNLP lists them."""

from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet
from mx2onnx.source.zoo import ZooFile


def params_files(model: str) -> dict[str, ZooFile]:
    """The model's trained weights, by the name of their dataset."""
    load_gluonnlp()  # Importing it adds its models to MXNet's table.
    hashes = load_mxnet().gluon.model_zoo.model_store._model_sha1
    return {
        name.removeprefix(f"{model}_"): ZooFile(name, ".params", sha1)
        for name, sha1 in hashes.items()
        if name.startswith(f"{model}_")
    }


def vocab_file(dataset: str) -> ZooFile | None:
    """None for a dataset that has a SentencePiece model instead of a vocabulary."""
    sha1, suffix, _ = load_gluonnlp().data.utils._vocab_sha1[dataset]
    return ZooFile(dataset, suffix, sha1) if suffix == ".vocab" else None
