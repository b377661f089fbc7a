"""A folder that remembers a run: `--state`, or the hidden one that lets a run resume."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from maybeset._native import core
from maybeset.corpus.modes.base import Durable, Snapshot
from maybeset.corpus.output.folders import make_folder
from maybeset.corpus.settings import NEAR_VERSION
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.storage.atomic import StrPath, atomic_write, sync_folder
from maybeset.storage.shapes import COUNT, fits

VERSION = 1
MANIFEST = "state.json"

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
def sole_user(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps other runs out of it."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file; it must be a folder")
    make_folder(folder)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MaybesetError(f"{folder} is in use by another run; wait for it to end") from None
        yield
    finally:
        os.close(fd)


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


def _first_line(body: bytes) -> bytes:
    checksum = core.checksum([body])
    return b'{"format": "maybeset-state", "version": %d, "checksum": "%016x",' % (VERSION, checksum)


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
    heading = {"format": str, "version": int, "checksum": str}
    return {**heading, "rules": dict, "salt": str, "parts": (parts, {}), "run": (dict, None)}


def _read_manifest(path: Path) -> dict[str, Any]:
    raw = path.read_bytes()
    first_line, _, body = raw.partition(b"\n")
    try:
        manifest: dict[str, Any] = json.loads(raw)
        version = manifest["version"] if manifest["format"] == "maybeset-state" else VERSION
    except (ValueError, LookupError, TypeError, RecursionError):
        version = VERSION
        first_line = b""
    if version != VERSION:
        raise IncompatibleError(
            f"{path} has format version {version}, and this maybeset reads {VERSION}; upgrade it"
        )
    if not (
        first_line == _first_line(body)
        and fits(rules := manifest.get("rules"), dict)
        and fits(manifest, _shape(rules or {}))
        and re.fullmatch("([0-9a-f]{2})*", manifest["salt"])
    ):
        raise CorruptFileError(f"{path} is damaged, or is not a maybeset state")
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
    if not (path := Path(folder, MANIFEST)).exists():
        return None
    manifest = _read_manifest(path)
    return manifest["rules"].get("near_version") if manifest["parts"] else None


class State:
    """One manifest commits all the `Durable` parts in the folder at once."""

    def __init__(self, folder: Path, rules: dict[str, Any]) -> None:
        self.folder, self._rules = folder, rules
        stored: dict[str, Any] = {}
        drafts = set(folder.glob(f".{MANIFEST}.*.part"))
        if (folder / MANIFEST).exists():
            stored = _read_manifest(folder / MANIFEST)
        elif set(folder.iterdir()) - drafts - {folder / "lost+found"}:
            raise MaybesetError(f"{folder} holds other files; a state needs a folder of its own")
        for draft in drafts:
            draft.unlink()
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
        if self.is_new:
            self.commit({}, None)

    def part_folder(self, name: str) -> Path:
        folder = self.folder / name
        if name not in self.snapshots:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        return folder

    def commit(self, parts: Mapping[str, Durable], run: dict[str, Any] | None) -> None:
        snapshots = {name: part.prepare() for name, part in parts.items()}
        manifest = {"rules": self._rules, "salt": self.salt.hex(), "parts": snapshots, "run": run}
        body = json.dumps(manifest).encode().removeprefix(b"{") + b"\n"
        sync_folder(self.folder)
        with atomic_write(self.folder / MANIFEST) as file:
            file.write(_first_line(body) + b"\n" + body)
        self.snapshots, self.run = snapshots, run
        for part in parts.values():
            part.committed()
