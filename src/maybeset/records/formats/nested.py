"""Applies the native rules for fields to records of JSON, CSV, Arrow and Python."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from maybeset._native import nested
from maybeset.core.keys import Mask
from maybeset.records import decoded, faults, fields
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.formats.buffers import BLOCK_BYTES, borrow
from maybeset.records.texts import Bytes, Indexes, Texts

_WITH_VALUE_AS_TEXT = (Purpose.COMPARE, Purpose.WHOLE, Purpose.EDIT)


class Results(NamedTuple):
    values: Texts
    texts: Texts
    status: Bytes
    present: Mask
    """For each field, the records that have it."""
    reasons: dict[int, str]
    """The reason for each BAD record, by its index.

    A record has none if only pyarrow can decode its type, or if it follows the first BAD one with
    `stops_at_bad`.
    """


class Reading:
    """The rules and the output buffers for `count` records, for native/modules/nested.cpp."""

    def __init__(self, options: ReadOptions, count: int, room_bytes: int) -> None:
        self._options, self.purpose = options, list(Purpose).index(options.purpose)
        self.checks_all, self.stops_at_bad = options.checks_all, options.stops_at_bad
        self.paths, self.missing = fields.paths_of(options), options.missing
        self.is_auto, self.may_be_absent = fields.is_auto(options), fields.may_be_absent(options)
        self.auto_rules = fields.auto_rules(options)
        references = enumerate(fields.reference_paths(options))
        self.reference_paths = sum(is_reference << at for at, is_reference in references)
        self._has_texts = options.purpose not in _WITH_VALUE_AS_TEXT
        self.values, self.texts = borrow(room_bytes), borrow(room_bytes * self._has_texts)
        self.value_offsets, self.text_offsets = np.empty((2, count + 1), np.int64)
        self.status, self.present = np.empty(count, np.uint8), np.empty(count, np.uint64)

    def results(self) -> Results:
        values = texts = Texts.from_offsets(self.values, self.value_offsets)
        if self._has_texts:
            texts = Texts.from_offsets(self.texts, self.text_offsets)
        bits = np.arange(0 if self.is_auto else len(self.paths), dtype=np.uint64)[:, None]
        present = (self.present >> bits & 1).astype(np.bool_)
        unusable = np.flatnonzero((self.status == Status.BAD.value) & (values.ends > values.starts))
        explain = cache(partial(faults.reason, options=self._options))
        reasons = dict(zip(unusable.tolist(), map(explain, values.take(unusable)), strict=True))
        return Results(values, texts, self.status, present, reasons)


def of_json(records: Texts, options: ReadOptions) -> Results:
    """Reads records that are valid JSON."""
    size_bytes = int((records.ends - records.starts).sum())
    return _read(partial(nested.read_json, records), options, len(records), size_bytes + 32)


def of_cells(columns: Mapping[str, Texts], indexes: Indexes, options: ReadOptions) -> Results:
    """Reads those rows of one or more columns of text, which share their data."""
    chosen = [column.take(indexes) for column in columns.values()]
    starts = np.column_stack([column.starts for column in chosen]).ravel()
    ends = np.column_stack([column.ends for column in chosen]).ravel()
    names = Texts.from_list([name.encode("utf-8", "surrogatepass") for name in columns])
    read = partial(nested.read_cells, names, Texts(chosen[0].data, starts, ends))
    return _read(read, options, len(indexes), 2 * int((ends - starts + 16).sum()))


def of_objects(records: Sequence[Any], options: ReadOptions) -> Results:
    """Reads records that are Python objects. An UnusableError may stand in a record's place."""
    errors = {at: str(r) for at, r in enumerate(records) if isinstance(r, decoded.UnusableError)}
    read = partial(nested.read_objects, records, decoded.plain)
    results = _read(read, options, len(records), BLOCK_BYTES)
    results.status[list(errors)] = Status.BAD
    # The room was a guess, and a caller may keep many results.
    values = texts = results.values.compacted()
    if results.texts is not results.values:
        texts = results.texts.compacted()
    return results._replace(values=values, texts=texts, reasons=results.reasons | errors)


def of_arrow(rows: Any, indexes: Indexes, options: ReadOptions) -> Results | None:
    """Reads those rows of a record batch, or returns None if only pyarrow can decode them."""
    try:
        rows.validate(full=True)
    except ValueError:
        return None
    if "\0" in rows.schema.to_string():  # Arrow's C interface would cut such a name short.
        return None
    schema, array = rows.__arrow_c_array__()
    read = partial(nested.read_arrow, schema, array, indexes)
    # JSON spells out the keys. A slice counts the buffers that it shares, hence the limit.
    return _read(read, options, len(indexes), min(2 * rows.get_total_buffer_size(), 1 << 24) + 32)


def _read(
    read: Callable[[Reading], bool], options: ReadOptions, count: int, room_bytes: int
) -> Results:
    while not read(reading := Reading(options, count, room_bytes)):
        room_bytes *= 4
    return reading.results()
