"""What a run has done so far. A checkpoint stores it, and the report is made from it."""

import os
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from maybeset.corpus.hits import Hits, merge
from maybeset.corpus.job import Job
from maybeset.corpus.output.evidence import FILES
from maybeset.corpus.output.output_folder import OutputFolder
from maybeset.corpus.report.samples import weakest
from maybeset.corpus.run.accounts import Account
from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.totals import COUNTS, MAX_LISTED_ERRORS, Error
from maybeset.records.contract import Source
from maybeset.records.texts import Indexes
from maybeset.storage.manifest import Count


def stamp(source: Source) -> list[Any]:
    """Returns what must be unchanged for a resumed run to take a file for the same."""
    return [source.name, source.location, source.size_bytes, source.modified_ns]


def _describe(job: Job, output: OutputFolder | None) -> dict[str, Any]:
    """Returns what two runs must share besides their rules and their finished inputs."""
    names = ["on_error", "annotate", "count_field", "compression_level"]
    names += "format", "records", "encoding", "header", "quoting", "whole_files"
    return {
        **{name: getattr(job.options, name) for name in names},
        "work": output and output.work_id(),
        "causes": job.tracks_causes,
        "steps": [[list(step.field), list(step.against_field)] for step in job.steps],
        "keep": job.keeps,
        "references": [list(map(stamp, own)) for own in job.references],
        # Then every verdict may depend on every input.
        "inputs": list(map(stamp, job.sources)) if job.reads_again else None,
    }


class Tally(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    job: dict[str, Any]
    hits: list[Hits]
    """For each step, its `Verdict.hits` over the written inputs."""
    passes: Count = 0
    """The passes that are finished."""
    files: Count = 0
    """The inputs that the next pass has finished."""
    inputs: list[list[Any]] = []
    places: list[Count] = []
    """The stamp of each input that the first pass has finished, and its position in the ledger."""
    outputs: list[list[int] | None] = []
    """The stamp of each written file. None for a file that was removed whole."""
    counts: list[list[list[Count]]] = []
    """For each written input, as in `Account`."""
    errors: list[Error] = []
    matches: list[dict[str, Any]] = []
    evidence_bytes: list[Count] = msgspec.field(default_factory=lambda: [0] * len(FILES))
    earlier_mistakes: list[float] = []
    """For each step, what `--approximate` had cost the state before this run."""
    parts: dict[str, Snapshot] | None = None
    """The snapshots to resume from, if the state cannot take them until all is delivered."""

    def __post_init__(self) -> None:
        self._unfinished: Indexes | None = None
        """The counts of the inputs whose pieces are coming in."""

    @classmethod
    def empty(cls, job: Job, output: OutputFolder | None) -> Self:
        return cls(_describe(job, output), [{} for _ in job.steps])

    @classmethod
    def resumed(cls, stored: Any, job: Job, output: OutputFolder) -> Self | None:
        """Returns the stored tally, if its inputs and what was written for them are all unchanged.
        `output` then takes up its files."""
        try:
            tally = msgspec.convert(stored, cls)
        except (msgspec.ValidationError, UnicodeError):
            return None
        if tally.job != _describe(job, output) or tally.passes >= len(job.passes):
            return None
        current, rows = job.passes[tally.passes], job.count_rows
        numbered = job.sources[: tally.files] if current.numbers_records else job.sources
        names = [source.output_name for source in job.sources[: tally.files * current.writes]]
        lists = zip(FILES, tally.evidence_bytes, strict=False)
        is_sound = (
            tally.inputs == list(map(stamp, numbered))
            and len(tally.places) == len(numbered)
            and len(tally.hits) == len(tally.earlier_mistakes) == len(job.steps)
            and len(tally.outputs) == len(tally.counts) == len(names) < len(job.sources)
            and all(list(map(len, own)) == [len(COUNTS)] * rows for own in tally.counts)
            and len(tally.evidence_bytes) == len(FILES)
            and all(_ends_a_line(output.work / name, size) for name, size in lists)
        )
        return (
            tally
            if is_sound and output.take_up(dict(zip(names, tally.outputs, strict=True)))
            else None
        )

    def reserve_evidence(self, sizes: list[int]) -> list[int]:
        """Returns the offset in each list of evidence at which to write that many bytes."""
        offsets = self.evidence_bytes
        self.evidence_bytes = [offset + size for offset, size in zip(offsets, sizes, strict=True)]
        return offsets

    def add(self, account: Account) -> None:
        """Takes the account of the next piece."""
        if account.counts is not None:
            before = self._unfinished
            self._unfinished = account.counts if before is None else before + account.counts
        self.errors += account.errors[: MAX_LISTED_ERRORS - len(self.errors)]
        for total, hits in zip(self.hits, account.hits, strict=False):
            merge(total, hits)
        if account.matches:
            self.matches = weakest([*self.matches, *account.matches])

    def end_output(self, output: list[int] | None, rows: int) -> None:
        """Closes the counts of the next input. `rows` is `Job.count_rows`."""
        if self._unfinished is None:
            self._unfinished = np.zeros((1, rows, len(COUNTS)), np.int64)
        self.outputs.append(output)
        self.counts.append(self._unfinished[0].tolist())
        self._unfinished = self._unfinished[1:] if len(self._unfinished) > 1 else None

    def records_and_removed(self) -> tuple[int, int]:
        records, removed = (COUNTS.index(name) for name in ("records", "removed"))
        return sum(own[-1][records] for own in self.counts), sum(
            own[-1][removed] for own in self.counts
        )


def _ends_a_line(path: Path, size_bytes: int) -> bool:
    if not path.exists():
        return False
    with open(path, "rb") as file:
        return not size_bytes or os.pread(file.fileno(), 1, size_bytes - 1) == b"\n"
