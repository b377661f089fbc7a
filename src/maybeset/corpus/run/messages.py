"""What the driver and the workers tell each other. None of it grows with a file's records."""

import shutil
import tempfile
from collections.abc import Sequence, Set
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from maybeset.corpus.job import Job
from maybeset.corpus.output.drafts import Draft, Drafts
from maybeset.corpus.run.accounts import Account
from maybeset.corpus.run.reading import Piece
from maybeset.corpus.run.writing import Written
from maybeset.corpus.state.parts import Snapshot
from maybeset.execution.peers import Peers
from maybeset.records.field_checks import FieldFacts
from maybeset.storage.manifest import worker_lock


class Setup(NamedTuple):
    """What a worker needs in order to start."""

    job: Job
    work: Path
    """The run's folder of unfinished work."""
    state: Path
    salt: bytes
    snapshots: dict[str, Snapshot]
    spared: Set[Path]
    folder_mode: int
    drafts: Drafts | None
    streams: bool
    """Whether to use the `StreamingExecutor`."""
    sees_work: bool = True
    """Whether the worker's machine has the driver's `work`."""
    run_id: str = ""
    """Names the folder that a worker uses instead, if it has not."""

    def enter_folders(self, peers: Peers, stack: ExitStack) -> tuple[Path, Path]:
        """Returns a worker's folders for temporary files and for its share of the state."""
        work, state = self.work, self.state
        if not self.sees_work:
            work = Path(tempfile.gettempdir(), f"maybeset-{self.run_id}-{peers.rank}")
            work.mkdir(0o700, exist_ok=True)
            # After a failure it stays, for the run that resumes.
            stack.push(lambda failure, *_: None if failure else shutil.rmtree(work))
            state = work if state.is_relative_to(self.work) else state
        if self.job.options.engine == "ray":
            for folder in {work, *[state] * (peers.rank < peers.owners)}:
                stack.enter_context(worker_lock(folder))
        return work, state


class Summary(NamedTuple):
    """What the driver must know of a piece in order to number its records."""

    records: list[int]
    """For each of its parts. Empty if it only closes a part."""
    contents: Sequence[str | None]
    opens: bool
    closes: bool
    lines: int
    input_bytes: int
    facts: dict[int, FieldFacts]
    """By the index of each step that decides in this pass."""

    @classmethod
    def of(cls, piece: Piece) -> Self:
        records = [
            b - a for a, b in zip(piece.bounds.tolist(), piece.bounds[1:].tolist(), strict=False)
        ]
        return cls(
            records if piece.views else [],
            piece.contents,
            piece.opens,
            piece.closes,
            piece.lines,
            piece.input_bytes,
            {step: view.facts for step, view in piece.views.items() if view.facts},
        )


class Offer(NamedTuple):
    pieces: list[Summary]
    is_whole: bool
    """Whether they end their unit."""
    failure: Exception | None = None
    """What stopped the reading after these pieces."""


class Placement(NamedTuple):
    """Where a piece stands in the whole run."""

    first: int
    """The number of its first record."""
    lines_before: int
    """The lines of its file before it."""
    is_new: bool
    """False if the state has judged its file, so that the journals have its verdicts."""


class Judged(NamedTuple):
    removed: int
    stop: tuple[int, str] | None
    """The number of the first record at which the run must stop, and the reason."""


class Outcome(NamedTuple):
    """A `Written` without the text of its evidence."""

    account: Account
    evidence_bytes: list[int]
    drafts: Sequence[Draft | None]
    is_changed: bool

    @classmethod
    def of(cls, written: Written) -> Self:
        account, drafts, is_changed = written
        return cls(account._replace(lines=()), list(map(len, account.lines)), drafts, is_changed)
