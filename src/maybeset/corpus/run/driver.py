"""Takes a run through its passes. It sees counts and never a record, and it alone commits.

A pass goes in rounds. The workers offer the pieces that they have read, the driver numbers as many
as follow one another without a gap, and the workers judge those together and start to write them.
A piece is some consecutive records, and a span a range of one large file. A unit is the consecutive
files or spans that go to one worker.
"""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from maybeset.corpus.job import Pass, Progress
from maybeset.corpus.output.drafts import Draft
from maybeset.corpus.run.messages import Offer, Outcome, Placement
from maybeset.corpus.run.numbering import Numbered, Numbering
from maybeset.corpus.run.plan import Planner
from maybeset.corpus.run.reading import FilePart
from maybeset.corpus.run.run_files import RunFiles
from maybeset.corpus.run.worker import Worker
from maybeset.corpus.state.parts import Snapshot, merged_snapshots
from maybeset.errors import InputError, MaybesetError
from maybeset.execution.team import Team

# A checkpoint follows an input once the work since the last is this many times what that cost, or
# has taken this long.
CHECKPOINT_RATIO, CHECKPOINT_SECONDS = 20, 30


class _Checkpoint(NamedTuple):
    """The judges' state between two inputs. It is committed once the output has come as far."""

    last_piece: Numbered
    snapshots: dict[str, Snapshot]


class Driver:
    """Directs the `team` of workers through one attempt at a job."""

    def __init__(self, files: RunFiles, team: Team[Worker]) -> None:
        self._files, self._job, self._tally, self._team = files, files.job, files.tally, team
        self._planner = Planner(files, team)
        self._unwritten: deque[tuple[int, Numbered]] = deque()
        """The worker's rank and the piece, for each judged piece whose outcome has not come yet."""
        self._outcomes: dict[int, deque[Outcome]] = defaultdict(deque)
        self._spans: list[Draft] = []
        """If the present input was split, the temporary outputs of its finished spans."""
        self._is_changed = False
        """Whether any piece of the present input differs from what was read."""
        self._checkpoint: _Checkpoint | None = None
        self._checkpointed_at, self._checkpoint_seconds = time.monotonic(), 0.0

    def run(self) -> dict[str, Snapshot]:
        """Makes the passes that are left, and returns the last snapshots if a state needs them."""
        tally, passes = self._tally, self._job.passes
        self._progress = self._planner.first_progress()
        for at, current in enumerate(passes):
            if at >= tally.passes or current.is_references:
                self._make_pass(current, is_left=at >= tally.passes)
            if at >= tally.passes and not current.writes:
                tally.passes, tally.files = at + 1, 0
                if self._job.can_resume and not current.is_references:
                    self._commit(self._prepare())
        return self._prepare(is_last=True) if self._files.keeps_state else {}

    def _make_pass(self, current: Pass, *, is_left: bool) -> None:
        """`is_left` is False for references that an interrupted run has already read. They are not
        counted again, and are read again only if a judge needs them in each run."""
        team, files, readers = self._team, self._files, self._team.readers
        self._pass, self._is_left = current, is_left
        parts, self._checks = self._planner.parts(current, is_left), self._planner.checks(current)
        numbering = Numbering(
            self._job,
            current,
            parts,
            files.entries,
            files.earlier,
            files.tally.places,
            self._checks,
        )
        shares: dict[int, list[FilePart]] = {rank: [] for rank in range(team.size)}
        for part in parts:
            shares[readers[part.unit % len(readers)]].append(part)
        totals = files.record_totals()
        team.call_each(Worker.begin_pass, {r: (current, own, totals) for r, own in shares.items()})
        self._start_counting()
        unit, units = 0, parts[-1].unit + 1 if parts else 0
        try:
            while unit < units:
                ranks = {
                    readers[u % len(readers)]: (u,) for u in range(unit, units)[: len(readers)]
                }
                offers = team.call_each(Worker.offer, ranks)
                unit += self._round(dict(zip(ranks, offers, strict=True)), numbering)
                self._collect(wait=False)
            self._collect(wait=True)
        except Exception:
            self._save_checkpoint()
            raise
        for checks in self._checks.values():
            checks.require_fields()
        team.call_all(Worker.end_pass)

    def _round(self, offers: dict[int, Offer], numbering: Numbering) -> int:
        """Numbers the offered pieces and has the workers judge them. It stops after the first offer
        that does not finish its unit, or at a checkpoint. Returns how many units are finished."""
        team, entries = self._team, self._files.entries
        placements: dict[int, list[Placement]] = {rank: [] for rank in (*offers, *range(team.size))}
        known, whole_units, records, input_bytes = len(entries), 0, 0, 0
        failure, due = None, None
        try:
            for rank, offer in offers.items():
                for summary in offer.pieces:
                    piece = numbering.take(summary, rank % team.owners)
                    placements[rank].append(piece.placement)
                    self._note_judged(rank, piece, is_first=summary.opens)
                    records, input_bytes = (
                        records + sum(summary.records),
                        input_bytes + summary.input_bytes,
                    )
                    if due := piece if self._is_time_to_checkpoint(piece) else None:
                        break
                is_whole = offer.is_whole and len(placements[rank]) == len(offer.pieces)
                whole_units += is_whole
                if due or not is_whole:
                    failure = None if due else offer.failure
                    break
        except MaybesetError as error:  # The pieces before it are still judged and written.
            failure = error
        new = entries[known:]
        given = {rank: (list(placements), new, own) for rank, own in placements.items()}
        judged = team.call_each(Worker.judge, given)
        if stop := min(filter(None, (own.stop for own in judged)), default=None):
            raise InputError(stop[1])
        if failure:
            raise failure
        if due:
            self._checkpoint = _Checkpoint(due, self._prepare())
        self._advance(input_bytes, records, sum(own.removed for own in judged))
        return whole_units

    def _note_judged(self, rank: int, piece: Numbered, *, is_first: bool) -> None:
        self._unwritten.append((rank, piece))
        if is_first and not self._pass.is_references:
            self._planner.note_span(piece.parts[0], piece.placement.first)
            for part, place in zip(piece.parts, piece.places, strict=True):
                if self._pass.writes and not part.span:
                    self._files.expect_output(part.whole, place)

    def _start_counting(self) -> None:
        records, removed = self._tally.records_and_removed() if self._pass.writes else (0, 0)
        self._progress = self._progress._replace(records=records, removed=removed)
        self._advance(0, 0, 0)

    def _advance(self, input_bytes: int, records: int, removed: int) -> None:
        done, total, before, gone, resumed, _ = self._progress
        records *= not self._pass.is_references
        done += input_bytes * self._is_left
        steps = self._pass.steps
        self._progress = Progress(done, total, before + records, gone + removed, resumed, steps)
        if tell := self._job.options.progress:
            tell(self._progress)

    def _collect(self, *, wait: bool) -> None:
        """Takes the outcomes that have come, in order. Raises a writer's error in its turn."""
        team, tally, failures = self._team, self._tally, {}
        for rank, (outcomes, failure) in enumerate(team.call_all(Worker.outcomes, wait)):
            self._outcomes[rank] += outcomes
            failures[rank] = failure
        offsets: dict[int, list[list[int]]] = defaultdict(list)
        while self._unwritten and self._outcomes[self._unwritten[0][0]]:
            rank, piece = self._unwritten.popleft()
            outcome = self._outcomes[rank].popleft()
            offsets[rank].append(tally.reserve_evidence(outcome.evidence_bytes))
            self._take_outcome(rank, piece, outcome)
            if self._checkpoint and self._checkpoint.last_piece is piece:
                self._append_evidence(offsets, syncs=True)
                (_, snapshots), self._checkpoint = self._checkpoint, None
                self._commit(snapshots)
        self._append_evidence(offsets, syncs=wait)
        in_turn = [failures[rank] for rank, _ in islice(self._unwritten, 1)]
        if failure := next(filter(None, (*in_turn, *failures.values())), None):
            raise failure

    def _append_evidence(self, offsets: dict[int, list[list[int]]], *, syncs: bool) -> None:
        ranks = range(self._team.size) if syncs else list(offsets)
        self._team.call_each(
            Worker.append_evidence, {r: (offsets.pop(r, []), syncs) for r in ranks}
        )

    def _take_outcome(self, rank: int, piece: Numbered, outcome: Outcome) -> None:
        if not self._is_left:
            return
        self._tally.add(outcome.account)
        self._is_changed |= outcome.is_changed
        if self._pass.is_references or not piece.closes:
            return
        drafts: Sequence[Draft | None] = outcome.drafts or [None] * len(piece.parts)
        if (part := piece.parts[0]).spans > 1 and drafts[0]:
            self._spans.append(drafts[0])
            if piece.ends_files:
                given = part, self._spans, self._is_changed
                drafts, self._spans = self._team.call_each(Worker.join, {rank: given}), []
        if piece.ends_files:
            self._is_changed = False
            for part, place, draft in zip(piece.parts, piece.places, drafts, strict=True):
                self._files.end_input(self._pass, part.whole, place, draft)

    def _is_time_to_checkpoint(self, piece: Numbered) -> bool:
        job, current = self._job, self._pass
        if self._checkpoint or not (piece.ends_files and job.can_resume) or current.is_references:
            return False
        is_last = piece.parts[-1].position + 1 == len(job.sources)
        if is_last or any(job.steps[step].defers for step in current.steps):
            return False
        worked = time.monotonic() - self._checkpointed_at
        is_due = worked >= min(CHECKPOINT_RATIO * self._checkpoint_seconds, CHECKPOINT_SECONDS)
        # A run that resumes takes it that every field has been found.
        return is_due and all(checks.has_found_fields for checks in self._checks.values())

    def _prepare(self, *, is_last: bool = False) -> dict[str, Snapshot]:
        start = time.monotonic()
        snapshots = self._files.with_ledger(
            merged_snapshots(self._team.call_all(Worker.prepare, is_last))
        )
        self._checkpoint_seconds = time.monotonic() - start
        return snapshots

    def _commit(self, snapshots: dict[str, Snapshot]) -> None:
        start = time.monotonic()
        self._files.commit_checkpoint(snapshots)
        self._team.call_all(Worker.committed)
        self._checkpointed_at = time.monotonic()
        self._checkpoint_seconds += self._checkpointed_at - start

    def _save_checkpoint(self) -> None:
        """After an error, commits the checkpoint that has been prepared, if the output before it
        can still be written."""
        if self._checkpoint and self._team.is_usable:
            with suppress(Exception):
                self._collect(wait=True)
