"""What one line of a list means: a hosts line, an Adblock rule, or a plain entry."""

import re
from enum import IntEnum
from typing import TypeAlias

from maybeset.blocklist import canonical
from maybeset.blocklist.canonical import BLANKS, Target
from maybeset.blocklist.expressions import Coverage, entry, host_entry, path_entry, subdomains_entry


class Effect(IntEnum):
    """Of the rules that cover a target, the highest decides."""

    BLOCK = 0
    EXCEPTION = 1
    IMPORTANT = 2
    ALLOW = 3


class UnsupportedRule(ValueError):
    """Valid in its format, but it says something that a set of entries cannot."""


Rule: TypeAlias = tuple[Effect, Coverage]

_HOSTS_LINE = re.compile(
    r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*)\s+([^#;\s][^#]*)"
)
_OWN_NAMES = re.compile(r"localhost\d?(\.localdomain\d?)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0")
_COSMETIC = re.compile(r"[^\s/#]*(?:#[@?$%]{0,3}#|\$@?\$)[^\s#]")
_COMMENT = re.compile(r"[#!;]|//(?:\s|$)|\[[^g-zG-Z]*+[g-zG-Z].*\]$")
_TRAILING_COMMENT = re.compile(r"\s[#;]")
_ANCHORED = re.compile(
    r"(?:\|\|(?P<wildcard>\*?\.)?|\|(?P<scheme>https?://))(?P<host>[^*^|/?#@]++)"
    r"(?P<path>/[^*^|#]*+)?(?P<ending>\^[|*]?|[|*]|)",
    re.IGNORECASE,
)
# These leave the whole page or domain covered. Others depend on who asks, or for what.
_WHOLE_OPTIONS = {"all", "doc", "document", "important"}
_WILDCARD = re.compile(r"\*?@\*?\.?|\*?\.")
_NETWORK = re.compile(r"(?:[\d.]+|[0-9a-fA-F]*:[0-9a-fA-F:]+)/\d{1,3}")
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)+")
# Lines that need none of the tests below; nearly all lines of a large list.
_ORDINARY = re.compile(r"(?:https?://)?[a-z][\w-]*+\.\w[\w./?=&%~+-]*+", re.ASCII)


def is_ordinary(line: str) -> bool:
    """Whether it is a plain domain or URL, and so one rule in any kind of list."""
    return bool(_ORDINARY.fullmatch(line))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line)) and not _COSMETIC.match(line)


def is_hosts_line(line: str) -> bool:
    return bool(_HOSTS_LINE.match(line))


def split_line(line: str) -> tuple[list[str], bool]:
    """The rules on a line, and whether they are names of a hosts file."""
    line = line.strip(BLANKS)
    if not line or is_comment(line):
        return [], False
    if hosts := _HOSTS_LINE.match(line):
        return [name for name in hosts[1].split() if not _OWN_NAMES.fullmatch(name.lower())], True
    return [_TRAILING_COMMENT.split(line, 1)[0].rstrip(BLANKS)], False


def hosts_rule(name: str) -> Rule:
    if name.startswith("*."):
        return Effect.BLOCK, _entry(name)
    return Effect.BLOCK, host_entry(host_target(name))


def host_target(name: str, *, top_level: bool = False) -> Target:
    target = _target(name, top_level=top_level)
    if target != Target(target.host):
        raise ValueError("this kind of list holds only host names")
    return target


def rule(text: str, *, adblock: bool = False) -> Rule:
    """Raises ValueError with the reason. In an `adblock` list, other text is a pattern."""
    if not adblock and _ORDINARY.fullmatch(text):
        return Effect.BLOCK, entry(canonical.parse(text))
    if _COSMETIC.match(text):
        raise UnsupportedRule("it changes a page, and blocks nothing")
    if text.startswith(("|", "@@")):
        return _anchored_rule(text)
    if (adblock and not _NAME.fullmatch(text)) or re.match(r"/[^/]|[^/@^$]*+[\^$][^@]*+$", text):
        raise UnsupportedRule("it is a pattern")
    if _NETWORK.fullmatch(text):
        raise UnsupportedRule("it is a range of addresses")
    return Effect.BLOCK, _entry(text)


def _anchored_rule(text: str) -> Rule:
    pattern, _, listed = text.removeprefix("@@").partition("$")
    options = set(filter(None, listed.lower().split(",")))
    if narrowing := options - _WHOLE_OPTIONS:
        raise UnsupportedRule(f"it depends on the option {min(narrowing).partition('=')[0]}")
    if text.startswith("@@"):
        effect = Effect.ALLOW if "important" in options else Effect.EXCEPTION
    else:
        effect = Effect.IMPORTANT if "important" in options else Effect.BLOCK
    return effect, _anchored_entry(pattern)


def _anchored_entry(pattern: str) -> Coverage:
    if not (anchored := _ANCHORED.fullmatch(pattern)):
        raise UnsupportedRule("it is a pattern")
    wildcard, scheme, host, path, ending = anchored.groups("")
    if re.search(r":\d+$", host):
        raise UnsupportedRule("it depends on a port")
    is_cut_short = not path and (ending == "*" or (not ending and host[-1] in "._-"))
    if is_cut_short or (path and ending == "^|"):
        raise UnsupportedRule("it is a pattern")
    ending = ending[:1] or "*"
    # Only `||zip^` names a whole top-level domain.
    target = host_target(scheme + host, top_level=ending == "^" and not path and not scheme)
    if scheme and not path and ending == "|":
        path = "/"
    if not path or path + ending == "/*":
        return (subdomains_entry if wildcard else host_entry if scheme else entry)(target)
    if wildcard:
        raise UnsupportedRule("it is a pattern")
    # A letter stands for what follows an open end, or a last `?` or `/.` would be tidied away.
    sequel = "z" * (ending == "*")
    page = canonical.parse(f"//{target.host}{path}{sequel}")
    start = f"{page.path}?{page.query}" if page.query else page.path
    return path_entry(target, start.removesuffix(sequel), ending, subdomains=not scheme)


def _entry(text: str) -> Coverage:
    text = re.sub(r"(?<=://)\*\.", "", text, count=1)
    if wildcard := _WILDCARD.match(text):
        text = text[wildcard.end() :]
    if text.endswith("/*"):
        text = text[:-1]
    # Without its fragment, https://shared.example/#!page would stand for the whole site.
    return entry(_target(text, top_level=bool(wildcard)), one_page="#" in text.rstrip("#"))


def _target(text: str, *, top_level: bool = False) -> Target:
    """Stricter than a check, since a stray word or number must not become an entry."""
    if "\t" in text:
        raise ValueError("it has several columns, and no header names them")
    target = canonical.parse(f"//{text}" if top_level and "." not in text else text)
    if target.is_numeric:
        if not canonical.has_scheme(text) and text.count(".") < 3 and text.count(":") < 2:
            raise ValueError("it is a number")
    elif "." not in target.host and not top_level:
        raise ValueError("its host has no dot")
    return target
