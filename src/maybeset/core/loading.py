"""Opens a stored structure of any kind."""

import io
import os
from importlib import import_module
from typing import Any, TypeVar, overload

from maybeset.core.clocked import Clock
from maybeset.core.secret import derive
from maybeset.core.structure import Structure
from maybeset.errors import IncompatibleError
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath

S = TypeVar("S", bound=Structure)

# The `kind` in a file, and the public class that reads it.
KINDS = {
    "blocklist": "Blocklist",
    "blocklist-update": "BlocklistUpdate",
    "bloom": "BloomFilter",
    "classic": "ClassicBloomFilter",
    "count-min": "CountMinSketch",
    "counting": "CountingBloomFilter",
    "cuckoo": "CuckooFilter",
    "fuse": "FuseFilter",
    "rate-limiter": "RateLimiter",
    "scalable": "ScalableBloomFilter",
    "top-k": "TopK",
    "window": "WindowFilter",
}


@overload
def load(
    path: StrPath,
    *,
    kind: type[S],
    mmap: bool = False,
    verify: bool = True,
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> S: ...
@overload
def load(
    path: StrPath,
    *,
    kind: None = None,
    mmap: bool = False,
    verify: bool = True,
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> Any: ...
def load(
    path: StrPath,
    *,
    kind: type[Structure] | None = None,
    mmap: bool = False,
    verify: bool = True,
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> Any:
    """Reads the structure in a .mset file. A file is loaded whole or refused, and runs no code.

    Args:
        path: The local file, from `save`, `open` or `maybeset build`.
        kind: The class that the file must hold, such as `BloomFilter`. Type checkers then know the
            result's type. By default any kind is accepted.
        mmap: Map the file read-only instead of reading it, so that processes share its memory.
        verify: Check the checksum of the contents. Without that, a mapped file opens at once.
        secret: The secret that the structure was made with, if any.
        clock: For a `WindowFilter` or `RateLimiter`, the clock that it was made with, if any.

    Returns:
        The filter, sketch, blocklist or blocklist update that was saved.

    Raises:
        CorruptFileError: The file is truncated, damaged or not a .mset file.
        IncompatibleError: The file holds another `kind`, was made with another secret, or needs a
            newer maybeset.
        OSError: The file cannot be read.

    Example:
        >>> import maybeset as ms
        >>> ms.FuseFilter(["cat", "dog"]).save("pets.mset")
        >>> "cat" in ms.load("pets.mset")
        True
    """
    contents = files.read(path, mapped=mmap, verify=verify)
    return _restore(contents, os.fspath(path), kind, secret, clock)


@overload
def from_bytes(
    data: bytes | bytearray | memoryview,
    *,
    kind: type[S],
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> S: ...
@overload
def from_bytes(
    data: bytes | bytearray | memoryview,
    *,
    kind: None = None,
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> Any: ...
def from_bytes(
    data: bytes | bytearray | memoryview,
    *,
    kind: type[Structure] | None = None,
    secret: bytes | None = None,
    clock: Clock | None = None,
) -> Any:
    """Reads the structure that `to_bytes` serialized, with the same checks as `load`.

    Args:
        data: The result of `to_bytes`, or the contents of a .mset file. It is copied.
        kind: The class that the data must hold. By default any kind is accepted.
        secret: The secret that the structure was made with, if any.
        clock: For a `WindowFilter` or `RateLimiter`, the clock that it was made with, if any.

    Returns:
        A writable structure in memory.

    Raises:
        CorruptFileError: The data is truncated, damaged or not maybeset's.
        IncompatibleError: The data holds another `kind`, was made with another secret, or needs a
            newer maybeset.

    Example:
        >>> import maybeset as ms
        >>> data = ms.FuseFilter(["cat", "dog"]).to_bytes()
        >>> "dog" in ms.from_bytes(data, kind=ms.FuseFilter)
        True
    """
    return _restore(container.read(io.BytesIO(data), "the data"), "the data", kind, secret, clock)


def _restore(
    contents: container.Contents,
    name: str,
    kind: type[Structure] | None,
    secret: bytes | None,
    clock: Clock | None,
) -> Structure:
    if kind is None:
        if contents.kind not in KINDS:
            raise IncompatibleError(
                f"{name} holds a {contents.kind!r}, and this maybeset loads {', '.join(KINDS)}"
            )
        kind = getattr(import_module("maybeset"), KINDS[contents.kind])
    elif not isinstance(kind, type) or not hasattr(kind, "_kind"):
        raise TypeError(f"kind must be a class such as maybeset.BloomFilter, not {kind!r}")
    options = {"clock": clock} if clock else {}
    return kind._from_contents(contents, name, derive(secret), **options)
