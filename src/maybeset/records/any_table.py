"""Reads the records of an in-memory table or column, from any of the usual libraries."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.records import fields, in_memory, text_columns
from maybeset.records.contract import Purpose, ReadOptions, Records, Status
from maybeset.records.extras import decode_all
from maybeset.records.formats import nested
from maybeset.records.formats.arrow import record_batches
from maybeset.records.formats.names import by_name
from maybeset.records.locations import is_remote
from maybeset.records.renames import RenameCheck
from maybeset.records.trees import Trees, as_object

_TEXT_OR_MISSING = {str, bytes, type(None)}


def is_table(given: object) -> bool:
    """Returns whether the object has named columns."""
    return any(hasattr(type(given), name) for name in ("columns", "column_names"))


class AnyTable:
    """An iterable of the `Records` in a caller's table, list or column.

    It takes a table of Arrow, pandas, polars or `datasets`, a dict of columns, a list of dicts, or
    a list or column of texts or chats. Iterating raises ValueError for an unusable record.
    """

    def __init__(self, given: Any, options: ReadOptions) -> None:
        fields.check(options)
        if isinstance(given, str | bytes):
            raise TypeError("a string is not a table; pass [text], or give paths to maybeset.dedup")
        self._options, self._texts = options, None
        self._records: pa.Table | list[Any]
        if isinstance(given, Mapping) or is_table(given):
            self._records = _records_of(given)
            return
        column = _column_of(given)
        if isinstance(column, list):
            are_texts = set(map(type, column)) <= _TEXT_OR_MISSING
            are_records = not are_texts and any(isinstance(item, dict) for item in column)
        else:
            are_texts, are_records = (
                text_columns.holds_texts(column),
                pa.types.is_struct(column.type),
            )
        if are_records:
            self._records = (
                column if isinstance(column, list) else pa.Table.from_struct_array(column)
            )
            return
        # A column is its one field, whatever that is called.
        name = fields.DEFAULT_FIELD
        if fields.is_auto(options) and not are_texts:
            name = "messages"
        else:
            self._options = replace(options, fields=(name,))
        if are_texts and options.purpose is not Purpose.FIELDS:
            self._texts, self._records = column, []
        elif isinstance(column, list):
            self._records = [{name: item} for item in column]
        else:
            self._records = pa.table({name: column})

    def __iter__(self) -> Iterator[Records]:
        if self._texts is not None:
            yield from map(Records.of_texts, text_columns.pieces(self._texts))
            return
        unseen = set(self._options.fields if fields.may_be_absent(self._options) else ())
        pieces = in_memory.pieces(self._records, self._options)
        for piece in in_memory.refuse_renames(RenameCheck(self._options.fields), pieces):
            unseen -= piece.fields_found
            yield piece
        if unseen and len(self._records):
            raise ValueError(f"no record has the field {fields.listing(sorted(unseen))}")

    def trees(self) -> Iterator[Trees]:
        """Yields the whole records, for `Purpose.FIELDS`."""
        if isinstance(self._records, list):
            yield Trees(partial(_as_json_has_it, self._records))
        else:
            yield from (
                Trees(partial(record_batches.decoded_rows, r)) for r in self._records.to_batches()
            )

    def values_of(self, path: str) -> list[Any]:
        """Returns one field of each record, or None where it is absent.

        Plain texts give no values.
        """
        if isinstance(self._records, list):
            read = nested.of_objects(self._records, ReadOptions(fields=(path,)))
            found = zip(read.values, read.status == Status.OK.value, strict=True)
            return [_decoded(value) if is_there else None for value, is_there in found]
        columns = (record_batches.extra(rows, path) for rows in self._records.to_batches())
        return [value for column in columns for value in decode_all(column)]


def _as_json_has_it(value: Any) -> Any:
    """Returns the value with lists for its other sequences, and with strings for keys."""
    if isinstance(value, Mapping):
        return as_object((str(key), _as_json_has_it(own)) for key, own in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_as_json_has_it, value))
    return _as_json_has_it(value.tolist()) if hasattr(value, "tolist") else value


def _decoded(value: bytes) -> Any:
    """Decodes one of `Batch.values`.

    A time or a decimal becomes its text, as it does in a table.
    """
    text = value.removeprefix(fields.NOT_A_STRING).decode("utf-8", "surrogatepass")
    if not value.startswith(fields.NOT_A_STRING):
        return text
    decoded = json.loads(text)
    return next(iter(decoded.values())) if text.startswith('{"$') else decoded


def _records_of(table: Any) -> pa.Table | list[Any]:
    if isinstance(table, Mapping):
        if any(map(is_table, table.values())):
            raise TypeError(f"these are several tables; pass one of {fields.listing(table)}")
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    if hasattr(table, "with_format"):  # Its stored table ignores `select` and `shuffle`.
        return table.with_format("arrow")[:] if hasattr(table, "data") else list(table)
    if hasattr(table, "iloc"):
        try:
            return pa.Table.from_pandas(table, preserve_index=False)
        except (pa.ArrowException, UnicodeError):  # pandas lets a column mix types.
            return list(table.to_dict("records"))
    return pa.table(table.collect() if hasattr(table, "collect") else table)


def _column_of(given: Any) -> pa.ChunkedArray | list[Any]:
    if hasattr(given, "__arrow_c_array__"):
        return pa.chunked_array([pa.array(given)])
    if hasattr(given, "__arrow_c_stream__"):
        with suppress(pa.ArrowException, UnicodeError):
            return pa.chunked_array(given)
    return list(given.tolist() if isinstance(given, np.ndarray) else given)


def is_path(item: object) -> bool:
    """Returns whether an item of `against` names a file, rather than being a benchmark's text."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_name = not any(map(str.isspace, item)) and (is_remote(item) or by_name(item)[0] is not None)
    return is_name or os.path.exists(item)
