"""Gives each record of a pass its number, and enters new files in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from maybeset.corpus.job import Job, Pass
from maybeset.corpus.run.messages import Placement, Summary
from maybeset.corpus.run.reading import FilePart
from maybeset.corpus.run.replay import EarlierInputs
from maybeset.corpus.state.ledger import Entry
from maybeset.errors import CorruptFileError
from maybeset.records.field_checks import FieldChecks


@dataclass(slots=True)
class _File:
    """The file that is being read, as far as it has come."""

    place: int
    """Its position in the ledger."""
    is_new: bool
    rows: int = 0
    lines: int = 0


class Numbered(NamedTuple):
    """A piece that has been given its place."""

    placement: Placement
    parts: Sequence[FilePart]
    places: Sequence[int]
    """The position of each part's file in the ledger."""
    closes: bool

    @property
    def ends_files(self) -> bool:
        return self.closes and self.parts[-1].span + 1 == self.parts[-1].spans


class Numbering:
    """Numbers the pieces of one pass, whose summaries it must be given in order. The ledger never
    counts a record beyond the last piece taken, so a checkpoint can store it as it is."""

    def __init__(
        self,
        job: Job,
        current: Pass,
        parts: Sequence[FilePart],
        entries: list[Entry],
        earlier: EarlierInputs,
        places: Sequence[int],
        checks: dict[int, FieldChecks],
    ) -> None:
        """`entries` is the ledger. `places` has each input's position there, unless this pass is
        the first. `checks` are by the index of each step that decides in this pass."""
        self._job, self._pass, self._entries, self._earlier = job, current, entries, earlier
        self._parts, self._next_part, self._places, self._checks = parts, 0, places, checks
        self._next_ids = {e.log: e.first_id + e.records for e in entries if e.first_id is not None}

    def take(self, piece: Summary, log: int) -> Numbered:
        """Numbers the next piece. If it begins new files, their ids and verdicts will be stored in
        the log with the number `log`."""
        parts = self._parts[self._next_part : self._next_part + len(piece.contents)]
        self._next_part += len(parts) * piece.closes
        placements, places = [], []
        for at, (part, content) in enumerate(zip(parts, piece.contents, strict=True)):
            if piece.opens and not part.span:
                self._file = self._begin(part, content, log)
            file, entry = self._file, self._entries[self._file.place]
            placements.append(Placement(entry.first + file.rows, file.lines, file.is_new))
            places.append(file.place)
            if piece.records:
                self._extend(file, entry, piece.records[at], is_whole=part.spans == 1)
            if piece.closes and part.span + 1 == part.spans:
                self._require_same_records(part, file, entry)
        numbered = Numbered(placements[0], parts, places, piece.closes)
        for step, facts in piece.facts.items():
            self._checks[step].take(facts, [part.whole.name for part in parts], self._file.lines)
        self._file.lines += piece.lines
        if numbered.ends_files:
            is_known = self._earlier.has_judged(self._entries[self._file.place].content)
            name = parts[0].whole.name + " or a file soon after it" * (len(parts) > 1)
            for checks in self._checks.values():
                checks.end_file(name, is_known=is_known)
        return numbered

    def _begin(self, part: FilePart, content: str | None, log: int) -> _File:
        if not self._pass.numbers_records:
            return _File(self._places[part.position], part.is_new)
        source, job, is_reference = part.whole, self._job, self._pass.is_references
        step = self._pass.steps.start if is_reference else None
        if (place := self._earlier.find(source, content, step)) is not None:
            return _File(place, False)
        entry = Entry.of(
            source, content, is_reference, self._entries[-1].end if self._entries else 0
        )
        entry.keep, entry.log, entry.step = job.keeps, log, step or 0
        if job.tracks_causes and not source.plain_lines:
            entry.first_id = self._next_ids.get(log, 0)
        self._entries.append(entry)
        return _File(len(self._entries) - 1, True)

    def _extend(self, file: _File, entry: Entry, records: int, *, is_whole: bool) -> None:
        file.rows += records
        if file.is_new and self._pass.numbers_records:
            entry.records += records
            # The blocks of spans are not those of the whole file.
            entry.block_records += [records] * is_whole
            if entry.first_id is not None:
                self._next_ids[entry.log] = entry.first_id + entry.records

    def _require_same_records(self, part: FilePart, file: _File, entry: Entry) -> None:
        if not self._pass.is_references and file.rows != entry.records:
            raise CorruptFileError(
                f"{part.whole.name} had {entry.records} records when the state first saw it, and "
                f"has {file.rows} now; read it with the same options as then"
            )
