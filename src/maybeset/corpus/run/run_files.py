"""A run's folders and files, from opening or resuming them to publishing and committing."""

import itertools
import os
import shutil
import stat
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from maybeset.corpus.hits import LEAKED
from maybeset.corpus.job import Job, Pass
from maybeset.corpus.output import evidence, places
from maybeset.corpus.output.claims import CLAIMS, Claims
from maybeset.corpus.output.destination import Destination
from maybeset.corpus.output.drafts import Draft
from maybeset.corpus.output.evidence_folder import (
    REPORT,
    EvidenceFolder,
    refuse_foreign_evidence,
)
from maybeset.corpus.output.folders import Folder, LocalFolder, open_folder
from maybeset.corpus.output.output_folder import OutputFolder
from maybeset.corpus.run.replay import (
    EarlierInputs,
    keep_deliveries,
    require_deliverer,
    require_references,
)
from maybeset.corpus.run.tally import Tally, stamp
from maybeset.corpus.state.ledger import stored_entries, with_entries
from maybeset.corpus.state.parts import MANIFEST, Snapshot, State, left_as_it_was, locked
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.records.contract import Source
from maybeset.records.standard_output import StandardOutput
from maybeset.storage import system
from maybeset.storage.append import AppendFile
from maybeset.storage.atomic import make_folder
from maybeset.storage.manifest import sole_user, sole_user_here, wait_for_workers
from maybeset.storage.permissions import access_of_paths, narrowest


class RunFiles:
    """Holds a job's locks and folders until `stack` is closed. Only the driver uses it.

    Attributes:
        job: The job, in which each pipe that must be read twice has been saved to a file.
        entries: The ledger, which the driver extends.
        delivered_entries: How many of them the state had before this run or the one that it
            resumes.
        snapshots: Those from which the workers are to open the state's parts.
    """

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self.job, self._stack = job, stack
        self._given_state = None if job.options.state is None else Path(job.options.state)
        self.keeps_state = self._given_state is not None and not job.options.dry_run
        self._state_path = system.real_path(self._given_state) if self._given_state else None
        self._access = job.access & narrowest(s.access for s in (*job.sources, *job.against))
        self.folder: OutputFolder | None = None
        """A dry run has one too, and publishes nothing there."""
        self._evidence_folder: EvidenceFolder | None = None
        self.leftovers: list[str] = []

        # All that can refuse the run comes before anything is created.
        output = open_folder(job.output) if job.output is not None else None
        beside = self._find_evidence(output)
        given = self._stored_state()
        destination = self._inspect(output, beside, given) if output and beside else None
        if given is None and self._given_state and self.keeps_state:
            given = self._open_state(self._given_state)
        if beside:
            self._open_folders(destination, beside)
        self.state, self.tally = self._resume(given) or self._start(given)
        stack.push(self._drop_work)
        state, tally = self.state, self.tally
        if self.keeps_state:
            state.begin_run(output.location if output else None, tally.places)
        self.snapshots = tally.parts or state.snapshots
        self.entries = stored_entries(state.folder, self.snapshots)
        if any(place >= len(self.entries) for place in tally.places):
            raise MANIFEST.damaged(state.folder / MANIFEST.name)
        self.delivered_entries = len(stored_entries(state.folder, state.snapshots)) if given else 0
        self.earlier = EarlierInputs(self.entries, tally.places, job.keeps)
        for name, size_bytes in zip(evidence.FILES, tally.evidence_bytes, strict=True):
            if self._evidence_folder:
                AppendFile(self.work / name, size_bytes).close()
        if job.reads_again:
            self.job = replace(job, sources=list(map(self._stored, job.sources, itertools.count())))

    def _stored(self, source: Source, position: int) -> Source:
        is_pipe = source.size_bytes is None
        return source.spooled(self.work / f"pipe-{position}") if is_pipe else source

    @property
    def evidence_location(self) -> str | None:
        return self._evidence_folder.folder.location if self._evidence_folder else None

    @property
    def run_id(self) -> str:
        """It changes whenever a run starts over."""
        return "".join(self.folder.work_id()) if self.folder else os.urandom(8).hex()

    @cached_property
    def work(self) -> Path:
        """A private folder on this machine, for drafts and for what outgrows memory."""
        if self._evidence_folder:
            return self._evidence_folder.work
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="maybeset-")))

    def _find_evidence(self, output: Folder | None) -> Folder | None:
        if output and not self.job.options.dry_run:
            output.require_writable()
        if self.job.options.evidence is None:
            return places.default_evidence(output) if output else None
        folder = open_folder(os.fspath(self.job.options.evidence))
        folder.require_writable()
        refuse_foreign_evidence(
            folder.child(places.DRY_RUN) if self.job.options.dry_run else folder
        )
        return folder

    def _stored_state(self) -> State | None:
        path = self._given_state
        return self._open_state(path) if path and (path / MANIFEST.name).exists() else None

    def _open_state(self, path: Path) -> State:
        self._stack.enter_context(locked(path, self._access))
        if self.job.options.dry_run:
            self._stack.enter_context(left_as_it_was(path))
        state = State(path, self.job.rules, self.job.steps[0].unrecorded, self._access)
        for step, references in enumerate(self.job.references):
            require_references(state, step, references)
        return state

    def _inspect(self, output: Folder, beside: Folder, state: State | None) -> Destination:
        destination = Destination(output, beside, [s.output_name for s in self.job.sources])
        self.leftovers = destination.leftovers([] if self.job.options.dry_run else None)
        if not self.job.options.dry_run:
            destination.refuse_strangers(destination.replaced)
            require_deliverer(destination, state, self._state_path)
            # Users take all that is in the output of a decontamination for checked.
            if not all(step.finds_copies for step in self.job.steps):
                destination.refuse_leftovers()
        return destination

    def _open_folders(self, destination: Destination | None, beside: Folder) -> None:
        job, output = self.job, destination.folder if destination else None
        # The evidence quotes the output, and the earlier inputs of the state.
        access = self._access & access_of_paths(filter(None, [self._given_state])) & beside.access()
        access = (access & output.access() if output else access).readers
        if job.options.dry_run:
            if isinstance(beside, LocalFolder):
                make_folder(beside.path, access)
            beside, output = beside.child(places.DRY_RUN), None
        home = places.home_of(beside)
        self._stack.enter_context(sole_user(home / places.LOCK, access))
        was_removed = isinstance(output, LocalFolder) and not output.path.exists()
        if isinstance(output, LocalFolder):
            make_folder(output.path, self._access)
            # Against runs with another --evidence, and one of 0.1.0 whose evidence this would move.
            for path in filter(Path.is_dir, (output.path, output.path / places.HIDDEN)):
                self._stack.enter_context(sole_user_here(path))
        self._evidence_folder = EvidenceFolder(beside, places.work_folder(home, output), access)
        wait_for_workers(self.work)
        if was_removed:
            self._evidence_folder.mark_incomplete()
        if destination:
            if not job.options.dry_run:
                destination.require_unchanged()
            self.folder = OutputFolder(
                destination, self._evidence_folder, job.sources, self._access, self._state_path
            )

    def _resume(self, given: State | None) -> tuple[State, Tally] | None:
        if self.folder and self.job.can_resume:
            with suppress(MaybesetError, FileNotFoundError):
                state = given or State(self.work / "state", self.job.rules, {})
                if tally := Tally.resumed(state.run, self.job, self.folder):
                    return state, tally
        return None

    def _start(self, given: State | None) -> tuple[State, Tally]:
        if self._evidence_folder:
            self._start_work_over()
            if self.folder and not self.job.options.dry_run:
                self.folder.clear_staging()
                self._evidence_folder.take_over(self.folder.folder, self.folder.claims)
        if given is None:
            (own := self.work / "state").mkdir()
            given = State(own, self.job.rules, {})
        elif self.keeps_state or (given.run or {}).get("parts"):
            given.start_over()
        return given, Tally.empty(self.job, self.folder)

    def _start_work_over(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(0o700)
        if self.folder and isinstance(output := self.folder.folder, LocalFolder):
            # A team's folder gives its group to each file made in it, so drafts get it too.
            with suppress(OSError):
                if (status := output.path.stat()).st_mode & stat.S_ISGID:
                    os.chown(self.work, -1, status.st_gid)
                    self.work.chmod(0o700 | stat.S_ISGID)
        (self.work / f"{os.urandom(8).hex()}.id").touch()

    def _drop_work(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """After an error, the drafts stay only if the next run can use them."""
        stopped = error is not None and not isinstance(error, CorruptFileError)
        if not (stopped and self.job.can_resume and self.state.run is not None):
            shutil.rmtree(self.work, ignore_errors=True)
            if self.folder and not self.job.options.dry_run:
                self.folder.clear_staging()

    def record_totals(self) -> tuple[int, int]:
        """Counts the records of the ledger's references, and of all its files."""
        references = sum(entry.records for entry in self.entries if entry.reference)
        return references, self.entries[-1].end if self.entries else 0

    def expect_output(self, source: Source, place: int) -> None:
        """Raises if its output may not be written. `place` is its position in the ledger."""
        if self.folder and self.keeps_state:
            keep_deliveries(self.folder, source.output_name, place, self.entries)

    def end_input(self, current: Pass, source: Source, place: int, draft: Draft | None) -> None:
        """Notes that a pass has finished an input, and takes its draft if it has written one."""
        tally = self.tally
        tally.files += 1
        if current.numbers_records:
            tally.inputs.append(stamp(source))
            tally.places.append(place)
        if current.writes:
            folder = None if self.job.options.dry_run else self.folder
            output = folder.accept(source.output_name, draft) if folder else None
            tally.end_output(output, self.job.count_rows)

    def with_ledger(self, snapshots: dict[str, Snapshot]) -> dict[str, Snapshot]:
        return with_entries(snapshots, self.entries)

    def commit_checkpoint(self, snapshots: dict[str, Snapshot]) -> None:
        """Stores the tally with the snapshots of the same moment. That work will not be done again.

        A state may know only of records that were delivered. So a run that has a single pass
        publishes its files now, and any other keeps the snapshots in its notes until it ends.
        """
        assert self.folder
        if self.keeps_state and not self.job.reads_again and self.tally.files:
            self.folder.publish()
            self.tally.parts = None
            self.state.commit(snapshots, msgspec.to_builtins(self.tally))
        else:
            self.folder.sync()
            self.tally.parts = snapshots
            self.state.note_progress(msgspec.to_builtins(self.tally))

    def finish(self, documents: dict[str, bytes], snapshots: dict[str, Snapshot]) -> None:
        """Delivers everything, report.json last, and only then commits the state. `documents` are
        the files of the evidence besides its lists."""
        if folder := self._evidence_folder:
            # Whatever needs room on the disk comes before anything gets its name.
            for name, content in documents.items():
                folder.draft(name, content)
            if self.folder and not self.job.options.dry_run:
                self.folder.publish()
            else:
                folder.mark_incomplete()
                if not folder.folder.find([CLAIMS]):
                    folder.draft(CLAIMS, Claims().to_bytes())
                    folder.publish(CLAIMS)
            if LEAKED not in documents and folder.folder.find([LEAKED]):  # An earlier run's.
                folder.folder.delete(LEAKED)
            folder.publish(*evidence.FILES, *(name for name in documents if name != REPORT))
            folder.publish(REPORT)
        if self.keeps_state:
            (self.folder or StandardOutput()).sync()
            self.state.commit(snapshots, None)
