"""`paragraph` and `ngram`: a block of lines goes if every line in it is a repeat.

A line is a repeat if earlier documents have enough of its digests: those of its n-grams or, if it
has none, the one of its bytes. native/kernel/text/line_blocks.hpp says which lines make a block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from maybeset._native import corpus as native_corpus
from maybeset.core.arguments import positive_int
from maybeset.core.keys import Mask
from maybeset.corpus.state.stores import DigestSet, Stores
from maybeset.corpus.steps.exact import (
    EXACT_SHARE,
    REFERENCE_SHARE,
    checked_rate,
    exact_stage,
    xxh3_secret,
)
from maybeset.corpus.steps.line_counts import LineCounter
from maybeset.corpus.steps.line_digests import LineDigester, LineDigests
from maybeset.corpus.steps.step import Stage, Step, as_cutter_gives, checked_ngram, checked_share
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.execution.threads import Crew
from maybeset.records.contract import Purpose
from maybeset.records.texts import Indexes, Texts

# Input bytes for each digest, roughly.
_BYTES_A_LINE, _BYTES_A_SHINGLE = 256, 24


def cut_lines(texts: Texts, cuts: Indexes) -> tuple[Texts, Texts]:
    """A `Cutter`, for which a cut is a line's number from 0."""
    return as_cutter_gives(*native_corpus.cut_lines(texts, cuts))


@dataclass(frozen=True, kw_only=True)
class _LineStep(Step):
    """Cuts lines that earlier documents have.

    Args:
        min_words: Shorter lines are never cut by themselves.
        code: Cut indented and fenced lines too.
        approximate: Trust filters alone, with each look-up wrong at this rate. That saves memory
            and disk, and removes a few records that are no copies.
    """

    cutter = cut_lines
    min_words: int = 5
    code: bool = False
    approximate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        min_words = positive_int("min_words", self.min_words)
        self._set(min_words=min_words, approximate=checked_rate(self.approximate))

    @property
    def purpose(self) -> Purpose:
        return Purpose.EDIT

    @property
    def names_causes(self) -> bool:
        return self.approximate is None

    def _open(
        self, stores: Stores, ngram: int, threshold: float, min_count: int = 2
    ) -> list[Stage[Any]]:
        """An `ngram` of 0 compares whole lines."""
        exact, share = exact_stage(stores, EXACT_SHARE, self.approximate), 1 - EXACT_SHARE
        references = None
        if stores.has_references:
            digests = stores.temporary().digest_set("set", REFERENCE_SHARE, 0, self.approximate)
            references, share = _ReferenceLines(digests, threshold), share - REFERENCE_SHARE
        digester = LineDigester(
            xxh3_secret(stores.salt), ngram, self.min_words, self.code, self.rules_version
        )
        if min_count > 2:
            counter = LineCounter(stores, share, min_count, references)
            stage = Stage(digester, counter.judge, learn=counter.learn, conclude=counter.conclude)
            return [exact, stage._replace(reference_set=references)]
        expected = stores.input_bytes // (_BYTES_A_SHINGLE if ngram else _BYTES_A_LINE)
        seen = stores.digest_set("lines", share, expected, self.approximate)
        judge = _LineJudge(seen, threshold, stores.crew)
        return [exact, Stage(digester, judge.judge, learn=judge.learn, reference_set=references)]


@dataclass(frozen=True, kw_only=True)
class Paragraph(_LineStep):
    """Removes exact copies, and cuts the paragraphs and lines that an earlier document has.

    Args:
        min_count: Cut only the lines that this many documents hold.

    Raises:
        ValueError: An option is out of range, or `min_count` comes with `approximate`.
    """

    mode = "paragraph"
    unrecorded: ClassVar = {"min_count": 2}
    min_count: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if (min_count := positive_int("min_count", self.min_count)) < 2:
            raise ValueError("min_count must be at least 2, as the first copy of a line stays")
        if min_count > 2 and self.approximate is not None:
            raise ValueError("--min-count must count lines, which --approximate cannot")
        self._set(min_count=min_count)

    @property
    def looks_ahead(self) -> str | None:
        return "--min-count" if self.min_count > 2 else None

    def open(self, stores: Stores) -> list[Stage[Any]]:
        return self._open(stores, 0, 1.0, self.min_count)


@dataclass(frozen=True, kw_only=True)
class Ngram(_LineStep):
    """Removes exact copies, and cuts the lines most of whose n-grams earlier documents have.

    Args:
        threshold: The share of a line's n-grams that must have been seen.
        ngram: The words in an n-gram.

    Raises:
        ValueError: An option is out of range.
    """

    mode = "ngram"
    threshold: float = 0.8
    ngram: int = 13

    def __post_init__(self) -> None:
        super().__post_init__()
        threshold = checked_share("threshold", self.threshold, 0.01)
        self._set(threshold=threshold, ngram=checked_ngram(self.ngram))

    def open(self, stores: Stores) -> list[Stage[Any]]:
        return self._open(stores, self.ngram, self.threshold)


class _LineJudge(NamedTuple):
    seen: DigestSet
    threshold: float
    crew: Crew

    def judge(self, cases: Sequence[Case[LineDigests]]) -> None:
        def decide(case: Case[LineDigests], chosen: Mask | slice, new: Mask) -> None:
            case.fingerprints.decide(chosen, ~new, case.live, self.threshold, case.verdict)

        crew = self.crew.for_items(sum(len(case.fingerprints.digests) for case in cases))
        live = crew.map(lambda case: case.fingerprints.of(case.live), cases)
        new = self.seen.add_batches([digests for _, digests in live])
        crew.map(decide, cases, [chosen for chosen, _ in live], new)

    def learn(self, cases: Sequence[Case[LineDigests]]) -> None:
        self.seen.add_batches([case.fingerprints.of(case.live)[1] for case in cases])


class _ReferenceLines(NamedTuple):
    digests: DigestSet
    threshold: float

    def remember(self, cases: Sequence[Case[LineDigests]]) -> None:
        self.digests.add_batches([case.fingerprints.of(case.live)[1] for case in cases])

    def would_remove(self, cases: Sequence[Case[LineDigests]]) -> list[Mask]:
        verdicts = [Verdict.keeping(len(case.live)) for case in cases]
        for case, verdict in zip(cases, verdicts, strict=True):
            chosen, digests = case.fingerprints.of(case.live)
            seen = self.digests.contains_many(digests)
            case.fingerprints.decide(chosen, seen, case.live, self.threshold, verdict)
        return [verdict.removed for verdict in verdicts]
