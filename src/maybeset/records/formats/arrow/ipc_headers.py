"""Reads the headers of an Arrow IPC file, for what pyarrow does not tell before it unpacks."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet.expansion import require_no_bomb

FILE_MAGIC = b"ARROW1"
# Field numbers in Arrow's Message.fbs and File.fbs.
_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3  # Message
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3  # MessageHeader
_DATA = 1  # DictionaryBatch
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = 0, 1, 2, 3  # RecordBatch
_CODEC = 0  # BodyCompression
_DICTIONARIES, _RECORD_BATCHES = 2, 3  # Footer
_CODECS = ("lz4", "zstd")
_MOST_HEADER_BYTES = 64 << 20


class BatchHeader(NamedTuple):
    codec: str | None
    start: int
    end: int
    rows: int


class _FlatTable(NamedTuple):
    """A FlatBuffers table."""

    data: bytes
    at: int

    def _unpack(self, form: str, at: int) -> Any:
        if at < 0:
            raise struct.error("an offset is negative")
        return struct.unpack_from("<" + form, self.data, at)[0]

    def _field(self, number: int) -> int | None:
        slots, slot = self.at - self._unpack("i", self.at), 4 + 2 * number
        offset = self._unpack("H", slots + slot) if slot < self._unpack("H", slots) else 0
        return self.at + offset if offset else None

    def number(self, field: int, form: str) -> int:
        return 0 if (at := self._field(field)) is None else int(self._unpack(form, at))

    def table(self, field: int) -> "_FlatTable | None":
        at = self._field(field)
        return None if at is None else _FlatTable(self.data, at + self._unpack("I", at))

    def structs(self, field: int, form: str) -> list[tuple[int, ...]]:
        if (vector := self.table(field)) is None:
            return []
        size_bytes = self._unpack("I", vector.at) * struct.calcsize("<" + form)
        return list(struct.iter_unpack("<" + form, self.data[vector.at + 4 :][:size_bytes]))


def _root(stored: Ranges, start: int, size_bytes: int) -> _FlatTable:
    if not 0 < size_bytes <= min(_MOST_HEADER_BYTES, stored.size_bytes - start):
        raise pa.ArrowInvalid("it is cut, damaged or of another format")
    data = stored.read_at(start, size_bytes)
    return _FlatTable(data, int.from_bytes(data[:4], "little"))


def is_file_form(stored: Ranges) -> bool:
    """Returns True for the file form, and False for a stream.

    It refuses what is plainly neither.
    """
    head = stored.read_at(0, len(FILE_MAGIC))
    if not head:
        raise pa.ArrowInvalid("it is empty")
    if head.startswith(b"FEA1"):
        raise pa.ArrowInvalid("it is Feather version 1; write it again as version 2")
    return head == FILE_MAGIC


def batch_headers(stored: Ranges) -> Iterator[BatchHeader]:
    """Yields the header of each record batch, once it and its dictionaries are known to be no bomb.

    It raises ArrowInvalid for a decompression bomb, and for a truncated or damaged file.
    """
    try:
        if is_file_form(stored):
            end = stored.size_bytes - len(FILE_MAGIC) - 4
            size_bytes = int.from_bytes(stored.read_at(end, 4), "little")
            if size_bytes > end or stored.read_at(end + 4, len(FILE_MAGIC)) != FILE_MAGIC:
                raise pa.ArrowInvalid("it has no footer, so it is cut")
            footer = _root(stored, end - size_bytes, size_bytes)
            for field in _DICTIONARIES, _RECORD_BATCHES:
                for start, *_ in footer.structs(field, "qqq"):
                    yield from filter(None, _message(stored, start)[:1])
        else:
            at: int | None = 0
            while at is not None and at < stored.size_bytes:
                header, at = _message(stored, at)
                yield from filter(None, [header])
    except (struct.error, IndexError) as error:
        raise pa.ArrowInvalid("a header is damaged") from error


def _message(stored: Ranges, start: int) -> tuple[BatchHeader | None, int | None]:
    """Reads one message.

    It returns its header if it is a record batch, and where the next starts.
    """
    head = stored.read_at(start, 8)
    marked = 4 * head.startswith(b"\xff" * 4)  # Arrow before 0.15 wrote no such mark.
    (size_bytes,) = struct.unpack_from("<i", head, marked)
    if not size_bytes:
        if start + marked + 4 < stored.size_bytes:
            raise pa.ArrowInvalid("more follows the end of its stream; keep one stream in a file")
        return None, None
    message = _root(stored, start + marked + 4, size_bytes)
    body = start + marked + 4 + size_bytes
    end = body + message.number(_BODY_LENGTH, "Q")
    if end > stored.size_bytes:
        raise pa.ArrowInvalid("it is cut")
    kind, batch = message.number(_HEADER_TYPE, "B"), message.table(_HEADER)
    if batch and kind == _DICTIONARY_BATCH:
        batch = batch.table(_DATA)
    if not batch or kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
        return None, end
    # Nulls, for one, take no room in the file.
    unpacked_bytes, codec = sum(count for count, _ in batch.structs(_NODES, "QQ")), None
    if compression := batch.table(_COMPRESSION):
        codec = _CODECS[compression.number(_CODEC, "B")]
        stored.expect(start, end)
        for offset, length in batch.structs(_BUFFERS, "QQ"):
            said = struct.unpack("<q", stored.read_at(body + offset, 8))[0] if length else 0
            unpacked_bytes += max(said, 0)
    require_no_bomb("a record batch", end - start, unpacked_bytes)
    header = BatchHeader(codec, start, end, batch.number(_LENGTH, "Q"))
    return header if kind == _RECORD_BATCH else None, end
