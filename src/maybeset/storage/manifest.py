"""Folders that one process changes at a time, and the JSON manifest that commits their files."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from maybeset._native import core
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.storage import system
from maybeset.storage.atomic import atomic_write, make_folder
from maybeset.storage.permissions import ANYONE, Access, limited_to

# What a folder that is meant to be empty may hold: a volume's root, a place kept in Git, or one
# that the Finder has shown.
_PLACEHOLDERS = {"lost+found", ".gitkeep", ".gitignore", ".DS_Store"}
_WORKERS_LOCK, _WORKERS_SECONDS = "workers.lock", 60

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=1 << 60)]
"""A stored number that is small enough for sums of a few to stay within 64 bits."""
Stored = TypeVar("Stored")


def typed(value: Any, kind: type[Stored], where: object) -> Stored:
    """Checks a manifest's JSON against a type before it is used, since anyone can compute a
    checksum. Raises CorruptFileError."""
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CorruptFileError(f"the stored record of {where} is damaged: {error}") from None


def take_lock(path: Path, access: Access = ANYONE) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another holds it.

    The lock is on a file, because NFS tells other hosts of no lock on a folder.
    """
    fd = os.open(path, os.O_RDWR | os.O_CREAT, access.readers.mode)
    try:
        if system.try_lock_file(fd):
            return fd
    except OSError as error:
        os.close(fd)
        error.filename = str(path)
        raise
    os.close(fd)
    return None


def _in_use(folder: Path) -> MaybesetError:
    return MaybesetError(f"{folder} is in use by another run; wait for it to end")


@contextmanager
def sole_user_here(folder: Path) -> Iterator[None]:
    """Keeps out this machine's other runs, those of 0.1.0 too, and adds nothing to the folder."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # Not every file system can lock a folder.
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _in_use(folder) from None
        yield
    finally:
        os.close(fd)


@contextmanager
def sole_user(lock: Path, access: Access = ANYONE) -> Iterator[None]:
    """Creates the folder of the file `lock`, and keeps other runs out of it, on any host."""
    make_folder(lock.parent, access)
    with sole_user_here(lock.parent):
        if (fd := take_lock(lock, access)) is None:
            raise _in_use(lock.parent)
        try:
            yield
        finally:
            os.close(fd)


@contextmanager
def worker_lock(folder: Path) -> Iterator[None]:
    """Tells later runs that a worker of a cluster may still write there. It outlives its driver."""
    with open(folder / _WORKERS_LOCK, "a+b") as file:
        if not core.try_lock(file.fileno(), 0, False):
            raise _in_use(folder)
        yield


def wait_for_workers(folder: Path) -> None:
    """Waits until the workers of a run whose driver has died have left the folder."""
    with suppress(FileNotFoundError), open(folder / _WORKERS_LOCK, "r+b") as file:
        deadline = time.monotonic() + _WORKERS_SECONDS
        while not core.try_lock(file.fileno(), 0, True):
            if time.monotonic() > deadline:
                raise _in_use(folder)
            time.sleep(0.05)


@dataclass(frozen=True)
class Manifest:
    """One kind of manifest. It is stored with its version and a checksum."""

    name: str
    lock_name: str
    owner: str
    """For messages, such as "a SeenSet's"."""
    versions: tuple[int, ...]
    heading: str | None = None
    """If given, a first line holds this as `format`, the version, and the checksum of the other
    lines. Otherwise there is one line, and the checksum is its last field."""

    def seal(self, version: int, fields: dict[str, Any]) -> bytes:
        if self.heading is None:
            fields = {"version": version, **fields}
            checksum = core.checksum([json.dumps(fields).encode()])
            return json.dumps({**fields, "checksum": f"{checksum:016x}"}).encode() + b"\n"
        body = json.dumps(fields).encode().removeprefix(b"{") + b"\n"
        first = {"format": self.heading, "version": version}
        first["checksum"] = f"{core.checksum([body]):016x}"
        return json.dumps(first).encode().removesuffix(b"}") + b",\n" + body

    def verify(self, text: bytes, path: object) -> dict[str, Any]:
        """The fields that were sealed. Raises CorruptFileError, or IncompatibleError if they are
        whole but of another version."""
        try:
            fields: dict[str, Any] = json.loads(text)
            version, _ = fields.pop("version"), fields.pop("checksum")
            # A later version may seal otherwise, so a heading is believed without the checksum.
            headed = self.heading is not None and fields.pop("format") == self.heading
            whole = self.seal(version, fields) == text
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self.damaged(path) from None
        if (whole or headed) and version not in self.versions:
            known = " to ".join(map(str, sorted({min(self.versions), max(self.versions)})))
            raise IncompatibleError(
                f"{path} has version {version}, and this maybeset reads {known}; upgrade it"
            )
        if not whole:
            raise self.damaged(path)
        return fields

    def damaged(self, path: object) -> CorruptFileError:
        return CorruptFileError(f"{path} is damaged, or is not {self.owner}")

    def commit(
        self, folder: Path, version: int, fields: dict[str, Any], access: Access = ANYONE
    ) -> None:
        """Replaces the folder's manifest, whole and durably."""
        with limited_to(access), atomic_write(folder / self.name) as file:
            file.write(self.seal(version, fields))

    def _is_draft(self, name: str) -> bool:
        return re.fullmatch(rf"\.{re.escape(self.name)}\.[0-9a-f]+\.part", name) is not None

    def strangers(self, folder: Path) -> list[str]:
        """What a folder that has no manifest holds, and should not."""
        names = set(os.listdir(folder)) - _PLACEHOLDERS - {self.lock_name}
        return [] if self.name in names else sorted(n for n in names if not self._is_draft(n))

    def drop_drafts(self, folder: Path) -> None:
        """Removes what commits that died have left. The caller holds the lock."""
        for name in filter(self._is_draft, os.listdir(folder)):
            (folder / name).unlink()
