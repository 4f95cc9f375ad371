"""`export --format transformers`, judged by stock transformers and by CTranslate2."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.commands.export.stock import folder as stock_folder
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.parity.compare import compare
from mx2onnx.source.params import read_params, write_params
from tests.families import berts, gpt2
from tests.sockeyes import save_sockeye
from tests.transformers import TINY, save_transformer, tiny

torch = pytest.importorskip("torch", reason="needs the `bench` extra")
transformers = pytest.importorskip("transformers", reason="needs the `bench` extra")
ctranslate2 = pytest.importorskip("ctranslate2", reason="needs the `bench` extra")

pytestmark = pytest.mark.filterwarnings("ignore::mx2onnx.errors.Mx2onnxWarning")
NUMBERS = ["Twenty-one.", "three hundred and five", "It's 7 (seven)!", "<eos> nine", "ßß twelve"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """These models are tiny, and torch's idle threads spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def exported(bundle, folder, **options):
    report = mx2onnx.export(bundle, folder, format="transformers", **options)
    assert report.problem is None and report.errors
    return folder


def loaded(auto, folder):
    model, found = getattr(transformers, auto).from_pretrained(folder, output_loading_info=True)
    assert not any(found.values()), found
    return model.requires_grad_(False)


def generated(folder, lines, **search):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(lines, padding=True, return_tensors="pt")
    ids = loaded("AutoModelForSeq2SeqLM", folder).generate(**inputs, **search)
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def translated(bundle, lines, **search):
    found = mx2onnx.Translator(bundle, threads=1).translate(lines, split=False, **search)
    return [best.text for best in found]


def require_the_bundles_scores(bundle, folder, sources, targets):
    """From text, so that the tokeniser and the merged vocabulary are judged too."""
    model = loaded("AutoModelForSeq2SeqLM", folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    scores = mx2onnx.Translator(bundle, threads=1).score(sources, targets)
    for source, score in zip(sources, scores, strict=True):
        loss = model(**tokenizer([source], return_tensors="pt"), labels=torch.tensor([score.ids]))
        assert -float(loss.loss) * len(score.ids) == pytest.approx(score.log_prob, abs=1e-3)


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    home = tmp_path_factory.mktemp("numbers")
    bundle = mx2onnx.convert(Path(__file__).parents[1] / "models/numbers", home / "onnx", heads=4)
    return bundle, exported(bundle, home / "stock")


def test_generate_gives_the_lines_of_translate(numbers):
    bundle, folder = numbers
    assert generated(folder, NUMBERS[:2]) == translated(bundle, NUMBERS[:2])
    assert generated(folder, NUMBERS, num_beams=1) == translated(bundle, NUMBERS, beam=1)


def test_generate_follows_translate_on_multi30k(shared, tmp_path):
    bundle = mx2onnx.convert(shared / "multi30k/model", tmp_path / "onnx", heads=4)
    lines = (shared / "multi30k/val.en").read_text(encoding="utf-8").splitlines()[-16:]
    pairs = zip(
        generated(exported(bundle, tmp_path / "stock"), lines),
        translated(bundle, lines),
        strict=True,
    )
    assert sum(got == want for got, want in pairs) >= 14  # The two searches are not the same.


def by_ctranslate2(folder, output, lines):
    ctranslate2.converters.TransformersConverter(str(folder)).convert(str(output))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sources = [tokenizer.convert_ids_to_tokens(tokenizer.encode(line)) for line in lines]
    translator = ctranslate2.Translator(str(output), intra_threads=1)
    results = translator.translate_batch(sources, beam_size=1, max_decoding_length=40)
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def test_bart_converts_on_to_ctranslate2(numbers, tmp_path):
    bundle, folder = numbers
    assert by_ctranslate2(folder, tmp_path / "ct2", NUMBERS) == translated(bundle, NUMBERS, beam=1)


def test_sockeye_keeps_its_unknown_words_as_far_as_ctranslate2(shared, tmp_path):
    home = shared / "sockeye/1.18-default"  # It has two vocabularies.
    bundle = mx2onnx.convert(home / "model", tmp_path / "onnx")
    lines = (home / "source.txt").read_text(encoding="utf-8").splitlines()[:6]
    folder = exported(bundle, tmp_path / "stock")
    want = translated(bundle, lines, beam=1, max_length=40)
    assert "<unk>" in " ".join(want)
    assert generated(folder, lines, num_beams=1) == want
    assert by_ctranslate2(folder, tmp_path / "ct2", lines) == want


def test_a_step_of_fine_tuning_survives_saving_and_is_never_replaced(numbers, tmp_path):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(numbers[1])
    tokenizer = transformers.AutoTokenizer.from_pretrained(numbers[1])
    batch = tokenizer(["three"], text_target=["four"], return_tensors="pt")
    (before := model(**batch).loss).backward()
    torch.optim.Adam(model.parameters(), 1e-4).step()
    model.save_pretrained(tmp_path)
    after = loaded("AutoModelForSeq2SeqLM", tmp_path)(**batch).loss.item()
    assert after == pytest.approx(model(**batch).loss.item(), abs=1e-4) and after < before
    with pytest.raises(mx2onnx.InputError, match="is not an export for transformers"):
        exported(numbers[0], tmp_path, force=True)


def test_gluonnlps_other_variants(tmp_path):
    decoder = TINY.model_copy(update={"layers": 1, "hidden": 20, "positions": 6, "vocab": 29})
    apart = {"share_embed": False, "tie_weights": False}
    save_transformer(tmp_path, tiny(decoder=decoder, scaled=False, scale_embed=False, **apart))
    bundle = mx2onnx.convert(tmp_path, tmp_path / "onnx", scale_embed=False)
    targets = ["c a", "a b c d e f g h i j"]  # The second is longer than the table of positions.
    folder = exported(bundle, tmp_path / "stock")
    require_the_bundles_scores(bundle, folder, ["a z y", "b , ü"], targets)


POST_NORM = {"preprocess_sequence: n": "preprocess_sequence: ''", "sequence: dr": "sequence: drn"}


@pytest.mark.parametrize(
    ("version", "edits", "model_type"),
    [
        ("2.3.24", {"relu": "swish1", "type: fixed": "type: learned"}, "pegasus"),
        ("1.18.106", {"relu": "gelu", "type: fixed": "type: learned"}, "pegasus"),
        ("1.18.106", POST_NORM | {"tying_type: none": "tying_type: src_trg_softmax"}, "marian"),
    ],
)
def test_sockeyes_variants(version, edits, model_type, tmp_path):
    model = save_sockeye(tmp_path / "model", version, edits=edits)
    reordered = ["<pad>", "<unk>", "<s>", "</s>", "c", "x", "a", "y", "b", "z", "ü"]
    if "tying_type: none" not in edits:
        ids = {token: index for index, token in enumerate(reordered)}
        (model / "vocab.src.0.json").write_text(json.dumps(ids))
    bundle = mx2onnx.convert(model, tmp_path / "onnx")
    folder = exported(bundle, tmp_path / "stock")
    assert transformers.AutoConfig.from_pretrained(folder).model_type == model_type
    loaded("AutoModelForSeq2SeqLM", folder).save_pretrained(folder)  # As after fine-tuning.
    require_the_bundles_scores(bundle, folder, ["a x c ab", "z q"], ["ab c |", "ü a@@ b"])


@pytest.mark.parametrize(
    ("edits", "shrunk"), [({"type: fixed": "type: none"}, "embed"), (POST_NORM, "layer_norm|bias")]
)
def test_sockeyes_epsilon_is_kept(edits, shrunk, tmp_path):
    """The stock epsilon would show where LayerNorm gets small values."""
    model = save_sockeye(tmp_path / "model", edits=edits)
    arrays = read_params(model / "params.best").items()
    last = "decoder.layers.1.post_ff"  # It feeds the projection, where all would then be small.
    small = {
        name: each * np.float32(0.01 if re.search(shrunk, name) and last not in name else 1)
        for name, each in arrays
    }
    write_params(model / "params.best", small)
    bundle = mx2onnx.convert(model, tmp_path / "onnx")
    require_the_bundles_scores(bundle, exported(bundle, tmp_path / "stock"), ["a c"], ["b ab"])


@pytest.mark.parametrize(
    ("kind", "options", "stock_class"),
    [
        ("bert", {}, "BertForPreTraining"),
        ("bert", {"activation": "approx_gelu"}, "RobertaForMaskedLM"),
        ("distilbert", {"activation": "relu"}, "BertModel"),
        ("roberta", {}, "BertForMaskedLM"),  # With a vocabulary of WordPiece.
        ("roberta classifier", {}, "RobertaForSequenceClassification"),
        ("questions", {}, "BertForQuestionAnswering"),
        ("tagger", {}, "BertForTokenClassification"),
    ],
)
def test_berts_heads(kind, options, stock_class, tmp_path):
    bundle = berts.save_small_bert(tmp_path / "source", kind).convert(tmp_path / "onnx", **options)
    report = mx2onnx.export(bundle, tmp_path / "stock", format="transformers")
    assert report.problem is None
    assert transformers.AutoConfig.from_pretrained(report.path).architectures == [stock_class]
    pieces = mx2onnx.Bundle.open(bundle).manifest.pieces.values()
    left_out = {"next_sentence_logits"} if "approx_gelu" in options.values() else set()
    assert report.errors.keys() == {s.name for piece in pieces for s in piece.outputs} - left_out


def test_a_classifier_goes_from_text_to_its_labels(tmp_path):
    (labels := tmp_path / "labels.txt").write_text("no\nmaybe\nsí\n", encoding="utf-8")
    saved = berts.save_small_bert(tmp_path / "source", "classifier")
    bundle = saved.convert(tmp_path / "onnx", labels=labels)
    folder = exported(bundle, tmp_path / "stock")
    pairs = [("Héllo, [SEP] you", "a b"), ("ab", "What now?")]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        pairs, padding=True, return_tensors="pt"
    )
    model = loaded("AutoModelForSequenceClassification", folder)
    want = mx2onnx.Session(bundle).run(WordPiece(bundle).encode(map("\t".join, pairs)))[-1]
    assert compare(model(**inputs).logits.numpy(), want).problem is None
    assert model.config.id2label == {0: "no", 1: "maybe", 2: "sí"}


def test_gpt2_continues_as_in_mxnet(tmp_path):
    net, prompts = gpt2.seeded_gpt2(gpt2.SMALL), [[5, 17, 80, 2], [9, 9, 41, 63]]
    model = loaded("AutoModelForCausalLM", exported(net.convert_exported(tmp_path), tmp_path / "x"))
    found = model.generate(torch.tensor(prompts), max_new_tokens=8)
    assert found[:, 4:].tolist() == gpt2.greedy(net.run, prompts, 8)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (lambda model: model.weights["final_logits_bias"].__setitem__((0, -1), 30), "log_probs"),
        (lambda model: model.weights.pop("model.encoder.layers.0.self_attn.k_proj.bias"), "lacks"),
    ],
)
def test_a_wrong_folder_is_not_kept(numbers, fault, problem, tmp_path, monkeypatch):
    write = stock_folder._write
    monkeypatch.setattr(stock_folder, "_write", lambda model, *a: (fault(model), write(model, *a)))
    report = mx2onnx.export(numbers[0], tmp_path / "stock", format="transformers")
    assert problem in report.problem
    assert not list(tmp_path.iterdir())
