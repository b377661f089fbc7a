"""A SeenSet's folder: whose it is, its one writer, and the manifest that names the last commit."""

import errno
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.lsm.forgetting import MARKED_VERSION
from maybeset.lsm.snapshots import FILE_NAME
from maybeset.lsm.tree import FORMAT_VERSION, Snapshot
from maybeset.storage.atomic import StrPath, make_folder
from maybeset.storage.manifest import Manifest, take_lock
from maybeset.storage.permissions import ANYONE, Access

MANIFEST, LOCK = "seen-set.json", "seen-set.lock"
# A run takes some 60 bytes of it, and a set has a few dozen at most.
MAX_MANIFEST_BYTES = 1 << 20
_SEAL = Manifest(MANIFEST, LOCK, "a SeenSet's", (FORMAT_VERSION, MARKED_VERSION))


def read_manifest(file: BinaryIO) -> tuple[bytes, Snapshot | None]:
    """The set's secret, and the snapshot of its last commit."""
    fields = _SEAL.verify(file.read(MAX_MANIFEST_BYTES), file.name)
    with suppress(LookupError, TypeError, ValueError):
        if len(secret := bytes.fromhex(fields["secret"])) == 32:
            return secret, fields["index"]
    raise _SEAL.damaged(file.name)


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
            make_folder(self.path)
        self._require_ours()
        if (lock_fd := take_lock(self.path / LOCK)) is None:
            raise MaybesetError(f"{self.path} is open in another SeenSet; close that first")
        removed = self.path if self.temporary else None
        self.release = weakref.finalize(self, _release, lock_fd, removed, os.getpid())
        # An exit handler that was registered earlier runs later, and may still commit.
        self.release.atexit = self.temporary
        try:
            _SEAL.drop_drafts(self.path)
            if not (self.path / MANIFEST).exists():
                self.secret = os.urandom(32)
                self.store(None)
            self.load()
        except BaseException:
            self.release()
            raise

    def _require_ours(self) -> None:
        if not (others := _SEAL.strangers(self.path)):
            return
        if (self.path / LOCK).exists() and any(map(FILE_NAME.fullmatch, others)):
            raise CorruptFileError(f"{self.path / MANIFEST} is missing")
        reason = f"A SeenSet needs a new or empty folder, and this one holds {others[0]!r}"
        raise FileExistsError(errno.EEXIST, reason, str(self.path))

    def load(self) -> None:
        """Reads `secret`, and the last commit's `snapshot`."""
        with open(self.path / MANIFEST, "rb") as file:
            self.secret, self.snapshot = read_manifest(file)

    def store(self, snapshot: Snapshot | None) -> None:
        version = snapshot["version"] if snapshot else FORMAT_VERSION
        # The first is private, for the secret. Later manifests keep the mode.
        access = Access(0o600) if snapshot is None else ANYONE
        _SEAL.commit(self.path, version, {"secret": self.secret.hex(), "index": snapshot}, access)
        self.snapshot = snapshot
