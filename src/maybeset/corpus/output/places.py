"""Where a run's evidence goes, and where it keeps its lock and unfinished work."""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from maybeset.corpus.output.folders import Folder, LocalFolder, RemoteFolder
from maybeset.errors import MaybesetError

HIDDEN, WORK, DRY_RUN, LOCK = ".maybeset", ".maybeset-work", "dry-run", "maybeset.lock"


def _users_own(variable: str, default: str, folder: Folder) -> Path:
    """A folder in the user's home that stands for `folder`."""
    digest = hashlib.sha256(os.fsencode(folder.location)).hexdigest()[:16]
    name = f"{os.path.basename(folder.location)[:40]}-{digest}"
    return Path(os.environ.get(variable) or Path.home() / default, "maybeset", name)


def _beside(output: Folder) -> Folder | None:
    parent, _, name = output.location.rpartition("/")
    if isinstance(output, RemoteFolder):
        if "/" not in output.path:
            return None
        above = RemoteFolder(parent, output.system, output.path.rpartition("/")[0])
        return above.child(f"{HIDDEN}/{output.path.rpartition('/')[2]}")
    hidden = Path(parent or "/", HIDDEN)
    if os.path.lexists(hidden):
        # Where anyone may make it, as in /tmp, it may be another user's.
        shared = hidden.parent.stat().st_mode & stat.S_ISVTX
        if not hidden.is_dir() or (shared and hidden.lstat().st_uid != os.geteuid()):
            return None
    return LocalFolder(f"{hidden}/{name}") if name else None


def default_evidence(output: Folder) -> Folder:
    """`.maybeset/NAME` beside the output or, where that cannot be, in the user's home."""
    with suppress(MaybesetError):
        if beside := _beside(output):
            beside.require_writable()
            return beside
    own = LocalFolder(str(_users_own("XDG_STATE_HOME", ".local/state", output)))
    try:
        own.require_writable()
    except MaybesetError as error:
        raise MaybesetError(
            f"the evidence has no place beside {output.location}, and {error}; give --evidence DIR"
        ) from None
    return own


def home_of(evidence: Folder) -> Path:
    """The folder on this machine that holds the run's lock."""
    if isinstance(evidence, LocalFolder):
        return evidence.path
    return _users_own("XDG_CACHE_HOME", ".cache", evidence)


def work_folder(home: Path, output: Folder | None) -> Path:
    """It is in `home`, unless drafts could not be renamed from there into the output."""
    if isinstance(output, LocalFolder) and not _one_mount(home, output.path):
        return output.path / WORK
    return home / WORK


def _one_mount(first: Path, second: Path) -> bool:
    try:
        # Two mounts of one device differ too, which Linux says before it looks for the file.
        absent = os.urandom(16).hex()
        os.rename(first / absent, second / absent)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return first.stat().st_dev == second.stat().st_dev
