"""What a batch's verdicts add to the report's counts and to the lists of evidence."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.hits import Hits, document_name, named
from maybeset.corpus.job import Job
from maybeset.corpus.output import evidence
from maybeset.corpus.report import samples, sizes
from maybeset.corpus.run.reading import Piece
from maybeset.corpus.state.documents import Documents, Names
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.steps.judges import Judges
from maybeset.corpus.totals import COUNTS, MAX_LISTED_ERRORS, Error
from maybeset.corpus.verdicts import REFERENCES, Case, Verdict
from maybeset.records.contract import Status
from maybeset.records.texts import Bytes, Indexes, Texts

_AT = {name: at for at, name in enumerate(COUNTS)}
_SIZES = slice(_AT["text_bytes"], _AT["removed_words"] + 1)
_SUMMED = [_AT[n] for n in ("removed", "in_reference", "skipped", "cut_lines", "cut_spans")]
_NO_LINES: Bytes = np.empty(0, np.uint8)


class Account(NamedTuple):
    """What has become of one piece."""

    counts: Indexes | None = None
    """By file, step and position in `COUNTS`. A pipeline has a last row for all its steps."""
    errors: Sequence[Error] = ()
    """The first few."""
    hits: Sequence[Hits] = ()
    """For each step, the benchmarks' items that it has found."""
    lines: Sequence[Bytes] = (_NO_LINES,) * len(evidence.FILES)
    """What to add to each list of evidence."""
    matches: Sequence[dict[str, Any]] = ()
    """The evidence of the weakest matches with benchmarks, for report.html."""


class Accountant:
    """Any thread may call it."""

    def __init__(
        self, job: Job, documents: Documents, judges: Sequence[Judges], journals: Sequence[Journal]
    ) -> None:
        self._job, self._documents, self._judges, self._journals = job, documents, judges, journals

    def of_reference(self, piece: Piece, step: int) -> Account:
        errors = self._errors(piece, step, piece.alive) if piece.views else []
        lines = evidence.error_lines(errors) if self._job.has_evidence else _NO_LINES
        return Account(None, errors[:MAX_LISTED_ERRORS], (), (_NO_LINES, _NO_LINES, lines))

    def needs_text(self, piece: Piece) -> bool:
        """Whether a piece whose text was dropped must be read again for its account."""
        return any(
            len(verdict.cuts) or self._lacks_details(step, verdict)
            for step, verdict in piece.verdicts.items()
        )

    def _lacks_details(self, step: int, verdict: Verdict) -> bool:
        stands_alone = not self._job.steps[step].finds_copies
        return stands_alone and not verdict.details and bool(verdict.removed.any())

    def of_input(self, piece: Piece) -> Account:
        """Accounts for a piece that has every step's view and verdict. It completes the verdicts
        with their details, and with the survivors as their causes."""
        job, steps = self._job, range(len(self._job.steps))
        counts = np.zeros((len(piece.parts), job.count_rows, len(COUNTS)), np.int64)
        explains = job.has_evidence and not piece.parts[0].source.plain_lines
        entering, errors = np.ones(piece.records, np.bool_), list[Error]()
        removals, edits = list[tuple[Indexes, bytes]](), list[tuple[Indexes, bytes]]()
        matches = list[dict[str, Any]]()
        for step in steps:
            verdict = self._completed(piece, step)
            errors += self._errors(piece, step, entering)
            entering = self._count(piece, step, entering, counts[:, step])
            if explains and len(gone := np.flatnonzero(verdict.removed)):
                names, causes = (
                    self._names(piece, gone),
                    self._documents.names(verdict.causes[gone]),
                )
                removals.append((gone, evidence.removed_lines(names, causes, verdict, step)))
                if verdict.hits:
                    found = zip(gone.tolist(), removals[-1][1].splitlines(), strict=True)
                    shown = samples.weakest(verdict.details[at] | {"raw": raw} for at, raw in found)
                    matches += (json.loads(own["raw"]) for own in shown)
            if explains and piece.batches and len(verdict.cuts):
                cut, listed = piece.batches.edits(step)
                lines = evidence.edited_lines(self._names(piece, cut.indexes), listed, step)
                edits.append((cut.indexes, lines))
        if len(steps) > 1:
            self._count_all_steps(piece, counts)
            errors.sort(key=lambda error: (error["file"], error["line"]))
        listed_errors = evidence.error_lines(errors) if job.has_evidence else _NO_LINES
        names_of = partial(self._names_of, piece)
        hits = [named(piece.verdicts[step].hits or {}, names_of) for step in steps]
        all_lines = evidence.by_row(removals), evidence.by_row(edits), listed_errors
        return Account(
            counts, errors[:MAX_LISTED_ERRORS], hits, all_lines, samples.weakest(matches)
        )

    def _completed(self, piece: Piece, step: int) -> Verdict:
        verdict = piece.verdicts[step]
        if piece.batches and self._lacks_details(step, verdict):
            # A step that judges each record by itself gives the same verdict again.
            batch, judges = piece.batches.batch(step), self._judges[step]
            found = judges.portable(batch.values, batch.texts, ~verdict.removed)
            judges.judge([case := Case.numbered(found, verdict.removed, piece.first or 0)])
            verdict.details, verdict.hits = case.verdict.details, case.verdict.hits
        if self._judges[step].is_staged and self._job.tracks_causes:
            rows = self._journals[step].with_survivors(
                verdict.removal_rows(np.arange(piece.records))
            )
            # The arrays of a piece that has waited on disk are read-only.
            verdict.causes, verdict.similarities = (
                verdict.causes.copy(),
                verdict.similarities.copy(),
            )
            verdict.causes[verdict.removed] = rows["cause"]
            verdict.similarities[verdict.removed] = rows["similarity"]
        return verdict

    def _names(self, piece: Piece, indexes: Indexes) -> Names:
        assert piece.first is not None
        ids = Texts.empty(len(indexes)) if piece.ids is None else piece.ids.take(indexes)
        return self._documents.names(piece.first + indexes, ids)

    def _names_of(self, piece: Piece, indexes: list[int]) -> list[dict[str, Any]]:
        files, rows, ids = self._names(piece, np.array(indexes))
        return list(map(document_name, files, rows.tolist(), ids))

    def _errors(self, piece: Piece, step: int, entering: Mask) -> list[Error]:
        problems = [problem for problem in piece.views[step].problems if entering[problem.record]]
        return [
            Error(file=file, line=line, reason=problem.reason, step=step + 1)
            for problem, (file, line) in zip(problems, map(piece.locate, problems), strict=True)
        ]

    def _count(self, piece: Piece, step: int, entering: Mask, row: Indexes) -> Mask:
        """Fills in a step's counts for each file, and returns the records that it passes on."""
        job, verdict, status = self._job, piece.verdicts[step], piece.views[step].status
        masks, leaving = {"records": entering, "removed": verdict.removed}, entering
        if status.any():
            kinds = {"empty": Status.EMPTY, "binary": Status.BINARY, "unreadable": Status.BAD}
            masks |= {name: entering & (status == kind.value) for name, kind in kinds.items()}
            masks["skipped"] = entering & np.isin(status, job.skipped(step))
            leaving = entering & ~masks["skipped"]
        masks["kept"] = leaving = leaving & ~verdict.removed
        if job.references[step] and job.steps[step].finds_copies:
            causes = verdict.causes
            masks["in_reference"] = (causes == REFERENCES) | self._documents.are_references(causes)
        for name, mask in masks.items():
            row[:, _AT[name]] = _totals(mask, piece)
        row[:, _SIZES] = self._sizes(piece, step, entering, verdict.removed)
        if piece.batches and len(verdict.cuts):
            cut, bounds = piece.batches.edits(step)[0], piece.bounds
            row[:, _AT["edited"]] = np.diff(cut.indexes.searchsorted(bounds))
            unit = "cut_spans" if job.steps[step].cuts_spans else "cut_lines"
            row[:, _AT[unit]] = np.diff(verdict.cuts[:, 0].searchsorted(bounds))
            row[:, _SIZES] += sizes.of_cuts(piece.batches.batch(step).texts, cut, bounds)
        return leaving

    def _sizes(self, piece: Piece, step: int, counted: Mask, removed: Mask) -> sizes.Amounts:
        if (measured := piece.views[step].sizes) is not None:
            return sizes.of_measured_removals(measured * counted[:, None], removed)
        assert piece.batches
        return sizes.of_removals(piece.batches.batch(step), counted, removed, piece.bounds)

    def _count_all_steps(self, piece: Piece, counts: Indexes) -> None:
        """The sizes are those of the last step's fields, and of the cuts."""
        last, rows, total = len(piece.verdicts) - 1, counts[:, :-1], counts[:, -1]
        total[:] = rows[:, last]
        total[:, _AT["records"]] = rows[:, 0, _AT["records"]]
        summed = [*_SUMMED, _AT["unreadable"]]
        total[:, summed] = rows[:, :, summed].sum(axis=1)
        removed = np.logical_or.reduce([verdict.removed for verdict in piece.verdicts.values()])
        total[:, _SIZES] = self._sizes(piece, last, np.ones_like(removed), removed)
        edited = np.zeros_like(removed)
        for step, verdict in piece.verdicts.items():
            if piece.batches and len(verdict.cuts):
                cut = piece.batches.edits(step)[0]
                edited[cut.indexes] = True
                lost = sizes.of_cuts(piece.batches.batch(step).texts, cut, piece.bounds)
                # The last step no longer sees what the earlier ones have cut.
                lost[:, 0] = lost[:, 1] * (step < last)
                total[:, _SIZES] += lost
        total[:, _AT["edited"]] = _totals(edited & piece.alive, piece)


def _totals(mask: Mask, piece: Piece) -> Indexes | int:
    """Counts the chosen records of each of the piece's files."""
    if not piece.bundle:
        return int(np.count_nonzero(mask))
    return np.diff(np.flatnonzero(mask).searchsorted(piece.bundle.bounds))
