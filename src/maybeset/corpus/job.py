"""What a run is asked to do, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from maybeset.arguments import format_size, size_bytes
from maybeset.corpus.curation.options import Curation
from maybeset.corpus.modes.mode import Mode
from maybeset.records.contract import Purpose, ReadOptions, Source
from maybeset.storage.permissions import Access

OnError: TypeAlias = Literal["stop", "keep", "skip"]

MIN_MEMORY_BYTES = 1_000_000


def memory_budget(memory: int | str) -> int:
    if (memory_bytes := size_bytes("memory", memory)) < MIN_MEMORY_BYTES:
        least = format_size(MIN_MEMORY_BYTES)
        raise ValueError(f"memory must be at least {least}, not {format_size(memory_bytes)}")
    return memory_bytes


class Progress(NamedTuple):
    done_bytes: int
    total_bytes: int | None
    """None when a pipe is among the inputs."""
    records: int
    removed: int
    resumed_files: int
    """Inputs that an interrupted run had finished."""


class Cluster(NamedTuple):
    """Where Ray is to be found, and how many of its cores to plan for. None leaves it to Ray."""

    address: str | None
    cores: int | None


class Resources(NamedTuple):
    memory_bytes: int
    workers: int
    """Threads on this machine."""
    cluster: Cluster | None


@dataclass(frozen=True)
class Job:
    mode: Mode
    reading: ReadOptions
    sources: list[Source]
    against: list[Source]
    output: str | None
    evidence: str | None
    """As the user gave it; None for its place beside the output."""
    state: str | None
    dry_run: bool
    on_error: OnError
    resources: Resources
    progress: Callable[[Progress], None] | None
    access: Access
    """Who may enter the folders that were given as inputs."""
    curation: Curation

    @property
    def references(self) -> list[Source]:
        """What the judges must learn before the inputs."""
        return self.against if self.mode.learns_references else []

    @property
    def needs_survey(self) -> bool:
        """Whether all inputs must be judged before any is written."""
        curates = self.curation.needs_survey and not self.mode.annotations
        return curates or self.mode.looks_ahead is not None

    @cached_property
    def rules(self) -> dict[str, Any]:
        """Everything that decides which records stay, as JSON. A state refuses other rules."""
        options, reading = self.mode.rules(), self.reading
        return {
            "mode": options.pop("mode"),
            "fields": [] if reading.purpose is Purpose.WHOLE else list(reading.fields or ["text"]),
            "missing": sorted(set(reading.missing)),
            **options,
        }

    @cached_property
    def tracks_causes(self) -> bool:
        """Whether this run or a later one must know which document a removed one repeats."""
        explains = bool(self.output or self.evidence) and not all(
            s.plain_lines for s in self.sources
        )
        # The causes also tell which removals the references account for.
        asks = explains or self.needs_survey or bool(self.references or self.state)
        return self.mode.names_causes and asks
