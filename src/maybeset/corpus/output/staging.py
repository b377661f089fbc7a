"""Where other machines leave the drafts that a run adopts: a shared folder, or the remote store.

Each attempt of a task writes under fresh names, so one that was given up cannot harm its retry.
"""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from maybeset.corpus.output.sinks import Draft
from maybeset.errors import MaybesetError
from maybeset.storage.atomic import sync_files

Join: TypeAlias = Callable[[Iterable[BinaryIO], BinaryIO], None]


def concatenate(parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
    for part in parts:
        shutil.copyfileobj(part, sink, 4 << 20)


class Staging(NamedTuple):
    """It can be pickled, and used on any machine that reaches the output."""

    system: Any
    """A pyarrow filesystem, or None for a folder that every machine has mounted."""
    folder: str
    output: str
    """As messages name it."""

    def require_shared(self) -> None:
        if self.system is None and not os.path.isdir(self.folder):
            raise MaybesetError(
                f"a node of the cluster does not see {self.folder}; put {self.output} and its "
                "--evidence on storage that all nodes share, such as NFS or s3://"
            )

    def fresh_path(self) -> str:
        return f"{self.folder}/{os.urandom(16).hex()}"

    @contextmanager
    def create(self, path: str, name: str) -> Iterator[BinaryIO]:
        """`name` is what it will be in the output."""
        if self.system:
            with self.system.open_output_stream(path, compression=None) as stream:
                yield stream
        else:
            with open(path, "xb", buffering=0) as file:
                yield cast(BinaryIO, sink := Draft(file.fileno(), f"{self.output}/{name}"))
                sink.start_flush()

    def open(self, path: str) -> Any:
        return self.system.open_input_file(path) if self.system else io.FileIO(path)

    def read_each(self, paths: Iterable[str]) -> Iterator[BinaryIO]:
        for path in paths:
            with self.open(path) as file:
                yield file

    def join(self, paths: Sequence[str], name: str, join: Join) -> str:
        with self.create(path := self.fresh_path(), name) as sink:
            join(self.read_each(paths), sink)
        return path

    def fetch(self, path: str, target: Path) -> None:
        """Makes a staged file a durable one in the run's work folder, as evidence must be."""
        if self.system:
            with open(target, "wb") as file:
                concatenate(self.read_each([path]), file)
        else:
            os.replace(path, target)
        sync_files([str(target)])
