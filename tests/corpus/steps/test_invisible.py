"""Invisible characters make no difference to any mode that compares words."""

import random
import sys
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from support import words
from support.corpora import kept_by, read_jsonl, texts_in, write_jsonl
from support.near import fingerprints

import maybeset as ms
from maybeset._native import words as native

CASES = Path(__file__).parents[2] / "cases"
PLAIN, HYPHENATED = (record["text"] for record in read_jsonl(CASES / "soft_hyphen.jsonl"))
MODES = [
    {"normalize": "text"},
    {"mode": "near"},
    {"mode": "near", "ngram": 2},
    {"mode": "paragraph"},
    {"mode": "ngram"},
    {"mode": "ngram", "ngram": 4},
    {"mode": "substring", "min_words": 8},
]
MARKS = "\u00ad\u200b\u200c\u200d\u200f\u2060\ufeff\ufe0f\U000e0041"


@pytest.mark.parametrize("options", MODES, ids=str)
def test_a_hyphenated_text_is_a_copy(tmp_path, options):
    copies = [HYPHENATED.replace("\u00ad", mark) for mark in MARKS]
    texts = [PLAIN, *copies, f"\ufeff{PLAIN}\u200e"]
    assert kept_by(tmp_path, texts, **options) == [PLAIN]
    with ms.Deduper(**options) as deduper:
        if options.get("mode", "near") == "near":
            assert deduper.add_many([HYPHENATED, PLAIN]).tolist() == [True, False]
        else:
            assert deduper.cut_many([HYPHENATED, PLAIN]) == [HYPHENATED, None]


@pytest.mark.parametrize("options", MODES[:3], ids=str)
def test_in_a_table(options):
    table = pd.DataFrame({"text": [HYPHENATED, PLAIN]})
    assert ms.duplicates(table, **options)["is_duplicate"].to_pylist() == [False, True]


@pytest.mark.parametrize("mode", ["paragraph", "ngram", "substring"])
def test_what_stays_keeps_its_characters(tmp_path, mode):
    own = "An\u00adother line\u200b."
    texts = [PLAIN, f"{own}\n\n{HYPHENATED}\n\n{own}"]
    kept = kept_by(tmp_path, texts, mode=mode, min_words=8)[1]
    assert kept.split() == 2 * own.split()


@pytest.mark.parametrize(("item", "document"), [(PLAIN, HYPHENATED), (HYPHENATED, PLAIN)])
def test_they_hide_no_benchmark_item(tmp_path, item, document):
    write_jsonl(tmp_path / "items.jsonl", [item])
    write_jsonl(tmp_path / "in.jsonl", [f"Quiz. {document} In the north.", "Other."])
    ms.decontaminate(tmp_path / "in.jsonl", tmp_path / "out", against=tmp_path / "items.jsonl")
    assert texts_in(tmp_path / "out") == ["Other."]


def test_they_change_no_operator_or_signature():
    rng, text = random.Random(0), "The x-ray is about - well - a + b, or e\u0301 <= 5. " * 9
    marked = "".join(c + rng.choice(["", "", *MARKS]) for c in text)
    one, other = fingerprints([text, marked], version=3).signatures
    assert one and one == other


def test_every_one_is_removed_at_any_place_and_nothing_else():
    characters = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) != "Cs"]
    text = "a".join(characters)
    assert native.without_licence(text.encode())[1].decode() == words.INVISIBLE.sub("", text)
    for size in range(130):
        assert native.without_licence(b"a" * size + "\u00ad".encode())[1] == b"a" * size


@pytest.mark.parametrize("options", MODES[:2], ids=str)
def test_those_that_make_an_emoji_count(tmp_path, options):
    def flag(region):
        return "🏴" + "".join(chr(0xE0000 + ord(c)) for c in f"{region}\x7f")

    texts = [f"Go {flag('gbsct')}", f"Go {flag('gbwls')}", "Go 👩\u200d🚀", "Go 👩🚀"]
    assert kept_by(tmp_path, texts, **options) == texts
