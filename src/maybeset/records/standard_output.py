"""Prints the records of one or more inputs, in their own format."""

import codecs
import io
import os
import queue
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from maybeset.errors import printable
from maybeset.records.contract import Source, Writer
from maybeset.records.formats.json.source import is_json_document
from maybeset.records.formats.text.charset import codec_name
from maybeset.records.formats.text.source import LineSource
from maybeset.records.streams import InputStream, OutputStream
from maybeset.storage import system


def refuse_as_output(sources: Iterable[Source], output: str | int) -> None:
    """Raises ValueError if that path or file descriptor is one of the inputs."""
    for source in sources:
        with suppress(OSError):  # The input may be a URL, and the output may be new.
            read = os.stat(source.location or InputStream().fileno())
            if stat.S_ISREG(read.st_mode) and os.path.samestat(read, os.stat(output)):
                name = printable(source.name)
                raise ValueError(f"the output would go to one of the inputs: {name}")


def require_printable(sources: Sequence[Source], advice: str) -> None:
    """Raises ValueError, ending in `advice`, if the inputs would not make one valid file."""
    if len(sources) > 1 and not all(map(_is_lines, sources)):
        raise ValueError(
            f"only UTF-8 lines and JSON Lines of several inputs can be printed together; {advice}"
        )
    refuse_as_output(sources, 1)


def _is_lines(source: Source) -> bool:
    if not isinstance(source, LineSource) or is_json_document(source):
        return False
    return codec_name(source.options.encoding) == "utf-8"


class _JoinedFiles(io.RawIOBase):
    """Writes several files to standard output, each from a new line, and a BOM only first."""

    def __init__(self) -> None:
        self._stream, self._written, self._last_byte = OutputStream(), 0, b"\n"
        self._at_file_start = self._keeps_mark = True
        self._outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def next_file(self, *, keep_mark: bool) -> None:
        self._at_file_start, self._keeps_mark = True, keep_mark and not self._written

    def write(self, data: Any) -> int:
        given = rest = memoryview(data).cast("B")
        if self._at_file_start and not self._keeps_mark and bytes(rest[:3]) == codecs.BOM_UTF8:
            rest = rest[3:]
        if rest:
            if self._at_file_start:
                self.end_line(b"\n")
            self._send(rest)
            self._at_file_start = False
        return len(given)

    def end_line(self, endings: bytes) -> None:
        if self._last_byte not in endings:
            self._send(b"\n")

    def interrupt(self) -> None:
        self._outcomes.put(InterruptedError())

    def _send(self, data: memoryview | bytes) -> None:
        def attempt() -> None:
            try:
                self._stream.write(data)
                self._outcomes.put(None)
            except Exception as error:
                self._outcomes.put(error)

        if threading.current_thread() is threading.main_thread():
            self._stream.write(data)
        else:
            # A daemon, since no signal interrupts its write to a pipe that nobody reads.
            threading.Thread(target=attempt, name="maybeset output", daemon=True).start()
            if error := self._outcomes.get():
                raise error
        self._written, self._last_byte = self._written + len(data), bytes(data[-1:])


class StandardOutput:
    def __init__(self, *, as_grep: bool = False) -> None:
        """With `as_grep`, no byte order mark is printed, and the last line gets an ending."""
        self._files, self._as_grep = _JoinedFiles(), as_grep
        sys.stdout.flush()

    def interrupt(self) -> None:
        """Makes another thread's present write fail at once, or else its next."""
        self._files.interrupt()

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        whole_lines = self._as_grep and _is_lines(source)
        self._files.next_file(keep_mark=not whole_lines)
        writer = source.writer(cast(BinaryIO, self._files), compress=False)
        yield writer
        writer.finish()
        if whole_lines:
            self._files.end_line(b"\r\n")

    def sync(self) -> None:
        """Returns once all is delivered: a file is durable, and a pipe's reader has taken all."""
        if stat.S_ISREG(mode := os.fstat(1).st_mode):
            system.sync(1)
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            system.wait_until_read(1)
