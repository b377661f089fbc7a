"""`decontaminate`: a document goes if it holds enough of a benchmark's item."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maybeset._native import contamination as native
from maybeset.corpus.modes.base import Snapshot, Verdict
from maybeset.corpus.modes.benchmarks import SPEAKERS, Items
from maybeset.corpus.report.totals import BenchmarkCounts
from maybeset.corpus.settings import Job
from maybeset.errors import InputError
from maybeset.keys import Mask
from maybeset.records.fields import BETWEEN_FIELDS
from maybeset.records.texts import Texts
from maybeset.storage.memory import Section, allocate

# The evidence quotes this much of a match, of the item, and of the document on either side.
MATCH_CHARACTERS, ITEM_CHARACTERS, CONTEXT_CHARACTERS = 1000, 2000, 120

_MATCH = np.dtype(
    [("document", "i8"), ("item", "i8"), ("start", "i8"), ("end", "i8"), ("overlap", "f8")]
)


class Leak(NamedTuple):
    """What one document holds of the benchmarks."""

    items: list[int]
    """The one with the most overlap comes first, and `evidence` is about that one."""
    evidence: dict[str, Any]


Leaks: TypeAlias = dict[int, Leak]
"""By the index of the document in its batch."""


class Matcher(NamedTuple):
    """The `Fingerprinter` of decontamination: it finds the items that each text holds."""

    tables: Section
    min_overlap: float
    run_words: int

    def __call__(self, texts: Texts) -> Leaks:
        leaks: Leaks = {}
        matches = np.frombuffer(native.match(texts, *self), _MATCH)
        for index, item, start, end, overlap in matches.tolist():
            if index not in leaks:
                leaks[index] = Leak([], _quoted(texts[index], start, end, overlap))
            leaks[index].items.append(item)
        return leaks


def _quoted(text: bytes, start: int, end: int, overlap: float) -> dict[str, Any]:
    def decoded(first: int, stop: int) -> str:
        return text[max(first, 0) : stop].decode(errors="replace")

    # A character has four bytes at most, and one more may be cut in two.
    reach = 4 * (CONTEXT_CHARACTERS + 1)
    match = decoded(start, end)
    after = decoded(end, end + reach) if len(match) <= MATCH_CHARACTERS else ""
    return {
        "overlap": round(overlap, 3),
        "before": decoded(start - reach, start)[-CONTEXT_CHARACTERS:],
        "match": match[:MATCH_CHARACTERS],
        "after": after[:CONTEXT_CHARACTERS],
    }


class Benchmarks:
    """Judges documents by the benchmarks' items, which are all in memory.

    Raises InputError if some benchmark has no item that a document could match.
    """

    def __init__(self, job: Job) -> None:
        self._items = items = Items(job.references, job.rules["against_fields"], job.workers)
        names = native.field_names(items.records).split(BETWEEN_FIELDS)[:-1]
        rules = job.rules["min_overlap"], job.rules["ngram"]
        self._originals = np.empty(len(items.records), np.uint32)
        self._findable = np.empty(len(items.records), np.bool_)
        tables = native.index_items(
            items.records,
            Texts.from_list(names),
            bytes(map(items.role, names)),
            Texts.from_list(list(SPEAKERS)),
            bytes(SPEAKERS.values()),
            *rules,
            job.workers,
            allocate,
            self._originals,
            self._findable,
        )
        self.matcher = Matcher(tables, *rules)
        for counts in self.counts({}):
            if counts["items"] == counts["too_short"]:
                raise InputError(
                    f"{counts['file']} has no item long enough to be told from ordinary text, so "
                    "nothing could match it; check the path and --against-field"
                )

    def judge(self, fingerprints: Leaks, live: Mask, first: int, verdict: Verdict) -> None:
        for index, (items, evidence) in fingerprints.items():
            if live[index]:
                verdict.removed[index], verdict.similarities[index] = True, np.nan
                verdict.details[index] = {
                    "duplicate_of": self._items.name(items[0]),
                    **evidence,
                    "item": self._items.text(items[0])[:ITEM_CHARACTERS],
                }
                verdict.hits.update(dict.fromkeys(map(str, items), 0) | {str(items[0]): 1})

    def counts(self, hits: Mapping[str, int]) -> list[BenchmarkCounts]:
        """`hits` is the sum of the verdicts' own."""
        found = np.array(list(map(int, hits)), np.int64)
        removals = np.zeros(len(self._originals), np.int64)
        removals[found] = list(hits.values())
        leaked = np.isin(self._originals, self._originals[found])
        return [
            BenchmarkCounts(
                file=file,
                items=end - start,
                too_short=int(np.count_nonzero(~self._findable[start:end])),
                leaked=int(np.count_nonzero(leaked[start:end])),
                hits=int(removals[start:end].sum()),
            )
            for file, (start, end) in zip(
                self._items.files, pairwise(self._items.file_starts), strict=True
            )
        ]

    def remember(self, fingerprints: Leaks, live: Mask, first: int) -> None:
        raise TypeError("benchmarks are the only reference of decontamination")

    def prepare(self) -> Snapshot:
        return {}

    def committed(self) -> None:
        pass

    def close(self) -> None:
        pass
