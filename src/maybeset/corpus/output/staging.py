"""Where other machines leave the drafts that a run accepts: a shared folder, or the remote store.

Each attempt of a task writes under fresh names, so one that was given up cannot harm its retry.
"""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast

from maybeset.corpus.output.sinks import Draft
from maybeset.errors import MaybesetError
from maybeset.records.contract import Source, Writer


class StagedWriter:
    """Passes everything on to a source's own writer, and tells afterwards where the file is."""

    def __init__(self, writer: Writer, path: str) -> None:
        self._writer = writer
        self.path: str | None = path
        """None if there is to be no file."""

    def write(self, rendered: Any) -> None:
        self._writer.write(rendered)

    def finish(self) -> bool:
        self.path = self.path if self._writer.finish() else None
        return self.path is not None


class Staging(NamedTuple):
    """It can be pickled, and used on any machine that reaches the output."""

    system: Any
    """A pyarrow filesystem, or None for a folder that every machine has mounted."""
    folder: str
    output: str
    """As messages name it."""

    @contextmanager
    def writing(self, source: Source) -> Iterator[StagedWriter]:
        with self._create(source) as (sink, path):
            yield (writer := StagedWriter(source.writer(sink), path))
            writer.finish()

    def join(self, source: Source, paths: Sequence[str]) -> str:
        """Makes one draft of those that were written for the spans of `source`."""

        def opened() -> Iterator[BinaryIO]:
            for path in paths:
                with self.system.open_input_file(path) if self.system else io.FileIO(path) as file:
                    yield cast(BinaryIO, file)

        with self._create(source) as (sink, joined):
            source.join(opened(), sink)
        return joined

    @contextmanager
    def _create(self, source: Source) -> Iterator[tuple[BinaryIO, str]]:
        path = f"{self.folder}/{os.urandom(16).hex()}"
        if self.system:
            with self.system.open_output_stream(path, compression=None) as stream:
                yield stream, path
            return
        if not os.path.isdir(self.folder):
            raise MaybesetError(
                f"a node of the cluster does not see {self.folder}; put {self.output} and its "
                "--evidence on storage that all nodes share, such as NFS or s3://"
            )
        with open(path, "xb", 0, opener=partial(os.open, mode=source.access.mode)) as file:
            sink = Draft(file.fileno(), f"{self.output}/{source.output_name}")
            try:
                yield cast(BinaryIO, sink), path
                sink.start_flush()
            except BaseException:
                with suppress(OSError):
                    os.unlink(path)
                raise
