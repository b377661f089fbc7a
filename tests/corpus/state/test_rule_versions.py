"""A state goes on with the version of the rules that it was made with."""

import shutil
from pathlib import Path

import pytest
from support.corpora import read_jsonl, texts_in, write_jsonl

import maybeset as ms
from maybeset.corpus.steps.near import Near

TESTS = Path(__file__).parents[2]
NAMES = "soft_hyphen", "thai_passage", "licence", "mixed_scripts", "chinese_cut"
TEXTS = [row["text"] for name in NAMES for row in read_jsonl(TESTS / f"cases/{name}.jsonl")]
OPTIONS = {
    "exact": {"normalize": "text"},
    "near": {},
    "paragraph": {},
    "ngram": {},
    "substring": {"min_words": 8, "code": True},
}


@pytest.mark.parametrize("mode", OPTIONS)
def test_a_state_of_0_2_0_knows_its_texts_by_its_own_words(tmp_path, mode):
    """The golden states have read `TEXTS`. A line break after each gets it past the exact stage."""
    shutil.unpack_archive(TESTS / "golden/states/words-2.tar.gz", tmp_path, filter="data")
    differs_by_old_rule = TEXTS[0].replace("e", "\u00ade")
    write_jsonl(tmp_path / "in.jsonl", [f"{text}\n" for text in TEXTS] + [differs_by_old_rule])
    options = {"mode": mode, "state": tmp_path / mode, **OPTIONS[mode]}
    for name in "first", "replayed":
        report = ms.dedup(tmp_path / "in.jsonl", tmp_path / name, **options)
        *short_lines, last = texts_in(tmp_path / name)
        assert last == differs_by_old_rule
        left = ["void OpenGate();\n\n", "class TideTable;\nclass Berth;\n\n"]
        assert short_lines == (left if mode in ("paragraph", "ngram") else [])
        assert report["settings"]["rules_version"] == 2
        assert "rules of maybeset 0.2.0 for words" in report["old_rule"]


@pytest.mark.parametrize("mode", OPTIONS)
def test_a_new_state_has_the_present_rules(tmp_path, mode):
    options = {"mode": mode, "state": tmp_path / "state", **OPTIONS[mode]}
    for name, text, kept in ("a", TEXTS[0], 1), ("b", TEXTS[1], 0):
        write_jsonl(tmp_path / f"{name}.jsonl", [text])
        report = ms.dedup(tmp_path / f"{name}.jsonl", tmp_path / name, **options)
        assert (report["kept"], report["settings"]["rules_version"]) == (kept, 3)
        assert "old_rule" not in report


def test_later_rules_are_refused():
    with pytest.raises(ms.IncompatibleError, match=r"rules_version 4.*upgrade"):
        Near().continuing({"rules_version": 4})
