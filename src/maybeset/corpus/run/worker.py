"""One machine's share of a run: it reads, judges and writes the files that the driver gives it."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any, Protocol

import numpy as np

from maybeset.corpus.job import Job, Pass, memory_budget
from maybeset.corpus.output.drafts import Draft, draft_name
from maybeset.corpus.output.evidence import EvidenceLists
from maybeset.corpus.report.removals import Removals
from maybeset.corpus.run.accounts import Account, Accountant
from maybeset.corpus.run.clusters import Clusters
from maybeset.corpus.run.file_tasks import FileTaskExecutor
from maybeset.corpus.run.messages import Judged, Offer, Outcome, Placement, Setup, Summary
from maybeset.corpus.run.reading import FilePart, Piece, Reader
from maybeset.corpus.run.streaming import StreamingExecutor
from maybeset.corpus.run.writing import PieceWriter, Written
from maybeset.corpus.state.documents import Documents
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.judges import Judges
from maybeset.corpus.verdicts import Case, UnusableValueError
from maybeset.errors import InputError
from maybeset.execution.peers import Peers
from maybeset.execution.threads import Crew
from maybeset.records.standard_output import StandardOutput
from maybeset.storage import system
from maybeset.storage.memory import affordable

# Of the memory, for what waits between the tasks of a `FileTaskExecutor`. The judges get the rest.
WAITING_SHARE = 1 / 4
# Input bytes for each record, roughly.
_BYTES_A_LINE, _BYTES_A_DOCUMENT = 80, 2048


class Executor(Protocol):
    """A way to use a machine's threads for reading and writing. Only one thread calls it."""

    def read(self, reader: Reader, parts: Sequence[FilePart]) -> Generator[list[Piece], None, None]:
        """Gives the pieces of all parts in order, several at a time if they are ready."""

    def write(self, piece: Piece) -> None:
        """Takes the next piece, with all its verdicts."""

    def results(self, *, wait: bool) -> Iterator[Written]:
        """Gives the outcome of each piece that is done, in order; with `wait`, of all pieces of the
        parts that have been closed. Raises a writer's error in its turn."""


class Worker:
    """Reads, judges and writes one machine's share of a run.

    The driver calls its methods one at a time. On a cluster `open`, `begin_pass`, `judge` and
    `end_pass` are collective.
    """

    def __init__(self, setup: Setup, peers: Peers, stack: ExitStack, threads: int) -> None:
        self._setup, self._peers, self._stack, self._threads = setup, peers, stack, threads
        self._job: Job = setup.job

    def open(self, entries: list[Entry]) -> None:
        """Opens its share of the state, whose ledger has these entries."""
        job, setup, stack = self._job, self._setup, self._stack
        system.spare_address_space()
        stack.callback(self._peers.drop_services)
        self._scratch, folder = setup.enter_folders(self._peers, stack)
        memory_bytes = affordable(memory_budget(job.options.memory))
        self._waiting_bytes = 0 if setup.streams else int(memory_bytes * WAITING_SHARE)
        indexed = max(sum(step.finds_copies for step in job.steps), 1)
        self._stores = stores = Stores(
            folder=folder,
            scratch=self._scratch,
            salt=setup.salt,
            memory_bytes=(memory_bytes - self._waiting_bytes) // indexed,
            crew=stack.enter_context(closing(Crew(self._threads))),
            stack=stack,
            peers=self._peers,
            snapshots=setup.snapshots,
            folder_mode=setup.folder_mode,
            durable=job.can_resume or job.options.state is not None,
            input_bytes=sum(source.size_bytes or 0 for source in (*job.sources, *job.against)),
            record_bytes=_BYTES_A_LINE if job.sources[0].plain_lines else _BYTES_A_DOCUMENT,
            spared=setup.spared,
        )
        self._documents = Documents(stores)
        self._documents.add(entries)
        self._judges, self._journals, self._step_stores = (
            list[Judges](),
            list[Journal](),
            list[Stores](),
        )
        for at, step in enumerate(job.steps):
            own = replace(stores, prefix=f"{at + 1}-" if at else "", filters=[])
            own.wants_causes = job.tracks_causes and step.names_causes
            own.has_references = bool(job.references[at])
            self._judges.append(judges := Judges(step, own, tuple(job.options.missing)))
            kind = {"is_staged": judges.is_staged, "has_cuts": type(step).cutter is not None}
            self._journals.append(Journal(own, self._documents, **kind))
            self._step_stores.append(own)
        self._clusters = Clusters(job, stores, self._documents) if job.counts_clusters else None
        self._accountant = Accountant(job, self._documents, self._judges, self._journals)
        self._evidence = EvidenceLists(
            setup.work if job.has_evidence and setup.sees_work else None, self._peers, stack
        )
        self._output = setup.drafts or (None if job.options.dry_run else StandardOutput())
        self._passing = stack.enter_context(ExitStack())

    def expected_mistakes(self) -> list[list[float]]:
        """Returns for each step the wrong removals to expect from each of its filters' shards."""
        return [stores.expected_mistakes() for stores in self._step_stores]

    def begin_pass(self, current: Pass, parts: Sequence[FilePart], totals: tuple[int, int]) -> None:
        """Gets ready to read these parts. `totals` has two counts of the records in the ledger:
        those of references, and all."""
        if current.writes and self._clusters:
            self._clusters.add_up(self._journals, *totals)
        self._writer = writer = PieceWriter(
            self._job, self._accountant, self._clusters, self._output if current.writes else None
        )
        self._executor: Executor
        if self._setup.streams:
            self._executor = StreamingExecutor(self._threads, writer, self._passing)
        else:
            room = self._waiting_bytes, self._scratch
            self._executor = FileTaskExecutor(self._threads, writer, self._passing, *room)
        self._pass, self._reader = current, Reader(self._job, current, self._judges, self._journals)
        self._groups = self._passing.enter_context(
            closing(self._executor.read(self._reader, parts))
        )
        self._last_parts = {part.unit: (part.position, part.span) for part in parts}
        self._failure: Exception | None = None
        self._waiting, self._written = deque[Piece](), deque[Written]()
        self._deferred: list[tuple[Sequence[int], list[tuple[int, int]]]] = []
        """For each round of a step that defers: the order, and each case's number and records."""

    def offer(self, unit: int) -> Offer:
        """Describes its next pieces of that unit. Alone, it offers what is ready; on a cluster it
        waits for the whole unit, as far as that fits its memory."""
        while not self._failure:
            pieces = list(takewhile(lambda piece: piece.parts[0].unit == unit, self._waiting))
            last = pieces[-1].parts[-1] if pieces and pieces[-1].closes else None
            is_whole = last is not None and (last.position, last.span) == self._last_parts[unit]
            if is_whole or (pieces and self._has_enough(pieces)):
                return Offer(list(map(Summary.of, pieces)), is_whole)
            try:
                self._waiting += next(self._groups)
            except Exception as error:
                self._failure = error
        return Offer(list(map(Summary.of, self._waiting)), False, self._failure)

    def _has_enough(self, pieces: list[Piece]) -> bool:
        if self._peers.size == 1 or self._reader.ends_the_run(pieces[-1]):
            return True
        return sum(piece.fingerprint_bytes for piece in pieces) >= self._waiting_bytes

    def judge(
        self, order: Sequence[int], entries: list[Entry], placements: Sequence[Placement]
    ) -> Judged:
        """Judges one of the offered pieces for each placement, and starts to write them. `order`
        has the workers' ranks in the order of their pieces, and `entries` are new in the ledger."""
        self._peers.order, current = order, self._pass
        self._documents.add(entries)
        pieces = [self._waiting.popleft() for _ in placements]
        for piece, placement in zip(pieces, placements, strict=True):
            piece.first, piece.lines_before, piece.is_new = placement
        filled = [piece for piece in pieces if piece.views]
        new = [piece for piece in filled if piece.is_new]
        if current.numbers_records and self._job.tracks_causes:
            self._documents.store_ids([(p.first or 0, p.records, p.ids) for p in new])
        with self._naming_rows():
            if current.numbers_records and not current.is_references:
                _require_room_for_added(self._job, new)
                if self._clusters:
                    self._clusters.note_counts(new)
            stops = [stop for step in current.steps for stop in self._decide(step, filled)]
        stop = min(stops, default=None)
        for piece in pieces:
            if stop and piece.views and stop[0] < (piece.first or 0) + piece.records:
                break
            self._pass_on(piece)
        removed = sum(int(np.count_nonzero(v.removed)) for p in filled for v in p.verdicts.values())
        return Judged(removed, stop)

    def _decide(self, step: int, pieces: list[Piece]) -> list[tuple[int, str]]:
        """Collective: gives the pieces one step's verdicts, from its judges or from its journal.

        Under `on_error="stop"`, returns the number of each piece's first unreadable record, with
        the message for it.
        """
        job, judges = self._job, self._judges[step]
        stops = list(
            filter(None, (_stop(p, step) for p in pieces if job.options.on_error == "stop"))
        )
        with_fingerprints = [p for p in pieces if p.views[step].fingerprints is not None]
        cases = {id(p): _case(p, step) for p in with_fingerprints}
        new = [cases[id(piece)] for piece in pieces if piece.is_new]
        for piece in with_fingerprints:
            piece.views[step].fingerprints = None
        if self._pass.is_references:
            judges.learn(new, list(cases.values()))
            return stops
        judges.judge(new)
        if job.steps[step].defers:
            ranges = [(int(case.numbers[0]), len(case.live)) for case in new if len(case.live)]
            self._deferred.append((self._peers.order, ranges))
            return stops
        if job.keeps_journals:
            self._journals[step].add(
                [(p.first or 0, cases[id(p)].verdict) for p in pieces if p.is_new]
            )
        for piece in pieces:
            if piece.is_new:
                verdict = cases[id(piece)].verdict
            else:
                first, journal = piece.first or 0, self._journals[step]
                verdict = journal.verdict(first, piece.records)
            piece.take_verdict(step, verdict, job.skipped(step))
        return stops

    def _pass_on(self, piece: Piece) -> None:
        if self._pass.writes:
            self._executor.write(piece)
        elif self._pass.is_references and piece.is_new:
            self._written.append(Written(self._accountant.of_reference(piece, self._pass.steps[0])))
        else:
            self._written.append(Written(Account()))

    @contextmanager
    def _naming_rows(self) -> Iterator[None]:
        try:
            yield
        except UnusableValueError as error:
            number, reason = error.args
            raise InputError(f"{self._documents.describe(number)}: {reason}") from None

    def outcomes(self, wait: bool) -> tuple[list[Outcome], Exception | None]:
        """Returns the outcomes of the pieces that are done, and the error that followed them, if
        any. Their evidence waits here for `append_evidence`."""
        failure = None
        try:
            self._written += self._executor.results(wait=wait)
        except Exception as error:
            failure = error
        written, self._written = self._written, deque()
        self._evidence.hold([own.account.lines for own in written])
        return list(map(Outcome.of, written)), failure

    def append_evidence(self, offsets: Sequence[Sequence[int]], syncs: bool) -> None:
        """Writes the evidence of its next outcomes. Each has an offset in each list."""
        self._evidence.write(offsets, syncs=syncs)

    def join(self, part: FilePart, spans: Sequence[Draft], is_changed: bool) -> Draft:
        """Makes one draft of those that were written for the spans of the part's input."""
        drafts = self._setup.drafts
        assert drafts
        name = draft_name(part.position)
        if not is_changed and self._writer.may_copy(part):
            joined = drafts.copy(part.whole, name)
        else:
            joined = drafts.join(self._writer.as_written(part.whole), name, spans)
        for span in spans:
            drafts.delete(span.path)
        return joined

    def end_pass(self) -> None:
        """Stops the pass's threads, and stores the verdicts of a step that has deferred them."""
        self._passing.close()
        if self._deferred:
            step = self._pass.steps[-1]
            verdict_on = self._judges[step].conclude()
            for order, ranges in self._deferred:
                self._peers.order = order
                self._journals[step].add([(first, verdict_on(first, n)) for first, n in ranges])

    def prepare(self, is_last: bool) -> dict[str, Snapshot]:
        """Makes its parts durable, and returns their snapshots."""
        if is_last:
            self._stores.flush()
        return {name: part.prepare() for name, part in self._stores.parts.items()}

    def committed(self) -> None:
        for part in self._stores.parts.values():
            part.committed()

    def ask_removals(self, step: int, question: Any, *arguments: Any) -> Any:
        """Calls a method of `Removals` for that step, since only workers can read the journals."""
        return question(Removals(self._journals[step], self._documents, self._scratch), *arguments)


def _case(piece: Piece, step: int) -> Case[Any]:
    view = piece.views[step]
    return Case.numbered(view.fingerprints, view.live & piece.alive, piece.first or 0)


def _stop(piece: Piece, step: int) -> tuple[int, str] | None:
    for problem in piece.views[step].problems:
        if piece.alive[problem.record]:
            (file, line), cure = (
                piece.locate(problem),
                "--on-error keep or skip passes over such records",
            )
            return (
                piece.first or 0
            ) + problem.record, f"{file}, line {line}: {problem.reason} ({cure})"
    return None


def _require_room_for_added(job: Job, pieces: Sequence[Piece]) -> None:
    for piece in pieces:
        for field, values in zip(job.added, piece.added, strict=True):
            if not field.replaces and (has := values.ends > values.starts).any():
                raise UnusableValueError(
                    (piece.first or 0) + int(has.argmax()), field.conflict_message
                )
