import json
import random
import shutil
import textwrap
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import cli, references
from support.corpora import kept_by, read_jsonl, sentence, texts_in, write_jsonl, write_shards
from support.engines import as_streamed, write_mixed
from support.passages import quilts, reference

import maybeset as ms

GOLDEN = Path(__file__).parents[2] / "golden/states/substring.tar.gz"
EXACT_RUNS = {"mode": "substring", "boundary": "word", "code": True}


def sentences(seed, count, words=12):
    rng = random.Random(seed)
    return [sentence(rng, words).capitalize() + "." for _ in range(count)]


SHARED = " ".join(sentences(0, 5))


def cut(tmp_path, first, second, **options):
    """What stays of the second text."""
    kept = kept_by(tmp_path, [first, second], mode="substring", **options)
    assert kept[0] == first
    return kept[1] if kept[1:] else None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("min_words", [1, 2, 7, 20, 50])
def test_exact_runs_equal_the_reference(tmp_path, seed, min_words):
    texts = quilts(seed, 120, min_words)
    corpus = write_shards(tmp_path / "in", texts, 3)
    report = ms.dedup(corpus, tmp_path / "out", min_words=min_words, **EXACT_RUNS)
    assert [text.split() for text in texts_in(tmp_path / "out")] == reference(texts, min_words)
    assert report["edited"] > 10 and report["removed"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("min_words", [1, 2, 5, 20])
def test_runs_of_mixed_scripts_equal_the_reference(tmp_path, seed, min_words):
    """Few words put a run in many surroundings, so that its anchor alone does not find it."""
    vocabularies = [
        ["ab", "北", "京", "ก"],
        ["ab", *"กขค"],
        [*"abc", *"北京市中文字日本"],
        ["x", "北"],
    ]
    texts = quilts(seed, 120, 3 * min_words, vocabularies)
    kept = kept_by(tmp_path, texts, min_words=min_words, **EXACT_RUNS)
    assert [text.split() for text in kept] == reference(texts, min_words)
    assert min_words == 1 or reference(texts, min_words) != reference(texts, min_words, False)


def test_spilling_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("maybeset.corpus.job.MIN_MEMORY_BYTES", 0)
    texts = quilts(9, 3000, 4)
    options = {"min_words": 4, "memory": "130kB", "workers": 3, "state": tmp_path / "state"}
    kept = kept_by(tmp_path, texts, **options, **EXACT_RUNS)
    assert [text.split() for text in kept] == reference(texts, 4)
    assert {run.parent.name for run in tmp_path.glob("state/*/*.run")} >= {"anchors", "runs"}


@pytest.mark.parametrize("options", [{}, {"boundary": "word"}, {"code": True}], ids=str)
def test_the_listed_spans_are_what_went(tmp_path, options):
    texts = [text.replace(" b", ". B") for text in quilts(4, 200, 8)]
    kept = kept_by(tmp_path, texts, mode="substring", min_words=8, **options)
    edits = read_jsonl(tmp_path / ".maybeset/out/edited.log")
    assert len(edits) > 10
    for edit in edits:
        text = texts[edit["row"] - 1]
        for span in reversed(edit["cut"]):
            assert text[span["start"] : span["end"]] == span["text"]
            assert span["line"] == text.count("\n", 0, span["end"] - len(span["text"].lstrip())) + 1
            text = text[: span["start"]] + text[span["end"] :]
        texts[edit["row"] - 1] = text
    removed = {line["row"] for line in read_jsonl(tmp_path / ".maybeset/out/removed.log")}
    assert kept == [text for row, text in enumerate(texts, 1) if row not in removed]


def test_a_run_goes_at_fifty_words_and_stays_below(tmp_path):
    known = sentence(random.Random(1), 50)
    short = f"x {known.rsplit(' ', 1)[0]} y"
    assert cut(tmp_path, f"a {known} b", f"x {known} y", boundary="word") == "x y"
    assert cut(tmp_path, f"a {known} b", short, boundary="word") == short


def test_a_cut_shrinks_to_whole_sentences(tmp_path):
    first = f"One says that it rains. {SHARED} Then it is dry."
    second = f"Nobody knows that it rains. {SHARED} Then it is wet."
    assert cut(tmp_path, first, second) == "Nobody knows that it rains. Then it is wet."
    assert cut(tmp_path, first, second, boundary="word") == "Nobody knows wet."


def test_wrapping_case_and_punctuation_hide_nothing(tmp_path):
    wrapped = textwrap.fill(SHARED.replace(" b", ", b"), 60)
    second = f"Before.\n\n{wrapped}\n\nAfter.\n".replace("\n", "\r\n")
    assert cut(tmp_path, SHARED.upper(), second) == "Before.\r\n\r\nAfter.\r\n"


def test_sentences_end_in_scripts_without_spaces(tmp_path):
    shared = "".join(f"これは第{n}番目の長い説明の文であります。" for n in "一二三四五六")
    assert cut(tmp_path, f"始め。{shared}", f"別の話。{shared}終わり。") == "別の話。終わり。"


@pytest.mark.parametrize("boundary", ["sentence", "word"])
class TestBothBoundaries:
    def test_a_document_may_repeat_itself(self, tmp_path, boundary):
        text = f"{SHARED} {SHARED}"
        assert cut(tmp_path, "Other.", text, boundary=boundary) == text

    def test_a_document_left_without_text_goes_without_a_cause(self, tmp_path, boundary):
        assert cut(tmp_path, f"First. {SHARED}", f"\n{SHARED}\n", boundary=boundary) is None
        [removed] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
        assert (removed["duplicate_of"], removed["similarity"]) == (None, None)

    @pytest.mark.parametrize("block", ["```\nx = f(y)\n```", "    x = f(y)", "$$\nx = f(y)\n$$"])
    def test_code_and_formulas_stay(self, tmp_path, boundary, block):
        body = f"{SHARED}\n\n{block}\n\n{SHARED}"
        second = f"Two.\n\n{body}\n\nEnd."
        assert cut(tmp_path, body, second, boundary=boundary) == f"Two.\n\n{block}\n\nEnd."
        assert "f(y)" not in cut(tmp_path, body, second, boundary=boundary, code=True)

    def test_a_table_goes_whole_or_stays(self, tmp_path, boundary):
        table = "| Name | Use |\n|---|---|\n" + "".join(f"| a | {s} |\n" for s in sentences(3, 6))
        longer = f"Two.\n\n{table}| b | New. |\n"
        assert cut(tmp_path, table, longer, boundary=boundary) == longer
        assert cut(tmp_path, table, f"Two.\n\n{table}\nEnd.", boundary=boundary) == "Two.\n\nEnd."

    def test_no_word_is_split(self, tmp_path, boundary):
        known = sentence(random.Random(1), 50)
        kept = cut(tmp_path, f"can't {known} 3.14", f"won't {known} 3.15", boundary=boundary)
        assert kept.startswith("won't ") and kept.endswith(" 3.15")


def test_a_heading_goes_only_with_its_section(tmp_path):
    old, more = f"## Terms\n\n{SHARED}\n\n", f"## Use\n\n{' '.join(sentences(1, 5))}"
    second = f"# Two\n\nOwn.\n\n{old}{more} Own too."
    assert cut(tmp_path, old + more, second) == "# Two\n\nOwn.\n\n## Use\n\nOwn too."


def test_a_few_words_stay_with_the_code_that_they_stand_by(tmp_path):
    body = f"This makes the table.\n\n```\n{SHARED}\n```\n\nThat is all."
    assert cut(tmp_path, body, f"Two.\n\n{body}") == f"Two.\n\n{body}"


def test_a_label_stays_over_its_text(tmp_path):
    shared = f"{SHARED}\nReturns\n"
    assert cut(tmp_path, f"{shared}Nothing.", f"Two.\n{shared}Zero.") == "Two.\nReturns\nZero."


def test_a_deduper_gives_what_is_left_of_each_text():
    with ms.Deduper("substring") as deduper:
        texts = [f"One. {SHARED}", "", None, f"Été. {SHARED}", SHARED]
        assert deduper.cut_many(texts) == [texts[0], "", "", "Été.", None]
        assert deduper.cut_many([f"{SHARED} End.", texts[0]]) == ["End.", None]
        with pytest.raises(ms.MaybesetError, match="cut_many"):
            deduper.add_many(texts)


def test_the_command_and_its_page(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [SHARED, f"Été. {SHARED} <b>."])
    options = "--mode", "substring", "--min-words", "20", "--boundary", "word"
    done = cli.run("dedup", "in.jsonl", "-o", "out", *options, cwd=tmp_path)
    assert b"1 passage cut from 1 kept record" in done.stderr
    report = json.loads((tmp_path / ".maybeset/out/report.json").read_text())
    assert (report["cut_spans"], report["cut_lines"]) == (1, 0)
    [edit] = read_jsonl(tmp_path / ".maybeset/out/edited.log")
    assert edit["cut"] == [{"line": 1, "start": 4, "end": 5 + len(SHARED), "text": f" {SHARED}"}]
    page = (tmp_path / ".maybeset/out/report.html").read_text()
    assert "Most repeated passages" in page and f"<td>{SHARED}</td>" in page


def test_every_format_on_both_local_engines(tmp_path):
    folder = write_mixed(tmp_path)
    report = as_streamed("sharded", tmp_path, folder, ms.dedup, mode="substring", min_words=10)
    edited = {Path(file["file"]).name for file in report["files"] if file["edited"]}
    assert edited >= {"a.jsonl", "c.jsonl.gz", "d.csv", "e.parquet"}
    before = set(pq.read_table(folder / "e.parquet")["text"].to_pylist())
    assert set(pq.read_table(tmp_path / "runs/out/e.parquet")["text"].to_pylist()) - before


def test_a_stored_state_goes_on(tmp_path):
    """The golden state has seen the first half, which pins the words, anchors and digests."""
    texts, options = quilts(5, 60, 8), {"min_words": 8, **EXACT_RUNS}
    shutil.unpack_archive(GOLDEN, tmp_path / "state", filter="data")
    later = [*texts[30:], *(f"Again {text}" for text in texts[:30])]
    kept = kept_by(tmp_path, later, state=tmp_path / "state", **options)
    expected = reference(texts[:30] + later, 8, False)[len(reference(texts[:30], 8, False)) :]
    assert [text.split() for text in kept] == expected


def test_two_runs_equal_one_and_an_input_given_again_gives_the_same(tmp_path):
    texts, options = quilts(6, 200, 8), {"mode": "substring", "min_words": 8, "boundary": "word"}
    for name, part in ("a", texts[:100]), ("b", texts[100:]):
        write_jsonl(tmp_path / f"{name}.jsonl", part)
    for out in "a1", "b1", "b2":
        ms.dedup(tmp_path / f"{out[0]}.jsonl", tmp_path / out, state=tmp_path / "state", **options)
    first, second, again = (texts_in(tmp_path / out) for out in ("a1", "b1", "b2"))
    assert first + second == kept_by(tmp_path, texts, **options) and again == second


def test_removals_that_the_reference_explains_are_counted_apart(tmp_path):
    corpus, against = references.write_case(tmp_path)
    for options in {"dry_run": True}, *[{"output": tmp_path / "o", "state": tmp_path / "s"}] * 2:
        report = ms.dedup(corpus, against=against, **EXACT_RUNS, **options)
        assert references.counts_of(report) == references.EXPECTED["paragraph"]


def test_damaged_words_are_refused(tmp_path):
    kept_by(tmp_path, [SHARED], mode="substring", state=tmp_path / "state")
    (path := tmp_path / "state/words/hashes").write_bytes(path.read_bytes()[::-1])
    with pytest.raises(ms.CorruptFileError, match="hashes is damaged"):
        kept_by(tmp_path, ["More."], mode="substring", state=tmp_path / "state")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_words": 1001}, "at most 1000"),
        ({"min_words": 0}, "min_words"),
        ({"boundary": "line"}, "boundary"),
        ({"approximate": 0.1}, "not for mode substring"),
        ({"mode": "paragraph", "boundary": "word"}, "but for substring"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        kept_by(tmp_path, ["a"], **{"mode": "substring"} | options)
