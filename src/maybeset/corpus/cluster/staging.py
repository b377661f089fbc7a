"""Where tasks leave files for one another: a folder of this run's own, within the output.

Each attempt of a task writes under fresh names, so one that was given up cannot harm its retry.
"""

import io
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from maybeset.corpus.cluster.mesh import Mesh, fetched
from maybeset.corpus.output.drafts import Draft, OutputFolder
from maybeset.corpus.output.folders import HIDDEN, RemoteFolder
from maybeset.errors import MaybesetError
from maybeset.records import locations

Join: TypeAlias = Callable[[Iterable[BinaryIO], BinaryIO], None]


def concatenate(parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
    for part in parts:
        shutil.copyfileobj(part, sink, 4 << 20)


class Staging(NamedTuple):
    system: Any
    """A pyarrow filesystem, or None for a folder that every node has mounted."""
    folder: str
    output: str
    """As messages name it."""

    def require_shared(self) -> None:
        if self.system is None and not os.path.isdir(self.folder):
            raise MaybesetError(
                f"a node of the cluster does not see {self.output}; "
                "write to storage that all nodes share, such as NFS or s3://"
            )

    def fresh_path(self) -> str:
        return f"{self.folder}/{uuid.uuid4().hex}"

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

    def publish(self, path: str, target: str) -> None:
        """For remote storage, whose own copying stops at a few gigabytes."""
        try:
            if self.system.type_name == "hdfs":
                self.system.create_dir(target.rpartition("/")[0])
            with self.create(target, "") as sink:
                concatenate(self.read_each([path]), sink)
        except BaseException:
            # Closing the stream has published whatever it had.
            with suppress(OSError):
                self.system.delete_file(target)
            raise


class _StagedFolder(RemoteFolder):
    """Its drafts on this machine are empty, and stand for staged files."""

    def __init__(self, url: str, mesh: Mesh) -> None:
        super().__init__(url)
        folder = f"{self._path}/{HIDDEN}/staging-{uuid.uuid4().hex}"
        self.staging = Staging(self._system, folder, self.location)
        self.staged: dict[Path, str] = {}
        self._mesh = mesh
        if self._system.type_name == "hdfs":
            self._system.create_dir(folder)

    def stamp_once_moved(self, draft: Path) -> list[int]:
        return [self._system.get_file_info(self.staged[draft]).size]

    def move_in(self, drafts: Iterable[tuple[Path, str]]) -> None:
        copies = []
        for draft, name in drafts:
            if path := self.staged.get(draft):
                copies.append(self._mesh.call(self.staging.publish, path, f"{self._path}/{name}"))
            else:
                super().move_in([(draft, name)])
        list(fetched(copies))


class Drafts:
    """Makes staged files the drafts of an output folder, which publishes them as its own."""

    def __init__(self, output: OutputFolder, location: str, mesh: Mesh) -> None:
        self._remote = None
        if locations.is_remote(location):
            self._remote = output.folder = _StagedFolder(location, mesh)
            self.staging = self._remote.staging
        else:
            (folder := output.work.resolve() / uuid.uuid4().hex).mkdir()
            self.staging = Staging(None, str(folder), output.folder.location)

    def adopt(self, path: str, draft: Path) -> None:
        if self._remote:
            self._remote.staged[draft] = path
            draft.touch()
        else:
            with open(path, "rb") as file:
                os.fsync(file.fileno())
            os.replace(path, draft)

    def close(self) -> None:
        """A mounted folder goes with the run's other work."""
        if self._remote:
            with suppress(OSError):
                self.staging.system.delete_dir(self.staging.folder)
