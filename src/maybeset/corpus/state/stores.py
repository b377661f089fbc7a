"""Opens the indexes and files in which a worker's judges keep what they have seen."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Set
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

from maybeset.corpus.state.digest_filter import DigestFilter
from maybeset.corpus.state.parts import Durable, Snapshot
from maybeset.execution.peers import Peers
from maybeset.execution.threads import Crew
from maybeset.lsm.shards import ShardedIndex, shard_count
from maybeset.lsm.spread import SpreadIndex

Part = TypeVar("Part", bound=Durable)
Index: TypeAlias = ShardedIndex | SpreadIndex
DigestSet: TypeAlias = Index | DigestFilter


@dataclass(kw_only=True)
class Stores:
    """One worker's access to the parts of a state, for one step. Opening an index is collective."""

    folder: Path
    """The state's folder."""
    scratch: Path
    """A folder of this worker's that is removed after the run."""
    salt: bytes
    """The state's key for digests."""
    memory_bytes: int
    crew: Crew
    stack: ExitStack
    """Closes what has been opened."""
    peers: Peers = field(default_factory=Peers)
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    prefix: str = ""
    """Begins the name of each of the step's parts."""
    folder_mode: int = 0o777
    durable: bool = False
    """Whether the parts will be committed."""
    wants_causes: bool = False
    """Whether anybody will ask which earlier document a removed one repeats."""
    has_references: bool = False
    input_bytes: int = 0
    record_bytes: int = 2048
    """Both are guesses, which only choose where a table or a filter starts."""
    parts: dict[str, Durable] = field(default_factory=dict)
    """All that this worker has opened, for the state to commit."""
    filters: list[DigestFilter] = field(default_factory=list)
    """Those of the parts that are the step's filters."""
    spared: Set[Path] = frozenset()
    """Files that the parts must not remove, because the state may go back to them."""

    def stored_names(self) -> list[str]:
        """Returns the names of the step's parts that have been committed before."""
        return [n.removeprefix(self.prefix) for n in self.snapshots if n.startswith(self.prefix)]

    def open(self, name: str, make: Callable[[Path, Snapshot | None], Part]) -> Part:
        """`make` is given the part's folder, and its snapshot if it has been committed before."""
        (folder := self.folder / (name := self.prefix + name)).mkdir(
            self.folder_mode, exist_ok=True
        )
        self.parts[name] = part = make(folder, self.snapshots.get(name))
        self.stack.callback(part.close)
        return part

    def index(
        self, name: str, share: float, expected: int, *, values: bool, short_keys: bool = False
    ) -> Index:
        """Opens an exact set or map of digests, with that `share` of the step's memory."""
        peers, snapshot = self.peers, self.snapshots.get(self.prefix + name)

        def make(folder: Path, snapshot: Snapshot | None, **more: Any) -> ShardedIndex:
            memory_bytes = int(self.memory_bytes * share)
            options: dict[str, Any] = {"durable": self.durable, "spared": self.spared} | more
            options["short_keys"] = short_keys
            return ShardedIndex(
                folder, memory_bytes, self.crew, values=values, snapshot=snapshot, **options
            )

        if peers.size == 1:
            return self.open(name, partial(make, expected=expected))
        shards = shard_count(snapshot, peers.owners)
        if snapshot and "shards" not in snapshot:  # Worker 0 splits it for all.
            if not peers.rank:
                whole = make(self.folder / (self.prefix + name), snapshot, durable=True)
                snapshot = whole.close_in_shards(shards)
            snapshot = peers.exchange([snapshot] * peers.size)[0]
        own, owned = None, range(peers.rank, shards, peers.owners)
        if peers.rank < peers.owners:
            own = self.open(name, lambda at, _: make(at, snapshot, expected=expected, owned=owned))
        return SpreadIndex(own, shards, peers, key_words=1 if short_keys else 2)

    def digest_set(
        self, name: str, share: float, expected: int, approximate: float | None
    ) -> DigestSet:
        """Opens an exact set, or with `approximate` a filter that is wrong at that rate."""
        if approximate is None:
            return self.index(name, share, expected, values=False)
        peers, own = self.peers, None
        shards = DigestFilter.shard_count(self.snapshots.get(self.prefix + name))
        if owned := range(peers.rank, shards if peers.rank < peers.owners else 0, peers.owners):
            options = approximate, expected, owned, self.spared, self.crew
            own = self.open(name, lambda at, stored: DigestFilter(at, stored, *options))
            self.filters.append(own)
        return own if own and peers.size == 1 else SpreadIndex(own, shards, peers)

    def flush(self) -> None:
        """Has the indexes leave little for the next run to read, before they are last prepared."""
        for part in self.parts.values():
            if isinstance(part, ShardedIndex):
                part.flush()

    def temporary(self) -> Self:
        """Returns stores for parts that last for this run alone."""
        folder = Path(tempfile.mkdtemp(prefix="temporary-", dir=self.scratch))
        self.stack.callback(shutil.rmtree, folder, ignore_errors=True)
        return replace(self, folder=folder, snapshots={}, durable=False, parts={}, filters=[])

    def alone(self) -> Self:
        """Returns stores for parts that this worker holds whole, and that no other can reach."""
        return replace(self, peers=Peers())

    def expected_mistakes(self) -> list[float]:
        """Returns what each shard of this worker's filters for the step has cost so far."""
        return [cost for filter in self.filters for cost in filter.expected_mistakes()]
