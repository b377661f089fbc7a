"""The Redis keys that belong to a filter, besides its name."""

import zlib

# A set with an entry for each filter, by which the parts of one whose name expired are found.
REGISTRY = "maybeset:filters"
MAX_LAYERS = 64


def part_key(name: str, index: int) -> str:
    """Returns the key of one part of a fixed filter or an exact set."""
    return f"{name}:part:{index}"


def head_key(name: str, index: int) -> str:
    """Returns the key of the head, which lists the layers of a part of a growing or window filter.

    Its hash tag puts the layers in its slot, unless the name has a tag, which then does the same.
    """
    key = part_key(name, index)
    return f"{key}{{{zlib.crc32(key.encode()):08x}}}"


def layer_key(head: str, place: int) -> str:
    return f"{head}:{place}"


def lease_key(name: str) -> str:
    """Returns the key that exists while a client fills the filter for a gate."""
    return f"{name}:part:fill"


def record_key(name: str) -> str:
    """Returns the key in which gates record the filter's fills."""
    return f"{name}:part:fills"


def marker_start(filter_id: str) -> str:
    """Returns the text with which every string of that filter begins."""
    return f"maybeset {filter_id} "
