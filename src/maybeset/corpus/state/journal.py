"""The decision log of one step: each removal and cut, by the number of its document."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.state.documents import Documents
from maybeset.corpus.state.logs import Log, OwnLogs
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.verdicts import CUT, REMOVAL, Verdict
from maybeset.errors import CorruptFileError
from maybeset.execution.peers import Array
from maybeset.storage.append import CheckedFile
from maybeset.storage.shelves import PIECE_ROWS

JOURNAL_FILES = {"removals": REMOVAL, "cuts": CUT}


def rows_between(file: CheckedFile, row: np.dtype[Any], first: int, end: int) -> Array:
    """Returns those of the file's sorted rows whose numbers are from `first` up to `end`."""
    rows = file.view(row)
    numbers = rows["number"]  # np.searchsorted would copy the whole column first.
    start = bisect_left(numbers, first)
    stop = bisect_left(numbers, end, start)
    # The searches are right if the rows on both sides of each result are whole.
    file.check(max(start - 1, 0) * row.itemsize, (stop + 1) * row.itemsize)
    return rows[start:stop]


class NumberedRows:
    """Rows that begin with a document's `number`, stored in that order. Making it is collective."""

    def __init__(
        self, kind: str, files: Mapping[str, np.dtype[Any]], stores: Stores, documents: Documents
    ) -> None:
        self._peers, self._documents, self._types = stores.peers, documents, files
        self._logs = OwnLogs(kind, partial(Log, list(files)), stores)
        for log in self._logs.values():
            for name, file in log.items():
                if file.size_bytes % files[name].itemsize:
                    raise CorruptFileError(f"{file.path} is damaged: its last row is cut")
        self._between_service = self._peers.register(self._own_between)

    def append(self, name: str, rows: Array) -> None:
        """Collective: appends each worker's sorted rows to the file of that name."""

        def store(logs: list[Array], groups: list[Array]) -> None:
            for own_logs, own in zip(logs, groups, strict=True):
                for log in np.flatnonzero(np.bincount(own_logs)).tolist():
                    chosen = own_logs == log
                    self._logs[log][name].append(own if chosen.all() else own[chosen])

        logs = self._documents.logs(rows["number"])
        self._peers.send_rows(logs, [logs.astype(np.uint16), rows], store)

    def between(self, name: str, first: int, end: int) -> Array:
        """Returns the rows about the documents from `first` up to `end`. Any thread may ask."""
        if first == end:
            return np.empty(0, self._types[name])
        peers = self._peers
        calls = [
            peers.start_call(log % peers.owners, self._between_service, log, name, first, end)
            for log in self._documents.logs_between(first, end)
        ]
        rows = np.concatenate([np.empty(0, self._types[name]), *(call() for call in calls)])
        return rows[np.argsort(rows["number"], kind="stable")] if calls[1:] else rows

    def _own_between(self, log: int, name: str, first: int, end: int) -> Array:
        file = self._logs[log][name]
        rows = rows_between(file, self._types[name], first, end)
        if (np.diff(rows["number"], prepend=first, append=end - 1) < 0).any():
            raise CorruptFileError(f"{file.path} is damaged: its rows are out of order")
        return rows

    def in_pieces(self, name: str, first: int, end: int) -> Iterator[Array]:
        """As `between`, for a range whose rows may not fit in memory."""
        for start in range(first, end, PIECE_ROWS):
            yield self.between(name, start, min(start + PIECE_ROWS, end))


class Journal(NumberedRows):
    """Stores a step's verdicts, and gives them again."""

    def __init__(
        self, stores: Stores, documents: Documents, *, is_staged: bool, has_cuts: bool
    ) -> None:
        """`is_staged` says that the step may remove a document which it has named as a cause."""
        super().__init__("journal", JOURNAL_FILES, stores, documents)
        self._is_staged, self._has_cuts = is_staged, has_cuts
        self._follow_service = self._peers.register(self._follow_own)

    def add(self, verdicts: Sequence[tuple[int, Verdict]]) -> None:
        """Collective: stores each worker's verdicts, each given after its first number."""
        numbered = [(own, np.arange(first, first + len(own.removed))) for first, own in verdicts]
        removals = (own.removal_rows(numbers) for own, numbers in numbered)
        self.append("removals", np.concatenate([np.empty(0, REMOVAL), *removals]))
        if self._has_cuts:
            cuts = (own.cut_rows(numbers) for own, numbers in numbered)
            self.append("cuts", np.concatenate([np.empty(0, CUT), *cuts]))

    def verdict(self, first: int, records: int) -> Verdict:
        """Returns the stored verdict on that many documents."""
        between = partial(self.between, first=first, end=first + records)
        cuts = between("cuts") if self._has_cuts else np.empty(0, CUT)
        return Verdict.from_rows(first, records, between("removals"), cuts)

    def with_survivors(self, removals: Array) -> Array:
        """Where a removal's cause was itself removed, gives it that one's cause and similarity."""
        if self._is_staged and len(exact := np.flatnonzero(removals["similarity"] == 1)):
            removals, asked = removals.copy(), removals[exact]
            logs = self._documents.logs(asked["cause"].clip(0))
            removals[exact] = self._peers.ask_rows(self._follow_service, logs, logs, asked)
        return removals

    def _follow_own(self, logs: Array, removals: Array) -> Array:
        removals = removals.copy()
        for log in set(logs.tolist()):
            own, file = removals[logs == log], self._logs[log]["removals"]
            native.follow_causes(file.view(np.uint8), file.fileno(), file.checks, own)
            removals[logs == log] = own
        return removals
