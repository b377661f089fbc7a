"""`decontaminate`: a document goes if it holds a benchmark item, or an n-gram of one."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maybeset._native import contamination as native
from maybeset.corpus.ledger import repeated
from maybeset.corpus.modes.base import Snapshot, Verdict
from maybeset.corpus.parallel import ordered_map
from maybeset.corpus.records import Batch, Block, Source, Status
from maybeset.corpus.report import BenchmarkCounts
from maybeset.corpus.settings import Job
from maybeset.corpus.texts import Indexes, Texts
from maybeset.errors import InputError
from maybeset.keys import Mask
from maybeset.storage.memory import Section, allocate

MAX_ITEMS = 1 << 28
MAX_QUOTE_CHARACTERS = 1000
# The first four are those of native/kernel/contamination.hpp.
_PATTERN_BYTES, _WINDOW_BYTES, _SLOT_BYTES, _SHARDS, _FILTER_BITS = 24, 8, 16, 8, 16

Matches: TypeAlias = dict[int, tuple[int, str]]
"""For the index of a document: the number of an item, and the text that matches it."""


def _slots_for(pieces: list[bytes]) -> Section:
    each_shard = sum(map(len, pieces)) // _PATTERN_BYTES // _SHARDS
    return allocate((each_shard * 4 // 3 + 64) * _SHARDS * _SLOT_BYTES)


def _filter_for(pieces: list[bytes]) -> Section:
    return allocate((sum(map(len, pieces)) // _WINDOW_BYTES * _FILTER_BITS // 512 + 1) * 64)


def _fill(add: Callable[..., None], table: Section, pieces: list[bytes], *more: int) -> None:
    for piece in pieces:
        add(table, piece, *more)


class Matcher(NamedTuple):
    """A `Fingerprinter`."""

    ngram: int
    patterns: Section
    anchors: Section
    windows: Section
    anchor_windows: Section

    @classmethod
    def build(cls, ngram: int, found: list[list[bytes]], pool: Executor, workers: int) -> "Matcher":
        """`found` has, for each batch of items, a piece of each table."""
        patterns, anchors, windows, anchor_windows = map(list, zip(*found, strict=True))
        self = cls(
            ngram,
            _slots_for(patterns),
            _slots_for(anchors),
            _filter_for(windows),
            _filter_for(anchor_windows),
        )
        parts = min(workers, _SHARDS)
        fills = [
            pool.submit(_fill, native.add_windows, self.windows, windows),
            pool.submit(_fill, native.add_windows, self.anchor_windows, anchor_windows),
            pool.submit(_fill, native.add_anchors, self.anchors, anchors),
            *(
                pool.submit(_fill, native.add_patterns, self.patterns, patterns, part, parts)
                for part in range(parts)
            ),
        ]
        for fill in fills:
            fill.result()
        return self

    def __call__(self, texts: Texts) -> Matches:
        found: Indexes = np.empty((len(texts), 3), np.int64)
        native.match(texts, *self, found)
        matches = {}
        for index in np.flatnonzero(found[:, 0] >= 0).tolist():
            item, start, end = found[index].tolist()
            quote = texts[index][start:end].decode(errors="replace")
            matches[index] = item, quote[:MAX_QUOTE_CHARACTERS]
        return matches


class _Piece(NamedTuple):
    """A batch of items."""

    first: int
    file: str
    rows_before: int
    ids: Texts


class Benchmarks:
    """The items, all in memory. It is a `Judge` that has nothing to remember."""

    def __init__(self, job: Job) -> None:
        self._ngram: int = job.rules["ngram"]
        self._pieces: list[_Piece] = []
        self._counts: list[BenchmarkCounts] = []
        with ThreadPoolExecutor(job.workers) as pool:
            found = [
                pieces
                for source in job.references
                for pieces in self._read(source, pool, job.workers)
            ]
            self._require_items()
            self.matcher = Matcher.build(self._ngram, found, pool, job.workers)

    def _require_items(self) -> None:
        for counts in self._counts:
            if counts["items"] == counts["too_short"]:
                raise InputError(
                    f"{counts['file']} has no item of {min(self._ngram, 8)} words or more, so "
                    "nothing could match it; check the path and --against-field"
                )

    def _read(self, source: Source, pool: Executor, workers: int) -> Iterator[list[bytes]]:
        counts = BenchmarkCounts(file=source.name, items=0, too_short=0, hits=0)
        first, lines = sum(earlier["items"] for earlier in self._counts), 0
        found = []
        with closing(ordered_map(_parse, source.blocks(), pool, workers)) as batches:
            for batch in batches:
                # Whatever --on-error says: an item passed over would leave its matches in.
                for problem in batch.problems:
                    raise InputError(
                        f"{source.name}, line {lines + problem.line}: {problem.reason}"
                    )
                texts, size = batch.texts, len(batch.status)
                ends = np.where(batch.status == Status.OK.value, texts.ends, texts.starts)
                ids = repeated(b"", size) if batch.ids is None else Texts.from_list(list(batch.ids))
                piece = _Piece(first + counts["items"], source.name, counts["items"], ids)
                items = Texts(texts.data, texts.starts, ends)
                found.append(
                    pool.submit(native.item_patterns, items, ids, piece.first, self._ngram)
                )
                self._pieces.append(piece)
                counts["items"] += size
                lines += batch.lines
                if first + counts["items"] > MAX_ITEMS:
                    raise InputError(f"the benchmarks may have at most {MAX_ITEMS:,} items")
        for future in found:
            patterns, anchors, windows, anchor_windows, too_short = future.result()
            counts["too_short"] += too_short
            yield [patterns, anchors, windows, anchor_windows]
        self._counts.append(counts)

    def _name(self, item: int) -> dict[str, Any]:
        piece = self._pieces[bisect_right(self._pieces, item, key=lambda piece: piece.first) - 1]
        name = {"file": piece.file, "row": piece.rows_before + item - piece.first + 1}
        return name | {"id": json.loads(raw)} if (raw := piece.ids[item - piece.first]) else name

    def judge(self, fingerprints: Matches, live: Mask, first: int, verdict: Verdict) -> None:
        for index, (item, quote) in fingerprints.items():
            if live[index]:
                verdict.removed[index], verdict.similarities[index] = True, np.nan
                verdict.details[index] = {"duplicate_of": self._name(item), "match": quote}

    def counts(self, hits: Mapping[str, int]) -> list[BenchmarkCounts]:
        left = dict(hits)
        return [counts | {"hits": left.pop(counts["file"], 0)} for counts in self._counts]

    def remember(self, fingerprints: Matches, live: Mask, first: int) -> None:
        raise TypeError("benchmarks are the only reference of decontamination")

    def prepare(self) -> Snapshot:
        return {}

    def committed(self) -> None:
        pass

    def close(self) -> None:
        pass


def _parse(block: Block) -> Batch:
    return block.parse()
