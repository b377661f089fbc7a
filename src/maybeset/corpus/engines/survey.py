"""The first pass of a run that must judge all its inputs before it writes any."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from maybeset.corpus.curation import ranks
from maybeset.corpus.curation.clusters import Clusters, counts_in
from maybeset.corpus.curation.reordering import Reordering
from maybeset.corpus.engines.intake import Beginning, Numbered, Step
from maybeset.corpus.engines.recorder import Recorder
from maybeset.corpus.judging import Judges
from maybeset.corpus.lifecycle.run import Run
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import InputError, MaybesetError
from maybeset.records.extras import decode_all
from maybeset.records.texts import Texts
from maybeset.storage.shelves import pieces


class Survey:
    """Fills the ledger and the journal, from which the second pass takes every verdict."""

    def __init__(self, run: Run, judges: Judges, recorder: Recorder, stack: ExitStack) -> None:
        self._run, self._judges, self._recorder = run, judges, recorder
        self._curation = curation = run.job.curation
        self.places: list[int] = []
        """Each input's in the ledger."""
        self._first: int | None = None
        """The number of the first record that the judges have not seen in an earlier run."""
        self._reordering, self._clusters = None, None
        if preference := curation.preference:
            self._reordering = Reordering(judges, run.work, stack)
            self._field, missing = preference.field or "", run.job.reading.missing
            self._ranking = ranks.Ranking(self._field, preference.highest, missing, run.work, stack)
        if curation.adds_fields:
            self._clusters = Clusters(curation, run.work)
            self._clusters.begin(stack)

    def take(self, steps: Iterable[Step | MaybesetError]) -> None:
        numbered = []
        for step in steps:
            if isinstance(step, MaybesetError):
                raise step
            if isinstance(step, Numbered):
                numbered.append((step, step.case(Verdict.keeping(len(step.piece.live)))))
            elif isinstance(step, Beginning) and step.part.is_first and not step.input.is_reference:
                self.places.append(step.input.place)
        self._judges.judge(
            [
                case
                for step, case in numbered
                if step.input.is_new and (case.is_reference or not self._reordering)
            ]
        )
        for step, case in numbered:
            if case.is_reference:
                self._recorder.record(step, case)
                self._recorder.note_errors(step.input)
            else:
                self._recorder.advance(step.piece.input_bytes)
            if self._clusters:
                self._count(self._clusters, step)
            if case.is_reference or not step.input.is_new:
                continue
            self._first = step.first if self._first is None else self._first
            if self._reordering:
                self._reordering.add(case.fingerprints, case.live)
                self._rank(step)
            elif not self._run.job.mode.looks_ahead:
                self._enter(step.first, case.verdict)

    def _extra(self, step: Numbered, name: str) -> Texts:
        return step.piece.extras[self._curation.extras.index(name)]

    def _rank(self, step: Numbered) -> None:
        if step.piece.lengths is not None:
            self._ranking.add_lengths(step.piece.lengths, step.piece.live)
            return
        with _naming_row(step):
            self._ranking.add(decode_all(self._extra(step, self._field)), step.piece.live)

    def _count(self, clusters: Clusters, step: Numbered) -> None:
        records = len(step.piece.live)
        if step.input.is_reference:
            clusters.add(records, 0)
            return
        with _naming_row(step):
            for field in self._curation.added:
                values = self._extra(step, field.name)
                if not field.replaces and (has := values.ends > values.starts).any():
                    raise ranks.UnusableValueError(int(has.argmax()), field.in_the_way)
            name = self._curation.count_field
            clusters.add(records, counts_in(self._extra(step, name), name) if name else 1)

    def _enter(self, first: int, verdict: Verdict) -> None:
        journal = self._run.journal
        journal.name_survivors(first, verdict)
        for piece in pieces(len(verdict.removed)) if self._reordering else ():
            arrays = verdict.removed[piece], verdict.causes[piece], verdict.similarities[piece]
            journal.append(first + piece.start, Verdict(*arrays))
        if not self._reordering:
            journal.append(first, verdict)

    def conclude(self) -> None:
        for first, verdict in self._judges.conclude():
            self._enter(first, verdict)
        if self._reordering and self._first is not None:
            if self._field and not self._ranking.has_values:
                raise InputError(f"no record has a value in {self._field!r}; correct --keep")
            memory_bytes = self._run.job.resources.memory_bytes
            self._enter(
                self._first, self._reordering.judge(self._ranking, self._first, memory_bytes)
            )
        if self._clusters:
            self._clusters.add_up(self._run.journal.verdicts().removals)


@contextmanager
def _naming_row(step: Numbered) -> Iterator[None]:
    try:
        yield
    except ranks.UnusableValueError as error:
        position, reason = error.args
        row = step.rows_before + position + 1
        raise InputError(f"{step.input.source.name}, row {row}: {reason}") from None
