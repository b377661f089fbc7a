"""gzip and zstd around the text formats."""

import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from maybeset.records.texts import Bytes

SUFFIXES = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}

_GZIP_FRAMING = 16 + zlib.MAX_WBITS
_GZIP_LEVEL = 3
_PIECE_BYTES = 1 << 18


class DamagedError(Exception):
    """An archive is cut or damaged."""


class Tally(io.RawIOBase):
    """Counts the bytes read from a file, and ends after `limit` of them."""

    def __init__(self, file: Any, limit: int | None) -> None:
        self.file, self.limit, self.count = file, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.limit is not None:
            buffer = memoryview(buffer)[: self.limit - self.count]
        count: int = self.file.readinto(buffer) if len(buffer) else 0
        self.count += count
        return count


class Unpacked:
    """Decompresses a piece at a time, so that a bomb takes no more memory than a plain file."""

    def __init__(self, stored: Tally, compression: str) -> None:
        self._pieces = (_gunzip if compression == "gzip" else _unzstd)(stored)
        self._left = memoryview(b"")

    def readinto(self, buffer: Bytes) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._left))
        buffer.data[:count] = self._left[:count]
        self._left = self._left[count:]
        return count


def _gunzip(stored: Tally) -> Iterator[bytes]:
    """Yields no empty piece. Unlike `gzip.open`, it holds the GIL only between large pieces."""
    member = None
    while packed := stored.read(_PIECE_BYTES):
        full = False
        while packed or full:
            if member is None:
                if not (packed := packed.lstrip(b"\0")):  # Padding may follow a member.
                    break
                member = zlib.decompressobj(_GZIP_FRAMING)
            try:
                piece = member.decompress(packed, 4 * _PIECE_BYTES)
            except zlib.error as error:
                raise DamagedError(str(error).rpartition(": ")[2]) from error
            packed, full = member.unconsumed_tail, len(piece) == 4 * _PIECE_BYTES
            if member.eof:
                packed, member, full = member.unused_data, None, False
            if piece:
                yield piece
    if member is not None:
        raise DamagedError("it ends too early")


def _unzstd(stored: Tally) -> Iterator[bytes]:
    import pyarrow as pa

    try:
        with pa.CompressedInputStream(stored, "zstd") as stream:
            yield from iter(lambda: stream.read(_PIECE_BYTES), b"")
    except OSError as error:
        if error.errno:
            raise
        raise DamagedError(str(error)) from error


class Rendered(NamedTuple):
    plain: Bytes
    gzipped: bytes | None = None
    no_file: bool = False
    """The file was one document, which is removed."""


def gzip_member(plain: Bytes | bytes) -> bytes:
    """It holds no time or name, so the same text gives the same bytes."""
    return zlib.compress(memoryview(plain), _GZIP_LEVEL, _GZIP_FRAMING)  # type: ignore[arg-type]


class Outbox(io.RawIOBase):
    """Collects what pyarrow writes, so that it never closes the sink or writes from a finaliser."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(self._pieces[-1])

    def send(self, sink: BinaryIO) -> None:
        pieces, self._pieces = self._pieces, []
        for piece in pieces:
            sink.write(piece)


class TextWriter:
    def __init__(self, sink: BinaryIO, compression: str | None) -> None:
        self._sink, self._compression = sink, compression
        self._wrote, self._wanted = False, True
        if compression == "zstd":
            import pyarrow as pa

            # One frame, since common readers stop after the first.
            self._outbox = Outbox()
            self._frame = pa.CompressedOutputStream(self._outbox, "zstd")

    def write(self, rendered: Rendered) -> None:
        self._wanted &= not rendered.no_file
        if not len(rendered.plain):
            return
        self._wrote = True
        if self._compression == "gzip":
            self._sink.write(rendered.gzipped or gzip_member(rendered.plain))
        elif self._compression == "zstd":
            self._frame.write(rendered.plain)
            self._outbox.send(self._sink)
        else:
            self._sink.write(rendered.plain.data)

    def finish(self) -> bool:
        if self._compression == "gzip" and not self._wrote:
            self._sink.write(gzip_member(b""))
        elif self._compression == "zstd":
            self._frame.close()
            self._outbox.send(self._sink)
        return self._wanted
