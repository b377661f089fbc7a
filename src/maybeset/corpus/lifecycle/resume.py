"""How far a run has come, and whether another run may go on from there."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from maybeset.corpus.hits import Hits, are_whole
from maybeset.corpus.job import Job
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.corpus.output.evidence import FILES
from maybeset.corpus.state.ledger import stored_entries
from maybeset.corpus.state.parts import State
from maybeset.corpus.totals import Counts, Error, FileCounts
from maybeset.records.contract import Source
from maybeset.storage.shapes import COUNT, fits


def stamp(source: Source) -> list[Any]:
    """What must be unchanged for a resumed run to take a file for the same."""
    return [source.name, source.location, source.size_bytes, source.modified_ns]


def can_resume(job: Job) -> bool:
    """A pipe cannot be read again, so nothing may count as done until all is."""
    stored = all(source.size_bytes is not None for source in (*job.sources, *job.against))
    if job.needs_survey and job.state:  # It would learn of records not yet delivered.
        return False
    return stored and job.output is not None and not job.dry_run and len(job.sources) > 1


def _describe(job: Job, output: OutputFolder | None) -> dict[str, Any]:
    """What two runs must share besides their rules and their finished inputs."""
    reading = job.reading
    return {
        "work": output and output.work_id(),
        "causes": job.tracks_causes,
        "on_error": job.on_error,
        "reading": [
            reading.format,
            reading.encoding,
            reading.whole_files,
            reading.compression_level,
        ],
        "columns": [reading.header, reading.quoting, list(reading.fields)],
        **({} if reading.records is None else {"records": reading.records}),
        "references": [stamp(source) for source in job.against],
        # Then every verdict depends on every input.
        **(
            {"surveyed": [job.curation.settings(), *map(stamp, job.sources)]}
            if job.needs_survey or job.curation.annotate
            else {}
        ),
    }


def _ends_a_line(path: Path, size_bytes: int) -> bool:
    with open(path, "rb") as file:
        return not size_bytes or os.pread(file.fileno(), 1, size_bytes - 1) == b"\n"


def _stored_shape(state: State) -> dict[str, object]:
    places = range(len(stored_entries(state.folder / "ledger", state.snapshots.get("ledger"))))
    return {
        "job": dict,
        "inputs": list,
        "outputs": list,
        "entries": [places],
        "counts": [{**dict.fromkeys(Counts.__annotations__, COUNT), "file": str, "output": str}],
        "errors": [Error.__annotations__],
        "hits": dict,
        "evidence_bytes": dict.fromkeys(FILES, COUNT),
        "earlier_mistakes": (float, COUNT),
    }


@dataclass
class Tally:
    """What a run has done so far. A checkpoint stores it, and the report is made from it.

    `inputs`, `outputs`, `entries` and `counts` have an item for each finished input.
    """

    job: dict[str, Any]
    inputs: list[list[Any]] = field(default_factory=list)
    outputs: list[list[int] | None] = field(default_factory=list)
    """None for a file that was removed whole."""
    entries: list[int] = field(default_factory=list)
    """Places in the ledger."""
    counts: list[FileCounts] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    hits: Hits = field(default_factory=dict)
    """`Verdict.hits`, merged over the finished inputs."""
    evidence_bytes: dict[str, int] = field(default_factory=dict)
    earlier_mistakes: float = 0.0
    """What `--approximate` had cost the state before this run."""

    @classmethod
    def empty(cls, job: Job, output: OutputFolder | None) -> Self:
        return cls(_describe(job, output))

    @classmethod
    def resumed(cls, state: State, job: Job, output: OutputFolder) -> Self | None:
        """The stored tally, if its inputs and what was written for them are all unchanged.
        `output` then takes up its files."""
        if not state.run or not fits(state.run, _stored_shape(state)):
            return None
        tally = cls(**state.run)
        finished = job.sources[: len(tally.inputs)]
        evidence = [(output.work / name, size) for name, size in tally.evidence_bytes.items()]
        names = [source.output_name for source in finished]
        if not (
            tally.job == _describe(job, output)
            and len(tally.outputs) == len(tally.entries) == len(names)
            and are_whole(tally.hits)
            and tally.inputs == [stamp(source) for source in finished]
            and [counts["output"] for counts in tally.counts] == names
            and all(path.exists() and _ends_a_line(path, size) for path, size in evidence)
            and output.take_up(dict(zip(names, tally.outputs, strict=True)))
        ):
            return None
        return tally
