"""Which file, row and id each document number stands for."""

import json
import threading
from array import array
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.state.logs import Log, OwnLogs
from maybeset.corpus.state.stores import Stores
from maybeset.errors import CorruptFileError
from maybeset.records.texts import Indexes, Texts

ID_FILES = "ids", "id_offsets"


class Names(NamedTuple):
    """Documents as the evidence names them. `files` and `ids` hold JSON, or nothing."""

    files: Texts
    rows: Indexes
    ids: Texts


class Documents:
    """A worker's copy of the ledger, and its share of the documents' ids. Making it is collective.

    Any thread may ask it about the documents of the entries that it has been given.
    """

    def __init__(self, stores: Stores) -> None:
        self._peers, self._lock = stores.peers, threading.Lock()
        # For each entry: its first number, its log, its first id or -1, and 1 for a reference.
        self._columns = [array("q") for _ in range(4)]
        self._json_names: list[bytes] = []
        self._logs = OwnLogs("ledger", partial(Log, ID_FILES), stores)
        for log in self._logs.values():
            if log["id_offsets"].size_bytes % 8:
                raise _damaged()
            if not log["id_offsets"].size_bytes:
                log["id_offsets"].append(bytes(8))
        self._read_service = self._peers.register(self._read_ids)

    def add(self, entries: Sequence[Entry]) -> None:
        """Takes the ledger's next entries."""
        with self._lock:
            for entry in entries:
                first_id = -1 if entry.first_id is None else entry.first_id
                row = entry.first, entry.log, first_id, entry.reference
                for column, value in zip(self._columns, row, strict=True):
                    column.append(value)
                # A name that is not UTF-8 holds lone surrogates, which become escapes.
                name = json.encoder.encode_basestring(entry.name).encode(errors="backslashreplace")
                self._json_names.append(name)

    def _look_up(self, numbers: Indexes, *columns: int) -> list[Indexes]:
        """Returns each number's position in the ledger, and then those columns of its entry."""
        with self._lock:
            places = (
                np.searchsorted(np.frombuffer(self._columns[0], np.int64), numbers, "right") - 1
            )
            return [places, *(np.frombuffer(self._columns[c], np.int64)[places] for c in columns)]

    def places(self, numbers: Indexes) -> Indexes:
        """Returns each number's position in the ledger, which is -1 for a number below 0."""
        return self._look_up(numbers)[0]

    def logs(self, numbers: Indexes) -> Indexes:
        return self._look_up(numbers, 1)[1]

    def logs_between(self, first: int, end: int) -> list[int]:
        """Returns the logs that may have rows about the documents from `first` up to `end`."""
        start, last = self.places(np.array([first, end - 1])).tolist()
        return sorted(set(self._columns[1][start : last + 1]))

    def are_references(self, numbers: Indexes) -> Mask:
        found: Mask = (self._look_up(numbers, 3)[1] == 1) & (numbers >= 0)
        return found

    def describe(self, number: int) -> str:
        """Returns a document's file and row, for an error message."""
        names = self.names(np.array([number]), Texts.empty(1))
        return f"{json.loads(names.files[0])}, row {names.rows[0]}"

    def store_ids(self, batches: Sequence[tuple[int, int, Texts | None]]) -> None:
        """Collective. Each batch is its first number, its count of records, and their compacted
        ids if they have any. Its entry says whether they are to be stored."""
        _, logs, first_ids = self._look_up(np.array([b[0] for b in batches], np.int64), 1, 2)
        requests: list[list[tuple[int, Texts | None]]] = [[] for _ in range(self._peers.owners)]
        for (_, count, ids), log, first_id in zip(batches, logs, first_ids, strict=True):
            if first_id >= 0:
                requests[log].append((count, ids))

        def store(groups: list[list[tuple[int, Texts | None]]]) -> list[None]:
            log = self._logs[self._peers.rank]
            for count, ids in (batch for group in groups for batch in group):
                ends = np.zeros(count, np.int64) if ids is None else ids.ends
                start = log["ids"].size_bytes
                log["ids"].append(b"" if ids is None else ids.data)
                log["id_offsets"].append(start + ends)
            return [None] * len(groups)

        self._peers.serve(requests, store)

    def names(self, numbers: Indexes, ids: Texts | None = None) -> Names:
        """Names the documents. A number below 0 gets no file. `ids` spares the look-up of
        theirs."""
        places, firsts, logs, first_ids = self._look_up(numbers, 0, 1, 2)
        if ((places < 0) & (numbers >= 0)).any():
            raise _damaged()
        distinct, which = np.unique(places, return_inverse=True)
        files = [self._json_names[place] if place >= 0 else b"" for place in distinct.tolist()]
        if ids is None:
            logs[(places < 0) | (first_ids < 0)] = -1
            ids = self._ids(logs, first_ids + numbers - firsts)
        return Names(Texts.from_list(files).take(which), numbers - firsts + 1, ids)

    def _ids(self, logs: Indexes, positions: Indexes) -> Texts:
        """Returns the id at each position of each log, and nothing where the log is -1."""
        peers, groups = self._peers, {n: np.flatnonzero(logs == n) for n in set(logs.tolist())}
        absent = groups.pop(-1, logs[:0])
        calls = [
            peers.start_call(log % peers.owners, self._read_service, log, positions[chosen])
            for log, chosen in groups.items()
        ]
        if len(calls) == 1 and not len(absent):
            only: Texts = calls[0]()
            return only
        ids = Texts.joined([*(call() for call in calls), Texts.empty(len(absent))])
        return ids.take(np.argsort(np.concatenate([*groups.values(), absent])))

    def _read_ids(self, log: int, positions: Indexes) -> Texts:
        files = self._logs[log]
        offsets = files["id_offsets"].view(np.int64)
        if ((positions < 0) | (positions >= len(offsets) - 1)).any():
            raise _damaged()
        files["id_offsets"].check(8 * positions, 8 * positions + 16)
        ids = Texts(files["ids"].view(np.uint8), offsets[positions], offsets[positions + 1])
        if ((ids.starts < 0) | (ids.starts > ids.ends) | (ids.ends > len(ids.data))).any():
            raise _damaged()
        files["ids"].check(ids.starts, ids.ends)
        return ids.compacted()


def _damaged() -> CorruptFileError:
    return CorruptFileError("the state's ledger disagrees with the rest of it")
