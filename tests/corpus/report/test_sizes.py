import json
import random
import re
from collections import Counter
from itertools import product

import pytest
from support import cli
from support.corpora import documents, evidence_of, read_jsonl, texts_in, write_jsonl, write_shards
from support.engines import on_engine

import maybeset as ms
from maybeset.corpus.report import cluster_sizes
from maybeset.corpus.run import file_tasks


def words(text):
    halves = len(re.findall("[\u3000-\u9fff]", text))
    runs = re.findall("(?<![^\0- ])[^\0- \u3000-\u9fff]", text)
    return len(runs) + (halves + 1) // 2


def size(texts):
    return sum(len(text.encode()) for text in texts), sum(map(words, texts))


def test_words_are_counted_at_any_length(tmp_path):
    rng, marks = random.Random(0), [*"ab.é語の \n\t", "word", "😀"]
    texts = ["x" + "".join(rng.choices(marks, k=length)) for length in range(150)]
    texts += ["a " * 5000, " a" * 5000, "語" * 5001, " ", "x" * 17]
    for number, text in enumerate(texts):
        write_jsonl(tmp_path / f"in/{number:03}.jsonl", [text, text])
    report = ms.dedup(tmp_path / "in", dry_run=True)
    counted = [(own["removed_bytes"], own["removed_words"]) for own in report["files"]]
    assert counted == [size([text]) for text in texts]


@pytest.mark.parametrize(
    ("mode", "way"),
    [
        *product(["exact", "near", "paragraph", "substring"], ["streaming", "bundled", "dropped"]),
        ("exact", "dropped midway"),
    ],
)
def test_what_is_removed_is_the_input_less_the_output(tmp_path, monkeypatch, mode, way):
    texts = documents(0, 9000 if way == "dropped midway" else 600)
    corpus = write_shards(tmp_path / "in", texts, 40 if way == "bundled" else 1)
    if way.startswith("dropped"):
        room_bytes = (corpus / "00.jsonl").stat().st_size * 1.6 if "midway" in way else 0
        monkeypatch.setattr(file_tasks, "task_bytes", lambda *_: int(room_bytes))
    engine = way if way == "streaming" else "sharded"
    options = {"mode": mode, **({"min_words": 8} if mode == "substring" else {})}
    report = on_engine(engine, ms.dedup, corpus, tmp_path / "out", **options)
    for own in report["files"]:
        before, after = (
            size([record["text"] for record in read_jsonl(folder / own["output"])])
            for folder in (corpus, tmp_path / "out")
        )
        assert own["text_bytes"] == before[0]
        assert (own["removed_bytes"], own["removed_words"]) == (
            before[0] - after[0],
            before[1] - after[1],
        )
    assert report["removed_words"] == size(texts)[1] - size(texts_in(tmp_path / "out"))[1] > 0
    assert on_engine(engine, ms.dedup, corpus, dry_run=True, **options)["files"] == report["files"]


def test_words_of_two_fields_do_not_run_together(tmp_path):
    records = [json.dumps({"a": "x" * length, "b": "y" * 200}) + "\n" for length in range(1, 140)]
    (tmp_path / "in.jsonl").write_text("".join(records * 2))
    report = ms.dedup(tmp_path / "in.jsonl", field=["a", "b"], dry_run=True)
    assert report["removed_words"] == 2 * len(records)


def test_only_the_compared_fields_of_readable_records_count(tmp_path):
    record = json.dumps({"a": "one two", "b": "three", "secret": "not to be shown"})
    (path := tmp_path / "in.jsonl").write_text(f"{record}\n{record}\nbroken line\n")
    options = {"field": ["a", "b"], "on_error": "skip"}
    for more in {}, {"keep": "max:b"}, {"annotate": True}:
        report = ms.dedup(path, tmp_path / "out", **options, **more)
        assert (report["text_bytes"], report["removed_bytes"], report["removed_words"]) == (
            26,
            13,
            3,
        )
        page = (evidence_of(tmp_path / "out") / "report.html").read_text()
        assert "one two\nthree" in page and "not to be shown" not in page


def test_the_summary_tells_them():
    said = cli.run("dedup", stdin=b"one two\nsix\none two\nten\n").stderr.decode()
    assert "Text removed: 7 B of 20 B (35.0%), 2 words\n" in said


@pytest.mark.parametrize("piece", [7, 1 << 18])
def test_clusters_are_counted_exactly(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(cluster_sizes, "PIECE", piece)
    rng = random.Random(1)
    texts = [f"text {int(rng.paretovariate(0.5))}." for _ in range(2000)]
    report = ms.dedup(write_shards(tmp_path / "in", texts, 3), tmp_path / "out")
    sizes, bins = Counter(texts), report["cluster_sizes"]
    assert [(own["least"], own["most"]) for own in bins[:6]] == [
        *((size, size) for size in range(1, 5)),
        (5, 8),
        (9, 16),
    ]
    for own in bins:
        within = [size for size in sizes.values() if own["least"] <= size <= own["most"]]
        assert (own["clusters"], own["removed"]) == (len(within), sum(within) - len(within))
    assert bins[-1]["least"] <= max(sizes.values()) <= bins[-1]["most"]
    page = (evidence_of(tmp_path / "out") / "report.html").read_text()
    shown = re.findall(r'<b>(\d+) records</b>.*\n<div class="text excerpt">(.*)</div>', page)
    assert shown == [(str(size), text) for text, size in sizes.most_common(10)]


def test_a_cluster_may_have_its_kept_document_in_an_earlier_run(tmp_path):
    for name, texts in ("one", ["a", "a", "b"]), ("two", ["a", "a", "c", "d", "d"]):
        path = write_jsonl(tmp_path / f"{name}.jsonl", texts)
        report = ms.dedup(path, tmp_path / name, state=tmp_path / "state")
    assert [(own["most"], own["clusters"]) for own in report["cluster_sizes"]] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]


def test_a_cluster_of_chats_shows_what_they_say(tmp_path):
    chat = json.dumps({"messages": [{"role": "user", "content": "Is <b> bold?"}]}) + "\n"
    (tmp_path / "in.jsonl").write_text(chat * 2)
    ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", field="messages")
    page = (evidence_of(tmp_path / "out") / "report.html").read_text()
    assert re.search(r'excerpt">.*Is &lt;b&gt; bold\?', page)
