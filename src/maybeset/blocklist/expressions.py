"""The keys that entries are stored under, and the keys under which a target may be listed.

Safe Browsing tries at most five host suffixes and six path prefixes, so it misses entries deeper
than that. Here a list records the shapes of its entries, and a check tries exactly those: nothing
is missed, and the number of shapes bounds the probes, which sets the rate of each.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from maybeset.blocklist.canonical import Target

# What an entry covers. A form from 1 up is a folder with that many segments, and all below it.
DOMAIN, HOST, MAILBOX, PAGE, QUERY = 0, -1, -2, -3, -4
# The labels of the host, or 0 for a numeric one; and the form.
Shape: TypeAlias = tuple[int, int]

_HOST_MARK = "="


class Entry(NamedTuple):
    key: str
    shape: Shape


def _labels(target: Target) -> int:
    return 0 if target.is_numeric else target.host.count(".") + 1


def _page(path: str) -> str:
    """A canonical path holds no `#`, so that can tell a folder's own page from the folder."""
    return path + "#" if path[-1] == "/" else path


def host_entry(target: Target) -> Entry:
    """This name, and none below it."""
    return Entry(_HOST_MARK + target.host, (_labels(target), HOST))


def entry(target: Target, *, one_page: bool = False) -> Entry:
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
    return Entry(key, (_labels(target), form))


def shown(key: str) -> str:
    """An entry as users see it."""
    return key if "@" in key else key.removeprefix(_HOST_MARK)


class Expander:
    def __init__(self, shapes: Iterable[Shape]) -> None:
        narrowest_first = sorted(shapes, key=lambda s: (-s[0], s[1] >= HOST, -abs(s[1])))
        self._forms: dict[int, list[int]] = {}
        for labels, form in narrowest_first:
            self._forms.setdefault(labels, []).append(form)
        # A sender is tried with and without a +tag.
        self.most_keys = max(
            len(narrowest_first) + any(s[1] == MAILBOX for s in narrowest_first), 1
        )

    def keys(self, target: Target) -> list[str]:
        """Of every entry with one of the shapes that would cover `target`, narrowest first."""
        host, path, query, mailbox = target
        own = _labels(target)
        keys = []
        for labels, forms in self._forms.items():
            if labels == own:
                suffix = host
            elif 0 < labels < own:
                suffix = host.split(".", own - labels)[-1]
            else:
                continue
            for form in forms:
                if form == DOMAIN:
                    keys.append(suffix)
                elif form == HOST:
                    if labels == own:
                        keys.append(_HOST_MARK + host)
                elif mailbox:
                    if form == MAILBOX and labels == own:
                        keys += [f"{mailbox}@{host}", f"{mailbox.partition('+')[0]}@{host}"]
                elif form == PAGE:
                    keys.append(suffix + _page(path))
                elif form == QUERY:
                    if query:
                        keys.append(f"{suffix}{path}?{query}")
                elif form > 0 and path.count("/") > form:
                    keys.append(suffix + path.removesuffix(path.split("/", form + 1)[-1]))
        return keys
