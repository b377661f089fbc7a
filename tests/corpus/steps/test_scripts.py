"""Text in scripts that are written without spaces, alone and mixed with Latin words."""

import random
from pathlib import Path

import pytest
from support.corpora import KANJI, VOCABULARY, kept_by, read_jsonl, texts_in, write_jsonl

import maybeset as ms

CASES = Path(__file__).parents[2] / "cases"
FIRST_LETTERS = {"Thai": "ก", "Lao": "ບ", "Khmer": "ក", "Burmese": "က"}


def case(name):
    return [record["text"] for record in read_jsonl(CASES / f"{name}.jsonl")]


def letters(script, seed, count):
    alphabet = [chr(ord(FIRST_LETTERS[script]) + at) for at in range(10)]
    return "".join(random.Random(seed).choices(alphabet, k=count))


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("mixed_scripts", "Second one now. Beta is last."),
        ("thai_passage", "รองเท้าวิ่งรุ่นใหม่มาถึงแล้ว พบกันใหม่สัปดาห์หน้า"),
        ("chinese_cut", "乘法模型。如果参数不是正整数，函数将返回 #NUM! 错误。请检查输入。"),
    ],
)
def test_a_passage_is_cut_in_whole_sentences(tmp_path, name, left):
    first, second = case(name)
    assert kept_by(tmp_path, [first, second], mode="substring") == [
        first,
        left,
    ]


@pytest.mark.parametrize(("characters", "stays"), [(39, True), (40, False)])
def test_the_few_words_beside_code_are_counted_as_words(characters, stays):
    rng = random.Random(0)
    sentence = "".join(rng.choices(KANJI, k=characters)) + "。"
    code = f"```\n{' '.join(rng.choices(VOCABULARY, k=60))}\n```\n"
    with ms.Deduper("substring") as deduper:
        _, left = deduper.cut_many([f"{code}\n{sentence}", f"Two.\n\n{code}\n{sentence}"])
    assert (sentence in left) == stays


def test_chinese_passages_with_latin_words_go_whole():
    rng, texts = random.Random(0), []
    for _ in range(200):
        tokens = (
            rng.choice(KANJI) if rng.random() > 0.3 else f" {rng.choice(VOCABULARY)} "
            for _ in range(120)
        )
        passage = "始" + "".join(tokens) + "终了。"
        texts += [f"甲。{passage}乙。", f"丙。{passage}丁。"]
    with ms.Deduper("substring") as deduper:
        assert set(deduper.cut_many(texts)[1::2]) == {"丙。丁。"}


@pytest.mark.parametrize("script", FIRST_LETTERS)
class TestElevenLettersMakeTwoWords:
    @pytest.mark.parametrize("size", [274, 275])
    def test_in_substring(self, tmp_path, script, size):
        one, other = letters(script, 1, 9), letters(script, 2, 9)
        passage = letters(script, 0, size)
        texts = [passage, f"{one} {passage} {other}"]
        left = f"{one} {other}" if size == 275 else texts[1]
        assert kept_by(tmp_path, texts, mode="substring") == [passage, left]

    @pytest.mark.parametrize("mode", ["paragraph", "ngram"])
    def test_in_a_line(self, tmp_path, script, mode):
        short, long = letters(script, 0, 27), letters(script, 1, 28)
        texts = [f"{short}\n\n{long}", f"Own.\n\n{short}\n\n{long}"]
        assert kept_by(tmp_path, texts, mode=mode)[1].split() == ["Own.", short]

    @pytest.mark.parametrize("size", [43, 44])
    def test_in_a_benchmark_question(self, tmp_path, script, size):
        question = letters(script, 0, size)
        write_jsonl(tmp_path / "items.jsonl", [question, letters(script, 1, 90)])
        write_jsonl(tmp_path / "in.jsonl", [letters(script, 2, 50) + question, "Other."])
        ms.decontaminate(tmp_path / "in.jsonl", tmp_path / "out", against=tmp_path / "items.jsonl")
        assert len(texts_in(tmp_path / "out")) == (1 if size == 44 else 2)


@pytest.mark.parametrize(("script", "stop"), [("Khmer", "។"), ("Burmese", "။")])
def test_where_there_are_full_stops_a_space_ends_no_sentence(tmp_path, script, stop):
    passage, phrase, one, other = (letters(script, n, 9 if n else 300) for n in range(4))
    texts = [f"{passage}{stop} {phrase} {end}{stop}" for end in (one, other)]
    assert kept_by(tmp_path, texts, mode="substring")[1] == f"{phrase} {other}{stop}"


@pytest.mark.parametrize("gap", [" และ", "ว่า ", " 25 "])
def test_a_thai_sentence_runs_on_over_some_spaces(tmp_path, gap):
    passage, phrase, one, other = (letters("Thai", n, 9 if n else 300) for n in range(4))
    texts = [f"{passage} {phrase}{gap}{end}" for end in (one, other)]
    assert kept_by(tmp_path, texts, mode="substring")[1] == f"{phrase}{gap}{other}"


@pytest.mark.parametrize("name", ["Yahoo!", "#NAME?", "Acme Trading Corp."])
@pytest.mark.parametrize("ends", [("公司。", "网站。"), ("회사다.", "문서다.")])
def test_a_latin_name_ends_no_sentence(tmp_path, name, ends):
    passage = "".join(random.Random(0).choices(KANJI, k=100))
    texts = [f"{passage}。这是 {name} {end}" for end in ends]
    assert kept_by(tmp_path, texts, mode="substring")[1] == f"这是 {name} {ends[1]}"


def test_an_english_sentence_ends_before_a_chinese_one(tmp_path):
    passage = "".join(random.Random(0).choices(KANJI, k=100)) + "。"
    texts = [passage, f"Here is the original text. {passage}"]
    assert kept_by(tmp_path, texts, mode="substring")[1] == "Here is the original text."
