"""Opens a stored structure of any kind."""

import io
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from maybeset.errors import IncompatibleError
from maybeset.secret import derive
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath

# The `kind` in a file, and the public class that reads it.
KINDS = {
    "blocklist": "Blocklist",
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


def load(
    path: StrPath,
    *,
    mmap: bool = False,
    verify: bool = True,
    secret: bytes | None = None,
    clock: Callable[[], float] | None = None,
) -> Any:
    """Returns the structure in a .mset file, whole, or raises CorruptFileError. It runs no code.

    `mmap=True` maps the file read-only instead of reading it. `verify=False` skips the
    checksum of its contents. `secret` must be the one that the structure was made with. `clock`
    is for the structures that keep time.
    """
    return _restore(files.read(path, mapped=mmap, verify=verify), os.fspath(path), secret, clock)


def from_bytes(
    data: bytes | bytearray | memoryview,
    *,
    secret: bytes | None = None,
    clock: Callable[[], float] | None = None,
) -> Any:
    """Like `load`, for the result of `to_bytes`."""
    return _restore(container.read(io.BytesIO(data), "the data"), "the data", secret, clock)


def _restore(
    contents: container.Contents, name: str, secret: bytes | None, clock: Callable[[], float] | None
) -> Any:
    if contents.kind not in KINDS:
        raise IncompatibleError(
            f"{name} holds a {contents.kind!r}, and this maybeset loads {', '.join(KINDS)}"
        )
    kind = getattr(import_module("maybeset"), KINDS[contents.kind])
    options = {"clock": clock} if clock else {}
    return kind._from_contents(contents, name, derive(secret), **options)
