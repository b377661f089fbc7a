"""Defines a rule, and parses the two simplest kinds of line: plain entries and hosts lines."""

import re
from enum import IntEnum
from typing import NamedTuple

from maybeset.blocklist import canonical
from maybeset.blocklist.canonical import Target
from maybeset.blocklist.expressions import ListEntry, host_entry, plain_entry


class Effect(IntEnum):
    """What a rule does to the URLs that it covers. Where several rules do, the highest wins."""

    BLOCK = 0
    EXCEPTION = 1
    IMPORTANT = 2
    """Blocks even where an exception applies."""
    ALLOW = 3
    """Unblocks even where an important rule applies."""


BLOCKING_EFFECTS = (Effect.BLOCK, Effect.IMPORTANT)


class Rule(NamedTuple):
    """The meaning of one line of a list: which URLs it covers, and what it does to them."""

    effect: Effect
    entry: ListEntry
    adblock_options: frozenset[str] | None = None
    """The options after the `$` of an Adblock rule. It is None for a rule in another syntax."""


class UnsupportedRule(ValueError):
    """A line is valid in its list's format, but says something that a blocklist cannot store."""


_HOSTS_LINE = re.compile(
    r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*)\s+([^#;\s][^#]*)"
)
_LOCAL_NAMES = re.compile(r"localhost\d?(\.localdomain\d?)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0")
_LEADING_WILDCARD = re.compile(r"\*?@\*?\.?|\*?\.")
_IP_RANGE = re.compile(r"(?:[\d.]+|[0-9a-fA-F]*:[0-9a-fA-F:]+)/\d{1,3}")


def hosts_line_names(line: str) -> list[str] | None:
    """Returns the names on a line of a hosts file, or None if it is another kind of line.

    Names for the machine itself, such as `localhost`, are left out.
    """
    if not (hosts := _HOSTS_LINE.match(line)):
        return None
    return [name for name in hosts[1].split() if not _LOCAL_NAMES.fullmatch(name.lower())]


def parse_hosts_name(name: str) -> Rule:
    """Returns the rule for one name of a hosts file. Raises ValueError with the reason."""
    if name.startswith("*."):
        return parse_plain_rule(name)
    return Rule(Effect.BLOCK, host_entry(parse_host(name)))


def parse_plain_rule(text: str) -> Rule:
    """Returns the rule for a domain, URL or mail address. Raises ValueError with the reason."""
    if _IP_RANGE.fullmatch(text):
        raise UnsupportedRule("it is a range of addresses")
    text = re.sub(r"(?<=://)\*\.", "", text, count=1)
    if wildcard := _LEADING_WILDCARD.match(text):
        text = text[wildcard.end() :]
    if text.endswith("/*"):
        text = text[:-1]
    target = _parse_listed(text, top_level=bool(wildcard))
    # Without its fragment, https://shared.example/#!page would stand for the whole site.
    return Rule(Effect.BLOCK, plain_entry(target, one_page="#" in text.rstrip("#")))


def parse_host(name: str, *, top_level: bool = False) -> Target:
    """Parses a host name without a path. With `top_level`, one label such as `zip` is enough."""
    target = _parse_listed(name, top_level=top_level)
    if target != Target(target.host):
        raise ValueError("this kind of list holds only host names")
    return target


def _parse_listed(text: str, *, top_level: bool) -> Target:
    """Parses more strictly than a check does, so that no stray word or number becomes an entry."""
    if "\t" in text:
        raise ValueError("it has several columns, and no header names them")
    target = canonical.parse(f"//{text}" if top_level and "." not in text else text)
    if target.is_ip_address:
        if not canonical.has_scheme(text) and text.count(".") < 3 and text.count(":") < 2:
            raise ValueError("it is a number")
    elif "." not in target.host and not top_level:
        raise ValueError("its host has no dot")
    return target
