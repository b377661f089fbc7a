"""Checks the compared fields over a whole run, where no single record can show a mistake: a field
that is mistyped, that some file has renamed, or whose numbers two files write differently."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Self

from maybeset.errors import InputError
from maybeset.records.contract import Batch, Problem, ReadOptions, Source
from maybeset.records.fields import NO_FIELD
from maybeset.records.presence import Presence
from maybeset.records.renames import FieldSample, RenameCheck
from maybeset.records.whole_numbers import (
    NumberField,
    NumberSpellings,
    compares_fields,
    number_fields,
)


class FieldFacts(NamedTuple):
    """What one batch shows of the compared fields."""

    found: set[str]
    readable: int
    lacking: Problem | None
    """The first record that is without its only field."""
    numbers: Sequence[NumberField]
    sample: FieldSample | None

    @classmethod
    def of(cls, batch: Batch, options: ReadOptions, first_records: Sequence[int] | None) -> Self:
        """If the batch begins files, `first_records` has each one's index, and the batch's size."""
        lacking = (problem for problem in batch.problems if problem.reason.startswith(NO_FIELD))
        numbers = first_records and compares_fields(options) and number_fields(batch, first_records)
        readable = len(batch.status) - len(batch.problems)
        return cls(
            batch.fields_found, readable, next(lacking, None), numbers or (), batch.field_sample
        )


class FieldChecks:
    """It is given the facts of each batch in order. Its methods raise InputError."""

    def __init__(
        self, options: ReadOptions, finished: Sequence[Source] = (), *, are_references: bool = False
    ) -> None:
        """`finished` are inputs in which an interrupted run has found all the fields."""
        self._options, self._fields, self._are_references = options, options.fields, are_references
        self._presence = Presence(set(self._fields if finished else ()), len(finished))
        self._spellings, self._renames = NumberSpellings(self._fields), RenameCheck(self._fields)
        self._unsampled, self._first_lacking = list(finished), ""
        self._file, self._sample = Presence(), FieldSample()

    def follow(self, references: "FieldChecks") -> None:
        """Has the inputs checked against what the references have shown, too."""
        self._spellings = replace(references._spellings, fields=self._fields)
        if references._fields == self._fields:
            self._renames = references._renames
            self._presence.found |= references._presence.found

    def take(self, facts: FieldFacts, names: Sequence[str], lines_before: int) -> None:
        """`names` are those of the batch's files."""
        self._file.take(facts.found, facts.readable)
        self._spellings.take(facts.numbers, names)
        if facts.sample:
            self._sample.take(facts.sample)
        if (problem := facts.lacking) and not self._first_lacking:
            self._first_lacking = (
                f"{names[0]}, line {lines_before + problem.line}: {problem.reason}"
            )

    def end_file(self, name: str, *, is_known: bool) -> None:
        """A file that a state has judged `is_known`, and must be taken again as it is."""
        file, sample, self._file, self._sample = self._file, self._sample, Presence(), FieldSample()
        if self._are_references:
            file.require_any(self._fields, name)
        self._presence.take(file.found, file.records)
        if is_known:
            sample.instead.clear()
        while sample.instead and self._unsampled:
            for block in islice(self._unsampled.pop().blocks(), 1):
                self._renames.learn(block.parse(self._options).field_sample or FieldSample())
        if (sample.beside or sample.instead) and (reason := self._renames.check(name, sample)):
            raise InputError(reason)

    @property
    def has_found_fields(self) -> bool:
        lacks_only_field = self._first_lacking and not self._presence.records
        return self._presence.has_all(self._fields) and not lacks_only_field

    def require_fields(self) -> None:
        """For the end. A mistyped field must not pass for records that `--on-error` may skip."""
        if not self._are_references:
            self._presence.require_all(self._fields)
        if self._first_lacking and not self._presence.records:
            raise InputError(f"no record could be read: {self._first_lacking}")
