"""`decontaminate`: a document goes if it holds enough of a benchmark's item."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from maybeset._native import contamination as native
from maybeset.corpus.hits import Hit, Hits, merge
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.benchmarks import Items, benchmark_reading
from maybeset.corpus.steps.rephrased import RephrasingFinder
from maybeset.corpus.steps.step import Stage, Step, checked_ngram, checked_share
from maybeset.corpus.totals import BenchmarkCounts
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.errors import InputError
from maybeset.records import auto
from maybeset.records.contract import AddedField, Choices, Column, Purpose, ReadOptions, Source
from maybeset.records.fields import BETWEEN_FIELDS
from maybeset.records.texts import Texts
from maybeset.storage.memory import Section, allocate

# The evidence quotes this much of a match, of the item, and of the document on either side.
MATCH_CHARACTERS, ITEM_CHARACTERS, CONTEXT_CHARACTERS = 1000, 2000, 120

_MATCH = np.dtype(
    [("document", "i8"), ("item", "i8"), ("start", "i8"), ("end", "i8"), ("overlap", "f8")]
)


@dataclass(frozen=True, kw_only=True)
class Decontaminate(Step):
    """Removes each document that holds an item of a benchmark.

    Args:
        field: The fields or columns to check. By default all of each record.
        against: The benchmarks, whose items must not stay.
        against_field: The fields of the benchmarks that have them. By default all but ids and
            labels.
        min_overlap: How much of a question or an item removes a document. 0 means any shared
            n-gram.
        ngram: An unbroken run of this many of an item's words removes a document too. By default
            30, or 13 if `min_overlap` is 0.
        rephrased: Also remove what asks a question in other words. For English; it misses some.

    Raises:
        ValueError: An option is out of range.
    """

    mode = "decontaminate"
    finds_copies = False
    annotations = (
        AddedField("is_contaminated", bool),
        AddedField("benchmark", str),
        AddedField("item", int),
        AddedField("overlap", float),
    )
    min_overlap: float = 0.7
    ngram: int | None = None
    rephrased: bool = False
    benchmarks: "Benchmarks | None" = dataclasses.field(
        default=None, init=False, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        usual = 30 if self.min_overlap else 13
        self._set(
            min_overlap=checked_share("min_overlap", self.min_overlap, 0),
            ngram=checked_ngram(usual if self.ngram is None else self.ngram),
            rephrased=bool(self.rephrased),
        )

    @property
    def purpose(self) -> Purpose:
        return Purpose.WHOLE if self.field in ((), (auto.NAME,)) else Purpose.WORDS

    @property
    def names_causes(self) -> bool:
        return False

    def reading(self, common: ReadOptions) -> ReadOptions:
        return replace(super().reading(common), checks_all=True, likely_columns=("text",))

    def reference_reading(self, common: ReadOptions) -> ReadOptions:
        return benchmark_reading(
            tuple(self.against_field), common.encoding, common.header, common.quoting
        )

    def with_references(self, references: Sequence[Source], threads: int) -> Self:
        return self.with_items(Items.read(references, tuple(self.against_field), threads), threads)

    def with_items(self, items: Items, threads: int) -> Self:
        assert self.ngram
        finder = RephrasingFinder.of_items(items) if self.rephrased else None
        benchmarks = Benchmarks(items, self.min_overlap, self.ngram, threads, finder)
        return self._with(benchmarks=benchmarks)

    def rules(self) -> dict[str, Any]:
        fields = [] if self.purpose is Purpose.WHOLE else list(self.field)
        return super().rules() | {"fields": fields, "against_fields": list(self.against_field)}

    def open(self, stores: Stores) -> list[Stage[Any]]:
        assert self.benchmarks
        return [Stage(self.benchmarks.matcher, self.benchmarks.judge)]

    def annotate(self, verdict: Verdict) -> list[Column]:
        """`item` is its row from 0. A canary has none, and a clean record has only nulls."""
        indexes = np.zeros(len(verdict.removed), np.int64)
        indexes[list(verdict.details)] = np.arange(1, len(verdict.details) + 1)
        names = [leak["duplicate_of"] for leak in verdict.details.values()]
        columns = (
            [name["file"] for name in names],
            [name["row"] - 1 if "row" in name else None for name in names],
            [leak["overlap"] for leak in verdict.details.values()],
        )
        return [verdict.removed, *(Choices([None, *values], indexes) for values in columns)]


class Leak(NamedTuple):
    """What one document holds of the benchmarks."""

    overlaps: dict[int, float]
    """By item. The best match comes first, and `evidence` is about that one."""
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
    owners: Mapping[int, int]
    """As `Items.owners`."""

    def __call__(self, texts: Texts) -> Leaks:
        leaks: Leaks = {}
        matches = np.frombuffer(
            native.match(texts, self.tables, self.min_overlap, self.run_words), _MATCH
        )
        for index, item, start, end, overlap in matches.tolist():
            if index not in leaks:
                leaks[index] = Leak({}, _quoted(texts[index], start, end, overlap))
            leaks[index].overlaps.setdefault(self.owners.get(item, item), overlap)
        rephrasings = self.find_rephrasings(texts) if self.find_rephrasings else ()
        for index, item, start, end, overlap in rephrasings:
            if index not in leaks:
                quoted = _quoted(texts[index], start, end, overlap)
                leaks[index] = Leak({}, {"rephrased": True, **quoted})
            leaks[index].overlaps.setdefault(self.owners.get(item, item), overlap)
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
        self.matcher = Matcher(tables, *rules, find_rephrasings, items.owners)
        for alternative, item in items.owners.items():
            self._findable[item] |= self._findable[alternative]
        self._originals = self._originals[: len(items) + len(items.canaries)]
        for counts in self.counts({}):
            if counts["items"] == counts["too_short"]:
                raise InputError(
                    f"{counts['file']} has no item long enough to be told from ordinary text, so "
                    "nothing could match it; check the path and --against-field"
                )

    def judge(self, cases: Sequence[Case[Leaks]]) -> None:
        for case in cases:
            verdict = case.verdict
            verdict.hits = {}
            for index, (overlaps, evidence) in sorted(case.fingerprints.items()):
                if not case.live[index]:
                    continue
                best = next(iter(overlaps))
                verdict.removed[index], verdict.similarities[index] = True, np.nan
                verdict.details[index] = {
                    "duplicate_of": self._items.name(best),
                    **evidence,
                    "item": self._items.text(best)[:ITEM_CHARACTERS],
                }
                found = {
                    str(item): Hit(
                        documents=1,
                        removed=int(item == best),
                        overlap=round(overlap, 3),
                        number=int(case.numbers[index]),
                        first={"index": index},
                    )
                    for item, overlap in overlaps.items()
                }
                merge(verdict.hits, found)

    def _leaked(self, hits: Hits) -> dict[int, Hit]:
        """Returns the leaked items in order. Those that ask the same question leak together."""
        by_question: Hits = {}
        for item, hit in hits.items():
            merge(by_question, {str(self._originals[int(item)]): hit})
        leaked = np.flatnonzero(np.isin(self._originals, list(map(int, by_question))))
        return {item: by_question[str(self._originals[item])] for item in leaked.tolist()}

    def leaked_log(self, hits: Hits, step: int) -> bytes:
        """Returns a line of JSON for each leaked item and canary, in the order of their files.
        `step` is the step's number in its pipeline."""
        lines = []
        for item, hit in self._leaked(hits).items():
            name = self._items.name(item)
            line = {"benchmark": name.pop("file"), **name}
            line |= {"overlap": hit["overlap"], "first_document": hit["first"], "step": step}
            lines.append(json.dumps(line, ensure_ascii=False) + "\n")
        return "".join(lines).encode(errors="backslashreplace")

    def counts(self, hits: Hits) -> list[BenchmarkCounts]:
        """Returns each benchmark's figures for the report."""
        leaked = self._leaked(hits)
        is_leaked, removals = np.zeros((2, len(self._originals)), np.int64)
        is_leaked[list(leaked)] = 1
        removals[list(map(int, hits))] = [hit["removed"] for hit in hits.values()]
        counts, canary = [], len(self._items)
        for own in self._items.benchmarks:
            items = slice(own.items.start, own.items.stop)
            canaries = range(canary, canary + len(own.canaries))
            canary = canaries.stop
            counts.append(
                BenchmarkCounts(
                    file=own.name,
                    items=len(own.items),
                    too_short=int(np.count_nonzero(~self._findable[items])),
                    leaked=int(is_leaked[items].sum()),
                    hits=int(removals[items].sum() + removals[canaries.start : canary].sum()),
                    question_paths=own.question_paths,
                    answer_paths=own.answer_paths,
                    canaries=len(canaries),
                    canary_documents=sum(leaked[c]["documents"] for c in canaries if c in leaked),
                )
            )
        return counts
