"""Picks what report.html shows, and fetches its text from the inputs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maybeset.corpus.lifecycle.run import Run
from maybeset.corpus.output import evidence
from maybeset.corpus.report.cluster_sizes import PIECE, ClusterCounter
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.totals import ClusterSize, Report
from maybeset.errors import InputError
from maybeset.records.contract import Source
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING
from maybeset.records.inputs import discover
from maybeset.records.locations import is_remote

PAIRS, LINES, MATCHES = 10, 10, 25
BINS = 50
# Bounds on the work for a page, however large the run.
_MOST_EDIT_BYTES, _MOST_TEXT_BYTES = 4 << 20, 200_000
_MOST_MATCHES_READ = 2000


@dataclass
class Document:
    number: int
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


def collect(run: Run, report: Report) -> Samples:
    samples = Samples(run.job.mode.compared_words)
    if "benchmarks" in report:
        with open(run.work / evidence.REMOVED, "rb") as file:
            samples.matches = weakest_matches(file)
        return samples
    documents: dict[int, Document] = {}

    def document(number: int) -> Document:
        names = run.ledger.names(np.array([number]))
        name = json.loads(names.files[0]), int(names.rows[0]), names.ids[0].decode(errors="replace")
        (owner,), _ = run.ledger.locate(np.array([number]))
        is_reference = run.ledger.entries[owner].reference
        return documents.setdefault(number, Document(number, *name, is_reference))

    verdicts = run.journal.verdicts()
    entries = [run.ledger.entries[place] for place in run.tally.entries]
    ranges = _joined(entries)
    parts = [verdicts.of(first, records).removals for first, records in ranges]
    histogram, least = np.zeros(BINS + 1, np.int64), verdicts.removals[:0]
    with ExitStack() as stack:
        counter = ClusterCounter(run.work, stack)
        for piece in (part[at : at + PIECE] for part in parts for at in range(0, len(part), PIECE)):
            scored = piece[~np.isnan(piece["similarity"])]
            bins = np.clip(scored["similarity"].astype(np.float64) * BINS + 1e-4, 0, BINS)
            histogram += np.bincount(bins.astype(np.int64), minlength=BINS + 1)
            scored = scored[scored["cause"] >= 0]
            counter.add(scored["cause"])
            least = np.concatenate([least, scored])
            least = least[np.argsort(least["similarity"], kind="stable")[:PAIRS]]
        samples.cluster_sizes, largest = counter.count(report["kept"], ranges)
    samples.histogram = histogram.tolist()
    if not report["settings"].get("normalize"):  # A few equal pairs say as much as many.
        least = least[: max(int(np.count_nonzero(least["similarity"] < 1)), 3)]
    samples.pairs = [Pair(document(a), document(b), alike) for a, b, alike in least.tolist()]
    samples.largest = [(document(number), copies + 1) for number, copies in largest]
    _fetch(run, list(documents.values()))

    edits = list(_spread(run.work / evidence.EDITED))
    samples.edits, samples.edits_read = edits[:: len(edits) // PAIRS + 1], len(edits)
    # A span takes along the white space on one side, which differs from copy to copy.
    shown = str.strip if run.job.mode.cuts_spans else str
    cuts = Counter(shown(cut["text"]) for edit in edits for cut in edit["cut"])
    samples.lines = cuts.most_common(LINES)
    return samples


def weakest_matches(removals: Iterable[bytes]) -> list[dict[str, Any]]:
    """Among the first lines of decontamination's evidence, those that most deserve a look."""
    first = map(json.loads, islice(removals, _MOST_MATCHES_READ))
    return sorted(first, key=lambda found: found["overlap"])[:MATCHES]


def _joined(entries: list[Entry]) -> list[list[int]]:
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


def _fetch(run: Run, documents: list[Document]) -> None:
    job = run.job
    given = {source.location: source for source in (*job.references, *job.sources)}
    wanted = defaultdict(list)
    owners, _ = run.ledger.locate(np.array([d.number for d in documents], np.int64))
    for owner, document in zip(owners.tolist(), documents, strict=True):
        wanted[owner].append(document)

    def fetch(owner: int) -> None:
        entry = run.ledger.entries[owner]
        source = given.get(entry.location)
        # An earlier run's URL is not asked: that run's credentials were not stored.
        if entry.size_bytes is None or (source is None and is_remote(entry.location or "")):
            return
        # The file of an earlier run may be gone; the page then names the document alone.
        with suppress(InputError, OSError, ValueError):
            source = source or discover([entry.location or ""], job.reading)[0]
            # Read in another way than then, a row could yield fields that were never compared.
            then = entry.size_bytes, entry.modified_ns, entry.read_as
            if (source.size_bytes, source.modified_ns, source.read_as) == then:
                _read_rows(source, entry.block_records, wanted[owner])

    with ThreadPoolExecutor(job.resources.workers) as pool:
        list(pool.map(fetch, wanted))


def _read_rows(source: Source, block_records: list[int], documents: list[Document]) -> None:
    before, last = 0, max(document.row for document in documents)
    for block, hint in zip(source.blocks(), block_records or repeat(None), strict=False):
        batch, records = None, hint
        if records is None:
            records = len((batch := block.parse()).status)
        if here := [d for d in documents if before < d.row <= before + records]:
            batch = batch or block.parse()
            if len(batch.status) != records:
                return
            for document in here:
                index = document.row - before - 1
                text = (batch.texts[index] or batch.values[index])[:_MOST_TEXT_BYTES]
                document.text = text.replace(BETWEEN_FIELDS, b"\n").replace(NOT_A_STRING, b"")
        if (before := before + records) >= last:
            return
