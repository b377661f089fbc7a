"""Containers on disk, and the locks that keep readers, savers and shared writers apart."""

import io
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np

from maybeset._native import core
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.storage import container
from maybeset.storage.atomic import StrPath, atomic_write, require_local
from maybeset.storage.container import HEADER_BYTES, ContainerHeader, Contents

# Whoever changes a shared file locks this byte exclusively; native/binding/guard.hpp agrees.
WRITER_BYTE = 1


def wait_for_writers(fd: int, *, exclusive: bool) -> None:
    """Waits for the writers' lock on a shared file, and takes it. The caller must release it."""
    try:
        while not core.try_lock(fd, WRITER_BYTE, exclusive):
            time.sleep(0.0002)
    except OSError:
        # Where files cannot be locked there are no shared writers to wait for.
        if exclusive:
            raise


@contextmanager
def writers_paused(fd: int, *, exclusive: bool) -> Iterator[None]:
    """Holds the writers' lock, so that no other process changes the file during the block."""
    wait_for_writers(fd, exclusive=exclusive)
    try:
        yield
    finally:
        with suppress(OSError):
            core.unlock(fd, WRITER_BYTE)


def read_header(fd: int, name: str) -> ContainerHeader:
    return ContainerHeader.unpack(os.pread(fd, HEADER_BYTES, 0), name)


def read(path: StrPath, *, mapped: bool = False, verify: bool = True) -> Contents:
    require_local(path)
    name = os.fspath(path)
    with open(path, "rb") as file:
        if not file.seekable():
            return container.read(io.BytesIO(file.read()), name, verify=verify)
        with writers_paused(file.fileno(), exclusive=False):
            mapping = None
            if mapped:
                read_header(file.fileno(), name)  # An empty file cannot be mapped.
                pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                mapping = np.frombuffer(pages, np.uint8)
            return container.read(file, name, mapping, verify)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Writes a file atomically, but refuses to replace a shared file that is still unsealed."""
    refuse_shared(path)
    with atomic_write(path, lambda draft, target: _unless_shared(target, draft)) as file:
        yield file


def refuse_shared(path: StrPath) -> None:
    _unless_shared(os.fspath(path), None)


def _unless_shared(path: str, draft: str | None) -> None:
    """Raises if `path` is unsealed, and otherwise moves `draft`, if given, onto it."""
    if not os.path.isfile(path):
        if draft:
            os.replace(draft, path)
        return
    with open(path, "rb") as old, writers_paused(old.fileno(), exclusive=False):
        if not os.path.samestat(os.fstat(old.fileno()), os.stat(path)):
            _unless_shared(path, draft)  # Another save came first, and may have writers by now.
            return
        with suppress(CorruptFileError, IncompatibleError):
            if read_header(old.fileno(), path).unsealed:
                raise MaybesetError(
                    f"{path} is open for writing in place, or its writer died; "
                    "close every writer (or open and close it once), or save to another path"
                )
        if draft:
            os.replace(draft, path)
