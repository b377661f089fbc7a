"""Which file, row and id each document number stands for."""

import json
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from maybeset.corpus.state.parts import Snapshot, require_shape
from maybeset.errors import CorruptFileError
from maybeset.records.contract import Source
from maybeset.records.texts import Indexes, Texts
from maybeset.storage.append import CHECKED_FILE, CheckedFile
from maybeset.storage.atomic import sync_folder
from maybeset.storage.shapes import COUNT

_ENTRY = {
    "name": str,
    **dict.fromkeys(["location", "content"], (str, None)),
    "read_as": (str, None, ...),
    "keep": (str, ...),
    **dict.fromkeys(["size_bytes", "first_id"], (COUNT, None)),
    "modified_ns": (int, None),
    "reference": bool,
    "first": COUNT,
    "records": COUNT,
    "block_records": [COUNT],
}
_SHAPE = {"inputs": [_ENTRY], "ids": CHECKED_FILE, "id_offsets": CHECKED_FILE}


@dataclass
class Entry:
    """One input that was read."""

    name: str
    location: str | None
    size_bytes: int | None
    modified_ns: int | None
    content: str | None
    """A digest of its bytes, which only `--state` needs."""
    reference: bool
    first: int
    """The number of its first record."""
    records: int = 0
    first_id: int | None = None
    """Its first place among the stored ids, if its ids are stored."""
    block_records: list[int] = field(default_factory=list)
    """A hint, to find a row again without parsing the whole file. Empty if it was read in spans."""
    read_as: str | None = None
    """Its format and encoding."""
    keep: str = "first"
    """The `--keep` by which it was judged."""

    @classmethod
    def of(cls, source: Source, content: str | None, reference: bool, first: int) -> Self:
        stamp = source.location, source.size_bytes, source.modified_ns
        return cls(source.name, *stamp, content, reference, first, read_as=source.read_as)

    def as_stored(self) -> dict[str, Any]:
        stored = vars(self).copy()
        if self.keep == Entry.keep:
            del stored["keep"]
        return stored

    @property
    def identity(self) -> list[Any]:
        """What an output folder's notes store of it, to tell later which state delivered a file."""
        return [self.first, self.location, self.content]


def stored_entries(folder: Path, snapshot: Snapshot | None) -> list[Entry]:
    """Those of a ledger, without opening its files."""
    require_shape(snapshot, _SHAPE, folder)
    return [Entry(**stored) for stored in snapshot["inputs"]] if snapshot else []


class Names(NamedTuple):
    """Documents as the evidence names them. `files` and `ids` hold JSON, or nothing."""

    files: Texts
    rows: Indexes
    ids: Texts


def json_name(name: str) -> bytes:
    # A name that is not UTF-8 holds lone surrogates, which become escapes.
    return json.encoder.encode_basestring(name).encode(errors="backslashreplace")


def repeated(item: bytes, count: int) -> Texts:
    return Texts.from_list([item]).take(np.zeros(count, np.int64))


class Ledger:
    """Maps a document's number to its file, row and id. A state commits it."""

    def __init__(self, folder: Path, snapshot: Snapshot | None) -> None:
        entries = stored_entries(folder, snapshot)
        snapshot = snapshot or {}
        self.entries: list[Entry] = []
        # Flat copies of three fields of the entries, for whole batches of look-ups.
        self._firsts, self._first_ids, self._json_names = array("q"), array("q"), list[bytes]()
        for entry in entries:
            self._list(entry)
        self._ids = CheckedFile(folder / "ids", snapshot.get("ids"))
        self._id_offsets = CheckedFile(folder / "id-offsets", snapshot.get("id_offsets"))
        if self._id_offsets.size_bytes % 8:
            self.close()
            raise self._damaged()
        if not self._id_offsets.size_bytes:
            self._id_offsets.append(bytes(8))

    def _damaged(self) -> CorruptFileError:
        return CorruptFileError(f"{self._ids.path.parent} disagrees with the rest of its state")

    @property
    def next_number(self) -> int:
        return self.entries[-1].first + self.entries[-1].records if self.entries else 0

    def _list(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._firsts.append(entry.first)
        self._first_ids.append(-1 if entry.first_id is None else entry.first_id)
        self._json_names.append(json_name(entry.name))

    def begin(self, entry: Entry, *, store_ids: bool) -> None:
        if store_ids:
            entry.first_id = self._id_offsets.size_bytes // 8 - 1
        self._list(entry)

    def extend(self, records: int, ids: Texts | None) -> None:
        """Adds a batch to the last entry. `ids` must have been `compacted`."""
        entry = self.entries[-1]
        entry.records += records
        entry.block_records.append(records)
        if entry.first_id is not None:
            self._store_ids(records, ids)

    def add_whole(self, entries: list[Entry], ids: Texts | None, *, store_ids: bool) -> None:
        """Adds complete entries. `ids` are those of all their records, `compacted`."""
        first, first_id = self.next_number, self._id_offsets.size_bytes // 8 - 1
        for entry in entries:
            entry.first_id = first_id + entry.first - first if store_ids else None
            self._list(entry)
        if store_ids:
            self._store_ids(self.next_number - first, ids)

    def _store_ids(self, records: int, ids: Texts | None) -> None:
        ends = np.zeros(records, np.int64) if ids is None else ids.ends
        self._id_offsets.append(self._ids.size_bytes + ends)
        if ids is not None:
            self._ids.append(ids.data)

    def locate(self, numbers: Indexes) -> tuple[Indexes, Indexes]:
        """For each number, the index of its entry and its index there. Below 0 has entry -1."""
        firsts = np.frombuffer(self._firsts, np.int64)
        owners = np.searchsorted(firsts, numbers, "right") - 1
        return owners, numbers - firsts[owners]

    def names(self, numbers: Indexes) -> Names:
        owners, indexes = self.locate(numbers)
        distinct, which = np.unique(owners, return_inverse=True)
        files = [self._json_names[owner] if owner >= 0 else b"" for owner in distinct.tolist()]
        first_ids = np.frombuffer(self._first_ids, np.int64)[owners]
        has_id = (owners >= 0) & (first_ids >= 0)
        places, offsets = (first_ids + indexes) * has_id, self._id_offsets.view(np.int64)
        if ((places < 0) | (places >= len(offsets) - has_id) | (owners < 0) & (numbers >= 0)).any():
            raise self._damaged()
        ids = Texts(self._ids.view(np.uint8), offsets[places], offsets[places + has_id])
        if ((ids.starts < 0) | (ids.starts > ids.ends) | (ids.ends > len(ids.data))).any():
            raise self._damaged()
        return Names(Texts.from_list(files).take(which), indexes + 1, ids)

    def files_before(self, place: int) -> Snapshot:
        """The snapshot that it had before that entry, without the `inputs`."""
        offsets = self._id_offsets.view(np.int64)
        later = (entry.first_id for entry in self.entries[place:] if entry.first_id is not None)
        ids = next(later, len(offsets) - 1)
        if ids >= len(offsets) or not 0 <= offsets[ids] <= self._ids.size_bytes:
            raise self._damaged()
        return {
            "ids": self._ids.snapshot_at(int(offsets[ids])),
            "id_offsets": self._id_offsets.snapshot_at(8 * (ids + 1)),
        }

    def prepare(self) -> Snapshot:
        sync_folder(self._ids.path.parent)
        inputs = [entry.as_stored() for entry in self.entries]
        return {
            "inputs": inputs,
            "ids": self._ids.prepare(),
            "id_offsets": self._id_offsets.prepare(),
        }

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self._ids.close()
        self._id_offsets.close()
