"""The keys that entries are stored under, and the keys under which a target may be listed.

Safe Browsing tries at most five host suffixes and six path prefixes, so it misses entries deeper
than that. Here a list records the shapes of its entries, and a check tries exactly those: nothing
is missed, and the number of shapes bounds the probes, which sets the rate of each.
"""

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np

from maybeset._native import blocklist as native
from maybeset.blocklist.canonical import Target
from maybeset.storage.container import as_section
from maybeset.storage.memory import Section

# What an entry covers. A form from 1 up is a folder with that many segments, and all below it.
DOMAIN, HOST, MAILBOX, PAGE, QUERY, SUBDOMAINS = 0, -1, -2, -3, -4, -5
# From -8 down it is an Adblock path rule: minus (8 * its length + its host's flag + its ending).
_WHOLE_HOST = 4
_ENDINGS = "*^|"
# The labels of the host, or 0 for a numeric one; and the form.
Shape: TypeAlias = tuple[int, int]

_HOST_MARK = "="


class Coverage(NamedTuple):
    """What a rule covers: the text that goes into the filter, and how to derive it from a URL."""

    key: str
    shape: Shape


def _labels(target: Target) -> int:
    return 0 if target.is_numeric else target.host.count(".") + 1


def _page(path: str) -> str:
    """A canonical path holds no `#`, so that can tell a folder's own page from the folder."""
    return path + "#" if path[-1] == "/" else path


def host_entry(target: Target) -> Coverage:
    """Covers this name, and none below it."""
    return Coverage(_HOST_MARK + target.host, (_labels(target), HOST))


def subdomains_entry(target: Target) -> Coverage:
    """Covers the names below this one, and not itself."""
    if target.is_numeric:
        raise ValueError("an address has no subdomains")
    return Coverage(f"*.{target.host}", (_labels(target), SUBDOMAINS))


def path_entry(target: Target, start: str, ending: str, *, subdomains: bool) -> Coverage:
    """URLs on this host whose path and query begin with `start`, in any case.

    `ending` is what must follow, as in Adblock: anything (*), a separator (^) or nothing (|).
    """
    form = 8 * len(start) + (0 if subdomains else _WHOLE_HOST) + _ENDINGS.index(ending)
    anchor = "||" if subdomains else "|"
    return Coverage(f"{anchor}{target.host}{start.lower()}{ending}", (_labels(target), -form))


def entry(target: Target, *, one_page: bool = False) -> Coverage:
    """What a plain line covers. With `one_page`, a path that ends in a slash is no folder."""
    host, path, query, mailbox = target
    if mailbox:
        key, form = f"{mailbox}@{host}", MAILBOX
    elif query:
        key, form = f"{host}{path}?{query}", QUERY
    elif one_page or path[-1] != "/":
        key, form = host + _page(path), PAGE
    elif path == "/":
        key, form = host, DOMAIN
    else:
        key, form = host + path, path.count("/") - 1
    return Coverage(key, (_labels(target), form))


def shown(key: str) -> str:
    """An entry as users see it."""
    return key if "@" in key else key.removeprefix(_HOST_MARK)


def pack(shapes: Collection[Shape]) -> Section:
    """The shapes as native code reads them: pairs of 32-bit integers, the narrowest first."""
    return as_section(np.array(sorted(shapes, key=_breadth), "<i4"))


def _breadth(shape: Shape) -> tuple[int, bool, bool, int]:
    labels, form = shape
    return -labels, form in (SUBDOMAINS, DOMAIN), form > 0, -abs(form)


def most_keys(shapes: Section) -> int:
    """The most keys that one check tries. A sender is tried with and without its +tag."""
    forms = shapes.view("<i4")[1::2]
    return len(forms) + (MAILBOX in forms)


def keys(shapes: Section, target: Target) -> list[str]:
    """For each of the shapes, the key of the entry that would cover `target`."""
    return native.keys(shapes, *target)
