"""What report.html shows, picked by the lanes and fetched by tasks."""

import json
import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from maybeset.corpus.cluster.mesh import PLACE_BITS, Each, Mesh, fetched
from maybeset.corpus.cluster.naming import document
from maybeset.corpus.cluster.reading import Extent
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.output.staging import Staging
from maybeset.corpus.report import evidence, samples
from maybeset.corpus.report.samples import BINS, PAIRS, Document, Pair, Samples
from maybeset.corpus.state.ledger import Names
from maybeset.records.texts import Indexes

_PLACES, _PIECE_BYTES = 64, 1 << 16


@dataclass
class Removals:
    histogram: Indexes = field(default_factory=lambda: np.zeros(BINS + 1, np.int64))
    least_alike: list[Pair] = field(default_factory=list)

    def take(self, first: int, verdict: Verdict, names: Names, causes: Names) -> None:
        """The names are of the records that `verdict` removes."""
        removed = np.flatnonzero(verdict.removed)
        alike, numbers = verdict.similarities[removed], verdict.causes[removed]
        scored = np.flatnonzero(~np.isnan(alike))
        bins = np.clip(alike[scored].astype(np.float64) * BINS + 1e-4, 0, BINS).astype(np.int64)
        pairs = [
            Pair(
                document(first + int(removed[at]), names, at),
                document(int(numbers[at]), causes, at),
                float(alike[at]),
            )
            for at in scored[np.argsort(alike[scored], kind="stable")[:PAIRS]]
        ]
        self.extend(Removals(np.bincount(bins, minlength=BINS + 1), pairs))

    def extend(self, later: "Removals") -> None:
        self.histogram = self.histogram + later.histogram
        pairs = self.least_alike + later.least_alike
        self.least_alike = sorted(pairs, key=lambda pair: pair.similarity)[:PAIRS]


def collect(
    mesh: Mesh, extents: Each, removals: Removals, repeated: Each, from_evidence: Any
) -> Samples:
    """`from_evidence` refers to the result of `read_evidence`."""
    pairs = removals.least_alike
    pairs = pairs[: max(sum(pair.similarity < 1 for pair in pairs), 3)]
    most = sorted((item for own in fetched(repeated) for item in own), key=lambda item: -item[1])
    most = most[: samples.REPEATED]
    wanted = defaultdict(list)
    for shown in (*(d for pair in pairs for d in pair[:2]), *(d for d, _ in most)):
        lane, place = divmod(shown.number, 1 << PLACE_BITS)
        wanted[lane, bisect_right(extents[lane], place, key=lambda e: e.first) - 1].append(shown)
    reads = [mesh.call(_fetch_texts, extents[lane][at], own) for (lane, at), own in wanted.items()]
    for own, texts in zip(wanted.values(), fetched(reads), strict=True):
        for shown, text in zip(own, texts, strict=True):
            shown.text = text
    found: Samples = next(fetched([from_evidence]))
    return replace(found, histogram=removals.histogram.tolist(), pairs=pairs, repeated=most)


def _fetch_texts(extent: Extent, documents: list[Document]) -> list[bytes | None]:
    within = [replace(shown, row=shown.row - extent.rows_before) for shown in documents]
    samples._read_rows(extent.part.source, extent.block_records, within)
    return [shown.text for shown in within]


def read_evidence(staging: Staging, paths: Mapping[str, str], mode: str) -> Samples:
    found = Samples()
    if mode == "decontaminate" and (path := paths.get(evidence.REMOVED)):
        with staging.open(path) as file:
            lines = file.read(_PLACES * _PIECE_BYTES).split(b"\n")[:-1]
        found.matches = samples.weakest_matches(lines)
    if path := paths.get(evidence.EDITED):
        with staging.open(path) as file:
            edits = list(map(json.loads, _spread(file)))
        found.edits, found.edits_read = edits[:: len(edits) // PAIRS + 1], len(edits)
        cuts = Counter(cut["text"] for edit in edits for cut in edit["cut"])
        found.lines = cuts.most_common(samples.LINES)
    return found


def _spread(file: Any) -> Iterator[bytes]:
    """All the lines of a small file; of a large one, some from each of many places."""
    size_bytes = file.seek(0, os.SEEK_END)
    step, most = size_bytes // _PLACES + 1, _PIECE_BYTES
    if step <= most:
        step = most = size_bytes
    for start in range(0, size_bytes, step):
        file.seek(start)
        yield from file.read(most).split(b"\n")[bool(start) : -1]
