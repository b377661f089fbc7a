"""Confirms a match with a server that has the full lists, without telling it the link.

As in Safe Browsing, the client sends the first four bytes of an entry's SHA-256 hash. The server
returns each full hash that starts so, and the client compares those with its own.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import TypeAlias

import numpy as np

FetchHashes: TypeAlias = Callable[[str], list[str]]

PREFIX_DIGITS = 8
_HASH_BYTES = 32


def _hash_entry(entry: str) -> bytes:
    return sha256(entry.encode()).digest()


class FullHashes:
    """Holds the SHA-256 hash of each blocking entry, for a server that confirms matches.

    Make one with `Blocklist.read_hashes`. It takes 32 bytes an entry, and threads may share it.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        hashes = np.fromiter(map(_hash_entry, entries), f"V{_HASH_BYTES}")
        self._sorted = np.unique(hashes)

    def __len__(self) -> int:
        return len(self._sorted)

    def starting_with(self, prefix: str) -> list[str]:
        """Returns every hash that starts with a client's prefix.

        Args:
            prefix: The first four bytes of a hash, as 8 lower-case hexadecimal digits.

        Returns:
            The full hashes, each as 64 such digits. For most prefixes there are none.

        Raises:
            ValueError: `prefix` has another form.
        """
        if not re.fullmatch(f"[0-9a-f]{{{PREFIX_DIGITS}}}", prefix):
            raise ValueError(f"a prefix is {PREFIX_DIGITS} lower-case hexadecimal digits")
        lowest, highest = (np.void(bytes.fromhex(prefix.ljust(64, digit))) for digit in "0f")
        start, end = self._sorted.searchsorted(lowest), self._sorted.searchsorted(highest, "right")
        return [full.hex() for full in self._sorted[start:end].tolist()]


def is_confirmed(fetch_hashes: FetchHashes, entry: str) -> bool:
    """Returns whether the server behind `fetch_hashes` lists `entry`, and sends it only a prefix.

    Raises ValueError if the reply is not a list of hashes, so that a failed server clears nothing.
    """
    own = _hash_entry(entry).hex()
    reply = fetch_hashes(own[:PREFIX_DIGITS])
    if not isinstance(reply, list) or not all(map(_is_hash, reply)):
        raise ValueError("the server's reply is not a list of SHA-256 hashes in lower-case hex")
    return own in reply


def _is_hash(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{64}", value))
