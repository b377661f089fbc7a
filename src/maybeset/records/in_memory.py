"""The fields of a caller's table or list of records, read by the rules that files follow."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.records import fields, text_columns
from maybeset.records.contract import ReadOptions, Records, Status
from maybeset.records.decoded import as_decoded
from maybeset.records.formats.arrow import pick_fields
from maybeset.records.texts import Texts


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
    found, paths = set[str](), fields.paths_of(options)

    def read(position: int) -> tuple[bytes, bytes, Status]:
        try:
            record = _as_read(records[position], paths)
            found.update(values := fields.find(record, options))
            return fields.read(record, values, options)
        except fields.UnusableError as error:
            raise _unreadable(position, str(error)) from None

    for start in range(0, len(records), text_columns.PIECE_TEXTS):
        positions = range(start, min(start + text_columns.PIECE_TEXTS, len(records)))
        values, texts, statuses = zip(*map(read, positions), strict=True)
        live = np.array(statuses) == Status.OK.value
        yield Records(Texts.from_list(values), Texts.from_list(texts), live, found)


def _as_read(record: Any, paths: tuple[str, ...]) -> Any:
    """The record as a file would give it, as far as `paths` may lead into it."""
    if not (paths and isinstance(record, dict)):
        return as_decoded(record)
    return {
        str(key): as_decoded(value, 2) if _leads_into(key, paths) else value
        for key, value in record.items()
    }


@lru_cache(1024)
def _leads_into(key: object, paths: tuple[str, ...]) -> bool:
    return any(path.startswith(str(key)) for path in paths)


def _unreadable(position: int, reason: str) -> ValueError:
    reason = reason.replace("--field auto", '`field="auto"`').replace("--field", "`field`")
    return ValueError(f"at position {position}: {reason}")
