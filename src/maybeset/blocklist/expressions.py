"""Turns list entries into filter keys, and a checked URL into the keys that could match it.

An entry such as `evil.example` covers many URLs, so a check tries several host suffixes and path
prefixes. Safe Browsing calls these expressions. It tries at most five suffixes and six prefixes,
and so misses deeper entries. Here a blocklist records the *shape* of each entry: how many labels
its host has, and which part of a URL it covers. A check tries one key for each recorded shape, so
it misses nothing, and the number of shapes bounds how often it probes the filter.
"""

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np

from maybeset._native import blocklist as native
from maybeset.blocklist.canonical import Target
from maybeset.storage.container import as_section
from maybeset.storage.memory import Section

# The number of labels in an entry's host (0 for an IP address), and the entry's form.
Shape: TypeAlias = tuple[int, int]

# The form says which part of a URL an entry covers; docs/format.md has the table. A form of 1 or
# more is a folder with that many path segments. A form of -8 or less is an Adblock path rule:
# minus (8 * the path's length + _NO_SUBDOMAINS if that applies + the index of its ending).
DOMAIN, HOST, MAILBOX, PAGE, QUERY, SUBDOMAINS = 0, -1, -2, -3, -4, -5
_NO_SUBDOMAINS = 4
_ENDINGS = "*^|"

# Sets the key of a single host name apart from the key of the domain with that name.
_HOST_PREFIX = "="


class ListEntry(NamedTuple):
    """One entry of a list, as a blocklist stores it."""

    key: str
    """The text that goes into the filter."""
    shape: Shape
    """Tells a check how to derive the same key from a URL that the entry covers."""


def _label_count(target: Target) -> int:
    return 0 if target.is_ip_address else target.host.count(".") + 1


def host_entry(target: Target) -> ListEntry:
    """Returns the entry that covers the target's host name, and none of its subdomains."""
    return ListEntry(_HOST_PREFIX + target.host, (_label_count(target), HOST))


def subdomains_entry(target: Target) -> ListEntry:
    """Returns the entry that covers the subdomains of the target's host, and not the host."""
    if target.is_ip_address:
        raise ValueError("an address has no subdomains")
    return ListEntry(f"*.{target.host}", (_label_count(target), SUBDOMAINS))


def path_entry(target: Target, start: str, ending: str, *, subdomains: bool) -> ListEntry:
    """Returns the entry for URLs on the target's host whose path and query begin with `start`.

    Case is ignored. `ending` says what must follow `start`, in Adblock's notation: anything (*),
    a separator (^) or nothing (|).
    """
    form = 8 * len(start) + (0 if subdomains else _NO_SUBDOMAINS) + _ENDINGS.index(ending)
    anchor = "||" if subdomains else "|"
    return ListEntry(f"{anchor}{target.host}{start.lower()}{ending}", (_label_count(target), -form))


def plain_entry(target: Target, *, one_page: bool = False) -> ListEntry:
    """Returns the entry for a line that is simply a domain, a URL or a mail address.

    A path that ends in a slash covers its whole folder, unless `one_page` is set.
    """
    host, path, query, mailbox = target
    if mailbox:
        key, form = f"{mailbox}@{host}", MAILBOX
    elif query:
        key, form = f"{host}{path}?{query}", QUERY
    elif path[-1] != "/":
        key, form = host + path, PAGE
    elif one_page:
        # No canonical path holds a `#`, so this key differs from that of the whole folder.
        key, form = f"{host}{path}#", PAGE
    elif path == "/":
        key, form = host, DOMAIN
    else:
        key, form = host + path, path.count("/") - 1
    return ListEntry(key, (_label_count(target), form))


def entry_text(key: str) -> str:
    """Returns the spelling of an entry that users see, as in the result of `Blocklist.match`."""
    return key if "@" in key else key.removeprefix(_HOST_PREFIX)


def pack_shapes(shapes: Collection[Shape]) -> Section:
    """Returns the shapes as they are stored: pairs of 32-bit integers, the narrowest first."""
    return as_section(np.array(sorted(shapes, key=_narrowest_first), "<i4"))


def unpack_shapes(packed: Section) -> set[Shape]:
    """Reverses `pack_shapes`. Raises ValueError if the bytes are not whole pairs."""
    return {(labels, form) for labels, form in packed.view("<i4").reshape(-1, 2).tolist()}


def _narrowest_first(shape: Shape) -> tuple[int, bool, bool, int]:
    labels, form = shape
    return -labels, form in (SUBDOMAINS, DOMAIN), form > 0, -abs(form)


def max_probes(packed_shapes: Section) -> int:
    """Returns the most keys that one check tries. A sender is tried with and without its +tag."""
    forms = packed_shapes.view("<i4")[1::2]
    return len(forms) + (MAILBOX in forms)


def candidate_keys(packed_shapes: Section, target: Target) -> list[str]:
    """Returns, for each shape that fits `target`, the key of the entry that would cover it."""
    return native.keys(packed_shapes, *target)
