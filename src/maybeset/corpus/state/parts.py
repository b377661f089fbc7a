"""A folder that remembers a run: `--state`, or the hidden one that lets a run resume."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.storage.atomic import StrPath, sync_folder
from maybeset.storage.manifest import Manifest, sole_user
from maybeset.storage.permissions import ANYONE, Access
from maybeset.storage.shapes import fits

VERSION = 2
MANIFEST = Manifest("state.json", "state.lock", "a maybeset state", (1, VERSION), "maybeset-state")

Snapshot: TypeAlias = dict[str, Any]
"""JSON that names a durable state of something on disk."""


class Durable(Protocol):
    """A part of a state: files that change in steps which the state commits.

    It is opened with a folder of its own and a snapshot, or None to start empty, and drops
    whatever was written after that snapshot.
    """

    def prepare(self) -> Snapshot:
        """Makes the present state durable. It may go on changing, and both this snapshot and the
        one before stay valid until `committed`."""

    def committed(self) -> None:
        """The state has stored the last snapshot, so older ones need no files."""

    def close(self) -> None: ...


def require_shape(snapshot: Snapshot | None, shape: object, folder: Path) -> None:
    """Anyone can compute a manifest's checksum, so each part checks its own snapshot."""
    if snapshot is not None and not fits(snapshot, shape):
        raise CorruptFileError(f"the state's record of {folder} is damaged")


@contextmanager
def locked(folder: Path, access: Access) -> Iterator[None]:
    """Creates the folder of a `--state`, and keeps other runs out of it."""
    if folder.is_dir() and MANIFEST.strangers(folder):
        raise MaybesetError(f"{folder} holds other files; a state needs a folder of its own")
    with sole_user(folder / MANIFEST.lock_name, access):
        yield


@contextmanager
def left_as_it_was(folder: Path) -> Iterator[None]:
    """Takes back what a run that commits nothing adds to the parts: new files, and longer ones."""
    sizes = {path: path.lstat().st_size for path in folder.glob("*/**/*")}
    try:
        yield
    finally:
        for path in sorted(folder.glob("*/**/*"), reverse=True):
            if path not in sizes:
                path.rmdir() if path.is_dir() else path.unlink()
            elif path.is_file() and path.lstat().st_size > sizes[path]:
                os.truncate(path, sizes[path])


def _read_manifest(path: Path) -> dict[str, Any]:
    manifest = MANIFEST.verify(path.read_bytes(), path)
    if not (
        fits(manifest, {"rules": dict, "salt": str, "parts": dict, "run": (dict, None)})
        and all(fits(snapshot, dict) and snapshot for snapshot in manifest["parts"].values())
        and (not manifest["parts"] or manifest["parts"].keys() >= {"ledger", "journal"})
        and re.fullmatch("([0-9a-f]{2})*", manifest["salt"])
    ):
        raise MANIFEST.damaged(path)
    return manifest


def stored_rules(folder: StrPath) -> dict[str, Any] | None:
    """The rules that the state there must keep, if it holds anything."""
    if not (path := Path(folder, MANIFEST.name)).exists():
        return None
    manifest = _read_manifest(path)
    return manifest["rules"] if manifest["parts"] else None


class State:
    """One manifest commits all the `Durable` parts in the folder at once."""

    def __init__(
        self,
        folder: Path,
        rules: dict[str, Any],
        unrecorded: Mapping[str, Any],
        access: Access = ANYONE,
    ) -> None:
        """`unrecorded` has what a rule was if the state does not say. From `claim` on, its files
        are kept from those whom `access` does not let read."""
        self.folder, self._rules, self._access = folder, rules, access.readers
        stored: dict[str, Any] = {}
        if (folder / MANIFEST.name).exists():
            stored = _read_manifest(folder / MANIFEST.name)
        elif MANIFEST.strangers(folder):
            raise MaybesetError(f"{folder} holds other files; a state needs a folder of its own")
        MANIFEST.drop_drafts(folder)
        self.is_new = not stored.get("parts")
        if self.is_new:
            # Under --approximate the hash decides the mistakes, so it must not vary between runs.
            salt = b"" if rules.get("approximate") else os.urandom(16)
            stored = {"rules": rules, "salt": salt.hex(), "parts": {}, "run": None}
        for name in {**stored["rules"], **rules}:
            if (then := stored["rules"].get(name, unrecorded.get(name))) != (
                now := rules.get(name)
            ):
                raise IncompatibleError(
                    f"the state in {folder} was made with {name} {then}, not {now}; "
                    "use the same settings, or another folder"
                )
        self.salt = bytes.fromhex(stored["salt"])
        self.snapshots: dict[str, Snapshot] = stored["parts"]
        self.run: dict[str, Any] | None = stored["run"]
        """How far the run that made the last commit had come, unless it had ended."""

    def claim(self) -> None:
        """Marks a new folder as a state, before anything else is put there."""
        self._narrow()
        if self.is_new:
            self.commit({}, {}, None)

    def _narrow(self) -> None:
        if self._access != ANYONE:
            for path in (self.folder, *self.folder.rglob("*")):
                self._access.narrow(path)

    def part_folder(self, name: str) -> Path:
        folder = self.folder / name
        if name not in self.snapshots:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(self._access.folder_mode, exist_ok=True)
        return folder

    def commit(
        self,
        parts: Mapping[str, Durable],
        snapshots: dict[str, Snapshot],
        run: dict[str, Any] | None,
    ) -> None:
        """`snapshots` are the last that the parts have prepared."""
        manifest = {"rules": self._rules, "salt": self.salt.hex(), "parts": snapshots, "run": run}
        self._narrow()
        sync_folder(self.folder)
        MANIFEST.commit(self.folder, VERSION, manifest, self._access)
        self.snapshots, self.run = snapshots, run
        for part in parts.values():
            part.committed()
