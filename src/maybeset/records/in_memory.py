"""The fields of a caller's table or list of records, read by the rules that files follow."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.records import fields, text_columns
from maybeset.records.contract import ReadOptions, Records, Status
from maybeset.records.formats import nested
from maybeset.records.formats.arrow import pick_fields


def pieces(records: Any, options: ReadOptions) -> Iterator[Records]:
    """`records` is a table of Arrow, pandas or polars, or an iterable of dicts. Raises ValueError
    for a record that cannot be read."""
    if hasattr(records, "__arrow_c_stream__"):
        return _table_pieces(pa.table(records), options)
    if isinstance(records, str | bytes | dict):
        raise TypeError(f"a {type(records).__name__} is not a batch of records; pass a list")
    return _dict_pieces(list(records), options)


def _table_pieces(table: pa.Table, options: ReadOptions) -> Iterator[Records]:
    before = 0
    fitting = text_columns.PIECE_BYTES * len(table) // max(table.nbytes, 1)
    for rows in filter(len, table.to_batches(min(max(fitting, 1), text_columns.PIECE_TEXTS))):
        picked = pick_fields(rows, options)
        if picked.reasons:
            index, reason = min(picked.reasons.items())
            raise _unreadable(before + index, reason)
        live = picked.status == Status.OK.value
        yield Records(picked.values, picked.texts, live, picked.fields_found(options))
        before += len(rows)


def _dict_pieces(records: list[Any], options: ReadOptions) -> Iterator[Records]:
    for start in range(0, len(records), text_columns.PIECE_TEXTS):
        read = nested.of_objects(records[start : start + text_columns.PIECE_TEXTS], options)
        if read.reasons:
            index, reason = min(read.reasons.items())
            raise _unreadable(start + index, reason)
        found = set(compress(fields.paths_of(options), map(np.any, read.present)))
        yield Records(read.values, read.texts, read.status == Status.OK.value, found)


def _unreadable(position: int, reason: str) -> ValueError:
    reason = reason.replace("--field auto", '`field="auto"`').replace("--field", "`field`")
    return ValueError(f"at position {position}: {reason}")
