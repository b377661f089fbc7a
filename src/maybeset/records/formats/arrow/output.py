"""What the Parquet and Arrow writers share."""

import io
from typing import Any, BinaryIO

import pyarrow as pa

# pyarrow's own default, 1, makes text a sixth larger than other writers do.
_ZSTD_LEVEL = 3


def level_for(codec: str, chosen: int | None) -> int | None:
    """Returns the nearest compression level that the codec has, or None for its default."""
    if codec not in ("zstd", "gzip", "brotli", "lz4"):
        return None
    if chosen is None:
        return _ZSTD_LEVEL if codec == "zstd" else None
    lowest, highest = (
        pa.Codec.minimum_compression_level(codec),
        pa.Codec.maximum_compression_level(codec),
    )
    return int(min(max(chosen, lowest), highest))


class ArrowSink:
    """Collects what pyarrow writes to `stream`, so that it never closes the real sink, or writes
    to it from a finaliser. Small writes are gathered without the GIL."""

    def __init__(self) -> None:
        self._pieces = _Pieces()
        self.stream = pa.BufferedOutputStream(pa.PythonFile(self._pieces, "w"), 1 << 20)

    def take(self) -> list[bytes]:
        if not self.stream.closed:
            self.stream.flush()
        taken, self._pieces.written = self._pieces.written, []
        return taken

    def send(self, sink: BinaryIO) -> None:
        for piece in self.take():
            sink.write(piece)


class _Pieces(io.RawIOBase):
    def __init__(self) -> None:
        self.written: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self.written.append(bytes(piece))
        return len(self.written[-1])
