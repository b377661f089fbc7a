"""Opens a stored structure of any kind."""

import io
import os
from importlib import import_module
from typing import Any, TypeVar, overload

from maybeset.clocked import Clock
from maybeset.errors import IncompatibleError
from maybeset.secret import derive
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath
from maybeset.structure import Structure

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
    """Returns the structure in a .mset file, whole, or raises CorruptFileError. It runs no code.

    `kind`, such as BloomFilter, is the result's type: any other raises IncompatibleError.
    `mmap=True` maps the file read-only instead of reading it. `verify=False` skips the
    checksum of its contents. `secret` must be the one that the structure was made with. `clock`
    is for the structures that keep time.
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
    """Like `load`, for the result of `to_bytes`."""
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
