"""A run's folders and files, from opening or resuming them to publishing and committing."""

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from maybeset.corpus.hits import LEAKED
from maybeset.corpus.job import Job
from maybeset.corpus.lifecycle.replay import keep_deliveries, require_deliverer, require_references
from maybeset.corpus.lifecycle.resume import Tally, can_resume
from maybeset.corpus.lifecycle.versions import note_repeated_inputs
from maybeset.corpus.output import evidence, places
from maybeset.corpus.output.claims import CLAIMS, Claims
from maybeset.corpus.output.destination import Destination
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.corpus.output.evidence_folder import (
    PAGE,
    REPORT,
    EvidenceFolder,
    refuse_foreign_evidence,
)
from maybeset.corpus.output.folders import Folder, LocalFolder, Stamp, open_folder
from maybeset.corpus.rule_versions import old_rule_note
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.state.ledger import Ledger
from maybeset.corpus.state.parts import MANIFEST, Durable, Snapshot, State, left_as_it_was, locked
from maybeset.corpus.totals import Report, make_report
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.records.contract import Source
from maybeset.records.fields import may_be_absent
from maybeset.records.standard_output import StandardOutput
from maybeset.storage import system
from maybeset.storage.atomic import make_folder
from maybeset.storage.manifest import sole_user, sole_user_here
from maybeset.storage.permissions import access_of_paths, narrowest


class Checkpoint(NamedTuple):
    """Where the judges and the lists that they fill stood between two inputs."""

    snapshots: dict[str, Snapshot]
    evidence_bytes: dict[str, int]


class Run:
    """Holds a job's locks and files until `stack` is closed. Only the driver's thread uses it."""

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self.job, self._stack = job, stack
        self.keeps_state = job.state is not None and not job.dry_run
        self.resumable = can_resume(job)
        self._state_path = system.real_path(job.state) if job.state else None
        self._access = job.access & narrowest(s.access for s in (*job.sources, *job.against))
        self.folder: OutputFolder | None = None
        """A dry run has one too, and publishes nothing there."""
        self._evidence_folder: EvidenceFolder | None = None
        self._leftovers: list[str] = []

        # All that can refuse the run comes before anything is created.
        output = open_folder(job.output) if job.output is not None else None
        beside = self._find_evidence(output)
        given = self._stored_state()
        destination = self._inspect(output, beside, given) if output and beside else None
        if given is None and job.state is not None and self.keeps_state:
            given = self._open_state(Path(job.state))
        if beside:
            self._open_folders(destination, beside)
        self.output = None if job.dry_run else self.folder or StandardOutput()
        self.state, self.tally = self._resume(given) or self._start(given)
        self.resumed_files = len(self.tally.inputs)
        stack.push(self._drop_work)
        if self.keeps_state:
            self.state.begin_run(output.location if output else None, self.tally.entries)

        snapshots = self.state.snapshots
        self.ledger = Ledger(self.state.part_folder("ledger"), snapshots.get("ledger"))
        stack.callback(self.ledger.close)
        self.journal = Journal(self.state.part_folder("journal"), snapshots.get("journal"))
        stack.callback(self.journal.close)
        self.parts: dict[str, Durable] = {"ledger": self.ledger, "journal": self.journal}
        """All that the state commits. The judges add theirs."""
        self.evidence = None
        if self._evidence_folder:
            self.evidence = evidence.Evidence(self.work, self.tally.evidence_bytes)
            stack.callback(self.evidence.close)

    @cached_property
    def work(self) -> Path:
        """A private folder on this machine, for drafts and for what outgrows memory."""
        if self._evidence_folder:
            return self._evidence_folder.work
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="maybeset-")))

    def _find_evidence(self, output: Folder | None) -> Folder | None:
        if output and not self.job.dry_run:
            output.require_writable()
        if self.job.evidence is None:
            return places.default_evidence(output) if output else None
        folder = open_folder(self.job.evidence)
        folder.require_writable()
        refuse_foreign_evidence(folder.child(places.DRY_RUN) if self.job.dry_run else folder)
        return folder

    def _stored_state(self) -> State | None:
        if self.job.state is None or not Path(self.job.state, MANIFEST.name).exists():
            return None
        return self._open_state(Path(self.job.state))

    def _open_state(self, path: Path) -> State:
        self._stack.enter_context(locked(path, self._access))
        if self.job.dry_run:
            self._stack.enter_context(left_as_it_was(path))
        state = State(path, self.job.rules, self.job.mode.unrecorded, self._access)
        require_references(state, self.job.references)
        return state

    def _inspect(self, output: Folder, beside: Folder, state: State | None) -> Destination:
        destination = Destination(output, beside, [s.output_name for s in self.job.sources])
        self._leftovers = destination.leftovers([] if self.job.dry_run else None)
        if not self.job.dry_run:
            destination.refuse_strangers(destination.replaced)
            require_deliverer(destination, state, self._state_path)
            if self.job.mode.vouches_for_folder:
                destination.refuse_leftovers()
        return destination

    def _open_folders(self, destination: Destination | None, beside: Folder) -> None:
        job, output = self.job, destination.folder if destination else None
        # The evidence quotes the output, and the earlier inputs of the state.
        access = self._access & access_of_paths([job.state] if job.state else []) & beside.access()
        access = (access & output.access() if output else access).readers
        if job.dry_run:
            if isinstance(beside, LocalFolder):
                make_folder(beside.path, access)
            beside, output = beside.child(places.DRY_RUN), None
        home = places.home_of(beside)
        self._stack.enter_context(sole_user(home / places.LOCK, access))
        was_removed = isinstance(output, LocalFolder) and not output.path.exists()
        if isinstance(output, LocalFolder):
            make_folder(output.path, self._access)
            # Against runs with another --evidence, and those of 0.1.0.
            for path in filter(Path.is_dir, (output.path, output.path / places.HIDDEN)):
                self._stack.enter_context(sole_user_here(path))
        self._evidence_folder = EvidenceFolder(beside, places.work_folder(home, output), access)
        if was_removed:
            self._evidence_folder.mark_incomplete()
        if destination:
            if not job.dry_run:
                destination.require_unchanged()
            self.folder = OutputFolder(
                destination, self._evidence_folder, job.sources, self._access, self._state_path
            )

    def _resume(self, given: State | None) -> tuple[State, Tally] | None:
        if self.folder and self.resumable:
            with suppress(MaybesetError, FileNotFoundError):
                state = given or State(self.work / "state", self.job.rules, {})
                if tally := Tally.resumed(state, self.job, self.folder):
                    return state, tally
        return None

    def _start(self, given: State | None) -> tuple[State, Tally]:
        if self._evidence_folder:
            self._start_work_over()
            if self.folder and not self.job.dry_run:
                self.folder.clear_staging()
                self._evidence_folder.take_over(self.folder.folder, self.folder.claims)
        if given is None:
            (own := self.work / "state").mkdir()
            given = State(own, self.job.rules, {})
        elif self.keeps_state:
            given.claim()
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
        if not (stopped and self.resumable and self.state.run is not None):
            shutil.rmtree(self.work, ignore_errors=True)
            if self.folder and not self.job.dry_run:
                self.folder.clear_staging()

    def expect_output(self, source: Source, place: int) -> None:
        """Raises if its output may not be written. `place` is its entry's in the ledger."""
        if self.folder and self.keeps_state:
            keep_deliveries(self.folder, source.output_name, place, self.ledger)

    def take_output(self, source: Source, staged: str | None) -> Stamp | None:
        """Makes its finished draft one to publish, and gives that draft's stamp if there is one."""
        return (
            self.folder.accept(source.output_name, staged) if self.folder and self.output else None
        )

    def _snapshots(self) -> dict[str, Snapshot]:
        return {name: part.prepare() for name, part in self.parts.items()}

    def prepare_checkpoint(self) -> Checkpoint:
        """For when the judges have just finished an input of a resumable run."""
        assert self.evidence
        return Checkpoint(self._snapshots(), self.evidence.sync())

    def commit_checkpoint(self, checkpoint: Checkpoint) -> None:
        """For when that input's output has just been taken. It will not be done again."""
        assert self.folder and self.evidence
        # A state may know only of records that were delivered.
        if self.keeps_state:
            self.folder.publish()
        self.folder.sync()
        # Edits are listed as the output is written, and so have only now come this far.
        edits = {evidence.EDITED: self.evidence.sync()[evidence.EDITED]}
        self.tally.evidence_bytes = checkpoint.evidence_bytes | edits
        self.state.commit(self.parts, checkpoint.snapshots, vars(self.tally))

    def report(self) -> Report:
        job = self.job
        settings = {
            **job.rules,
            **job.curation.settings(),
            "against": [source.name for source in job.against],
            "on_error": job.on_error,
            "dry_run": job.dry_run,
        }
        if job.reading.checks_all and may_be_absent(job.reading):
            settings["otherwise"] = "all strings"
        report = make_report(settings, self.tally.counts, self.tally.errors)
        report["leftovers"] = self._leftovers
        report["evidence"] = (
            self._evidence_folder.folder.location if self._evidence_folder else None
        )
        if note := old_rule_note(job.rules):
            report["old_rule"] = note
        if job.state is not None:
            verdicts = self.journal.verdicts()
            note_repeated_inputs(report, self.state, self.ledger, verdicts, self.tally.entries)
        return report

    def finish(self, report: Report, page: bytes, logs: Mapping[str, bytes]) -> None:
        """Delivers everything, report.json last, and only then commits the state. `logs` are the
        mode's own files of evidence."""
        if (folder := self._evidence_folder) and self.evidence:
            # Whatever needs room on the disk comes before anything gets its name.
            self.evidence.sync()
            for name, content in {PAGE: page, **logs}.items():
                folder.draft(name, content)
            folder.draft(REPORT, evidence.report_json(report))
            if self.folder and self.output:
                self.folder.publish()
            else:
                folder.mark_incomplete()
                if not folder.folder.find([CLAIMS]):
                    folder.draft(CLAIMS, Claims().to_bytes())
                    folder.publish(CLAIMS)
            if LEAKED not in logs and folder.folder.find([LEAKED]):  # It is an earlier run's.
                folder.folder.delete(LEAKED)
            folder.publish(*evidence.FILES, *logs, PAGE)
            folder.publish(REPORT)
        if self.keeps_state:
            if self.output:
                self.output.sync()
            self.state.commit(self.parts, self._snapshots(), None)
