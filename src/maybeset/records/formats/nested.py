"""Applies the rules of `records/fields.py` to chats and other nested fields, in native code."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maybeset._native import nested
from maybeset.keys import Mask
from maybeset.records import fields
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.formats.buffers import borrow
from maybeset.records.texts import Bytes, Indexes, Texts

# native/kernel/fields.hpp agrees.
_PURPOSES = {
    Purpose.COMPARE: 0,
    Purpose.WORDS: 1,
    Purpose.WHOLE: 2,
    Purpose.PARTS: 3,
    Purpose.EDIT: 4,
    Purpose.KEYS: 4,
    Purpose.FIELDS: 5,
}
_WITH_OWN_TEXT = (Purpose.WORDS, Purpose.PARTS, Purpose.FIELDS)


class Results(NamedTuple):
    values: Texts
    texts: Texts
    status: Bytes
    """BAD for a record that is left to the rules in Python, which may yet find it good."""
    present: Mask
    """For each field, the records that have it."""


class Reading:
    """The rules, and room for what `count` records give. native/modules/nested.cpp reads it."""

    def __init__(self, options: ReadOptions, count: int, room_bytes: int) -> None:
        self.purpose, self.checks_all = _PURPOSES[options.purpose], options.checks_all
        self.paths, self.missing = _encoded(fields.paths_of(options)), _encoded(options.missing)
        self.is_auto, self.may_be_absent = fields.is_auto(options), fields.may_be_absent(options)
        self._has_texts = options.purpose in _WITH_OWN_TEXT
        self.values, self.texts = borrow(room_bytes), borrow(room_bytes * self._has_texts)
        self.value_offsets, self.text_offsets = np.empty((2, count + 1), np.int64)
        self.status, self.present = np.empty(count, np.uint8), np.empty(count, np.uint64)

    def results(self) -> Results:
        values = texts = Texts.from_offsets(self.values, self.value_offsets)
        if self._has_texts:
            texts = Texts.from_offsets(self.texts, self.text_offsets)
        bits = np.arange(len(self.paths), dtype=np.uint64)[:, None]
        return Results(values, texts, self.status, (self.present >> bits & 1).astype(np.bool_))


def of_json(records: Texts, options: ReadOptions) -> Results | None:
    """`records` are valid JSON. None leaves them all to Python."""
    size_bytes = int((records.ends - records.starts).sum())
    return _read(partial(nested.read_json, records), options, len(records), size_bytes + 32)


def of_cells(
    columns: Mapping[str, Texts], indexes: Indexes, options: ReadOptions
) -> Results | None:
    """Those rows of columns of text that share their data. None leaves them all to Python."""
    if not (chosen := [column.take(indexes) for column in columns.values()]):
        return None
    starts = np.column_stack([column.starts for column in chosen]).ravel()
    ends = np.column_stack([column.ends for column in chosen]).ravel()
    read = partial(nested.read_cells, _encoded(columns), Texts(chosen[0].data, starts, ends))
    return _read(read, options, len(indexes), 2 * int((ends - starts + 16).sum()))


def of_arrow(rows: Any, indexes: Indexes, options: ReadOptions) -> Results | None:
    """Those rows of a record batch. None leaves them all to Python."""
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
) -> Results | None:
    if options.purpose not in _PURPOSES:
        return None
    while not read(reading := Reading(options, count, room_bytes)):
        room_bytes *= 4
    return reading.results()


def _encoded(texts: Iterable[str]) -> Texts:
    return Texts.from_list([text.encode("utf-8", "surrogatepass") for text in texts])
