import ast
import inspect
import json
import random
import textwrap

import pytest
from support import corpora
from support.corpora import documents, kept_by, read_jsonl, reference, sentence

import maybeset as ms

LINE = "This line has more than enough words to be cut."


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("paragraph", {}),
        ("paragraph", {"min_words": 12, "code": True}),
        ("ngram", {}),
        ("ngram", {"threshold": 0.5, "ngram": 4, "code": True}),
        ("ngram", {"threshold": 1, "ngram": 3, "min_words": 1}),
    ],
)
def test_output_equals_the_reference(tmp_path, seed, mode, options):
    texts = documents(seed, 300)
    expected = reference(texts, mode, **options)
    ms.dedup(
        corpora.write_shards(tmp_path / "in", texts, 3), tmp_path / "out", mode=mode, **options
    )
    assert corpora.texts_in(tmp_path / "out") == expected != reference(texts, "exact")


def test_spilling_changes_nothing(tmp_path):
    texts = documents(9, 4000)
    assert kept_by(tmp_path, texts, mode="ngram", memory="1MB", workers=3) == reference(
        texts, "ngram"
    )


@pytest.mark.parametrize("mode", ["paragraph", "ngram"])
class TestBothModes:
    def test_an_edit_changes_one_field_and_is_listed(self, tmp_path, mode):
        first = json.dumps({"text": f"{LINE}\nFirst."})
        second = '{"n": 1.50,  "text": "Second.\\n%s\\nEnd.", "id": 7}'
        (tmp_path / "in.jsonl").write_text(f"{first}\n{second % LINE}\n")
        report = ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", mode=mode)
        edited = second.replace("%s\\n", "")
        assert (tmp_path / "out/in.jsonl").read_text() == f"{first}\n{edited}\n"
        assert (report["kept"], report["edited"], report["cut_lines"]) == (2, 1, 1)
        assert read_jsonl(tmp_path / ".maybeset/out/edited.log") == [
            {
                "file": str(tmp_path / "in.jsonl"),
                "row": 2,
                "id": 7,
                "cut": [{"line": 2, "text": LINE}],
                "step": 1,
            }
        ]

    def test_a_document_may_repeat_itself(self, tmp_path, mode):
        assert kept_by(tmp_path, [f"{LINE}\n{LINE}"], mode=mode) == [f"{LINE}\n{LINE}"]

    def test_an_exact_copy_goes_whole(self, tmp_path, mode):
        assert kept_by(tmp_path, [f"Title\n{LINE}\nEnd"] * 2, mode=mode) == [f"Title\n{LINE}\nEnd"]

    def test_a_document_left_without_text_goes_without_a_cause(self, tmp_path, mode):
        assert kept_by(tmp_path, [f"a\n{LINE}", f"\n{LINE}\n \n"], mode=mode) == [f"a\n{LINE}"]
        [removed] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
        assert (removed["duplicate_of"], removed["similarity"]) == (None, None)

    def test_indented_and_fenced_code_stays(self, tmp_path, mode):
        source = "def f():\n" + textwrap.indent(inspect.getsource(corpora.reference), "    ")
        texts = [source, source + "# copy\n", LINE, f"See:\n```\n{LINE}\n```"]
        kept = kept_by(tmp_path, texts, mode=mode)
        assert kept == texts
        assert ast.dump(ast.parse(kept[1])) == ast.dump(ast.parse(source))
        assert kept_by(tmp_path, texts, mode=mode, code=True)[-1] == "See:\n```\n```"

    def test_an_underlined_heading_opens_no_fence(self, tmp_path, mode):
        assert kept_by(tmp_path, [LINE, f"Use\n~~~\n{LINE}"], mode=mode) == [LINE, "Use\n~~~"]

    def test_a_repeated_line_stays_in_a_new_sentence(self, tmp_path, mode):
        texts = [
            "Before you upgrade the server, take a backup.\n"
            "You must never run this command as the\nroot user on a production machine.",
            "This tool wipes the disk.\nYou must never run this command as the\nowner of the data.",
        ]
        assert kept_by(tmp_path, texts, mode=mode) == texts

    def test_a_formula_and_the_header_of_a_table_stay(self, tmp_path, mode):
        formula = "$$e^{i x} = \\cos x + i \\sin x$$"
        header = "| Name | Type | Default | Since | Description |\n|---|---|---|---|---|"
        texts = [
            f"First page.\n{formula}\n{header}\n| a | int | 0 | 1.0 | one |",
            f"Euler's formula states that\n{formula}\nfor every real x.\n"
            f"{header}\n| b | str | x | 2.0 | two |",
            f"Third page.\n{formula}",
        ]
        assert kept_by(tmp_path, texts, mode=mode) == texts
        assert kept_by(tmp_path, texts, mode=mode, code=True) == [*texts[:2], "Third page."]

    @pytest.mark.parametrize(
        "block",
        [
            "This program comes with no warranty, to the extent permitted by\nlaw.",
            "このプログラムは自由なソフトウェアであり、再配布や\n変更ができます。",
            "| Name | Type | Default | Since | Use |\n|---|---|---|---|---|\n| a | b |",
        ],
    )
    def test_a_repeated_block_goes_with_its_short_lines(self, tmp_path, mode, block):
        texts = [f"One.\n{block}", f"Two.\n{block}\n\nEnd.".replace("\n", "\r\n"), block]
        assert kept_by(tmp_path, texts, mode=mode) == [texts[0], "Two.\r\n\r\nEnd."]

    def test_a_short_line_seen_in_another_sentence_is_no_repeat(self, tmp_path, mode):
        start = "The valve has to be checked every day and left"
        texts = [f"{start}\nopen.", "At night the gate is always kept\nshut.", f"{start}\nshut."]
        assert kept_by(tmp_path, texts, mode=mode) == texts

    def test_odd_characters_reach_the_evidence_whole(self, tmp_path, mode):
        line = f'{LINE} "\\ \x01 \ud800 \ud7a3 😀.'
        records = (json.dumps({"text": text}) + "\n" for text in (line, f"\udc00\n{line}"))
        (tmp_path / "in.jsonl").write_text("".join(records))
        ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", mode=mode)
        assert corpora.texts_in(tmp_path / "out") == [line, "\udc00"]
        assert read_jsonl(tmp_path / ".maybeset/out/edited.log")[0]["cut"][0]["text"] == line


def test_a_line_goes_at_the_threshold_and_stays_below_it(tmp_path):
    known = sentence(random.Random(0), 20).capitalize()  # Eight 13-grams.
    texts = [known, f"One.\n{known.title()} one two", f"Two.\n{known} three four five"]
    assert kept_by(tmp_path, texts, mode="ngram") == [known, "One.", texts[2]]


def test_a_long_japanese_term_is_not_a_13_gram(tmp_path):
    term = "アプリケーションプログラミングインタフェース"
    texts = [f"概要。\n{term}とは", f"目次。\n{term}の例"]
    assert kept_by(tmp_path, texts, mode="ngram", threshold=0.1) == texts


def test_words_are_counted_as_the_tokeniser_counts_them(tmp_path):
    rng = random.Random(0)
    letters = "ab7üЖ語かกｱ½ﬁ™，\u0301\u3099\u00a0=-     "
    lines = ["X" + "".join(rng.choices(letters, k=rng.randint(4, 30))) + "。" for _ in range(1500)]
    texts = ["\n\n".join(lines), "\n\n".join(["Again.", *lines])]
    assert kept_by(tmp_path, texts, mode="paragraph") == reference(texts, "paragraph") != texts
