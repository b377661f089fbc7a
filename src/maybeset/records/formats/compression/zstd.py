"""Reads and writes zstd with next to no work under the GIL."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import zstandard

from maybeset.records.texts import Bytes

_PIECE_BYTES = 1 << 20
_MOST_WINDOW_BYTES = 1 << 31  # zstd --long=31
# RFC 8878, section 3.1. Every frame is at least as long as the header of a skippable one.
_SKIPPABLE_MAGIC, _SKIPPABLE_HEADER_BYTES = 0x184D2A5, 8
_BLOCK_HEADER_BYTES, _RLE_BLOCK = 3, 1
_CHECKSUM_BYTES, _HAS_CHECKSUM = 4, 0b100

# Idle compressors, by level. Their tables take longer to set up than a small file takes to
# compress.
_idle = defaultdict[int | None, deque[zstandard.ZstdCompressor]](lambda: deque(maxlen=4))


def reader(read: Callable[[int], bytes]) -> Any:
    """Returns a reader that raises EOFError or ZstdError unless frames are whole."""
    pieces = _whole_frames(read)
    source = cast(BinaryIO, SimpleNamespace(read=lambda _: next(pieces, b"")))
    decoder = zstandard.ZstdDecompressor(max_window_size=_MOST_WINDOW_BYTES)
    return decoder.stream_reader(source, read_across_frames=True, closefd=False)


def _whole_frames(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yields the compressed bytes without any padding after a frame, in pieces that are not empty.

    It follows the headers and raises at a truncated frame, which the library would take for a whole
    one.
    """
    data, at = b"", 0  # `at` is where the next header starts, perhaps beyond `data`.
    has_begun, is_in_frame, trailer_bytes = False, False, 0
    while more := read(_PIECE_BYTES):
        data += more
        while at < len(data):
            if is_in_frame:
                if at + _BLOCK_HEADER_BYTES > len(data):
                    break
                header = data[at] | data[at + 1] << 8 | data[at + 2] << 16
                at += _BLOCK_HEADER_BYTES + (1 if header >> 1 & 3 == _RLE_BLOCK else header >> 3)
                if header & 1:  # The last block.
                    at, is_in_frame = at + trailer_bytes, False
            elif has_begun and not data[at]:
                data = data[:at] + data[at:].lstrip(b"\0")
            elif len(head := data[at : at + _SKIPPABLE_HEADER_BYTES]) < _SKIPPABLE_HEADER_BYTES:
                break
            elif int.from_bytes(head[:4], "little") >> 4 == _SKIPPABLE_MAGIC:
                at, has_begun = at + len(head) + int.from_bytes(head[4:], "little"), True
            elif head.startswith(zstandard.FRAME_HEADER):
                at, has_begun, is_in_frame = at + zstandard.frame_header_size(head), True, True
                trailer_bytes = _CHECKSUM_BYTES if head[4] & _HAS_CHECKSUM else 0
            else:
                raise zstandard.ZstdError("Unknown frame descriptor")
        if passed := data[:at]:
            yield passed
        data, at = data[len(passed) :], at - len(passed)
    if data or at or is_in_frame:
        raise EOFError


def _compressor(level: int | None) -> zstandard.ZstdCompressor:
    if level is not None:
        return zstandard.ZstdCompressor(level, write_checksum=True)
    # Within 3% of level 3's size on prose and code, in 0.8 of its time. Every decoder takes a
    # window of 8 MiB.
    settings = zstandard.ZstdCompressionParameters(
        compression_level=1,
        window_log=23,
        hash_log=16,
        min_match=6,
        enable_ldm=True,
        ldm_hash_rate_log=8,
        write_checksum=True,
    )
    return zstandard.ZstdCompressor(compression_params=settings)


class FrameWriter:
    """Writes one frame with a checksum."""

    def __init__(self, sink: BinaryIO, level: int | None) -> None:
        self._sink, self._idle = sink, _idle[level]
        try:
            self._compressor = self._idle.pop()
        except IndexError:
            self._compressor = _compressor(level)
        # Unlike the library's other writers, this one does not copy what it has packed.
        self._chunker: Any = self._compressor.chunker(chunk_size=_PIECE_BYTES)

    def write(self, plain: Bytes) -> None:
        for packed in self._chunker.compress(plain.data):
            self._sink.write(packed)

    def finish(self) -> None:
        for packed in self._chunker.finish():
            self._sink.write(packed)
        self._idle.append(self._compressor)
