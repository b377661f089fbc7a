"""A run's folders and files, from opening or resuming them to publishing and committing."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from maybeset.corpus import evidence
from maybeset.corpus.folders import HIDDEN, open_folder
from maybeset.corpus.journal import Journal
from maybeset.corpus.ledger import Ledger
from maybeset.corpus.modes.base import Durable
from maybeset.corpus.output import OutputFolder, StandardOutput
from maybeset.corpus.report import Report, make_report
from maybeset.corpus.resume import Tally
from maybeset.corpus.settings import Job
from maybeset.corpus.state import MANIFEST, State, sole_user
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


class Run:
    """An engine fills it through a `Recorder`. Make one with `open_run`."""

    def __init__(self, job: Job, stack: ExitStack, resumes: bool) -> None:
        self.job, self._stack = job, stack
        self.folder = self._open_folder() if job.output is not None else None
        self.output = None if job.dry_run else self.folder or StandardOutput()
        self.resumable = resumes and self.output is self.folder is not None and len(job.sources) > 1
        self.keeps_state = job.state is not None and not job.dry_run
        self.state, self.tally = self._open_state()
        self.resumed_files = len(self.tally.inputs)
        self._require_references()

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
        work.mkdir(exist_ok=True)
        return output

    def _open_state(self) -> tuple[State, Tally]:
        job, folder = self.job, self.folder
        state = None
        if job.state is not None and (self.keeps_state or Path(job.state, MANIFEST).exists()):
            self._stack.enter_context(sole_user(Path(job.state)))
            state = State(Path(job.state), job.rules)
        if folder and self.resumable:
            with suppress(CorruptFileError, IncompatibleError, MaybesetError, FileNotFoundError):
                earlier = state or State(folder.work / "state", job.rules)
                if tally := Tally.resumed(earlier.run, job, folder):
                    for counts in tally.counts:
                        if folder.draft(counts["output"]).exists() or not folder.stamp(
                            counts["output"]
                        ):
                            folder.finished(counts["output"])
                    return earlier, tally
        if folder:
            _empty(folder.work)
        if state is None:
            own = (folder.work if folder else self._temporary()) / "state"
            own.mkdir()
            state = State(own, job.rules)
        if self.keeps_state:
            state.claim()
        return state, Tally.empty(job, folder)

    def _require_references(self) -> None:
        """A state cannot forget a reference, and must not apply one unasked."""
        given = {source.location for source in self.job.references}
        for entry in self.state.snapshots.get("ledger", {}).get("inputs", []):
            if entry["reference"] and entry["location"] not in given:
                raise IncompatibleError(
                    f"the state in {self.state.folder} was made with --against {entry['name']}, "
                    "and this run is without it; give it again, or use another folder"
                )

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
        report["leftovers"] = self.folder.leftovers() if self.folder else []
        return report

    def finish(self, judges: Mapping[str, Durable], report: Report, page: bytes) -> None:
        """Delivers everything, report.json last, and only then commits the state."""
        if self.folder and self.evidence:
            self.evidence.sync()
            if self.output:
                self.folder.publish()
            self.folder.folder.delete(f"{HIDDEN}/report.json")
            for name in evidence.FILES:
                self.folder.publish_hidden(name)
            self.folder.publish_hidden("report.html", page)
            self.folder.publish_hidden("report.json", evidence.json_line(report, indent=2))
        if self.keeps_state:
            if self.output:
                self.output.sync()
            self._commit(judges, None)


@contextmanager
def open_run(job: Job, *, resumes: bool = True) -> Iterator[Run]:
    """After an error, the drafts stay only if the next run can use them."""
    with ExitStack() as stack:
        run, useful = Run(job, stack, resumes), False
        try:
            yield run
        except BaseException as error:
            damaged = isinstance(error, CorruptFileError)
            useful = run.resumable and run.state.run is not None and not damaged
            raise
        finally:
            if run.folder and not useful:
                shutil.rmtree(run.folder.work, ignore_errors=True)
