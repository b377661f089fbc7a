"""A run's folders and files, from opening or resuming them to publishing and committing."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from maybeset.corpus.modes.base import Durable
from maybeset.corpus.output.drafts import OutputFolder, StandardOutput
from maybeset.corpus.output.folders import HIDDEN, open_folder
from maybeset.corpus.report import evidence
from maybeset.corpus.report.totals import Report, make_report
from maybeset.corpus.settings import Job
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.state.ledger import Ledger
from maybeset.corpus.state.parts import MANIFEST, State, left_as_it_was, sole_user
from maybeset.corpus.state.replay import require_references
from maybeset.corpus.state.resume import Tally, can_resume
from maybeset.errors import CorruptFileError, MaybesetError


class Run:
    """An engine fills it through a `Recorder`. Make one with `open_run`."""

    def __init__(self, job: Job, stack: ExitStack, resumes: bool) -> None:
        self.job, self._stack = job, stack
        self.keeps_state = job.state is not None and not job.dry_run
        self.resumable = resumes and can_resume(job)
        self.folder = self._open_folder() if job.output is not None else None
        self.output = None if job.dry_run else self.folder or StandardOutput()
        given = self._given_state()
        self.state, self.tally = self._resume(given) or self._start(given)
        self.resumed_files = len(self.tally.inputs)
        stack.push(self._drop_work)

        snapshots = self.state.snapshots
        self.ledger = Ledger(self.state.part_folder("ledger"), snapshots.get("ledger"))
        stack.callback(self.ledger.close)
        self.journal = Journal(self.state.part_folder("journal"), snapshots.get("journal"))
        stack.callback(self.journal.close)
        self.evidence = None
        if self.folder:
            self.evidence = evidence.Evidence(self.folder.work, self.tally.evidence_bytes)
            stack.callback(self.evidence.close)

    def _temporary(self) -> Path:
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="maybeset-")))

    def _open_folder(self) -> OutputFolder:
        folder = open_folder(str(self.job.output))
        # A dry run must leave an interrupted run's work alone.
        work = folder.home / ("dry-run" if self.job.dry_run else "work")
        output = OutputFolder(folder, self.job.sources, work)
        if not self.job.dry_run:
            output.refuse_strangers(source.output_name for source in self.job.sources)
        self._stack.enter_context(sole_user(folder.home))
        return output

    def _given_state(self) -> State | None:
        if self.job.state is None:
            return None
        path = Path(self.job.state)
        if self.job.dry_run and not (path / MANIFEST).exists():
            return None
        self._stack.enter_context(sole_user(path))
        if self.job.dry_run:
            self._stack.enter_context(left_as_it_was(path))
        state = State(path, self.job.rules)
        require_references(state, self.job.references)
        return state

    def _resume(self, given: State | None) -> tuple[State, Tally] | None:
        if self.folder and self.resumable:
            with suppress(MaybesetError, FileNotFoundError):
                state = given or State(self.folder.work / "state", self.job.rules)
                if tally := Tally.resumed(state, self.job, self.folder):
                    return state, tally
        return None

    def _start(self, given: State | None) -> tuple[State, Tally]:
        if self.folder:
            self.folder.start_over()
        if given is None:
            own = (self.folder.work if self.folder else self._temporary()) / "state"
            own.mkdir()
            given = State(own, self.job.rules)
        elif self.keeps_state:
            given.claim()
        return given, Tally.empty(self.job, self.folder)

    def _drop_work(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """After an error, the drafts stay only if the next run can use them."""
        stopped = error is not None and not isinstance(error, CorruptFileError)
        if self.folder and not (stopped and self.resumable and self.state.run is not None):
            shutil.rmtree(self.folder.work, ignore_errors=True)

    def _commit(self, judges: Mapping[str, Durable], tally: Tally | None) -> None:
        parts = {**judges, "ledger": self.ledger, "journal": self.journal}
        self.state.commit(parts, vars(tally) if tally else None)

    def checkpoint(self, judges: Mapping[str, Durable]) -> None:
        """Between two inputs of a resumable run: what is finished will not be done again."""
        assert self.folder and self.evidence
        # A state may know only of records that were delivered.
        if self.keeps_state:
            self.folder.publish()
        self.folder.sync()
        self.tally.evidence_bytes = self.evidence.sync()
        self._commit(judges, self.tally)

    def report(self) -> Report:
        job = self.job
        settings = {
            **job.rules,
            "against": [source.name for source in job.references],
            "on_error": job.on_error,
            "dry_run": job.dry_run,
        }
        report = make_report(settings, self.tally.counts, self.tally.errors)
        report["leftovers"] = self.folder.leftovers(job.dry_run) if self.folder else []
        return report

    def finish(self, judges: Mapping[str, Durable], report: Report, page: bytes) -> None:
        """Delivers everything, report.json last, and only then commits the state."""
        if self.folder and self.evidence:
            # Whatever needs room on the disk comes before anything gets its name.
            self.evidence.sync()
            self.folder.draft_hidden("report.html", page)
            self.folder.draft_hidden("report.json", evidence.json_line(report, indent=2))
            if self.output:
                self.folder.publish()
            self.folder.folder.delete(f"{HIDDEN}/report.json")
            self.folder.publish_hidden(*evidence.FILES, "report.html")
            self.folder.publish_hidden("report.json")
        if self.keeps_state:
            if self.output:
                self.output.sync()
            self._commit(judges, None)


@contextmanager
def open_run(job: Job, *, resumes: bool = True) -> Iterator[Run]:
    with ExitStack() as stack:
        yield Run(job, stack, resumes)
