"""The side index of one column in one folder: a Bloom filter for each row group of each file."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, BinaryIO, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa

from maybeset._native import core
from maybeset._native import parquet as native
from maybeset.errors import MaybesetError
from maybeset.filters.bloom import BloomFilter
from maybeset.filters.geometry import Geometry
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath
from maybeset.storage.manifest import Count, typed
from maybeset.storage.memory import LINE_BYTES, Section

KIND = "parquet-index"
VERSION = 1
_MOST_HELD_BYTES = 64 << 20
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_GROUP = msgspec.defstruct(
    "Group",
    [*((name, Count) for name in (*Geometry._fields, "start")), ("seed", int)],
    forbid_unknown_fields=True,
)


def index_path(folder: str, column: str, index_dir: StrPath | None) -> str:
    """Returns the index's path.

    It is outside the data, as polars and datatrove fail on other files.
    """
    if index_dir is None:
        cache_dir = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        index_dir = os.path.join(cache_dir, "maybeset", "parquet")
    return os.path.join(index_dir, _name(column, f"{column}\0{os.path.realpath(folder)}"))


def path_among_data(folder: str, column: str) -> str:
    """Returns the path at which 0.1.0 stored an index, inside the folder of the data."""
    return os.path.join(folder, _name(column, column))


def _name(column: str, owner: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9]", "_", column)[:40]
    return f".maybeset-{readable}-{core.checksum([os.fsencode(owner)]):016x}.mset"


class IndexedFile(NamedTuple):
    """What the index knows of one file."""

    identity: list[int]
    schema: int
    """A position in the index's list of schemas."""
    error_rate: float
    groups: list[dict[str, int]]
    """A geometry, `seed` and `start` for each row group; empty for one with no value."""


@cache
def _decode_schema(encoded: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))


class SideIndex(NamedTuple):
    entries: Mapping[str, IndexedFile]
    schemas: list[pa.Schema]
    filters: Section

    @classmethod
    def of(
        cls, folder: str, column: str, index_dir: StrPath | None, *, verify: bool = False
    ) -> Self:
        path = index_path(folder, column, index_dir)
        if index_dir is None and not os.path.exists(path):
            path = path_among_data(folder, column)
        return cls.open(path, column, verify=verify)

    @classmethod
    def open(cls, path: str, column: str, *, verify: bool = False) -> Self:
        """Opens an index. A missing, unreadable or damaged one is empty, so its files are scanned.

        Without `verify`, only the catalog is checked now, and each block when it is used.
        """
        try:
            kind, params, (catalog, filters), _ = files.read(path, mapped=True, verify=verify)
            if (kind, params) == (KIND, _params(column, catalog)):
                listed = json.loads(catalog.tobytes())
                entries = {name: IndexedFile(*entry) for name, entry in listed["files"].items()}
                schemas = list(map(_decode_schema, listed["schemas"]))
                for entry in entries.values():
                    schemas[typed(entry.schema, Count, path)]
                    for group in typed(entry.groups, list[dict[str, int]], path) if verify else ():
                        typed(group, _GROUP if group else dict, path)
                return cls(entries, schemas, filters)
        except (MaybesetError, OSError, pa.ArrowException, *_MALFORMED):
            pass
        return cls({}, [], np.zeros(0, np.uint8))

    def candidates(self, entry: IndexedFile, hashes: Any) -> list[int] | None:
        """Returns the row groups that may hold one of the keys, or None if the index is damaged."""
        try:
            return [
                number
                for number, group in enumerate(entry.groups)
                if group and native.index_may_hold(group, self.filters, hashes)
            ]
        except _MALFORMED:
            return None

    def stored(self, group: dict[str, int]) -> "GroupFilter":
        if not group:
            return GroupFilter({}, b"")
        sized = Geometry.of(group)
        size_bytes = sized.size_bytes + 4 * sized.blocks
        return GroupFilter(group, self.filters[group["start"] :][:size_bytes].data)


class GroupFilter(NamedTuple):
    description: dict[str, int]
    data: bytes | memoryview
    """The blocks, then a checksum for each."""

    @classmethod
    def of(cls, read: Callable[[], Iterable[pa.Array]], error_rate: float) -> Self:
        """Builds the filter of the chunks that `read()` yields.

        It calls `read` twice if they are large.
        """
        held, count, size_bytes = [], 0, 0
        for piece in read():
            count, size_bytes = count + len(piece), size_bytes + piece.nbytes
            held.append(piece)
            if size_bytes > _MOST_HELD_BYTES:
                held.clear()
        if not count:
            return cls({}, b"")
        if len(held) > 1:
            held = [pa.chunked_array(held).unique()]
            count = len(held[0])
        bloom = BloomFilter(count, error_rate)
        for piece in held or read():
            bloom.update(piece)
        bits = bloom._layout.sections[1]
        description = {**Geometry.of(bloom._params)._asdict(), "seed": core.checksum([bits])}
        return cls(description, bits.tobytes() + native.block_checksums(description, bits))


def _params(column: str, catalog: Section) -> dict[str, Any]:
    return {"version": VERSION, "column": column, "catalog_checksum": core.checksum([catalog])}


class IndexWriter:
    """Collects filters in `spool`, an empty file, so that an index need not fit in memory."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._entries: dict[str, IndexedFile] = {}
        self._schemas: dict[str, int] = {}

    def add(
        self,
        name: str,
        identity: list[int],
        schema: pa.Schema,
        error_rate: float,
        filters: list[GroupFilter],
    ) -> None:
        groups = []
        for description, data in filters:
            groups.append(description and {**description, "start": self._spool.tell()})
            self._spool.writelines([data, bytes(-len(data) % LINE_BYTES)])
        encoded = base64.b64encode(schema.remove_metadata().serialize()).decode()
        number = self._schemas.setdefault(encoded, len(self._schemas))
        self._entries[name] = IndexedFile(identity, number, error_rate, groups)

    def save(self, path: str, column: str) -> None:
        listed = {"schemas": list(self._schemas), "files": dict(sorted(self._entries.items()))}
        catalog = container.as_section(json.dumps(listed, separators=(",", ":")).encode())
        self._spool.flush()
        filters = np.memmap(self._spool, np.uint8, "r") if self._spool.tell() else catalog[:0]
        contents = container.Contents(KIND, _params(column, catalog), (catalog, filters))
        with files.replacing(path) as file:
            file.writelines(container.serialize(contents))
