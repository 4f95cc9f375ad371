"""A line is translated sentence by sentence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mx2onnx
from mx2onnx.parity.expected_translations import compare_translations
from mx2onnx.text.sentences import join_sentences, split_sentences

NUMBERS = ["Twelve.", "Forty-two.", "Nine hundred!"]
pytestmark = pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "A dog runs. |A cat sleeps! |Why? |It rains. |3 men sing."),
        (
            "en",
            "Dr. Smith met Mr. J. K. Rowling in the U.S. on Jan. 5. |He paid $3.50, e.g. for tea.",
        ),
        ("en", 'A 5 ft. tall man holds a "Pop! Tech" sign.'),
        ("en", '"Stop!" she said. |"Why?" |He left.'),
        ("en", '"A dog runs. |A cat sleeps. |It rains," she said.'),
        ("en", "\u2018It isn\u2019t late. |We can stay here.\u2019 |(He left. |She stayed there.)"),
        ("en", "a dog runs. |a cat sleeps. |it rains."),
        ("en", "A dog runs . |A cat sleeps . . ."),
        ("de", "Am 3. Oktober kam z. B. Dr. Meier. |Er sagte: \u201eNein.\u201c |Dann ging er."),
        ("fr", "M. Dupont est là. |« Viens ! » dit-il. |L'homme part."),
        ("cs", "Přišel prof. Novák. |Pak odešel."),
        ("other", "Trời mưa. |Tôi ở nhà."),
        ("zh", "下雨了。|我在家。"),
        ("en", ""),
    ],
)
def test_sentence_ends(language, marked):
    assert split_sentences(marked.replace("|", ""), language) == marked.split("|")


def test_a_long_line_is_split_throughout():
    sentences = [f"Mr. Brown has {count} dogs at home. " for count in range(300)]
    assert split_sentences("".join(sentences), "en") == sentences


PARTS = [*"aA1 .!?\"'()[]\u201e\u201c\u3002\u222f\u0239*\\\t", ". A", "Mr. ", "1. ", "a) ", "..."]


@given(st.lists(st.sampled_from(PARTS), max_size=60), st.sampled_from(["en", "de", "ru", "fi"]))
def test_splitting_loses_nothing(parts, language):
    assert "".join(split_sentences("".join(parts), language)) == "".join(parts)


def test_joining():
    assert join_sentences(["A.", "", "B."]) == "A. B."
    assert join_sentences(["下雨了。", "我在家。"]) == "下雨了。我在家。"


def test_no_line_of_multi30k_is_split(shared):
    for name in ("test2016.en", "val.en"):
        lines = (shared / "multi30k" / name).read_text("utf-8").splitlines()
        assert [split_sentences(line, "en") for line in lines] == [[line] for line in lines]


def test_a_paragraph_gives_gluonnlps_translations_of_its_sentences(cli, shared, multi30k_bundle):
    source, theirs = (
        (shared / "multi30k" / name).read_text("utf-8").splitlines()[:9]
        for name in ("test2016.en", "test2016.gluonnlp.de")
    )
    paragraphs, wanted = (
        "".join(" ".join(lines[start : start + 3]) + "\n" for start in (0, 3, 6))
        for lines in (source, theirs)
    )
    assert cli("translate", multi30k_bundle, stdin=paragraphs.encode()).out == wanted
    whole = cli("translate", multi30k_bundle, "--no-split", stdin=paragraphs.encode()).out
    assert whole.count("\n") == 3 and len(whole.split()) < 0.8 * len(wanted.split())


def test_n_best_lists_and_scores_join_those_of_the_sentences(demo_bundle):
    translator = mx2onnx.Translator(demo_bundle)
    line, *alone = translator.translate([" ".join(NUMBERS), *NUMBERS], n_best=3)
    ranks = list(zip(*(each.alternatives for each in alone), strict=True))
    for joined, parts in zip(line.alternatives, ranks, strict=True):
        assert joined.text == " ".join(part.text for part in parts)
        assert joined.ids == [index for part in parts for index in part.ids]
        assert joined.score == pytest.approx(sum(part.score for part in parts), abs=1e-3)


def test_each_sentence_of_a_prefix_starts_its_own(multi30k_bundle):
    line, prefix = "A dog runs. A man sings. A girl dances.", "Ein Hund läuft. Der Mann"
    (result,) = mx2onnx.Translator(multi30k_bundle).translate([line], prefixes=[prefix])
    assert result.text == "Ein Hund läuft. Der Mann singt. Ein Mädchen tanzt."


def test_an_old_system_may_have_split_or_not(demo_bundle, tmp_path):
    translator, line = mx2onnx.Translator(demo_bundle), " ".join(NUMBERS)
    texts = [translator.translate([line], split=split)[0].text for split in (True, False)]
    assert texts[0] != texts[1]
    (tmp_path / "en").write_text(f"{line}\n" * 3)
    (tmp_path / "de").write_text("\n".join([*texts, "elf"]), "utf-8")
    paths = tmp_path / "en", tmp_path / "de"
    report = compare_translations(translator, *paths, beam=None, alpha=None, encoding=None)
    assert report.problems[0].startswith("1 of 3 lines differ")


def test_a_single_sentence_that_differs_is_translated_once(demo_bundle, tmp_path, monkeypatch):
    translator, asked = mx2onnx.Translator(demo_bundle), []
    translate = translator.translate
    monkeypatch.setattr(
        translator, "translate", lambda lines, *a, **k: asked.extend(lines) or translate(lines, **k)
    )
    (tmp_path / "en").write_text("ten\n")
    (tmp_path / "de").write_text("elf\n")
    paths = tmp_path / "en", tmp_path / "de"
    report = compare_translations(translator, *paths, beam=None, alpha=None, encoding=None)
    assert report.problems[0].startswith("1 of 1 lines differ") and asked == ["ten"]
