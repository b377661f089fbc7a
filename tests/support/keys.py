"""Keys for tests."""

import uuid

import numpy as np
from hypothesis import strategies as st

AN_ID = uuid.UUID("12345678-9abc-4def-8123-456789abcdef")

# The spellings in a row are one key, and no two rows are the same key.
SPELLINGS = [
    ["", b"", bytearray()],
    ["a", b"a", bytearray(b"a"), memoryview(b"a"), memoryview(b"xay")[1::2], np.str_("a")],
    ["a\0", b"a\0", np.bytes_(b"a\0"), np.void(b"a\0")],
    ["é", "é".encode()],
    [b"\xe9"],
    ["日本語", "日本語".encode()],
    ["a🐈", "a🐈".encode()],
    ["\ud800", b"\xed\xa0\x80"],
    ["https://example.com/a/path/of/usual/length", b"https://example.com/a/path/of/usual/length"],
    ["long" * 300, b"long" * 300],
    ["längé" * 300, "längé".encode() * 300],
    [0, "0", np.uint8(0)],
    ["-0"],
    [7, "7", b"7", np.int8(7), np.uint16(7), np.int32(7), np.uint64(7), np.longlong(7)],
    ["07"],
    ["+7"],
    [" 7"],
    ["7.0"],
    [-1, "-1", np.int8(-1), np.int64(-1)],
    [-2, "-2"],
    [-(2**63), str(-(2**63)), np.int64(-(2**63))],
    [2**63, str(2**63), np.uint64(2**63)],
    [2**64 - 1, str(2**64 - 1), np.uint64(2**64 - 1)],
    [1 - 2**64, str(1 - 2**64)],
    [2**64, str(2**64)],
    [10**5000, "1" + "0" * 5000],
    [AN_ID, str(AN_ID)],
    [AN_ID.bytes],
    [()],
    [("",), (b"",)],
    [((),)],
    [("a",), (b"a",)],
    [("ab", "c")],
    [("a", "bc")],
    [(7, "é", AN_ID), ("7", "é".encode(), str(AN_ID)), (np.int8(7), "é", AN_ID)],
    [(("a", "b"), "c")],
    [("a", ("b", "c"))],
]

NOT_KEYS = [1.5, 1.0, True, None, ["a"], {"a"}, object(), np.float64(1), np.True_, ("a", None)]

any_key = st.recursive(
    st.text(st.characters(exclude_categories=())) | st.binary() | st.integers() | st.uuids(),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=4,
)


def urls(start, stop):
    """Distinct keys with a long shared prefix."""
    return [f"https://www.example.com/articles/2024/{n}" for n in range(start, stop)]


def lines(keys):
    """The keys as a plain text file."""
    return "".join(f"{key}\n" for key in keys).encode()


class Meddler(type(AN_ID)):
    """A key that runs `action` while it is being read."""

    def __init__(self, action):
        super().__init__(int=AN_ID.int)
        vars(self)["action"] = action

    def __str__(self):
        self.action()
        return super().__str__()
