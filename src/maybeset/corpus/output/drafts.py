"""Where kept records go: drafts that become the files of a folder, or standard output."""

import codecs
import io
import json
import os
import queue
import shutil
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from maybeset.corpus.output.folders import HIDDEN, Folder
from maybeset.errors import MaybesetError
from maybeset.records.contract import Source, Writer
from maybeset.storage.append import write_all

_CLAIMS = "outputs.json"
# A disk serves many waiting files with one flush.
_SYNCS_AT_ONCE = 16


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

    def __init__(self) -> None:
        super().__init__(1, "standard output")
        self._ends_line = self._at_file_start = True
        self._outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def interrupt(self) -> None:
        self._outcomes.put(InterruptedError())

    def _send(self, data: memoryview | bytes) -> None:
        def attempt() -> None:
            try:
                _Sink.write(self, data)
                self._outcomes.put(None)
            except Exception as error:
                self._outcomes.put(error)

        # A daemon, since nothing can interrupt its write to a pipe that nobody reads.
        threading.Thread(target=attempt, name="maybeset output", daemon=True).start()
        if error := self._outcomes.get():
            raise error

    def next_file(self) -> None:
        self._at_file_start = True

    def write(self, data: Any) -> int:
        given = rest = memoryview(data).cast("B")
        if self._at_file_start and self._written and bytes(rest[:3]) == codecs.BOM_UTF8:
            rest = rest[3:]
        if rest:
            if self._at_file_start and not self._ends_line:
                self._send(b"\n")
            self._send(rest)
            self._at_file_start, self._ends_line = False, rest[-1] == ord("\n")
        return len(given)


class StandardOutput:
    compresses = False

    def __init__(self) -> None:
        sys.stdout.flush()
        self._stream = _Stream()

    def interrupt(self) -> None:
        """Makes the present write fail at once, or else the next."""
        self._stream.interrupt()

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        self._stream.next_file()
        writer = source.writer(cast(BinaryIO, self._stream), compress=self.compresses)
        yield writer
        writer.finish()

    def sync(self) -> None:
        if stat.S_ISREG(os.fstat(1).st_mode):
            os.fsync(1)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(fd)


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
        self.origins: dict[str, list[Any]] = {}
        """For a name, the entry in a state's ledger that its file was written for."""
        self.new_origins: dict[str, list[Any]] = {}
        """The same for the drafts."""
        if folder.stamp(f"{HIDDEN}/{_CLAIMS}"):
            with suppress(ValueError, LookupError, TypeError):
                stored = json.loads(folder.read(f"{HIDDEN}/{_CLAIMS}"))
                self._claims, self.origins = dict(stored["stamps"]), dict(stored["origins"])

    def start_over(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        (self.work / f"{os.urandom(8).hex()}.id").touch()

    def work_id(self) -> list[str]:
        """It changes whenever a run starts over, so a state's notes cannot fit another's drafts."""
        return [path.stem for path in self.work.glob("*.id")]

    def refuse_strangers(self, names: Iterable[str]) -> None:
        for name in names:
            stamp = self.folder.stamp(name)
            if stamp is not None and stamp not in self._claims.get(name, []):
                raise MaybesetError(
                    f"{self.folder.location}/{name} exists, and is not as an earlier run left it; "
                    "move it away or choose another output folder"
                )

    def leftovers(self, dry_run: bool) -> list[str]:
        """Outputs of earlier runs that this one does not replace."""
        others = sorted(self._claims.keys() - (() if dry_run else self._numbers.keys()))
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

    def draft_stamp(self, name: str) -> list[int] | None:
        with suppress(FileNotFoundError):
            return self.folder.stamp_once_moved(self.draft(name))
        return None

    def stamp(self, name: str) -> list[int] | None:
        """Of a finished file, whether it is published yet or not."""
        return self.draft_stamp(name) or self.folder.stamp(name)

    def sync(self) -> None:
        if len(self._unsynced) > 2:
            with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
                list(pool.map(_sync, self._unsynced))
        else:
            list(map(_sync, self._unsynced))
        _sync(self.work)
        self._unsynced.clear()

    def publish(self) -> None:
        """The folder has no report from here until a new one is published: it is incomplete."""
        self.sync()
        self.refuse_strangers(self.unpublished)
        moves = []
        for name in self.unpublished:
            if stamp := self.draft_stamp(name):
                moves.append((self.draft(name), name))
                self._claims[name] = list(filter(None, [stamp, self.folder.stamp(name)]))
            self.origins[name] = self.new_origins.get(name, [])
        notes = {"stamps": self._claims, "origins": self.origins}
        self.draft_hidden(_CLAIMS, json.dumps(notes).encode())
        self.folder.delete(f"{HIDDEN}/report.json")
        self.publish_hidden(_CLAIMS)
        for name in set(self.unpublished) - {name for _, name in moves}:
            self.folder.delete(name)
        self.folder.move_in(moves)
        self.unpublished.clear()

    def draft_hidden(self, name: str, content: bytes) -> None:
        with open(self.work / name, "wb", buffering=0) as file:
            write_all(file.fileno(), content, f"{self.folder.location}/{HIDDEN}/{name}")
        _sync(self.work / name)

    def publish_hidden(self, *names: str) -> None:
        """Moves durable files from `work` to the evidence folder."""
        self.folder.move_in((self.work / name, f"{HIDDEN}/{name}") for name in names)
