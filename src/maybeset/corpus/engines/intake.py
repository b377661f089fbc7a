"""Follows an engine's events: numbers the records, and enters new inputs in the ledger."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from maybeset.corpus.engines.pieces import Closed, Event, Opened, Part, Piece
from maybeset.corpus.hits import Hits
from maybeset.corpus.judging import AllFingerprints
from maybeset.corpus.lifecycle.replay import EarlierInputs
from maybeset.corpus.lifecycle.run import Run
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.totals import Error, FileCounts, zero_counts
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.errors import CorruptFileError, InputError, MaybesetError
from maybeset.records.contract import Source
from maybeset.records.fields import NO_FIELD
from maybeset.records.formats.bundles import Bundle
from maybeset.records.presence import Presence
from maybeset.records.renames import FieldSample, RenameCheck
from maybeset.records.whole_numbers import NumberSpellings


@dataclass(slots=True)
class Input:
    """An input or a reference, as far as this run has come with it."""

    source: Source
    is_reference: bool
    is_new: bool
    """Otherwise the judges have seen it, and the journal has its verdicts."""
    place: int
    """In the ledger."""
    first: int
    """The number of its first record."""
    counts: FileCounts
    rows: int = 0
    lines: int = 0
    presence: Presence = field(default_factory=Presence)
    field_sample: FieldSample | None = None
    errors: list[Error] = field(default_factory=list)
    """The first few."""
    hits: Hits | None = None


class Beginning(NamedTuple):
    input: Input
    part: Part


class Numbered(NamedTuple):
    input: Input
    piece: Piece
    rows_before: int
    lines_before: int
    errors: list[Error]
    members: Sequence[Input] = ()
    """The inputs of the piece's bundle, if it has one. `input` is the first of them."""

    @property
    def first(self) -> int:
        """The number of its first record."""
        return self.input.first + self.rows_before

    def case(self, verdict: Verdict) -> Case[AllFingerprints]:
        piece, numbers = self.piece, np.arange(self.first, self.first + len(self.piece.live))
        return Case(piece.fingerprints or (), piece.live, numbers, verdict, self.input.is_reference)


class Ending(NamedTuple):
    input: Input
    part: Part


Step: TypeAlias = Beginning | Numbered | Ending


class Intake:
    """The ledger is always just as far as the steps that have been taken from it."""

    def __init__(self, run: Run) -> None:
        self._run, self._job, self._ledger = run, run.job, run.ledger
        self._earlier = EarlierInputs(run.ledger.entries, run.tally.entries, run.job.curation.keep)
        # No checkpoint is made before every field has been found.
        self._presence = Presence(set(run.job.reading.fields if run.resumed_files else ()))
        self._spellings = NumberSpellings(run.job.reading.fields)
        self._has_read_any = bool(run.resumed_files)
        self._first_lacking: Error | None = None
        self._renames = RenameCheck(run.job.reading.fields)
        self._unsampled = run.job.sources[: run.resumed_files]
        """The inputs that an interrupted run has finished, which this one does not read."""
        self._judged_contents = {entry.content for entry in run.ledger.entries} - {None}

    @property
    def has_found_fields(self) -> bool:
        return self._presence.has_all(self._job.reading.fields) and not self._all_lack

    @property
    def _all_lack(self) -> Error | None:
        """The first record without its only field, if no record of an input could be read."""
        return None if self._has_read_any else self._first_lacking

    def require_fields(self) -> None:
        """For the end. A mistyped field must not pass for records that `--on-error` may skip."""
        self._presence.require_all(self._job.reading.fields)
        if error := self._all_lack:
            raise InputError(
                "no record could be read: {file}, line {line}: {reason}".format(**error)
            )

    def plan(self) -> list[Part]:
        """What is left to read, references first. A resumed run has judged those already."""
        job, resumed = self._job, self._run.resumed_files
        times = Counter(source.location for source in job.sources)

        def judged(source: Source, is_reference: bool) -> frozenset[str]:
            # Of two links to one file, the state may know just one.
            if not is_reference and times[source.location] > 1:
                return frozenset()
            return self._earlier.contents(source, is_reference)

        return [
            Part(
                s,
                s,
                True,
                True,
                is_reference,
                is_reference and resumed > 0,
                judged(s, is_reference),
                not is_reference and not self._earlier.contents(s, False),
            )
            for sources, is_reference in ((job.references, True), (job.sources[resumed:], False))
            for s in sources
        ]

    def follow(self, parts: Sequence[Part]) -> None:
        """Says which parts the coming events are of."""
        self._parts = iter(parts)

    def steps(self, events: Iterable[Event]) -> Iterator[Step | MaybesetError]:
        """An error in the inputs comes as the last item, so that the steps before it are taken."""
        try:
            for event in events:
                match event:
                    case Opened():
                        self._part = part = next(self._parts)
                        if part.is_first:
                            self._input = self._admit(part, event.content)
                        yield Beginning(self._input, part)
                    case Closed():
                        if self._part.is_last:
                            self._finish(self._input)
                        yield Ending(self._input, self._part)
                    case Piece(bundle=Bundle() as bundle):
                        yield from self._unbundle(event, bundle)
                    case _:
                        yield self._number(self._input, event)
        except MaybesetError as error:
            yield error

    def _admit(self, part: Part, content: str | None) -> Input:
        source, ledger = part.whole, self._ledger
        counts = zero_counts(source.name, source.output_name)
        if part.place is not None:
            return Input(source, False, False, part.place, ledger.entries[part.place].first, counts)
        if part.is_judged:
            return Input(source, part.is_reference, False, -1, 0, counts)
        place = self._earlier.find(source, content, part.is_reference)
        if is_new := place is None:
            entry = Entry.of(source, content, part.is_reference, ledger.next_number)
            entry.keep = self._job.curation.keep
            ledger.begin(entry, store_ids=self._job.tracks_causes and not source.plain_lines)
        place = len(ledger.entries) - 1 if place is None else place
        return Input(source, part.is_reference, is_new, place, ledger.entries[place].first, counts)

    def _unbundle(self, piece: Piece, bundle: Bundle) -> Iterator[Step]:
        """All its inputs begin, and they end as one, so that no checkpoint falls among them."""
        ledger, parts = self._ledger, list(islice(self._parts, len(bundle.files)))
        firsts, members, entries = (bundle.bounds + ledger.next_number).tolist(), [], []
        for place, (file, first) in enumerate(
            zip(bundle.files, firsts, strict=False), len(ledger.entries)
        ):
            source = file.source
            entries.append(entry := Entry.of(source, file.content, False, first))
            entry.records, entry.block_records = file.lines, [file.lines]
            counts = zero_counts(source.name, source.output_name)
            members.append(Input(source, False, True, place, first, counts))
        self._spellings.take(piece.number_fields, [own.source.name for own in members])
        ledger.add_whole(entries, piece.ids, store_ids=self._job.tracks_causes)
        self._presence.take(piece.fields_found, len(piece.live))
        self._has_read_any = True
        self._check_names(members[0].source.name, piece.field_sample)
        yield from map(Beginning, members, parts)
        yield Numbered(members[0], piece, 0, 0, [], members)
        yield Ending(members[-1], parts[-1])

    def _number(self, own: Input, piece: Piece) -> Numbered:
        errors = [
            Error(file=own.source.name, line=own.lines + problem.line, reason=problem.reason)
            for problem in piece.problems
        ]
        if errors and self._job.on_error == "stop":
            cure = "--on-error keep or skip passes over such records"
            raise InputError("{file}, line {line}: {reason} ({})".format(cure, **errors[0]))
        if not (own.is_reference or self._has_read_any):
            self._has_read_any = len(piece.live) > len(errors)
            lacking = (error for error in errors if error["reason"].startswith(NO_FIELD))
            self._first_lacking = self._first_lacking or next(lacking, None)
        if not own.rows:
            self._spellings.take(piece.number_fields, [own.source.name])
        numbered = Numbered(own, piece, own.rows, own.lines, errors)
        own.rows, own.lines = own.rows + len(piece.live), own.lines + piece.lines
        own.presence.take(piece.fields_found, len(piece.live) - len(errors))
        if piece.field_sample:
            own.field_sample = own.field_sample or FieldSample()
            own.field_sample.take(piece.field_sample)
        if own.is_new:
            self._ledger.extend(len(piece.live), piece.ids)
        return numbered

    def _finish(self, own: Input) -> None:
        if own.is_new and not self._part.is_first:
            # The blocks of its spans are not those of the whole file.
            self._ledger.entries[own.place].block_records.clear()
        if own.is_reference:
            own.presence.require_any(self._job.reading.fields, own.source.name)
        elif own.rows != (then := self._ledger.entries[own.place].records):
            raise CorruptFileError(
                f"{own.source.name} had {then} records when the state first saw it, and "
                f"has {own.rows} now; read it with the same options as then"
            )
        self._presence.take(own.presence.found, own.presence.records)
        if sample := own.field_sample:
            own.field_sample = None
            # What a state has judged once, it must take again.
            if not own.is_new or self._ledger.entries[own.place].content in self._judged_contents:
                sample.instead.clear()
            self._check_names(own.source.name, sample)

    def _check_names(self, name: str, sample: FieldSample | None) -> None:
        """Raises InputError if a whole input, or an earlier one, has renamed a compared field."""
        if sample is None:
            return
        while sample.instead and self._unsampled:
            for block in islice(self._unsampled.pop().blocks(), 1):
                self._renames.learn(block.parse().field_sample or FieldSample())
        if reason := self._renames.check(name, sample):
            raise InputError(reason)
