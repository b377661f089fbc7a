"""Permissions for new files: nobody may read one who could not read what it was made from."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple


class Access(NamedTuple):
    """The most that a file may permit. The umask may take more away."""

    mode: int = 0o666
    group: int | None = None
    """The one group that may read, if others may not. The mode's group bits are for it alone."""

    def __and__(self, other: "Access") -> "Access":
        groups = {self.group, other.group} - {None}
        if len(groups) > 1:
            return Access(self.mode & other.mode & ~0o070)
        return Access(self.mode & other.mode, groups.pop() if groups else None)

    @property
    def readers(self) -> "Access":
        """This access with the same readers, and only the umask limiting who may write."""
        return Access(0o600 | self.mode & 0o044 | (self.mode & 0o044) >> 1, self.group)

    @property
    def folder_mode(self) -> int:
        return 0o700 | self.readers.mode | (self.mode & 0o044) >> 2

    def narrow(
        self, path: int | str | os.PathLike[str], status: os.stat_result | None = None
    ) -> None:
        """Removes a file's or folder's permissions that exceed this access, if the process may."""
        status = status or os.stat(path)
        allowed = self.folder_mode | 0o7000 if stat.S_ISDIR(status.st_mode) else self.mode
        if self.group not in (None, status.st_gid) and status.st_mode & allowed & 0o070:
            try:
                os.chown(path, -1, self.group or 0)
            except OSError:
                allowed &= ~0o070
        if (mode := stat.S_IMODE(status.st_mode)) & ~allowed:
            # Some file systems have no permissions, and a volume's root is not ours.
            with suppress(PermissionError):
                os.chmod(path, mode & allowed)


ANYONE = Access()


@cache
def _access(mode: int, group: int) -> Access:
    return Access(mode, group if mode & 0o044 == 0o040 else None)


def access_of(status: os.stat_result) -> Access:
    """Returns the access for what is made from this file or folder. A pipe sets no limit."""
    if stat.S_ISDIR(status.st_mode):
        return _access((status.st_mode & 0o011) << 2, status.st_gid).readers
    if stat.S_ISREG(status.st_mode):
        return _access(0o600 | status.st_mode & 0o066, status.st_gid)
    return ANYONE


def access_to_replace(status: os.stat_result) -> Access:
    """Returns the access for a file that replaces this one, so that a read-only file stays so."""
    return _access(status.st_mode & 0o666, status.st_gid)


def narrowest(accesses: Iterable[Access]) -> Access:
    result = ANYONE
    for access in set(accesses):
        result &= access
    return result


def access_of_paths(paths: Iterable[str | os.PathLike[str]]) -> Access:
    """Returns the narrowest access among those of the paths that exist on this machine."""
    accesses = []
    for path in paths:
        with suppress(OSError):
            accesses.append(access_of(os.stat(path)))
    return narrowest(accesses)


_LIMIT = ContextVar("limit", default=ANYONE)


@contextmanager
def limited_to(access: Access) -> Iterator[None]:
    """Limits the permissions of what this thread writes with `atomic_write` in the block."""
    token = _LIMIT.set(_LIMIT.get() & access)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def current_limit() -> Access:
    return _LIMIT.get()
