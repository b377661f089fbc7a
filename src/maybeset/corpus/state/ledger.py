"""The list of the files that a state has read, which gives each of their records a number."""

from pathlib import Path
from typing import Any, Self

import msgspec

from maybeset.corpus.state.parts import Snapshot
from maybeset.records.contract import Source
from maybeset.storage.manifest import Count, typed


class Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One input or reference that was read."""

    name: str
    location: str | None
    size_bytes: Count | None
    modified_ns: int | None
    content: str | None
    """A digest of its bytes, which only `--state` needs."""
    reference: bool
    first: Count
    """The number of its first record."""
    records: Count
    first_id: Count | None
    """The position of its first id in its log, if its ids are stored."""
    block_records: list[Count]
    """A hint, to find a row again without parsing the whole file. Empty if it was read in spans."""
    read_as: str | None = None
    """Its format and encoding."""
    keep: str = "first"
    """The `--keep` by which it was judged; in a pipeline, that of each step, joined by commas."""
    log: Count = 0
    """The number of the log that has its ids and its decisions."""
    step: Count = 0
    """The index of the step whose reference it is."""

    @classmethod
    def of(cls, source: Source, content: str | None, reference: bool, first: int) -> Self:
        stamp = source.location, source.size_bytes, source.modified_ns
        return cls(source.name, *stamp, content, reference, first, 0, None, [], source.read_as)

    @property
    def end(self) -> int:
        """The number after that of its last record."""
        return self.first + self.records

    @property
    def identity(self) -> list[Any]:
        """What an output folder's notes store of it, to tell later which state delivered a file."""
        return [self.first, self.location, self.content]


def stored_entries(folder: Path, parts: dict[str, Snapshot]) -> list[Entry]:
    """Returns the ledger in these snapshots of the parts of the state in `folder`."""
    return typed(parts["ledger"].get("inputs"), list[Entry], folder / "ledger") if parts else []


def with_entries(parts: dict[str, Snapshot], entries: list[Entry]) -> dict[str, Snapshot]:
    """The inverse of `stored_entries`."""
    return parts | {"ledger": parts["ledger"] | {"inputs": msgspec.to_builtins(entries)}}
