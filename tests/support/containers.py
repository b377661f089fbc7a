"""Takes .mset files apart and puts them together by docs/format.md, without maybeset."""

import json
import struct

from xxhash import xxh3_64_intdigest as checksum

MAGIC = b"\x89MSET\r\n\x1a"


def padded(data, filler=b"\0"):
    return bytes(data) + filler * (-len(data) % 64)


def split(data):
    """The description, and a list of the sections."""
    (size,) = struct.unpack_from("<Q", data, 16)
    description, at, sections = json.loads(data[64 : 64 + size]), 64 + size, []
    for size in description["sections"]:
        sections.append(data[at : at + size])
        at += size + -size % 64
    return description, sections


def join(description, sections, version=1, flags=0):
    """A file with valid checksums, whatever it says. `description` may be raw bytes."""
    if not isinstance(description, bytes):
        description = json.dumps(description, separators=(",", ":")).encode()
    text, payload = padded(description, b" "), b"".join(map(padded, sections))
    sums = len(text), checksum(text), len(payload), checksum(payload)
    fields = struct.pack("<8sII4Q8x", MAGIC, version, flags, *sums)
    return fields + struct.pack("<Q", checksum(fields)) + text + payload


def is_sealed(path):
    with open(path, "rb") as file:
        return not file.read(16)[12] & 1
