"""The few things that a run does to its output folder, on this machine or remote."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from maybeset.records import locations
from maybeset.storage.atomic import sync_folder

HIDDEN = ".maybeset"


def make_folder(folder: Path) -> None:
    """Durably, or a power cut could take the output and leave the state that remembers it."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync_folder(path.parent)


class Folder(Protocol):
    location: str
    home: Path
    """A folder on this machine for the run's lock and drafts."""

    def stamp(self, name: str) -> list[int] | None:
        """What tells this file from another of its name; None if there is none."""

    def stamp_once_moved(self, draft: Path) -> list[int]: ...

    def read(self, name: str) -> bytes: ...

    def move_in(self, drafts: Iterable[tuple[Path, str]]) -> None:
        """Each durable draft appears whole under its name, and is durable there."""

    def delete(self, name: str) -> None: ...


class LocalFolder:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.location = os.path.realpath(path)
        self.home = self._path / HIDDEN
        if os.path.lexists(path) and not self._path.is_dir():
            raise ValueError(f"the output {path} is a file; it must be a folder")

    def stamp(self, name: str) -> list[int] | None:
        try:
            return self.stamp_once_moved(self._path / name)
        except FileNotFoundError:
            return None

    def stamp_once_moved(self, draft: Path) -> list[int]:
        status = draft.lstat()
        return [status.st_size, status.st_mtime_ns]

    def read(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def move_in(self, drafts: Iterable[tuple[Path, str]]) -> None:
        changed = set[Path]()
        for draft, name in drafts:
            if Path(name).parent not in changed:
                (self._path / name).parent.mkdir(parents=True, exist_ok=True)
                changed.update(Path(name).parents)
            draft.replace(self._path / name)
        for folder in changed:
            sync_folder(self._path / folder)

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)


class RemoteFolder:
    def __init__(self, url: str) -> None:
        self.location = locations.shown(url).rstrip("/")
        self._system, path = locations.resolve(url)
        self._path = path.rstrip("/")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "maybeset")
        self.home = cache / hashlib.sha256(url.rstrip("/").encode()).hexdigest()[:32]
        # Drafts hold the user's text.
        self.home.mkdir(0o700, parents=True, exist_ok=True)

    def stamp(self, name: str) -> list[int] | None:
        info = self._system.get_file_info(f"{self._path}/{name}")
        return None if info.type.name == "NotFound" else [info.size if info.is_file else -1]

    def stamp_once_moved(self, draft: Path) -> list[int]:
        return [draft.stat().st_size]

    def read(self, name: str) -> bytes:
        with self._system.open_input_stream(f"{self._path}/{name}", compression=None) as file:
            return bytes(file.read())

    def move_in(self, drafts: Iterable[tuple[Path, str]]) -> None:
        for draft, name in drafts:
            target = f"{self._path}/{name}"
            if self._system.type_name == "hdfs":
                self._system.create_dir(target.rpartition("/")[0])
            try:
                with (
                    open(draft, "rb") as file,
                    self._system.open_output_stream(target, compression=None) as upload,
                ):
                    shutil.copyfileobj(file, upload, 8 << 20)
            except BaseException:
                # Closing the stream has published whatever it had.
                self.delete(name)
                raise
            draft.unlink()

    def delete(self, name: str) -> None:
        if self.stamp(name):
            self._system.delete_file(f"{self._path}/{name}")


def open_folder(location: str) -> Folder:
    return RemoteFolder(location) if locations.is_remote(location) else LocalFolder(location)
