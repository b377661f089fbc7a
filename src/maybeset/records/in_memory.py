"""The fields of a caller's table or list of records, read by the rules that files follow."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.records import fields, renames, text_columns
from maybeset.records.contract import ReadOptions, Records, Status
from maybeset.records.formats import nested
from maybeset.records.formats.arrow.record_batches import pick_fields
from maybeset.records.formats.arrow.sample import row_at


def pieces(records: Any, options: ReadOptions) -> Iterator[Records]:
    """Yields the `Records` of a table of Arrow, pandas or polars, or of an iterable of dicts.

    It raises ValueError for a record that cannot be read.
    """
    if hasattr(records, "__arrow_c_stream__"):
        return _table_pieces(pa.table(records), options)
    if isinstance(records, str | bytes | dict):
        raise TypeError(f"a {type(records).__name__} is not a batch of records; pass a list")
    return _dict_pieces(list(records), options)


def refuse_renames(check: renames.RenameCheck, batch: Iterable[Records]) -> Iterator[Records]:
    """Passes the pieces on, and then raises ValueError if they have a field under another name."""
    sample = renames.FieldSample()
    for piece in batch:
        sample.take(piece.field_sample or renames.FieldSample())
        yield piece
    if reason := check.check("the data", sample):
        raise ValueError(reason.replace("with another --field", "by adding it to `field`"))


def _table_pieces(table: pa.Table, options: ReadOptions) -> Iterator[Records]:
    before = 0
    fitting = text_columns.PIECE_BYTES * len(table) // max(table.nbytes, 1)
    for rows in filter(len, table.to_batches(min(max(fitting, 1), text_columns.PIECE_TEXTS))):
        picked = pick_fields(rows, options)
        if picked.reasons:
            index, reason = min(picked.reasons.items())
            raise _unreadable(before + index, reason)
        live = picked.status == Status.OK.value
        picked.take_sample(options, rows.nbytes, partial(row_at, rows))
        found = picked.fields_found(options)
        yield Records(picked.values, picked.texts, live, found, field_sample=picked.field_sample)
        before += len(rows)


def _dict_pieces(records: list[Any], options: ReadOptions) -> Iterator[Records]:
    for start in range(0, len(records), text_columns.PIECE_TEXTS):
        piece = records[start : start + text_columns.PIECE_TEXTS]
        read = nested.of_objects(piece, options)
        if read.reasons:
            index, reason = min(read.reasons.items())
            raise _unreadable(start + index, reason)
        found = set(compress(fields.paths_of(options), map(np.any, read.present)))
        live, size_bytes = read.status == Status.OK.value, len(read.values.data)
        sample = renames.sample(options.fields, read.present, live, size_bytes, piece.__getitem__)
        yield Records(read.values, read.texts, live, found, field_sample=sample)


def _unreadable(position: int, reason: str) -> ValueError:
    reason = reason.replace("--field auto", '`field="auto"`').replace("--field", "`field`")
    return ValueError(f"at position {position}: {reason}")
