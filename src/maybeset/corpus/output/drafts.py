"""Where workers write the output's files, until the driver gives them their names."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, cast

from maybeset.errors import MaybesetError
from maybeset.records.contract import Source, Writer
from maybeset.storage import system
from maybeset.storage.append import write_all


class Draft(NamedTuple):
    """A closed file that is to become part of the output. It need not be durable yet."""

    path: str
    stamp: list[int]
    """Its size and, unless it is remote, its time."""
    is_remote: bool = False


def draft_name(position: int, span: int | None = None) -> str:
    """Returns the name of the draft for the input at that position, or for one of its spans."""
    return f"{position}.part" if span is None else f"{position}-{span}.part"


class _Sink(io.RawIOBase):
    """Writes to an open file without a buffer. Its errors name the output, and not the draft."""

    def __init__(self, fd: int, name: str) -> None:
        self._fd, self._name, self._written, self._flushed = fd, name, 0, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        size_bytes = write_all(self._fd, data, self._name)
        self._written += size_bytes
        self.start_flush(1 << 20)
        return size_bytes

    def start_flush(self, least_bytes: int = 1 << 16) -> None:
        """Sets the disk to work now, so that the final sync has little to wait for."""
        if self._written - self._flushed >= least_bytes:
            system.start_writeback(self._fd, self._flushed)
            self._flushed = self._written


class Drafts(NamedTuple):
    """A folder of drafts. It can be pickled, and many threads may write there at once."""

    folder: str
    output: str
    """The output folder, as messages name it."""
    system: Any = None
    """The pyarrow filesystem that has `folder`, or None if that is mounted."""

    def require_remote(self) -> None:
        """For a cluster that has a node which does not see the driver's folders."""
        if not self.system:
            raise MaybesetError(
                f"a node of the cluster does not see {self.folder}; put {self.output} and its "
                "--evidence on storage that all nodes share, such as NFS or s3://"
            )

    @contextmanager
    def writing(self, source: Source, name: str, take: Callable[[Draft], None]) -> Iterator[Writer]:
        """`take` is given the draft at the end, unless there is to be no such file."""
        with self._create(source, name) as sink:
            yield (writer := source.writer(sink))
            is_wanted = writer.finish()
        if is_wanted:
            take(self._closed(source, name))
        else:
            self.delete(f"{self.folder}/{name}")

    def copy(self, source: Source, name: str) -> Draft:
        """Makes a draft of the input's stored bytes."""
        with self._create(source, name) as sink:
            source.copy_to(sink)
        return self._closed(source, name)

    def join(self, source: Source, name: str, spans: Sequence[Draft]) -> Draft:
        """Makes one draft of those that were written for the spans of `source`."""

        def opened() -> Iterator[BinaryIO]:
            for path, _, _ in spans:
                with self.system.open_input_file(path) if self.system else io.FileIO(path) as file:
                    yield cast(BinaryIO, file)

        with self._create(source, name) as sink:
            source.join(opened(), sink)
        return self._closed(source, name)

    def delete(self, path: str) -> None:
        (self.system.delete_file if self.system else os.unlink)(path)

    @contextmanager
    def _create(self, source: Source, name: str) -> Iterator[BinaryIO]:
        path = f"{self.folder}/{name}"
        if self.system:
            with self.system.open_output_stream(path, compression=None) as stream:
                yield stream
            return
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, source.access.mode)
        try:
            yield cast(BinaryIO, sink := _Sink(fd, f"{self.output}/{source.output_name}"))
            sink.start_flush()
        except BaseException:
            with suppress(OSError):
                os.unlink(path)
            raise
        finally:
            os.close(fd)

    def _closed(self, source: Source, name: str) -> Draft:
        path = f"{self.folder}/{name}"
        if self.system:
            return Draft(path, [self.system.get_file_info(path).size], True)
        # After the close, at which NFS settles the file's time.
        source.access.narrow(path, status := os.stat(path))
        return Draft(path, [status.st_size, status.st_mtime_ns])
