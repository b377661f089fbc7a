"""A Parquet file's footer, decoded here since pyarrow's accessors abort on some files."""

from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from maybeset._native import parquet as native
from maybeset.records.formats.arrow.ranges import Ranges

MAGIC = b"PAR1"
# Field ids in parquet.thrift.
_SCHEMA, _ROW_GROUPS, _ENCRYPTION = 2, 4, 8  # FileMetaData
_COLUMNS, _NUM_ROWS = 1, 3  # RowGroup
_META_DATA = 3  # ColumnChunk
_CODEC, _VALUES, _UNPACKED, _PACKED, _DATA_PAGE, _DICTIONARY_PAGE = 4, 5, 6, 7, 9, 11
_ANY = -1
_NUMBERS = (_CODEC, _VALUES, _UNPACKED, _PACKED, _DATA_PAGE)
_CHUNK = {_META_DATA: dict.fromkeys([*_NUMBERS, _DICTIONARY_PAGE])}
_CODECS = ("none", "snappy", "gzip", "lzo", "brotli", "legacy lz4", "zstd", "lz4_raw")
_ENCRYPTED = "it is encrypted; write a copy without encryption"


class ColumnChunk(NamedTuple):
    """One column of a row group, as the footer has it. The footer may be wrong."""

    codec: str
    values: int
    unpacked_bytes: int
    start: int
    end: int


class RowGroup(NamedTuple):
    rows: int
    chunks: list[ColumnChunk]


class FileMetadata:
    """A file's footer.

    It raises ArrowInvalid if the file is empty, cut, encrypted or not Parquet.
    """

    def __init__(self, stored: Ranges) -> None:
        if not stored.size_bytes:
            raise pa.ArrowInvalid("it is empty")
        end = stored.size_bytes - 8
        tail = stored.read_at(end, 8)
        if tail[4:] == b"PARE":
            raise pa.ArrowInvalid(_ENCRYPTED)
        self.start = end - int.from_bytes(tail[:4], "little")
        if tail[4:] != MAGIC or self.start < 0:
            raise pa.ArrowInvalid("it has no footer, so it is cut or of another format")
        self.encoded = stored.read_at(self.start, end - self.start)
        self._fields = decode(
            self.encoded, {_SCHEMA: {_ANY: ...}, _ROW_GROUPS: {_ANY: ...}, _ENCRYPTION: ...}
        )
        if _ENCRYPTION in self._fields:
            raise pa.ArrowInvalid(_ENCRYPTED)

    @cached_property
    def schema(self) -> list[bytes]:
        """The encoded SchemaElements, depth first from the root."""
        return items(self._fields.get(_SCHEMA))

    @cached_property
    def _groups(self) -> list[bytes]:
        return items(self._fields.get(_ROW_GROUPS))

    def __len__(self) -> int:
        return len(self._groups)

    def row_group(self, group: int) -> RowGroup:
        found = decode(self._groups[group], {_COLUMNS: {_ANY: _CHUNK}, _NUM_ROWS: None})
        (rows,) = counts(found, _NUM_ROWS)
        return RowGroup(rows, list(map(_chunk, items(found.get(_COLUMNS)))))


def _chunk(found: Any) -> ColumnChunk:
    about = found.get(_META_DATA) if isinstance(found, dict) else None
    codec, values, unpacked, packed, start = counts(about, *_NUMBERS)
    if about and type(first := about.get(_DICTIONARY_PAGE)) is int and 0 < first < start:
        start = first
    name = _CODECS[codec] if codec < len(_CODECS) else "unknown"
    return ColumnChunk(name, values, unpacked, start, start + packed)


def decode(encoded: bytes, wanted: dict[int, Any]) -> dict[int, Any]:
    try:
        return native.read_thrift(encoded, wanted)
    except ValueError as error:
        raise pa.ArrowInvalid(f"its metadata is damaged: {error}") from error


def items(decoded: Any) -> list[Any]:
    """Returns the items of a decoded Thrift list."""
    if not isinstance(decoded, dict):
        raise pa.ArrowInvalid("its metadata lacks a list")
    return list(decoded.values())


def counts(decoded: Any, *ids: int) -> list[int]:
    """Returns those fields of a Thrift struct, each of which must be a non-negative integer."""
    found: list[Any] = list(map((decoded if isinstance(decoded, dict) else {}).get, ids))
    if set(map(type, found)) != {int} or min(found) < 0:
        raise pa.ArrowInvalid("its metadata lacks a size or a count")
    return found
