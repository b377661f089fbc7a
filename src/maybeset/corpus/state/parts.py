"""A folder that remembers a run: `--state`, or the hidden one that lets a run resume."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from maybeset.corpus.modes.base import Durable, Snapshot
from maybeset.corpus.settings import NEAR_VERSION
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.storage.atomic import StrPath, sync_folder
from maybeset.storage.manifest import Manifest, sole_user
from maybeset.storage.permissions import ANYONE, Access
from maybeset.storage.shapes import COUNT, fits

VERSION = 1
MANIFEST = Manifest("state.json", "state.lock", "a maybeset state", (VERSION,), "maybeset-state")

_FILE = {"bytes": COUNT, "crc32": COUNT}
_INPUT = {
    "name": str,
    **dict.fromkeys(["location", "content"], (str, None)),
    "read_as": (str, None, ...),
    **dict.fromkeys(["size_bytes", "first_id"], (COUNT, None)),
    "modified_ns": (int, None),
    "reference": bool,
    "first": COUNT,
    "records": COUNT,
    "block_records": [COUNT],
}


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
    sizes = {path: path.lstat().st_size for path in folder.glob("*/*")}
    try:
        yield
    finally:
        for path in [path for path in folder.glob("*/*") if path.is_file()]:
            if path not in sizes:
                path.unlink()
            elif path.lstat().st_size > sizes[path]:
                os.truncate(path, sizes[path])


def _shape(rules: dict[str, Any]) -> dict[str, object]:
    """An index checks its own snapshot."""
    seen = {"generation": COUNT} if rules.get("approximate") else dict
    near = {**dict.fromkeys(["version", "bands", "rows", "signatures"], COUNT), "index": dict}
    parts = {
        "ledger": {"inputs": [_INPUT], "ids": _FILE, "id_offsets": _FILE},
        "journal": {"removals": _FILE, "cuts": _FILE},
        "exact": (seen, ...),
        "benchmarks": (dict, ...),
        "lines": (seen, ...),
        "near": (near, ...),
    }
    return {"rules": dict, "salt": str, "parts": (parts, {}), "run": (dict, None)}


def _read_manifest(path: Path) -> dict[str, Any]:
    manifest = MANIFEST.verify(path.read_bytes(), path)
    if not (
        fits(rules := manifest.get("rules"), dict)
        and fits(manifest, _shape(rules or {}))
        and re.fullmatch("([0-9a-f]{2})*", manifest["salt"])
    ):
        raise MANIFEST.damaged(path)
    if manifest["rules"].get("mode") == "near":
        # The first version was not recorded among the rules.
        version = manifest["rules"].setdefault("near_version", 1)
        if version not in (1, NEAR_VERSION):
            raise IncompatibleError(
                f"{path} has near_version {version}, and this maybeset reads 1 and {NEAR_VERSION}; "
                "upgrade it"
            )
    return manifest


def stored_near_version(folder: StrPath) -> int | None:
    """The version of near's rule that the state there must keep, if it holds anything."""
    if not (path := Path(folder, MANIFEST.name)).exists():
        return None
    manifest = _read_manifest(path)
    return manifest["rules"].get("near_version") if manifest["parts"] else None


class State:
    """One manifest commits all the `Durable` parts in the folder at once."""

    def __init__(self, folder: Path, rules: dict[str, Any], access: Access = ANYONE) -> None:
        """From `claim` on, its files are kept from those whom `access` does not let read."""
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
            if (then := stored["rules"].get(name)) != (now := rules.get(name)):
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
            self.commit({}, None)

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

    def commit(self, parts: Mapping[str, Durable], run: dict[str, Any] | None) -> None:
        snapshots = {name: part.prepare() for name, part in parts.items()}
        manifest = {"rules": self._rules, "salt": self.salt.hex(), "parts": snapshots, "run": run}
        self._narrow()
        sync_folder(self.folder)
        MANIFEST.commit(self.folder, VERSION, manifest, self._access)
        self.snapshots, self.run = snapshots, run
        for part in parts.values():
            part.committed()
