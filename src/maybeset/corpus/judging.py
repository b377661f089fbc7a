"""Takes batches through a mode's stages: first their fingerprints, and then their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.corpus.modes.mode import Ragged, Stage
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.keys import Mask
from maybeset.records.texts import Texts

AllFingerprints: TypeAlias = tuple[Any, ...]
"""One item for each stage."""


class Compared(Protocol):
    """Records as `Batch` describes them."""

    @property
    def values(self) -> Texts: ...

    @property
    def texts(self) -> Texts: ...


class Fingerprinter(NamedTuple):
    """A function of a batch, which any thread may call."""

    stages: tuple[tuple[Callable[[Texts], Any], bool], ...]
    """Each stage's own fingerprinter, and whether it reads values."""
    sure_to_remove: Callable[[Any], Mask] | None = None
    """The first stage's. Without it, this can be pickled."""

    def __call__(self, records: Compared, *, is_reference: bool = False) -> AllFingerprints:
        found: list[Any] = []
        for fingerprinter, reads_values in self.stages:
            texts = records.values if reads_values else records.texts
            if found and self.sure_to_remove and not is_reference:
                texts = texts.without(self.sure_to_remove(found[0]))
            found.append(fingerprinter(texts))
        return tuple(found)


class Judges:
    """A mode's stages at work. One thread at a time may call its methods."""

    def __init__(self, stages: Sequence[Stage[Any]]) -> None:
        self._stages = stages
        self._columns = [stage.columns for stage in stages if stage.columns]
        self._reference_sets = [
            (at, stage.reference_set) for at, stage in enumerate(stages) if stage.reference_set
        ]

    @property
    def keeps_references_apart(self) -> bool:
        """Then every batch needs all its fingerprints, also one whose verdict is known."""
        return bool(self._reference_sets)

    @property
    def may_remove_causes(self) -> bool:
        """Whether a later stage may remove the very document that an earlier one has named."""
        return len(self._stages) > 1

    def fingerprinter(self, *, portable: bool = False) -> Fingerprinter:
        """A `portable` one can be sent to another machine."""
        own = tuple((stage.fingerprinter, stage.reads_values) for stage in self._stages)
        spares = not portable and not self.keeps_references_apart
        return Fingerprinter(own, self._stages[0].sure_to_remove if spares else None)

    def judge(self, cases: Sequence[Case[AllFingerprints]]) -> None:
        """Fills in the verdicts, as `Judge.judge` does."""
        for at, stage in enumerate(self._stages if cases else ()):
            stage.judge.judge([_for_stage(case, at) for case in cases])

    def conclude(self) -> Iterator[tuple[int, Verdict]]:
        """As `Stage.conclude`; nothing, if the verdicts were final at once."""
        conclude = self._stages[-1].conclude
        return conclude() if conclude else iter(())

    def to_columns(self, fingerprints: AllFingerprints) -> list[Ragged]:
        """As `Columns.split`, for a mode that edits nothing."""
        stages = zip(self._columns, fingerprints, strict=True)
        return [column for columns, own in stages for column in columns.split(own)]

    def from_columns(self, arrays: Sequence[npt.NDArray[Any]]) -> AllFingerprints:
        remaining = iter(arrays)
        return tuple(columns.join(remaining) for columns in self._columns)

    def learn_reference(self, case: Case[AllFingerprints]) -> None:
        """For `references_remove`. Every run must give it all its references first."""
        for at, references in self._reference_sets:
            references.remember(case.fingerprints[at], case.live)

    def references_remove(self, case: Case[AllFingerprints], chosen: Mask) -> Mask:
        """Those of the `chosen` records that the references alone remove, among the removals that
        name no cause."""
        found = np.zeros(len(chosen), np.bool_)
        for at, references in self._reference_sets:
            found |= references.would_remove(case.fingerprints[at], chosen & ~found)
        return found


def _for_stage(case: Case[AllFingerprints], at: int) -> Case[Any]:
    live = case.live if not at or case.is_reference else case.live & ~case.verdict.removed
    return Case(case.fingerprints[at], live, case.numbers, case.verdict, case.is_reference)
