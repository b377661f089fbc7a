import json
from collections import Counter

import pytest
from support import cli, corpora
from support.corpora import documents, kept_by, read_jsonl, texts_in, write_jsonl, write_shards
from support.engines import as_streamed, write_mixed

import maybeset as ms

RARE, COMMON = "Only two pages quote this one line.", "Every page of the site has this footer."
PAGES = [f"One.\n{RARE}\n{COMMON}", f"Two.\n{RARE}\n{COMMON}", f"Three.\n{COMMON}"]
KEPT = [PAGES[0], f"Two.\n{RARE}", "Three."]
THREE = {"mode": "paragraph", "min_count": 3}


def reference(texts, min_count):
    holders = Counter()
    for text in set(texts):
        lines = [line.removesuffix("\r") for line in text.split("\n")]
        blocks = ("".join(f"{lines[n]}\n" for n in block) for block in corpora.blocks(text))
        holders.update({*lines, *blocks})
    common = {piece for piece, count in holders.items() if count >= min_count}
    return corpora.reference(texts, "paragraph", common=common)


@pytest.mark.parametrize(("seed", "min_count"), [(0, 2), (1, 3), (2, 4), (3, 8)])
def test_output_equals_the_reference(tmp_path, seed, min_count):
    texts, options = documents(seed, 400), {"min_count": min_count, "memory": "1MB"}
    ms.dedup(write_shards(tmp_path / "in", texts, 3), tmp_path / "out", mode="paragraph", **options)
    expected = reference(texts, min_count)
    assert texts_in(tmp_path / "out") == expected != reference(texts, min_count + 1)


def test_a_later_document_makes_the_second_copy_go(tmp_path):
    assert kept_by(tmp_path, PAGES, **THREE) == KEPT
    edits = read_jsonl(tmp_path / ".maybeset/out/edited.log")
    assert [edit["cut"] for edit in edits] == [[{"line": n, "text": COMMON}] for n in (3, 2)]


def test_a_document_and_its_exact_copies_count_once(tmp_path):
    texts = [f"One.\n{RARE}\n{RARE}", f"Two.\n{RARE}"]
    assert kept_by(tmp_path, texts * 2, **THREE) == texts


def test_nothing_to_count(tmp_path):
    assert kept_by(tmp_path, [], **THREE) == []
    assert kept_by(tmp_path, ["a", "", "a"], **THREE) == ["a", ""]


def test_references_count_as_documents(tmp_path):
    against = write_jsonl(tmp_path / "known.jsonl", PAGES[:1])
    assert kept_by(tmp_path, [*PAGES[1:], COMMON], against=against, **THREE) == KEPT[1:]
    report = json.loads((tmp_path / ".maybeset/out/report.json").read_text())
    assert (report["removed"], report["in_reference"]) == (1, 1)


def test_with_counts(tmp_path):
    assert kept_by(tmp_path, [*PAGES, PAGES[1]], count_field="n", **THREE) == KEPT
    assert [record["n"] for record in read_jsonl(tmp_path / "out/in.jsonl")] == [1, 2, 1]


def test_a_pipe(tmp_path):
    options = "--mode", "paragraph", "--min-count", "3", "--format", "jsonl"
    done = cli.run("dedup", *options, stdin=write_jsonl(tmp_path / "in", PAGES).read_bytes())
    assert [json.loads(line)["text"] for line in done.stdout.splitlines()] == KEPT


def test_both_local_engines(tmp_path):
    assert as_streamed("sharded", tmp_path, write_mixed(tmp_path), ms.dedup, **THREE)["edited"]


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr("maybeset.corpus.run.driver.CHECKPOINT_SECONDS", 0)
    corpus, seen = write_shards(tmp_path / "in", PAGES, 3), []

    def stop(now):
        if now.records == 3 and not now.steps:  # It is in the pass that writes.
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ms.dedup(corpus, tmp_path / "out", progress=stop, **THREE)
    ms.dedup(corpus, tmp_path / "out", progress=seen.append, **THREE)
    assert seen[0].resumed_files and texts_in(tmp_path / "out") == KEPT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "state"}, "--min-count cannot be used with --state: later runs"),
        ({"approximate": 0.1}, "--approximate cannot"),
        ({"min_count": 1}, "at least 2"),
        ({"mode": "ngram"}, "not for mode ngram, but for paragraph"),
    ],
)
def test_refusals(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        kept_by(tmp_path, PAGES, **THREE | options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]
