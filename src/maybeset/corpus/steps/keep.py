"""`keep`: judges records in the order of their ranks, and gives the verdicts in their own order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.ranks import Ranking
from maybeset.corpus.steps.step import Judge, Preference, Verdicts
from maybeset.corpus.verdicts import CUT, REMOVAL, Case, UnusableValueError, Verdict
from maybeset.errors import InputError
from maybeset.execution.peers import Array
from maybeset.execution.spread_array import SpreadArray
from maybeset.records.extras import decode_all
from maybeset.records.texts import Indexes, Texts
from maybeset.storage.shelves import Shelf

# So many records are judged at once that they take an eighth of the memory, at 4 kB each.
_RECORD_BYTES, _MOST_AT_ONCE = 8 * 4096, 1 << 14
_KEPT = np.array((-1, 0, 0), REMOVAL)


class _Records(NamedTuple):
    """Live records on their way to the worker that will sort them."""

    numbers: Indexes
    cells: Texts
    """For each record in turn, its item of each column of the fingerprints, as bytes."""
    ranks: Texts | Array
    like: Any
    """Fingerprints of no records, which give the columns' types."""


class RankedJudging:
    """Holds the fingerprints of all records in temporary files until `conclude`.

    Each owner sorts the groups that fall to it. If the step has no groups, worker 0 sorts all.
    """

    def __init__(
        self,
        preference: Preference,
        missing: Sequence[str],
        judge: Judge[Any],
        group: Callable[[Any], Array] | None,
        stores: Stores,
    ) -> None:
        self._field, self._judge, self._group, self._stores = preference.field, judge, group, stores
        files = stores.scratch, stores.stack
        self._ranking = Ranking(self._field or "", preference.highest, missing, *files)
        self._data, self._rows = Shelf(*files), Shelf(*files)
        """A record's row has its number, and then where each of its cells starts and the last ends.
        So reading a record back touches two places on the disk."""
        self._like: Any = None

    def add(self, cases: Sequence[Case[Any]]) -> None:
        """Collective. The last item of each case's fingerprints is the column of its ranks.

        Raises UnusableValueError, with the number of the record.
        """
        owners = self._stores.peers.owners if self._group else 1
        requests: list[list[_Records]] = [[] for _ in range(owners)]
        for case in cases:
            groups = self._group(case.fingerprints[0]) % owners if self._group else 0
            for owner, request in enumerate(requests):
                request.append(_chosen(case, np.flatnonzero(case.live & (groups == owner))))
        self._stores.peers.serve(requests, self._store)

    def _store(self, requests: list[list[_Records]]) -> list[None]:
        for numbers, cells, ranks, like in (own for request in requests for own in request):
            if not len(numbers):
                continue
            try:
                self._ranking.add(decode_all(ranks) if isinstance(ranks, Texts) else ranks.tolist())
            except UnusableValueError as error:
                raise UnusableValueError(int(numbers[error.args[0]]), error.args[1]) from None
            starts, ends = (
                self._data.count + own.reshape(len(numbers), -1)
                for own in (cells.starts, cells.ends)
            )
            self._rows.append(np.column_stack([numbers, starts, ends[:, -1]]))
            self._data.append(cells.data)
            self._like = like
        return [None] * len(requests)

    def conclude(self) -> Verdicts:
        """Collective: judges all records, the best first."""
        stores, peers = self._stores, self._stores.peers
        # Reading ahead helps while the files fit in memory, and otherwise wastes the disk's time.
        is_large = self._data.count > stores.memory_bytes
        rows, data = self._rows.rows(at_random=is_large), self._data.rows(at_random=is_large)
        self._ranking.agree_with(peers.share(self._ranking.readings))
        ranges: list[list[int]] = list(
            filter(None, peers.share(rows[[0, -1], 0].tolist() if len(rows) else []))
        )
        if ranges and not self._ranking.has_values:
            raise InputError(f"no record has a value in {self._field!r}; correct --keep")
        start, end = (int(np.min(ranges)), int(np.max(ranges)) + 1) if ranges else (0, 0)
        removals = SpreadArray(end - start, _KEPT, peers, stores.scratch, stores.stack)
        most = min(stores.memory_bytes // _RECORD_BYTES + 1, _MOST_AT_ONCE)
        batches = self._ranking.best_first(most)
        while any(peers.share((indexes := next(batches, None)) is not None)):
            cases = [] if indexes is None else [self._case(rows, data, indexes)]
            self._judge(cases)
            for case in cases:
                found = case.verdict.removal_rows(case.numbers)
                removals.put(found["number"] - start, found)
        return partial(_verdict, removals, start, end)

    def _case(self, all_rows: Array, data: Array, indexes: Indexes) -> Case[Any]:
        numbers, *edges = np.ascontiguousarray(all_rows.take(indexes, axis=0).T)
        columns = (Texts(data, *span).compacted() for span in pairwise(edges))
        live = np.ones(len(numbers), np.bool_)
        return Case(_rebuilt(self._like, columns), live, numbers, Verdict.keeping(len(live)))


def _verdict(removals: SpreadArray, start: int, end: int, first: int, records: int) -> Verdict:
    rows = removals.take(np.arange(max(first, start), min(first + records, end)) - start)
    return Verdict.from_rows(first, records, rows[rows["number"] >= 0], np.empty(0, CUT))


def _chosen(case: Case[Any], indexes: Indexes) -> _Records:
    *fingerprints, ranks = case.fingerprints
    columns = [_as_texts(_take(column, indexes)) for column in _columns(fingerprints)]
    by_record = np.arange(len(indexes) * len(columns)).reshape(len(columns), -1).T.ravel()
    cells = (Texts.joined(columns).take(by_record) if columns[1:] else columns[0]).compacted()
    empty = (_take(column, indexes[:0]) for column in _columns(fingerprints))
    like = _rebuilt(tuple(fingerprints), (_as_texts(column).compacted() for column in empty))
    ranks = ranks.take(indexes).compacted() if isinstance(ranks, Texts) else ranks[indexes]
    return _Records(case.numbers[indexes], cells, ranks, like)


def _columns(fingerprints: Any) -> list[Any]:
    if isinstance(fingerprints, list | tuple):
        return [column for item in fingerprints for column in _columns(item)]
    return [fingerprints]


def _take(column: Texts | Array, indexes: Indexes) -> Any:
    return column.take(indexes) if isinstance(column, Texts) else column.take(indexes, axis=0)


def _as_texts(column: Texts | Array) -> Texts:
    if isinstance(column, Texts):
        return column
    row_bytes = column.nbytes // max(len(column), 1)
    return Texts.from_offsets(column.reshape(-1), np.arange(len(column) + 1) * row_bytes)


def _rebuilt(like: Any, columns: Iterator[Texts]) -> Any:
    """Returns fingerprints of the form of `like`, from the compacted bytes of their columns."""
    if isinstance(like, tuple):
        items = [_rebuilt(item, columns) for item in like]
        return type(like)(*items) if hasattr(like, "_fields") else tuple(items)
    column = next(columns)
    if isinstance(like, Texts):
        return column
    return column.data.view(like.dtype).reshape(len(column), *like.shape[1:])
