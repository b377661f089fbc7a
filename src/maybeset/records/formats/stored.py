"""An input's stored bytes, whatever its format."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from maybeset._native import core
from maybeset.errors import InputError
from maybeset.records.contract import ReadOptions
from maybeset.records.formats.buffers import BLOCK_BYTES, borrow
from maybeset.records.formats.text.charset import codec_name
from maybeset.records.streams import InputStream
from maybeset.storage.permissions import ANYONE, Access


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
    access: Access = ANYONE
    listed_bytes: int | None = None
    """The whole file's size when it was listed, which its parts keep too."""

    def __post_init__(self) -> None:
        if self.listed_bytes is None:
            self.listed_bytes = self.size_bytes

    def with_options(self, options: ReadOptions) -> Self:
        return self if options == self.options else replace(self, options=options)

    @property
    def can_be_copied(self) -> bool:
        return self.size_bytes is not None

    @property
    def is_packed(self) -> bool:
        return bool(self.compression) or self.kind == "parquet"

    @property
    def is_written_serially(self) -> bool:
        return self.compression == "zstd" or self.kind in ("parquet", "arrow")

    @property
    def read_as(self) -> str:
        kind = "whole files" if self.options.whole_files else self.kind
        if kind in ("csv", "tsv") and not self.options.header:
            kind += " without a header"
        if self.kind in ("csv", "tsv") and self.options.quoting != "auto":
            kind += f" with quoting {self.options.quoting}"
        return f"{kind} in {codec_name(self.options.encoding)}"

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Opens the file, unbuffered, for a `with` block.

        It raises InputError if the file cannot be read or, at the end of the block, is no longer as
        it was listed.
        """
        try:
            if self.remote:
                filesystem, path = self.remote
                file = filesystem.open_input_file(path)
            else:
                self.require_unchanged()
                file = open(self.location, "rb", 0) if self.location else InputStream()  # noqa: SIM115
            listed = self.location is not None
            with file, nullcontext() if listed else unchanged(self.name, file.fileno()):
                try:
                    yield file
                except Exception:
                    self.require_unchanged()  # If it has changed, that is the cause.
                    raise
                self.require_unchanged()
        except OSError as error:
            raise InputError(f"{self.name}: {describe(error)}") from error

    def require_unchanged(self) -> None:
        """Raises InputError if the file's size or time is not what it was listed with."""
        if self.remote:
            filesystem, path = self.remote
            now = filesystem.get_file_info(path)
            # A store may give whole seconds for one object, and milliseconds in a listing.
            drift_ns = abs((now.mtime_ns or 0) - (self.modified_ns or 0))
            same = now.size == self.listed_bytes and drift_ns < 10**9
        elif self.location and self.listed_bytes is not None:
            same = _stamp(os.stat(self.location)) == (self.listed_bytes, self.modified_ns)
        else:
            return
        if not same:
            raise _changed(self.name)

    def require_writable(self) -> None:
        pass

    def content_digest(self) -> str:
        if self.size_bytes is None:
            raise InputError(f"{self.name} is a pipe, which can be read only once")
        return digest_of(self._pieces(min(self.size_bytes + 1, BLOCK_BYTES)))

    def copy_to(self, sink: BinaryIO) -> None:
        most_bytes = (
            BLOCK_BYTES if self.size_bytes is None else min(self.size_bytes + 1, BLOCK_BYTES)
        )
        for piece in self._pieces(most_bytes):
            sink.write(piece.data)

    def spooled(self, path: Path) -> Self:
        with open(path, "wb") as copy:
            self.copy_to(copy)
        size_bytes, modified_ns = (status := path.stat()).st_size, status.st_mtime_ns
        return replace(
            self,
            location=str(path),
            size_bytes=size_bytes,
            listed_bytes=size_bytes,
            modified_ns=modified_ns,
        )

    def _pieces(self, most_bytes: int) -> Iterator[Any]:
        """Yields all of the file's bytes. Each piece is valid only until the next."""
        buffer = borrow(most_bytes)
        with self.open() as file:
            yield from (buffer[:count] for count in iter(lambda: file.readinto(buffer), 0))

    def split(self, target_bytes: int) -> list[Any]:
        return [self]

    def join(self, parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
        for part in parts:
            shutil.copyfileobj(part, sink, BLOCK_BYTES)


@contextmanager
def unchanged(name: str, fd: int) -> Iterator[None]:
    """Raises InputError, in place of any other error, if the open file changes during the block."""
    before = _stamp(os.fstat(fd))
    try:
        yield
    except Exception as error:
        if _stamp(os.fstat(fd)) != before:
            raise _changed(name) from error
        raise
    if _stamp(os.fstat(fd)) != before:
        raise _changed(name)


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} was cut or changed while it was read; run again when nothing writes to it"
    )


def digest_of(pieces: Iterable[Any]) -> str:
    return f"{core.checksum(pieces):016x}"


def _stamp(status: os.stat_result) -> tuple[int, int] | None:
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def describe(error: Exception) -> str:
    """Returns an error's cause on one line, without its number or file name."""
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else " ".join(str(error).split())
