"""The reading side of an engine, on any thread or node: what the driver hears of each block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maybeset.corpus.judging import AllFingerprints, Fingerprinter
from maybeset.corpus.report.sizes import Sizes
from maybeset.keys import Mask
from maybeset.records.contract import Batch, Block, Outline, Problem, Source, Status
from maybeset.records.formats.bundles import Bundle
from maybeset.records.renames import FieldSample
from maybeset.records.texts import Indexes, Texts
from maybeset.records.whole_numbers import NumberField, number_fields


class Part(NamedTuple):
    """An input, or on Ray perhaps a span of a large one."""

    source: Source
    whole: Source
    is_first: bool = True
    is_last: bool = True
    is_reference: bool = False
    is_judged: bool = False
    """Its verdicts are known already."""
    judged_contents: frozenset[str] = frozenset()
    """They are also known if its bytes have one of these digests."""
    is_unseen: bool = False
    """It is an input, and the state knows no file at its location."""
    place: int | None = None
    """Its input's in the ledger, if the survey has read it."""


class Opened(NamedTuple):
    """Comes before a part's pieces."""

    content: str | None
    """The digest of the whole input, if a state needs it and this is the first part."""
    size_bytes: int = 0


class Closed(NamedTuple):
    """Comes after a part's pieces."""

    size_bytes: int = 0


@dataclass(slots=True)
class Piece:
    """A batch without its text. Most fields are as in `Batch`."""

    live: Mask
    """The records that are neither empty nor unreadable."""
    binary: int
    """How many of the others are binary files."""
    problems: list[Problem]
    fields_found: set[str]
    ids: Texts | None
    lines: int
    input_bytes: int
    fingerprints: AllFingerprints | None
    """None if nobody needs them."""
    batch: Batch | None
    """None once it has been dropped, to be read again."""
    extras: Sequence[Texts] = ()
    lengths: Indexes | None = None
    """Of the texts, in characters. Only the survey is given these two."""
    outline: Outline | None = None
    """What may be left of a batch that has been dropped."""
    bundle: Bundle | None = None
    """Set if it is the whole of several parts, which then have no other events."""
    sizes: Sizes | None = None
    """Set where the batch is dropped, as it may never be parsed again."""
    field_sample: FieldSample | None = None
    number_fields: Sequence[NumberField] = ()

    @property
    def size_bytes(self) -> int:
        held = sum(kept.size_bytes for kept in (self.batch, self.outline) if kept)
        return held + _array_bytes(
            (self.live, self.ids, self.fingerprints, *self.extras, self.lengths, self.sizes)
        )


Event: TypeAlias = Opened | Piece | Closed


def has_problems(event: Event) -> bool:
    return isinstance(event, Piece) and bool(event.problems)


def _array_bytes(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_array_bytes, value))
    if isinstance(value, Texts):
        return value.data.nbytes + 16 * len(value)
    return value.nbytes if isinstance(value, np.ndarray) else 0


class Unexamined(NamedTuple):
    block: Block
    needs_fingerprints: bool
    is_reference: bool


class Examiner(NamedTuple):
    """Turns parts into events. It can be pickled if its fingerprinter can."""

    fingerprinter: Fingerprinter
    fingerprints_all: bool
    """Also of a part whose verdicts are known."""
    digests_contents: bool
    keeps_ids: bool
    surveys: bool = False
    """Its pieces have no batch, and what `--keep` and the added fields need instead."""
    measures: bool = False
    stops_at_bad: bool = False
    """The run ends at the first problem, so nothing after one is needed."""
    compares_fields: bool = False
    """The values of named fields are compared, so it matters how a file writes its numbers."""

    def blocks(self, part: Part) -> Iterator[Opened | Unexamined | Closed]:
        """The steps that must be taken in order."""
        stored = self.digests_contents and part.is_first and part.whole.size_bytes is not None
        content = part.whole.content_digest() if stored and not part.is_judged else None
        yield Opened(content)
        needed = self.fingerprints_all or not (part.is_judged or content in part.judged_contents)
        if needed or not part.is_reference:
            for block in part.source.blocks():
                yield Unexamined(block, needed, part.is_reference)
        yield Closed()

    def examine(self, step: Opened | Unexamined | Closed) -> Event:
        """The costly work, which any thread may do."""
        if not isinstance(step, Unexamined):
            return step
        block, needs_fingerprints, is_reference = step
        return self.piece_of(block.parse(), block.input_bytes, needs_fingerprints, is_reference)

    def piece_of(
        self,
        batch: Batch,
        input_bytes: int,
        needs_fingerprints: bool = True,
        is_reference: bool = False,
        bundle: Bundle | None = None,
    ) -> Piece:
        bounds = bundle.bounds.tolist() if bundle else [0, len(batch.status)]
        return Piece(
            batch.status == Status.OK.value,
            int(np.count_nonzero(batch.status == Status.BINARY.value)),
            batch.problems,
            batch.fields_found,
            batch.ids.compacted() if self.keeps_ids and batch.ids is not None else None,
            batch.lines,
            input_bytes,
            self.fingerprinter(batch, is_reference=is_reference) if needs_fingerprints else None,
            None if is_reference or self.surveys else batch,
            [texts.compacted() for texts in batch.extras] if self.surveys else (),
            batch.texts.characters() if self.measures else None,
            field_sample=batch.field_sample,
            bundle=bundle,
            number_fields=number_fields(batch, bounds) if self.compares_fields else (),
        )
