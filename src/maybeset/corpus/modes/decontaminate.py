"""`decontaminate`: a document goes if it holds enough of a benchmark's item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from maybeset._native import contamination as native
from maybeset.corpus.modes.benchmarks import Items
from maybeset.corpus.modes.mode import Mode, Stage, checked_ngram, checked_share
from maybeset.corpus.modes.rephrased import RephrasingFinder
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.totals import BenchmarkCounts, Report
from maybeset.corpus.verdicts import Case
from maybeset.errors import InputError
from maybeset.records.contract import Purpose
from maybeset.records.fields import BETWEEN_FIELDS
from maybeset.records.texts import Texts
from maybeset.storage.memory import Section, allocate

# The evidence quotes this much of a match, of the item, and of the document on either side.
MATCH_CHARACTERS, ITEM_CHARACTERS, CONTEXT_CHARACTERS = 1000, 2000, 120

_MATCH = np.dtype(
    [("document", "i8"), ("item", "i8"), ("start", "i8"), ("end", "i8"), ("overlap", "f8")]
)


@dataclass(frozen=True)
class Decontaminate(Mode):
    """It can be opened once it has been given its items by `against`."""

    name = "decontaminate"
    learns_references = False
    vouches_for_folder = True
    min_overlap: float = 0.7
    ngram: int | None = None
    """By default 30, or with no overlap 13, as in the papers that use that rule."""
    against_fields: Sequence[str] = ()
    rephrased: bool = False
    """Also removes what asks an item's question in other words."""
    benchmarks: "Benchmarks | None" = field(default=None, compare=False)

    def __post_init__(self) -> None:
        usual = 30 if self.min_overlap else 13
        self._set(
            min_overlap=checked_share("min_overlap", self.min_overlap, 0),
            ngram=checked_ngram(usual if self.ngram is None else self.ngram),
            against_fields=list(self.against_fields),
            rephrased=bool(self.rephrased),
        )

    @property
    def purpose(self) -> Purpose:
        return Purpose.WORDS

    @property
    def names_causes(self) -> bool:
        return False

    def against(self, items: Items, workers: int) -> Self:
        assert self.ngram
        finder = RephrasingFinder.of_items(items) if self.rephrased else None
        benchmarks = Benchmarks(items, self.min_overlap, self.ngram, workers, finder)
        return replace(self, benchmarks=benchmarks)

    def open(self, stores: Stores) -> list[Stage[Any]]:
        assert self.benchmarks
        return [Stage(self.benchmarks.matcher, self.benchmarks)]

    def report_on(self, hits: Mapping[str, int], report: Report) -> Report:
        assert self.benchmarks
        return {**report, "benchmarks": self.benchmarks.counts(hits)}


class Leak(NamedTuple):
    """What one document holds of the benchmarks."""

    items: list[int]
    """The one with the most overlap comes first, and `evidence` is about that one."""
    evidence: dict[str, Any]


Leaks: TypeAlias = dict[int, Leak]
"""By the index of the document in its batch."""


@dataclass(frozen=True)
class Matcher:
    """Finds the items that each text holds."""

    tables: Section
    min_overlap: float
    run_words: int
    find_rephrasings: RephrasingFinder | None

    def __call__(self, texts: Texts) -> Leaks:
        leaks: Leaks = {}
        matches = np.frombuffer(
            native.match(texts, self.tables, self.min_overlap, self.run_words), _MATCH
        )
        for index, item, start, end, overlap in matches.tolist():
            if index not in leaks:
                leaks[index] = Leak([], _quoted(texts[index], start, end, overlap))
            leaks[index].items.append(item)
        rephrasings = self.find_rephrasings(texts) if self.find_rephrasings else ()
        for index, item, start, end, overlap in rephrasings:
            if index not in leaks:
                quoted = _quoted(texts[index], start, end, overlap)
                leaks[index] = Leak([], {"rephrased": True, **quoted})
            if item not in leaks[index].items:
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

    def __init__(
        self,
        items: Items,
        min_overlap: float,
        run_words: int,
        workers: int,
        find_rephrasings: RephrasingFinder | None,
    ) -> None:
        self._items, rules = items, (min_overlap, run_words)
        names = native.field_names(items.records).split(BETWEEN_FIELDS)[:-1]
        self._originals = np.empty(len(items.records), np.uint32)
        self._findable = np.empty(len(items.records), np.bool_)
        tables = native.index_items(
            items.records,
            Texts.from_list(names),
            bytes(map(items.role, names)),
            *rules,
            workers,
            allocate,
            self._originals,
            self._findable,
        )
        self.matcher = Matcher(tables, *rules, find_rephrasings)
        for counts in self.counts({}):
            if counts["items"] == counts["too_short"]:
                raise InputError(
                    f"{counts['file']} has no item long enough to be told from ordinary text, so "
                    "nothing could match it; check the path and --against-field"
                )

    def judge(self, cases: Sequence[Case[Leaks]]) -> None:
        for case in cases:
            verdict = case.verdict
            verdict.hits = Counter()
            for index, (items, evidence) in case.fingerprints.items():
                if case.live[index]:
                    verdict.removed[index], verdict.similarities[index] = True, np.nan
                    verdict.details[index] = {
                        "duplicate_of": self._items.name(items[0]),
                        **evidence,
                        "item": self._items.text(items[0])[:ITEM_CHARACTERS],
                    }
                    verdict.hits.update(dict.fromkeys(map(str, items), 0) | {str(items[0]): 1})

    def counts(self, hits: Mapping[str, int]) -> list[BenchmarkCounts]:
        """Each benchmark's figures for the report. `hits` is the sum of `Verdict.hits`."""
        found = np.array(list(map(int, hits)), np.int64)
        removals = np.zeros(len(self._originals), np.int64)
        removals[found] = list(hits.values())
        leaked = np.isin(self._originals, self._originals[found])
        return [
            BenchmarkCounts(
                file=own.name,
                items=len(own.items),
                too_short=int(np.count_nonzero(~self._findable[own.items])),
                leaked=int(np.count_nonzero(leaked[own.items])),
                hits=int(removals[own.items].sum()),
            )
            for own in self._items.benchmarks
        ]
