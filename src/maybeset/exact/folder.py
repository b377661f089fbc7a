"""A SeenSet's folder: whose it is, its one writer, and the manifest that names the last commit."""

import errno
import json
import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, BinaryIO

from maybeset._native import core
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.exact.forgetting import MARKED_VERSION
from maybeset.exact.snapshots import FILE_NAME
from maybeset.exact.tree import FORMAT_VERSION, Snapshot
from maybeset.storage.atomic import StrPath, atomic_write, sync_folder

MANIFEST, LOCK = "seen-set.json", "seen-set.lock"
# A run takes some 60 bytes of it, and a set has a few dozen at most.
MAX_MANIFEST_BYTES = 1 << 20
_DRAFT = re.compile(rf"\.{re.escape(MANIFEST)}\.[0-9a-f]+\.part")
# What a folder that is meant to be empty may hold: a volume's root, or a place kept in Git.
_PLACEHOLDERS = {"lost+found", ".gitkeep", ".gitignore"}


def _sealed(fields: dict[str, Any]) -> bytes:
    checksum = core.checksum([json.dumps(fields).encode()])
    return json.dumps({**fields, "checksum": f"{checksum:016x}"}).encode() + b"\n"


def read_manifest(file: BinaryIO) -> tuple[bytes, Snapshot | None]:
    """The set's secret, and the snapshot of its last commit."""
    text = file.read(MAX_MANIFEST_BYTES)
    try:
        fields = json.loads(text)
        del fields["checksum"]
        if _sealed(fields) != text:
            raise ValueError("its checksum differs")
        if (version := fields["version"]) not in (FORMAT_VERSION, MARKED_VERSION):
            raise IncompatibleError(
                f"{file.name} has version {version}, not {FORMAT_VERSION} or {MARKED_VERSION}"
            )
        if len(secret := bytes.fromhex(fields["secret"])) != 32:
            raise ValueError("its secret has the wrong length")
        return secret, fields["index"]
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise CorruptFileError(f"{file.name} is damaged or not a SeenSet's: {error}") from error


def _release(lock_fd: int, temporary: Path | None, owner: int) -> None:
    os.close(lock_fd)
    if temporary and os.getpid() == owner:
        shutil.rmtree(temporary, ignore_errors=True)


class Folder:
    """Holds the writer's lock until `release`. Without a path it is temporary."""

    snapshot: Snapshot | None

    def __init__(self, path: StrPath | None) -> None:
        self.temporary = path is None
        self.path = Path(tempfile.mkdtemp(prefix="maybeset-") if path is None else path).absolute()
        if not self.path.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            sync_folder(self.path.parent)
        self._require_ours()
        lock_fd = os.open(self.path / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        removed = self.path if self.temporary else None
        self.release = weakref.finalize(self, _release, lock_fd, removed, os.getpid())
        # An exit handler that was registered earlier runs later, and may still commit.
        self.release.atexit = self.temporary
        try:
            if not core.try_lock(lock_fd, 0, True):
                raise MaybesetError(f"{self.path} is open in another SeenSet; close that first")
            for name in filter(_DRAFT.fullmatch, os.listdir(self.path)):
                (self.path / name).unlink()
            if not (self.path / MANIFEST).exists():
                self.secret = os.urandom(32)
                self.store(None)
            self.load()
        except BaseException:
            self.release()
            raise

    def _require_ours(self) -> None:
        names = {name for name in os.listdir(self.path) if not _DRAFT.fullmatch(name)}
        others = sorted(names - _PLACEHOLDERS - {LOCK})
        if not others or MANIFEST in names:
            return
        if LOCK in names and any(map(FILE_NAME.fullmatch, others)):
            raise CorruptFileError(f"{self.path / MANIFEST} is missing")
        reason = f"A SeenSet needs a new or empty folder, and this one holds {others[0]!r}"
        raise FileExistsError(errno.EEXIST, reason, str(self.path))

    def load(self) -> None:
        """Reads `secret`, and the last commit's `snapshot`."""
        with open(self.path / MANIFEST, "rb") as file:
            self.secret, self.snapshot = read_manifest(file)

    def store(self, snapshot: Snapshot | None) -> None:
        version = snapshot["version"] if snapshot else FORMAT_VERSION
        fields = {"version": version, "secret": self.secret.hex(), "index": snapshot}
        with atomic_write(self.path / MANIFEST) as file:
            if snapshot is None:
                os.fchmod(file.fileno(), 0o600)  # For the secret. Later manifests keep the mode.
            file.write(_sealed(fields))
        self.snapshot = snapshot
