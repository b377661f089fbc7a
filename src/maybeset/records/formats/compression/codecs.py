"""gzip, zstd, xz and bzip2, for every command. A library is imported when a file needs it."""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from maybeset.records.texts import Bytes


class Codec(NamedTuple):
    suffixes: tuple[str, ...]
    magic: bytes
    """A regular expression for the first bytes of such a file."""
    levels: range


CODECS = {
    "gzip": Codec(("gz", "gzip"), rb"\x1f\x8b", range(1, 13)),
    "zstd": Codec(("zst", "zstd"), rb"\x28\xb5\x2f\xfd", range(1, 23)),
    "xz": Codec(("xz",), rb"\xfd7zXZ\0", range(10)),
    "bzip2": Codec(("bz2",), rb"BZh[1-9]1AY&SY", range(1, 10)),
}

_PIECE_BYTES = 1 << 20


def check_level(compression: str, level: int | None) -> None:
    levels = CODECS[compression].levels
    if level is not None and level not in levels:
        raise ValueError(
            f"--compression-level must be from {levels[0]} to {levels[-1]} for {compression}, "
            f"not {level}"
        )


class DamagedError(Exception):
    """An archive is cut or damaged."""


class CountingReader(io.RawIOBase):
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

    def read(self, size: int = -1) -> bytes:
        """Reads without the inherited method's extra copy, which would hold the GIL."""
        if size < 0 or self.limit is not None:
            return super().read(size)
        piece: bytes = self.file.read(size)
        self.count += len(piece)
        return piece


class Unpacked(io.RawIOBase):
    """Decompresses only as much as is asked for, so that a bomb takes no more memory than a plain
    file. Raises DamagedError unless `stored` is one or more whole members."""

    def __init__(self, stored: CountingReader, compression: str) -> None:
        self._stored = stored
        self._reader: Any
        self._faults: tuple[Any, ...] = (EOFError, OSError)
        if compression == "gzip":
            from zlib_ng import zlib_ng

            # What gzip_ng.open wraps. Alone, it inflates straight into the caller's buffer.
            self._reader = zlib_ng._GzipReader(cast(BinaryIO, stored), _PIECE_BYTES)
            self._faults += (zlib_ng.error,)
        elif compression == "zstd":
            from zstandard import ZstdError

            from maybeset.records.formats.compression import zstd

            self._reader = zstd.reader(stored.read)
            self._faults += (ZstdError,)
        elif compression == "xz":
            import lzma

            self._reader = _Members(stored, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ))
            self._faults += (lzma.LZMAError,)
        else:
            import bz2

            self._reader = _Members(stored, bz2.BZ2Decompressor)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._reader.readinto(buffer)
        except self._faults as error:
            if getattr(error, "errno", None):
                raise
            if "Dictionary mismatch" in str(error):
                raise OSError(
                    "it was compressed with a zstd dictionary; unpack it with zstd -d -D DICTIONARY"
                ) from error
            cause = "it ends too early" if isinstance(error, EOFError) else str(error)
            raise DamagedError(cause.rpartition(": ")[2]) from error
        if not self._stored.count:
            raise DamagedError("it is empty")
        return count


class _Members:
    """Reads one stream after another. `lzma.open` and `bz2.open` would take a damaged second
    stream for the file's end."""

    def __init__(self, stored: CountingReader, decompressor: Callable[[], Any]) -> None:
        self._pieces = _unpack(stored, decompressor)
        self._left: Bytes = np.empty(0, np.uint8)

    def readinto(self, buffer: Any) -> int:
        if not len(self._left):
            self._left = np.frombuffer(next(self._pieces, b""), np.uint8)
        count = min(len(buffer), len(self._left))
        np.frombuffer(buffer, np.uint8)[:count] = self._left[:count]  # NumPy lets go of the GIL.
        self._left = self._left[count:]
        return count


def _unpack(stored: CountingReader, decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Yields the decompressed bytes of all members, in pieces that are never empty."""
    member, packed = decompressor(), b""
    while True:
        if member.eof:
            packed = member.unused_data.lstrip(b"\0")  # Padding may follow a member.
            while not packed and (more := stored.read(_PIECE_BYTES // 4)):
                packed = more.lstrip(b"\0")
            if not packed:
                return
            member = decompressor()
        elif member.needs_input and not (packed := stored.read(_PIECE_BYTES // 4)):
            raise EOFError if stored.count else DamagedError("it is empty")
        piece, packed = member.decompress(packed, _PIECE_BYTES), b""
        if piece:
            yield piece


class Packing(NamedTuple):
    """How a text file is compressed when it is written. The same text gives the same bytes."""

    compression: str | None = None
    level: int | None = None

    def rendered(self, plain: Bytes, compress: bool) -> "Rendered":
        return Rendered(plain, self.member(plain) if compress and len(plain) else None)

    def member(self, plain: Bytes) -> bytes | bytearray | None:
        """Compresses the text as one member of the file, on any thread; None if it has no members.

        A zstd file has none: it is one frame, since common readers stop after the first.
        """
        if self.compression == "gzip":
            import deflate

            # Level 1 is faster, but 7% larger than what other tools write by default.
            return deflate.gzip_compress(plain.data, self.level or 2)
        if self.compression == "xz":
            import lzma

            # The dictionary of level 3 is as large as a block.
            return lzma.compress(plain.data, preset=3 if self.level is None else self.level)
        if self.compression == "bzip2":
            import bz2

            return bz2.compress(plain.data, self.level or 9)
        return None


class Rendered(NamedTuple):
    """A batch's output as text, for a `TextWriter`."""

    plain: Bytes
    packed: bytes | bytearray | None = None
    """`plain` as whole members of the compressed file, if that work is done already."""
    no_file: bool = False
    """The file was one document, which is removed."""
    verbatim: bool = False
    """`plain` is the stored bytes of a file that is copied, so it is not compressed again."""


class TextWriter:
    def __init__(self, sink: BinaryIO, packing: Packing) -> None:
        self._sink, self._packing = sink, packing
        self._wrote, self._wanted = False, True
        self._frame: Any = None

    def write(self, rendered: Rendered) -> None:
        self._wanted &= not rendered.no_file
        if len(rendered.plain):
            self._put(rendered)

    def _put(self, rendered: Rendered) -> None:
        self._wrote = True
        if rendered.verbatim or not self._packing.compression:
            self._sink.write(rendered.plain.data)
        elif self._packing.compression == "zstd":
            from maybeset.records.formats.compression.zstd import FrameWriter

            self._frame = self._frame or FrameWriter(self._sink, self._packing.level)
            self._frame.write(rendered.plain)
        else:
            self._sink.write(rendered.packed or self._packing.member(rendered.plain) or b"")

    def finish(self) -> bool:
        # An empty file would look like a truncated archive.
        if self._packing.compression and not self._wrote:
            self._put(Rendered(np.empty(0, np.uint8)))
        if self._frame:
            self._frame.finish()
            self._frame = None
        return self._wanted
