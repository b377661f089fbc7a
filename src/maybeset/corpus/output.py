"""Where kept records go: drafts that become the files of a folder, or standard output."""

import codecs
import io
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast

from maybeset.corpus.folders import HIDDEN, Folder
from maybeset.corpus.records import Source, Writer
from maybeset.errors import MaybesetError
from maybeset.storage.append import write_all

_CLAIMS = f"{HIDDEN}/outputs.json"


class _Sink(io.RawIOBase):
    """Unbuffered, and with errors that name the file."""

    def __init__(self, fd: int, name: str) -> None:
        self._fd, self._name, self._written = fd, name, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        size_bytes = write_all(self._fd, data, self._name)
        self._written += size_bytes
        return size_bytes


class Draft(_Sink):
    _flushed = 0

    def write(self, data: Any) -> int:
        size_bytes = super().write(data)
        if self._written - self._flushed >= 1 << 20:
            self.start_flush()
        return size_bytes

    def start_flush(self) -> None:
        """Sets the disk to work now, so that the final fsync has little to wait for."""
        os.posix_fadvise(self._fd, self._flushed, 0, os.POSIX_FADV_DONTNEED)
        self._flushed = self._written


class _Stream(_Sink):
    """Joins several inputs' lines into one stream."""

    _ends_line = _at_file_start = True

    def next_file(self) -> None:
        self._at_file_start = True

    def write(self, data: Any) -> int:
        given = rest = memoryview(data).cast("B")
        if self._at_file_start and self._written and bytes(rest[:3]) == codecs.BOM_UTF8:
            rest = rest[3:]
        if rest:
            if self._at_file_start and not self._ends_line:
                super().write(b"\n")
            super().write(rest)
            self._at_file_start, self._ends_line = False, rest[-1] == ord("\n")
        return len(given)


class StandardOutput:
    compresses = False

    def __init__(self) -> None:
        sys.stdout.flush()
        self._stream = _Stream(1, "standard output")

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        self._stream.next_file()
        writer = source.writer(cast(BinaryIO, self._stream), compress=self.compresses)
        yield writer
        writer.finish()

    def sync(self) -> None:
        if stat.S_ISREG(os.fstat(1).st_mode):
            os.fsync(1)


class OutputFolder:
    """Files are written as drafts in `work`, and get their names only in `publish`."""

    compresses = True

    def __init__(self, folder: Folder, sources: Sequence[Source], work: Path) -> None:
        self.folder, self.work = folder, work
        self._numbers = {source.output_name: number for number, source in enumerate(sources)}
        self._unsynced: list[Path] = []
        self.unpublished: list[str] = []
        """The names of finished files. One without a draft was removed whole."""
        self._claims: dict[str, list[list[int]]] = {}
        """For each name, the stamps of files that a run of ours has put there."""
        if folder.stamp(_CLAIMS):
            with suppress(ValueError):
                self._claims = json.loads(folder.read(_CLAIMS))

    def refuse_strangers(self, names: Iterable[str]) -> None:
        for name in names:
            stamp = self.folder.stamp(name)
            if stamp is not None and stamp not in self._claims.get(name, []):
                raise MaybesetError(
                    f"{self.folder.location}/{name} exists, and is not as an earlier run left it; "
                    "move it away or choose another output folder"
                )

    def leftovers(self) -> list[str]:
        """Outputs of earlier runs that this one does not replace."""
        others = sorted(self._claims.keys() - self._numbers.keys())
        return [name for name in others if self.folder.stamp(name)]

    def draft(self, name: str) -> Path:
        return self.work / f"{self._numbers[name]}.part"

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        path, wanted = self.draft(source.output_name), False
        with open(path, "wb", buffering=0) as file:
            try:
                sink = Draft(file.fileno(), f"{self.folder.location}/{source.output_name}")
                writer = source.writer(cast(BinaryIO, sink))
                yield writer
                wanted = writer.finish()
                sink.start_flush()
            finally:
                if not wanted:
                    path.unlink()
        self.finished(source.output_name)

    def finished(self, name: str) -> None:
        self.unpublished.append(name)
        if self.draft(name).exists():
            self._unsynced.append(self.draft(name))

    def stamp(self, name: str) -> list[int] | None:
        """Of a finished file, whether it is published yet or not."""
        draft = self.draft(name)
        return self.folder.stamp_once_moved(draft) if draft.exists() else self.folder.stamp(name)

    def sync(self) -> None:
        for path in [*self._unsynced, self.work]:
            fd = os.open(path, os.O_RDONLY)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)
        self._unsynced.clear()

    def publish(self) -> None:
        """The folder has no report from here until `publish_evidence`: it is incomplete."""
        self.sync()
        self.refuse_strangers(self.unpublished)
        self.folder.delete(f"{HIDDEN}/report.json")
        moves = [(self.draft(name), name) for name in self.unpublished if self.draft(name).exists()]
        for draft, name in moves:
            before = self.folder.stamp(name)
            self._claims[name] = [
                self.folder.stamp_once_moved(draft),
                *([before] if before else []),
            ]
        self.publish_hidden(PurePosixPath(_CLAIMS).name, json.dumps(self._claims).encode())
        self.folder.move_in(moves)
        for name in set(self.unpublished) - {name for _, name in moves}:
            self.folder.delete(name)
        self.unpublished.clear()

    def publish_hidden(self, name: str, content: bytes | None = None) -> None:
        """Moves a durable file from `work`, or `content`, to the evidence folder."""
        if content is not None:
            with open(self.work / name, "wb", buffering=0) as file:
                write_all(file.fileno(), content, f"{self.folder.location}/{HIDDEN}/{name}")
                os.fsync(file.fileno())
        self.folder.move_in([(self.work / name, f"{HIDDEN}/{name}")])
