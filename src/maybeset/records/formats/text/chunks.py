"""Cuts a text file into chunks of whole records."""

import codecs
import io
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from maybeset._native import records
from maybeset.errors import InputError
from maybeset.records.contract import MOST_BLOCK_LINES, MOST_RECORD_BYTES
from maybeset.records.formats.buffers import BLOCK_BYTES, borrow
from maybeset.records.formats.compression.codecs import CountingReader, DamagedError, Unpacked
from maybeset.records.formats.names import WARC, unread_opening
from maybeset.records.formats.stored import StoredFile
from maybeset.records.formats.text.charset import Charset
from maybeset.records.texts import Bytes, Indexes, Texts
from maybeset.storage import system

Cutter: TypeAlias = Callable[[Bytes, int, bool], int]
"""A function that returns where the last whole record ends in some lines.

It is given the lines, the offset at which they start, and whether more follow.
"""

HOLDS_NUL = "the record holds a NUL byte, so it is damaged or not text"

_PIPE_WAIT_SECONDS = 0.05
_HEAD_BYTES = 4096

_BOMS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}


@dataclass(frozen=True)
class Chunk:
    """Whole records of a text file, both as stored and as UTF-8."""

    stored: Bytes
    """The bytes as they are in the file, but decompressed."""
    text: Bytes
    """The same as UTF-8 with LF or CRLF. As a rule it is the same memory."""
    start: int
    """Where the records begin in `text`: past a BOM."""
    charset: Charset
    lines: int
    input_bytes: int
    scans: WeakValueDictionary[Any, Any] = field(
        default_factory=WeakValueDictionary, init=False, compare=False
    )
    """What the batches that are still in use have found in `text`, by what they looked for. A
    pipeline's steps share these."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out `scans`, which cannot be pickled."""
        own = self.stored, self.text, self.start, self.charset, self.lines, self.input_bytes
        return Chunk, own

    def stored_offsets(self, offsets: Indexes) -> Indexes:
        return self.charset.stored_offsets(self.stored, self.text, self.start, offsets)

    def lines_at(self, offsets: Indexes) -> list[int]:
        """Returns the line number, from 1, of each of the ascending offsets."""
        stops = offsets.tolist()
        spans = zip([0, *stops], stops, strict=False)
        counts = [records.newlines(self.text[start:stop]) for start, stop in spans]
        return (np.cumsum(counts, dtype=np.int64) + 1).tolist()  # type: ignore[no-any-return]

    @property
    def undecodable(self) -> str:
        return (
            f"the text is not valid {self.charset.codec}; "
            "name the file's encoding with --encoding, such as cp1252"
        )

    def undecodable_rows(self, rows: Texts) -> dict[int, str]:
        """Maps the index of each of `rows` that holds an invalid byte to the reason."""
        offsets = np.frombuffer(records.bad_bytes(self.text), np.int64)
        found = np.searchsorted(rows.starts, offsets, "right") - 1
        inside = offsets < np.r_[rows.ends, 0][found]
        reasons = (self.undecodable, HOLDS_NUL)
        is_nul = self.text[offsets[inside]] == 0
        return dict(
            zip(found[inside].tolist(), map(reasons.__getitem__, is_nul.tolist()), strict=True)
        )


@contextmanager
def open_unpacked(source: StoredFile) -> Iterator[io.BufferedReader]:
    """Opens the decompressed bytes, for a reader that finds records itself.

    It raises InputError.
    """
    with source.open() as file:
        stream: Any = CountingReader(file, None)
        try:
            unpacked = Unpacked(stream, source.compression) if source.compression else stream
            yield io.BufferedReader(unpacked, 1 << 20)
        except DamagedError as error:
            raise InputError(
                f"{source.name}: the {source.compression} data is cut or damaged ({error}); "
                "fetch the file again"
            ) from error


def read_chunks(
    source: StoredFile, span: tuple[int, int] | None = None, cutter: Cutter | None = None
) -> Iterator[Chunk]:
    """Yields the file's chunks. `span` limits them to a range of whole lines of a plain file."""
    with open_reader(source, span, cutter) as reader:
        yield from reader


@contextmanager
def open_reader(
    source: StoredFile, span: tuple[int, int] | None = None, cutter: Cutter | None = None
) -> Iterator["ChunkReader"]:
    with source.open() as file:
        if span:
            file.seek(span[0])
        yield ChunkReader(source, file, span, cutter)


class ChunkReader:
    """Reads a file once, as chunks or as `pieces`. Before that, `peek` may look at its start."""

    def __init__(
        self, source: StoredFile, file: Any, span: tuple[int, int] | None, cutter: Cutter | None
    ) -> None:
        self.source, self.cutter = source, cutter
        self.offset = span[0] if span else 0
        # Without a buffer, each small read would be a request.
        if source.remote and source.compression:
            file = io.BufferedReader(CountingReader(file, None), 2 * BLOCK_BYTES)
        self.counting_reader = CountingReader(file, span[1] - span[0] if span else None)
        self.stream = (
            Unpacked(self.counting_reader, source.compression)
            if source.compression
            else self.counting_reader
        )
        self.charset = Charset.of(source.options.encoding, b"")
        self.at_head = self.offset == 0
        self.lines = self.reported_bytes = self.shown_bytes = self.filled = 0
        size = None if source.compression else source.size_bytes
        # Compressed output is packed block by block, and its bytes must not depend on the memory.
        self.block_bytes = BLOCK_BYTES * (2 if size and source.options.large_blocks else 1)
        self.buffer = borrow(self.block_bytes if size is None else min(self.block_bytes, size + 1))
        self.peeked: bool | None = None
        """Whether more follows what `peek` read, until that is given out."""
        self.pipe_fd: int | None = None
        if source.size_bytes is None and not source.compression and not file.seekable():
            self.pipe_fd = file.fileno()
            system.widen_pipe(file.fileno())

    def peek(self, most_bytes: int) -> tuple[Bytes, bool]:
        """Returns the file's start, and whether more follows.

        Each call gives more, to `most_bytes`.
        """
        if self.peeked is None or (self.peeked and self.filled <= self.shown_bytes):
            if self.filled == len(self.buffer):
                self.move(self.buffer, 2 * self.filled)
            self.peeked = self.fill()
            self.examine(self.buffer[: self.filled], self.peeked, 0)
        self.shown_bytes = min(self.filled, most_bytes)
        return self.buffer[: self.shown_bytes], self.peeked or self.shown_bytes < self.filled

    def pieces(self) -> Iterator[Bytes]:
        """Yields the decompressed bytes in pieces that may end anywhere."""
        more = True
        while more:
            more = self.advance()
            if self.filled:
                self.lines += records.newlines(self.buffer[: self.filled])
                yield self.buffer[: self.filled]
                self.move(self.buffer[:0], self.block_bytes)

    def advance(self) -> bool:
        more, self.peeked = self.fill() if self.peeked is None else self.peeked, None
        return more

    def __iter__(self) -> Iterator[Chunk]:
        more, searched = True, 0
        while more:
            more = self.advance()
            stored = self.buffer[: self.filled]
            if not more and self.filled < len(self.buffer) // 8:
                # Without a copy, each small compressed file would hold a whole buffer.
                stored = stored.copy()
            if self.at_head:
                self.examine(stored, more, searched if searched >= BLOCK_BYTES else 0)
            end = self.charset.last_line_end(stored, searched) if more else self.filled
            if used := (yield from self.chunks(stored[:end], more)):
                if more:
                    self.move(stored[used:], max(self.block_bytes, 2 * (self.filled - used)))
            elif self.filled > MOST_RECORD_BYTES:
                raise self.error(
                    f"a record is longer than the limit of {MOST_RECORD_BYTES >> 20} MiB; "
                    "check the format, the line endings and any open quote"
                )
            elif self.filled == len(self.buffer):
                self.move(stored, 4 * self.filled + BLOCK_BYTES)
            searched = self.filled

    def chunks(self, stored: Bytes, more: bool) -> Generator[Chunk, None, int]:
        """Yields the chunks in some whole lines, and returns how many bytes they used."""
        used, most = 0, MOST_BLOCK_LINES
        while len(rest := stored[used:]):
            # As a rule all lines make one chunk, and are then counted just once.
            count = records.newlines(rest) if self.charset.is_native and not used else most
            end = len(rest) if count < most else self.charset.end_of_lines(rest, most)
            newlines = count if count < most else None
            if end and (chunk := self.cut(rest[:end], more or end < len(rest), newlines)):
                used, most = used + len(chunk.stored), MOST_BLOCK_LINES
                self.at_head, self.lines = False, self.lines + chunk.lines
                yield chunk
                if end < len(rest):
                    continue
            if end == len(rest):
                break
            most *= 2
        return used

    def move(self, kept: Bytes, size_bytes: int) -> None:
        self.buffer, self.filled = borrow(min(size_bytes, MOST_RECORD_BYTES + 1)), len(kept)
        self.buffer[: self.filled] = kept

    def fill(self) -> bool:
        """Reads up to a block more, or what a pipe gives in a moment. False at the end."""
        limit = min(len(self.buffer), self.filled + self.block_bytes)
        deadline = None
        while self.filled < limit:
            if self.pipe_fd is not None and deadline:
                wait = deadline - time.monotonic()
                if wait <= 0 or not system.wait_for_input(self.pipe_fd, wait):
                    break
            elif self.pipe_fd is not None:
                system.wait_for_input(self.pipe_fd)
                deadline = time.monotonic() + _PIPE_WAIT_SECONDS
            try:
                count = self.stream.readinto(self.buffer[self.filled : limit])
            except DamagedError as error:
                self.lines += len(self.charset.line_ends(self.buffer[: self.filled]))
                raise self.error(
                    f"the {self.source.compression} data is cut or damaged here or further on "
                    f"({error}); fetch the file again"
                ) from error
            if not count:
                # This is checked before half of a record could be yielded.
                if not self.source.remote:
                    self.source.require_unchanged()
                return False
            self.filled += count
        return True

    def examine(self, stored: Bytes, more: bool, searched: int) -> None:
        """Decides the charset and line ending, and refuses a file that is not text in that charset.

        The first `searched` bytes are known to hold no line ending.
        """
        name, head = self.source.name, stored[:_HEAD_BYTES].tobytes()
        self.charset = charset = Charset.of(self.source.options.encoding, head)
        if self.source.options.whole_files:
            return
        reason = unread_opening(head)
        if reason and not (reason == WARC and self.source.kind == "wet"):
            raise InputError(f"{name} {reason}")
        marked = next((codec for codec, boms in _BOMS.items() if head.startswith(boms)), None)
        if marked and not charset.codec.startswith(marked):
            raise InputError(f"{name} opens with a {marked} mark; pass --encoding {marked}")
        text = head.decode(charset.codec, "replace")
        # One NUL, or some further on amid valid text, make only their own records bad.
        garbled = text.count("\ufffd") > len(text) // 16
        opening = text if garbled or "\n" not in text else text[: text.index("\n") + 2]
        if opening.count("\0") > 1:
            raise InputError(
                f"{name} holds NUL bytes, so it is not {charset.codec} text; "
                "if it is UTF-16, pass --encoding utf-16"
            )
        with_cr = replace(charset, newline="\r")
        if self.cutter:  # A table's header tells, since its cells may hold LF anyway.
            ends_in_cr = bool(re.match(r"[^\r\n]*\r+[^\r\n]", text))
        else:
            settled = not more or len(stored) >= BLOCK_BYTES
            no_lf = settled and not charset.last_line_end(stored, searched)
            ends_in_cr = no_lf and with_cr.last_line_end(stored, searched) > 0
        if ends_in_cr:
            self.charset = with_cr

    def cut(self, stored: Bytes, more: bool, newlines: int | None) -> Chunk | None:
        """Makes a chunk of the whole records in `stored`, if any.

        `newlines` is its count, if known.
        """
        text = self.charset.decode(stored)
        start = 3 if self.at_head and text[:3].tobytes() == codecs.BOM_UTF8 else 0
        end = self.cutter(text, start, more) if self.cutter else len(text)
        if more and end <= start:
            return None
        if end < len(text):
            stored_end = end
            if not self.charset.is_native:
                stored_end = self.charset.stored_offsets(stored, text, start, np.array([end]))[0]
            stored, text, newlines = stored[:stored_end], text[:end], None
        newlines = records.newlines(text) if newlines is None else newlines
        lines = newlines + int(len(text) > start and text[-1] != ord("\n"))
        input_bytes, self.reported_bytes = (
            self.counting_reader.count - self.reported_bytes,
            self.counting_reader.count,
        )
        return Chunk(stored, text, start, self.charset, lines, input_bytes)

    def error(self, reason: str) -> InputError:
        after = f" after byte {self.offset}" if self.offset else ""
        return InputError(f"{self.source.name}, line {self.lines + 1}{after}: {reason}")
