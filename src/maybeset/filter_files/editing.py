"""Edits a .mset file atomically, under a lock that makes concurrent commands take turns."""

import logging
import os
import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, BinaryIO

from maybeset._native import core
from maybeset.core.loading import load
from maybeset.errors import FilterFullError, IncompatibleError, MaybesetError
from maybeset.filter_files.key_reader import KeyReader, column
from maybeset.filters.bitset import BitsetFilter
from maybeset.records.texts import Texts
from maybeset.storage import files

# Whoever will replace a file locks this byte of it exclusively; docs/format.md has the protocol.
_EDITOR_BYTE = 2
_PAUSE_SECONDS = 0.01


@contextmanager
def edit_lock(path: str) -> Iterator[None]:
    """Until the block ends, no other command or shared writer changes the file, if it exists."""
    while os.path.isfile(path):
        with open(path, "r+b") as file:
            for tries in count():
                if core.try_lock(file.fileno(), _EDITOR_BYTE, True):
                    break
                if tries == 300:
                    logging.getLogger("maybeset").warning("waiting for another change to %s", path)
                time.sleep(_PAUSE_SECONDS)
            with files.writers_paused(file.fileno(), exclusive=False):
                # The command before this one has put another file in its place.
                if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    files.refuse_shared(path)
                    yield
                    return
    yield


def spool_beside(path: str) -> BinaryIO:
    """Opens a temporary file in the folder of `path`, since the usual folder may be in memory."""
    folder = os.path.dirname(os.path.realpath(path))
    try:
        return tempfile.TemporaryFile(dir=folder)
    except OSError as error:
        error.filename = path
        raise


@contextmanager
def keys_of(reader: KeyReader, path: str) -> Iterator[Iterable[Texts]]:
    """Provides the reader's keys in batches, for a command that will lock the file at `path`.

    A pipe is first copied to a temporary file, so that a slow one does not keep the lock held.
    """
    batches = reader.map(lambda parsed: parsed.keys)
    if all(source.size_bytes is not None for source in reader.sources):
        yield batches
        return
    with spool_beside(path) as spool:
        for keys in batches:
            pickle.dump(keys, spool, pickle.HIGHEST_PROTOCOL)
        pickle.dump(None, spool)
        spool.seek(0)
        yield iter(lambda: pickle.load(spool), None)


def require(path: str, secret: bytes | None, method: str) -> None:
    """Refuses a file that `add` or `remove` cannot change, before any input is read."""
    stored = load(path, mmap=True, verify=False, secret=secret)
    if not hasattr(stored, method):
        cure = "counting or cuckoo" if method == "remove" else "bloom or scalable"
        raise MaybesetError(
            f"{path} holds a {type(stored).__name__}, which cannot {method} keys; "
            f"build it again with --kind {cure}"
        )


def add(path: str, batches: Iterable[Texts], secret: bytes | None) -> Any:
    with edit_lock(path):
        stored = load(path, secret=secret)
        try:
            for keys in batches:
                stored.update(column(keys))
        except FilterFullError as error:
            raise FilterFullError(
                f"{path} cannot hold these keys, and is unchanged; "
                "build it again with a larger --capacity, or with --kind scalable, which grows"
            ) from error
        stored.save(path)
    return stored


def remove(path: str, batches: Iterable[Texts], secret: bytes | None) -> Any:
    with edit_lock(path):
        stored = load(path, secret=secret)
        for keys in batches:
            try:
                stored.remove_many(column(keys))
            except KeyError as error:
                key = keys[vars(error)["consumed"]][:200].decode(errors="replace")
                raise MaybesetError(
                    f"{path} does not hold {key!r} as often as it is given, and is unchanged"
                ) from error
        stored.save(path)
    return stored


def merge_into(target: Any, other: Any) -> None:
    if isinstance(target, BitsetFilter):
        target._require_compatible(other)
        target |= other
    elif hasattr(target, "merge"):
        target.merge(other)
    else:
        raise MaybesetError(f"a {type(target).__name__} cannot be merged; build one from all keys")


def merge(paths: Sequence[str], output: str, secret: bytes | None) -> Any:
    """Merges the files at `paths` into `output`, which may be one of them."""
    with edit_lock(output):
        merged = load(paths[0], secret=secret)
        for path in paths[1:]:
            other = load(path, secret=secret)
            try:
                merge_into(merged, other)
            except (FilterFullError, IncompatibleError) as error:
                cause = "the keys do not fit" if isinstance(error, FilterFullError) else error
                raise type(error)(
                    f"cannot merge {path} with {paths[0]}: {cause}; build each with the same "
                    "--kind and --error-rate, and one --capacity that holds the keys of all"
                ) from error
        merged.save(output)
    return merged
