"""Advice that works: one run names all that a model needs, and following it ends in a pass."""

import json
import shlex
import shutil
from dataclasses import dataclass, field

import pytest

import mx2onnx
from mx2onnx import InputError
from tests.checkpoints import dense, save, save_seeded, seed_block, weights_for
from tests.families.berts import HEADS, save_small_bert
from tests.transformers import UNEQUAL, save_transformer, tiny, write_log


@dataclass
class Need:
    """A model, and what its owner knows of each remedy that comes without a value."""

    knows: dict = field(default_factory=dict)
    told: tuple = ()  # The remedies that come with theirs.
    file: str = ""  # What is named as the model, if not the folder.


def bare_translator(mx, folder, aside):
    save_transformer(folder, tiny(), log=False)
    vocab = shutil.move(folder / "src.vocab", aside)
    return Need({"vocab": vocab, "heads": 4, "scaled": True})


def translator_with_one_vocabulary_of_two(mx, folder, aside):
    save_transformer(folder, UNEQUAL.model_copy(update={"encoder": UNEQUAL.decoder}), log=False)
    return Need({"tgt_vocab": shutil.move(folder / "tgt.vocab", aside), "heads": 4, "scaled": True})


def translator_with_two_of_each_file(mx, folder, aside):
    save_transformer(folder, tiny())
    shutil.copy(folder / "src.vocab", folder / "old.vocab")
    for name in ("a.codes", "b.codes"):
        (folder / name).write_text("#version: 0.2\na b</w>\n")
    return Need({"vocab": folder / "src.vocab", "bpe": folder / "a.codes"})


def translator_with_the_log_of_another(mx, folder, aside):
    save_transformer(folder, tiny())
    log = shutil.move(folder / "train_transformer.log", aside)
    write_log(folder, num_heads=8, num_units=512)
    return Need({"log": log})


def bert_with_two_vocabularies(mx, folder, aside):
    save_small_bert(folder)
    shutil.copy(folder / "model.vocab", folder / "copy.vocab")
    return Need({"heads": HEADS, "vocab": folder / "model.vocab"})


def graph_with_an_unknown_operator_and_shape(mx, folder, aside):
    save(folder, mx.sym.linalg.potrf(mx.sym.relu(mx.sym.var("data"), name="part")))
    return Need({"cut_at": "part", "inputs": "data[batch,3,3]"})


def graph_without_its_weights(mx, folder, aside):
    save_seeded(folder, dense(mx.sym.var("data"), 2, "fc"), data=(1, 3))
    return Need({"params": shutil.move(folder / "net-0000.params", aside)})


def graph_that_ends_in_a_loss(mx, folder, aside):
    loss = mx.sym.MakeLoss(mx.sym.sum(dense(mx.sym.var("data"), 2, "fc")))
    save_seeded(folder, loss, data=(1, 3))
    return Need(told=("cut_at",))


def graph_that_ends_in_ctc(mx, folder, aside):
    scores = dense(mx.sym.var("data"), 5, "fc")
    loss = mx.sym.CTCLoss(scores.expand_dims(0, name="scores"), mx.sym.var("label"))
    save(folder, loss, weights_for(scores, {"data": (1, 3)}))
    return Need(told=("cut_at",))


def weights_without_a_graph(mx, folder, aside):
    folder.mkdir()
    block = seed_block(mx.gluon.nn.Dense(2), mx.nd.ones((1, 3)))
    block.save_parameters(str(folder / "net.params"))
    (aside / "net.py").write_text("import mxnet\ndef build():\n    return mxnet.gluon.nn.Dense(2)")
    return Need({"block": f"{aside / 'net.py'}:build"}, file="net.params")


MODELS = [
    bare_translator,
    translator_with_one_vocabulary_of_two,
    translator_with_two_of_each_file,
    translator_with_the_log_of_another,
    bert_with_two_vocabularies,
    graph_with_an_unknown_operator_and_shape,
    graph_without_its_weights,
    graph_that_ends_in_a_loss,
    graph_that_ends_in_ctc,
    weights_without_a_graph,
]


@pytest.fixture(scope="module")
def tree(mx, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return root, {
        make.__name__: make(mx, root / make.__name__, tmp_path_factory.mktemp("aside"))
        for make in MODELS
    }


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
@pytest.mark.parametrize("name", [make.__name__ for make in MODELS])
def test_the_remedies_of_one_refusal_convert_the_model(tree, tmp_path, name):
    root, need = tree[0], tree[1][name]
    with pytest.raises(InputError) as refused:
        mx2onnx.convert(root / name / need.file, tmp_path / "bundle")
    remedies = {remedy.name: remedy.value for remedy in refused.value.remedies}
    assert remedies.keys() == {*need.knows, *need.told}
    assert all(f"`{each}=" in str(refused.value) for each in remedies)
    mx2onnx.convert(root / name / need.file, tmp_path / "bundle", **remedies | need.knows)


def filled_in(line, knows):
    """The advised line, as its reader would complete it."""
    words = shlex.split(line, comments=True)
    for place, word in enumerate(words):
        name = {"--input": "inputs"}.get(word, word.removeprefix("--").replace("-", "_"))
        if not isinstance(value := knows.get(name, True), bool):
            words[place + 1] = str(value)
    return shlex.join(words)


@pytest.mark.slow
def test_a_folder_passes_on_its_second_run(cli, tree, tmp_path):
    (root, needs), out, flags = tree, tmp_path / "out", tmp_path / "flags.txt"
    assert cli("migrate", root, "-o", out).status == 1
    models = json.loads((out / "report.json").read_text())["models"]
    assert [model["verdict"] for model in models] == ["refused"] * len(MODELS)
    flags.write_text(
        "\n".join(
            filled_in(model["next_step"].split("\n")[1], needs[model["name"].split("/")[0]].knows)
            for model in models
        )
    )
    second = cli("migrate", root, "-o", out, "--flags", flags)
    assert second.status == 0, second.out
    assert f"PASSED: {len(MODELS)} models" in second.out


def test_a_model_that_no_argument_helps_is_advised_none(shared, tmp_path):
    with pytest.raises(mx2onnx.UnsupportedOperatorError) as refused:
        mx2onnx.convert(shared / "as-saved/mkldnn-int8", tmp_path / "bundle")
    assert refused.value.remedies == () and "`inputs=" not in str(refused.value)
