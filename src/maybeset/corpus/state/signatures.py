"""The signatures of the documents that `near` has kept."""

from pathlib import Path

import msgspec
import numpy as np

from maybeset._native import near as native
from maybeset.corpus.state.logs import MOST_LOGS, OwnLogs
from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.state.stores import Stores
from maybeset.errors import CorruptFileError
from maybeset.execution.peers import Array
from maybeset.records.texts import Indexes
from maybeset.storage import system
from maybeset.storage.append import AppendFile
from maybeset.storage.atomic import sync_folder
from maybeset.storage.manifest import Count, typed
from maybeset.storage.shelves import pieces

RECORD = np.dtype([("checksum", "<u4"), ("number", "<i8"), ("signature", "u1", 256)])
"""One long part of a kept document. A document's records follow one another."""
_PIECE_RECORDS = 1 << 14


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    records: Count


class SignatureFile(AppendFile):
    """One log of records, each of which is checked when it is read. A state commits it."""

    def __init__(self, folder: Path, snapshot: Snapshot | None) -> None:
        stored = typed(snapshot, _Stored, folder).records if snapshot else 0
        super().__init__(folder / "records", stored * RECORD.itemsize)
        system.expect_random_reads(self.fileno())

    def __len__(self) -> int:
        return self.size_bytes // RECORD.itemsize

    def add(self, records: Array) -> Indexes:
        """Returns the position of each."""
        first, records = len(self), np.require(records, requirements="W")
        native.seal_records(records, first)
        self.append(records)
        return np.arange(first, len(self))

    def read(self, positions: Indexes) -> Array:
        """Returns those records. One past the file's end has the number -1."""
        records = np.empty(len(positions), RECORD)
        if not native.read_records(self.fileno(), len(self), positions, records):
            raise CorruptFileError(f"{self.path} is damaged")
        return records

    def prepare(self) -> Snapshot:
        sync_folder(self.path.parent)
        return {"records": self.sync() // RECORD.itemsize}

    def committed(self) -> None:
        pass


def verify(folder: Path, snapshot: Snapshot) -> None:
    """Reads all records of one log, and changes nothing. Raises CorruptFileError."""
    with open(folder / "records", "rb") as file:
        for piece in pieces(typed(snapshot, _Stored, folder).records, _PIECE_RECORDS):
            records = np.empty(piece.stop - piece.start, RECORD)
            is_whole = file.readinto(records.view(np.uint8).data) == records.nbytes
            stored = records["checksum"].copy()
            native.seal_records(records, piece.start)
            if not is_whole or (stored != records["checksum"]).any():
                raise CorruptFileError(f"{file.name} is cut short or damaged")


class Signatures:
    """A record is known by its *slot*: its position in its log times `MOST_LOGS`, plus the number
    of that log. Making it is collective."""

    def __init__(self, stores: Stores) -> None:
        self._peers, self._files = stores.peers, OwnLogs("signatures", SignatureFile, stores)
        self._read_service = self._peers.register(self._read_own)

    def add(self, records: Array) -> Indexes:
        """Collective: stores each worker's records, evenly among the owners. Returns their
        slots."""

        def store(groups: list[Array]) -> list[Indexes]:
            file, log = self._files[self._peers.rank], self._peers.rank
            return [file.add(group) * MOST_LOGS + log for group in groups]

        return self._peers.send_rows(records["number"], [records], store)

    def read(self, slots: Indexes) -> Array:
        return self._peers.ask_rows(self._read_service, slots % MOST_LOGS, slots)

    def _read_own(self, slots: Indexes) -> Array:
        positions, logs = np.divmod(slots, MOST_LOGS)
        if len(present := np.flatnonzero(np.bincount(logs)).tolist()) == 1:
            return self._files[present[0]].read(positions)
        records = np.empty(len(slots), RECORD)
        for log in present:
            records[logs == log] = self._files[log].read(positions[logs == log])
        return records
