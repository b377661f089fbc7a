"""The .mset container: a header, a JSON description and aligned sections. See docs/format.md."""

import io
import json
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from maybeset._native import core
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.storage.memory import LINE_BYTES, Section, allocate

MAGIC = b"\x89MSET\r\n\x1a"
VERSION = 1
MAX_DESCRIPTION_BYTES = 1 << 24
HEADER_BYTES = 64

# Magic, version, flags, description size and checksum, payload size and checksum, note.
_FIELDS = struct.Struct("<8sIIQQQQQ")
NOTE_OFFSET = _FIELDS.size - 8
_UNSEALED = 1


class Contents(NamedTuple):
    """A structure as it is stored."""

    kind: str
    params: dict[str, Any]
    sections: Sequence[Section]
    secret_check: str | None = None


class ContainerHeader(NamedTuple):
    unsealed: bool
    """True if writers have the file open, or died with it open.

    `payload_checksum` is then unset.
    """
    description_bytes: int
    description_checksum: int
    payload_bytes: int
    payload_checksum: int
    note: int = 0
    """A word that the writers of an unsealed file share; see storage/shared.py."""

    @property
    def payload_start(self) -> int:
        return HEADER_BYTES + self.description_bytes

    def pack(self) -> bytes:
        fields = _FIELDS.pack(MAGIC, VERSION, *self)
        return fields + _checksum_bytes(fields)

    @classmethod
    def unpack(cls, raw: bytes, name: str) -> "ContainerHeader":
        if not raw.startswith(MAGIC):
            raise CorruptFileError(f"{name} is not a maybeset file, or its start is damaged")
        fields = raw[: _FIELDS.size]
        if raw[_FIELDS.size :] != _checksum_bytes(fields):
            raise CorruptFileError(f"{name} is damaged: its header fails its checksum")
        _, version, flags, *rest = _FIELDS.unpack(fields)
        if version != VERSION or flags & ~_UNSEALED:
            raise IncompatibleError(
                f"{name} has format version {version} with flags {flags}, and this maybeset "
                f"reads version {VERSION}; upgrade maybeset"
            )
        return cls(bool(flags), *rest)


def _checksum_bytes(data: bytes) -> bytes:
    return core.checksum([data]).to_bytes(8, "little")


def _padding(size_bytes: int) -> int:
    return -size_bytes % LINE_BYTES


def _payload(sections: Sequence[Section]) -> Iterator[Section | bytes]:
    for section in sections:
        yield section
        yield bytes(_padding(section.nbytes))


def serialize(contents: Contents) -> list[Any]:
    """Returns the buffers that make up the file, in order, without copying the sections."""
    description = json.dumps(
        {
            "kind": contents.kind,
            "hash": "siphash13" if contents.secret_check else "xxh3",
            "secret_check": contents.secret_check,
            "params": contents.params,
            "sections": [section.nbytes for section in contents.sections],
        },
        allow_nan=False,
        separators=(",", ":"),
    ).encode()
    if len(description) > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"a file's description takes at most {MAX_DESCRIPTION_BYTES} bytes")
    description += b" " * _padding(len(description))
    payload = list(_payload(contents.sections))
    header = ContainerHeader(
        False,
        len(description),
        core.checksum([description]),
        sum(map(len, payload)),
        core.checksum(payload),
    )
    return [header.pack(), description, *payload]


def read(
    file: BinaryIO, name: str, mapping: Section | None = None, verify: bool = True
) -> Contents:
    """Reads a seekable file into new memory, or gives views of `mapping`, the whole file."""
    size_bytes = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = ContainerHeader.unpack(file.read(HEADER_BYTES), name)
    expected_bytes = header.payload_start + header.payload_bytes
    if size_bytes != expected_bytes:
        raise CorruptFileError(f"{name} has {size_bytes} bytes and should have {expected_bytes}")
    described, sizes = _read_description(file, header, name)

    sections: list[Section] = []
    payload: list[Section | bytes] = []
    for size in sizes:
        if mapping is None:
            sections.append(allocate(size))
            file.readinto(sections[-1])  # type: ignore[attr-defined]
        else:
            sections.append(mapping[file.tell() : file.seek(size, io.SEEK_CUR)])
        payload += [sections[-1], file.read(_padding(size))]
    if file.tell() != expected_bytes:
        raise CorruptFileError(f"{name} was cut while it was being read")
    if verify and not header.unsealed and core.checksum(payload) != header.payload_checksum:
        raise CorruptFileError(f"{name} is damaged: its contents fail their checksum")
    return described._replace(sections=tuple(sections))


def _read_description(
    file: BinaryIO, header: ContainerHeader, name: str
) -> tuple[Contents, list[int]]:
    invalid = CorruptFileError(f"{name} is damaged: its description is invalid")
    if header.description_bytes > MAX_DESCRIPTION_BYTES or _padding(header.description_bytes):
        raise invalid
    raw = file.read(header.description_bytes)
    if core.checksum([raw]) != header.description_checksum:
        raise invalid
    try:
        description = json.loads(raw)
    except (ValueError, RecursionError):
        raise invalid from None
    match description:
        case {
            "kind": str(kind),
            "hash": hash_name,
            "secret_check": str() | None as check,
            "params": dict(params),
            "sections": list(sizes),
        } if (
            hash_name == ("xxh3" if check is None else "siphash13")
            and all(type(size) is int and size >= 0 for size in sizes)
            and sum(size + _padding(size) for size in sizes) == header.payload_bytes
        ):
            return Contents(kind, params, (), check), sizes
    raise invalid


def as_section(array: np.ndarray[Any, Any] | bytes) -> Section:
    """Returns a view of a contiguous array's bytes."""
    return np.frombuffer(array, np.uint8)
