"""A small use of the library that reaches every native function and method."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
from contract.each import KINDS
from support.corpora import documents, write_jsonl
from support.parquet import write

import maybeset as ms
from maybeset._native import bloom, core, cuckoo, lines, near, probes, records, shards, words
from maybeset._native import parquet as pages
from maybeset.core.keys import hash_many
from maybeset.corpus.report import sizes
from maybeset.filters import geometry
from maybeset.integrations import parquet
from maybeset.integrations.guava import GuavaBloomFilter
from maybeset.lsm.index import DigestIndex
from maybeset.records.texts import Texts
from maybeset.storage import append
from maybeset.storage.append import CheckedFile

STATES = Path(__file__).parents[1] / "golden/states"
KEYS = [f"key {n}" for n in range(60)]


def structures(folder):
    for kind in KINDS:
        structure = kind.holding(KEYS, 2000)
        structure.save(folder / "saved.mset")
        kind.answers(structure, KEYS[:2]), repr(structure)
        for name in "contains_many", "count_many":
            getattr(structure, name, len)(KEYS)
        for name in "count", "positions", "__contains__":
            getattr(structure, name, len)(KEYS[0])
        if kind.mutable:
            kind.add(structure, "one more")
            kind.update(structure, np.arange(1200) // 2)
        if hasattr(structure, "merge"):
            structure.merge(kind.holding(KEYS, 2000))
        if kind.deleting:
            structure.remove(KEYS[0]), structure.remove_many(KEYS[1:3])
    guava, rare = GuavaBloomFilter(100, keys="long"), np.int8(7)
    guava.add(rare), rare in guava, guava.update([1, rare])
    guava.contains_many(np.arange(1200, dtype=np.uint64))
    with ms.RateLimiter.open(folder / "limits.mset", 1, 60, 4) as limiter:
        limiter.allow_many(KEYS), limiter.retry_after(KEYS[0], np.int8(1))
        limiter.remaining(KEYS[0]), limiter.reset(KEYS[0])
    with ms.SeenSet(folder / "set", "200kB") as seen:
        seen.update(np.arange(20_000)), seen.add("cat"), "cat" in seen, seen._is_held()
        seen.discard("cat"), seen.discard_many(np.arange(9000)), seen.add("dog"), "dog" in seen
    # The first set grew while its `update` was being watched, which hides the calls within.
    with ms.SeenSet(folder / "again", "200kB") as seen:
        seen.update(np.arange(20_000))
    blocklist = ms.Blocklist.build(entries=["evil.example", "http://bücher.example/a/"])
    blocklist.contains_many(["http://evil.example/x", "http://good.example/"])
    blocklist._contains_many(KEYS, 1)
    base = ms.Blocklist.build(entries=["a.example"])
    base.save(folder / "base.mset")
    update = ms.Blocklist.build_update(base, entries=["b.example/x"], base_entries=["a.example"])
    ms.Blocklist.load(folder / "base.mset", update=update).contains_many(["b.example/x", "a.b"])


def the_rest(folder):
    """What only a server, a large file or a benchmark would reach."""
    shape, hashes = geometry.size(100, 0.01)._asdict(), hash_many(KEYS, None)
    probes.regions(shape, hashes), probes.describe(shape, hashes, 64)
    probes.describe_layers(hashes, np.array([1, 1 << 21], np.uint64), 2, 72)
    repeated = ms.CuckooFilter(100)
    repeated.update(KEYS * 40), repeated.remove_many(KEYS * 40), repeated.update(KEYS * 2)
    cuckoo.has_few_counters(repeated._layout)
    ms.CuckooFilter(10_000).update(KEYS * 3)
    bloom.simd(), words.shingles(b"one two three", 2), core.hash_one("é", None)
    words.near_shingles(b"one + two", 2), words.operators(b"a + b")
    words.without_licence(b"# Licence\nx\xc2\xad")
    lines.blocks(b"One\ntwo.\n\n$$", False)
    records.split_json(b'{"a": "]"}, 1, [', 0, False, True, 9)
    cells = Texts.from_list([b"a\xff\xfe1"])
    records.label_cells(cells, cells, np.zeros(2, np.int64))
    records.whole_rows_end(b'a,"b"\nc,"d', 0, ord(","), False, True, 2)
    records.end_of_count(b"a\nb\n", ord("\n"), 1), records.bad_bytes(b"a\0\n\xff")
    digests, counts, places = np.ones((3, 2), np.uint64), np.zeros(32, int), np.zeros(3, int)
    shards.count_by_shard(2, digests, counts)
    shards.group_by_shard(2, digests, counts * 0, digests + 1, places)
    sizes.of_measured_removals(np.ones((2, 2), np.uint32), np.ones(2, bool))
    signatures = Texts.from_list([bytes(1024)] * 2)
    near.count_agreements(signatures, signatures, np.zeros(2, np.int64))
    near.connect(np.arange(3), np.array([5, 5, 7], np.uint64), np.zeros(3, np.int64))


def stored_blocks(folder):
    """Packed runs, and the checks of files that were stored before."""
    keys, options = hash_many(np.arange(3000), None), {"values": True, "short_keys": True}
    index = DigestIndex(folder / "packed", 50_000, **options)
    index.insert_many(keys[:, :1], np.arange(3000))
    index = DigestIndex(folder / "packed", 50_000, snapshot=index.prepare(), **options)
    index.get_many(keys[:3, :1]), list(index.entries())
    with closing(CheckedFile(folder / "growing", None)) as file:
        file.append(keys)
        append.verify(file.path, file.prepare())
    probes.places(geometry.size(100, 0.01)._asdict(), keys[:3])


def corpora(folder):
    texts = documents(1, 30)
    texts += [f"{text} more" for text in texts] + [f"{text}\n\nMore." for text in texts]
    path, options = write_jsonl(folder / "in.jsonl", texts), {"memory": "64MB", "workers": 1}
    for mode in "near", "ngram", "substring":
        ms.dedup(path, folder / mode, mode=mode, state=folder / f"{mode}-state", **options)
    later = write_jsonl(folder / "later.jsonl", [f"{text} again" for text in texts])
    ms.dedup(later, folder / "later", mode="near", state=folder / "near-state", **options)
    shutil.unpack_archive(STATES / "near-chats-2.tar.gz", old := folder / "old", filter="data")
    migrating = {"mode": "near", "field": "messages", "state": old}
    ms.dedup(STATES / "chats.jsonl", folder / "migrated", **migrating, **options)
    ms.dedup(path, folder / "joined", field=["id", "text"], missing="NA", **options)
    for normalize in "text", "url":
        ms.dedup(path, folder / normalize, normalize=normalize, **options)
    ms.dedup(path, folder / "marked", keep="longest", annotate=True, **options)
    ms.decontaminate(path, folder / "clean", against=path, rephrased=True, **options)
    quiz = folder / "quiz.jsonl"
    quiz.write_text(f'{{"question": "{" ".join(KEYS)}", "answer": "yes"}}\n' * 2)
    ms.decontaminate(path, folder / "quizzed", against=quiz, **options)
    chats = {"messages": [[{"role": "user", "content": "a b"}]] * 3}
    (folder / "chats.jsonl").write_text('{"messages": [{"role": "user", "content": "c"}]}\n')
    inputs = [folder / "chats.jsonl", write(folder / "chats.parquet", chats)]
    ms.dedup(inputs, folder / "chats", field="messages", **options)
    (folder / "pairs.csv").write_text("prompt,completion\na,b\n")
    ms.dedup(folder / "pairs.csv", folder / "pairs", field="auto", **options)
    ms.duplicates([{"messages": [{"role": "user", "content": ("é", b"a", 1)}]}] * 2, "auto")
    (folder / "in.csv").write_text("id,text\n" + '1,"a b"\n' * 3)
    (folder / "in.txt").write_text("a\nb\na\n")
    for name in "in.csv", "in.txt":
        ms.dedup(folder / name, folder / f"{name}-out", dry_run=True, **options)


def tables(folder):
    pages.row_lengths(b"\3\x0e\4\1", 10, 1, 0)
    pages.count_uses(b"\1\3\x0e\4\1", 10, np.zeros(2, np.uint64))
    pages.longest_entry(b"\1\0\0\0a")
    pages.longest_prefix(b"\x80\1\4\2\0\2\1\0\0\0\1", 2)
    path = write(folder / "table/a.parquet", {"id": range(0, 200, 2)}, "id")
    parquet.find(path, "id", [7])
    parquet.index(path, "id")
    parquet.find(path, "id", [7])
