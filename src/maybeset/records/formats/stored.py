"""An input's stored bytes, whatever its format."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from maybeset._native import core
from maybeset.errors import InputError
from maybeset.records.contract import ReadOptions
from maybeset.records.formats.buffers import BLOCK_BYTES, borrow
from maybeset.records.formats.charset import codec_name


@dataclass
class StoredFile:
    """The part of `Source` that all formats share."""

    name: str
    location: str | None
    output_name: str
    size_bytes: int | None
    modified_ns: int | None
    options: ReadOptions
    compression: str | None = None
    remote: tuple[Any, str] | None = None
    """A pyarrow filesystem and a path in it. Unlike `location`, it holds the URL's secrets."""
    plain_lines: bool = False
    kind: str = "lines"

    @property
    def read_as(self) -> str:
        kind = "whole files" if self.options.whole_files else self.kind
        if kind in ("csv", "tsv") and not self.options.header:
            kind += " without a header"
        return f"{kind} in {codec_name(self.options.encoding)}"

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Unbuffered. A failure to open or read becomes an InputError."""
        try:
            if self.remote:
                filesystem, path = self.remote
                file = filesystem.open_input_file(path)
            else:
                stdin = self.location is None
                file = open(self.location or sys.stdin.fileno(), "rb", 0, closefd=not stdin)  # noqa: SIM115
            with file:
                yield file
        except OSError as error:
            raise InputError(f"{self.name}: {describe(error)}") from error

    def content_digest(self) -> str:
        if self.size_bytes is None:
            raise InputError(f"{self.name} is a pipe, which can be read only once")
        buffer = borrow(min(self.size_bytes + 1, BLOCK_BYTES))
        with self.open() as file:
            pieces = (buffer[:count] for count in iter(lambda: file.readinto(buffer), 0))
            return f"{core.checksum(pieces):016x}"

    def split(self, target_bytes: int) -> list[Any]:
        return [self]

    def join(self, parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
        for part in parts:
            shutil.copyfileobj(part, sink, BLOCK_BYTES)


def describe(error: Exception) -> str:
    """The cause alone, on one line."""
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else " ".join(str(error).split())
