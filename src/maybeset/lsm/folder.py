"""A SeenSet's folder, with the lock of its one writer and the manifest of its last commit."""

import errno
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.lsm.snapshots import FILE_NAME, FORMAT_VERSION, Snapshot
from maybeset.storage.atomic import StrPath, make_folder
from maybeset.storage.manifest import Manifest, take_lock
from maybeset.storage.permissions import ANYONE, Access

MANIFEST, LOCK = "seen-set.json", "seen-set.lock"
# A run takes some 60 bytes of it, and a set has a few dozen at most.
MAX_MANIFEST_BYTES = 1 << 20
_MANIFEST_FORMAT = Manifest(MANIFEST, LOCK, "a SeenSet's", (1, 2, FORMAT_VERSION))


def read_manifest(file: BinaryIO) -> tuple[bytes, Snapshot | None]:
    """Returns the set's secret, and the snapshot of its last commit."""
    fields = _MANIFEST_FORMAT.verify(file.read(MAX_MANIFEST_BYTES), file.name)
    with suppress(LookupError, TypeError, ValueError):
        if len(secret := bytes.fromhex(fields["secret"])) == 32:
            return secret, fields["index"]
    raise _MANIFEST_FORMAT.damaged(file.name)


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
            _MANIFEST_FORMAT.drop_drafts(self.path)
            if not (self.path / MANIFEST).exists():
                self.secret = os.urandom(32)
                self.store(None)
            self.load()
        except BaseException:
            self.release()
            raise

    def _require_ours(self) -> None:
        if not (others := _MANIFEST_FORMAT.strangers(self.path)):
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
        # The first manifest is private, because it holds the secret. Later ones keep its mode.
        access = Access(0o600) if snapshot is None else ANYONE
        _MANIFEST_FORMAT.commit(
            self.path, version, {"secret": self.secret.hex(), "index": snapshot}, access
        )
        self.snapshot = snapshot
