"""Picks what report.html shows, and fetches its text from the inputs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from maybeset.core.arguments import thread_count
from maybeset.corpus.job import Job
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.totals import ClusterSize
from maybeset.errors import InputError
from maybeset.records.contract import ReadOptions, Source
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING
from maybeset.records.inputs import discover
from maybeset.records.locations import is_remote

PAIRS, LINES, MATCHES = 10, 10, 25
BINS = 50
# Bounds on the work for a page, however large the run.
_MOST_EDIT_BYTES, _MOST_TEXT_BYTES = 4 << 20, 200_000


@dataclass
class Document:
    place: int
    """Its file's position in the ledger."""
    file: str
    row: int
    id: str
    is_reference: bool
    text: bytes | None = None
    """None if its file cannot be read again."""


class Pair(NamedTuple):
    removed: Document
    cause: Document
    similarity: float


@dataclass
class Samples:
    """All that report.html shows besides the report's own numbers."""

    compared_words: int
    """The length of the runs of words by which two texts are compared on the page."""
    histogram: list[int] = field(default_factory=list)
    """Removals by similarity, in `BINS` bins below 1 and then one for 1."""
    pairs: list[Pair] = field(default_factory=list)
    cluster_sizes: list[ClusterSize] = field(default_factory=list)
    largest: list[tuple[Document, int]] = field(default_factory=list)
    """The kept documents of the largest clusters, and their sizes."""
    lines: list[tuple[str, int]] = field(default_factory=list)
    """The lines or passages that were cut most often, and how often."""
    edits: list[dict[str, Any]] = field(default_factory=list)
    """Some records of edited.log."""
    edits_read: int = 0
    """From how many records of edited.log `lines` were counted."""
    matches: list[dict[str, Any]] = field(default_factory=list)
    """Some records of decontamination's removed.log."""


def add_cuts(samples: Samples, path: Path, step: int, *, strips: bool) -> None:
    """Samples that step's lines of edited.log. It `strips` spans, which take along the white space
    on one side, since that differs from copy to copy."""
    edits = [edit for edit in _spread(path) if edit["step"] == step]
    samples.edits, samples.edits_read = edits[:: len(edits) // PAIRS + 1], len(edits)
    shown = str.strip if strips else str
    cuts = Counter(shown(cut["text"]) for edit in edits for cut in edit["cut"])
    samples.lines = cuts.most_common(LINES)


def weakest(matches: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of some lines of decontamination's evidence, returns those that most deserve a look."""
    return sorted(matches, key=lambda match: match["overlap"])[:MATCHES]


def ranges_of(entries: list[Entry]) -> list[list[int]]:
    """The entries' numbers as few ranges, each a first number and a count."""
    ranges: list[list[int]] = []
    for entry in entries:
        if ranges and sum(ranges[-1]) == entry.first:
            ranges[-1][1] += entry.records
        else:
            ranges.append([entry.first, entry.records])
    return ranges


def _spread(path: Path) -> Iterator[dict[str, Any]]:
    """All the records of a small file; of a large one, some from each of many places."""
    size_bytes, places = path.stat().st_size, 64
    with open(path, "rb") as file:
        for start in range(0, size_bytes, max(size_bytes // places, _MOST_EDIT_BYTES // places)):
            if start > file.tell():
                file.seek(start - 1)
                file.readline()
            while file.tell() < start + _MOST_EDIT_BYTES // places and (line := file.readline()):
                yield json.loads(line)


def fetch_texts(samples: Samples, entries: list[Entry], job: Job, step: int) -> None:
    """Reads the sampled documents' texts from their files, as that step reads them."""
    given = {source.location: source for source in (*job.references[step], *job.sources)}
    wanted = defaultdict(list)
    for document in (
        *(d for pair in samples.pairs for d in pair[:2]),
        *(d for d, _ in samples.largest),
    ):
        wanted[document.place].append(document)

    def fetch(owner: int) -> None:
        entry = entries[owner]
        source = given.get(entry.location)
        # An earlier run's URL is not asked: that run's credentials were not stored.
        if entry.size_bytes is None or (source is None and is_remote(entry.location or "")):
            return
        # The file of an earlier run may be gone; the page then names the document alone.
        with suppress(InputError, OSError, ValueError):
            source = source or discover([entry.location or ""], job.readings[0])[0]
            # Read in another way than then, a row could yield fields that were never compared.
            then = entry.size_bytes, entry.modified_ns, entry.read_as
            if (source.size_bytes, source.modified_ns, source.read_as) == then:
                reading = source.options if entry.reference else job.readings[step]
                _read_rows(source, reading, entry.block_records, wanted[owner])

    with ThreadPoolExecutor(thread_count("workers", None)) as pool:
        list(pool.map(fetch, wanted))


def _read_rows(
    source: Source, reading: ReadOptions, block_records: list[int], documents: list[Document]
) -> None:
    before, last = 0, max(document.row for document in documents)
    for block, hint in zip(source.blocks(), block_records or repeat(None), strict=False):
        batch, records = None, hint
        if records is None:
            records = len((batch := block.parse(reading)).status)
        if here := [d for d in documents if before < d.row <= before + records]:
            batch = batch or block.parse(reading)
            if len(batch.status) != records:
                return
            for document in here:
                index = document.row - before - 1
                text = (batch.texts[index] or batch.values[index])[:_MOST_TEXT_BYTES]
                document.text = text.replace(BETWEEN_FIELDS, b"\n").replace(NOT_A_STRING, b"")
        if (before := before + records) >= last:
            return
