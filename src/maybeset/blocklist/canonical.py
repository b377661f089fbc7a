"""Reduces each URL, host and mail address to one canonical spelling.

The rules follow Safe Browsing's "URLs and Hashing". Nothing here touches the network.
"""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import ada_url

from maybeset._native import blocklist as native

# native/kernel/text/canonical_url.hpp has the same limits.
MAX_CHARACTERS = 1 << 16
MAX_HOST_CHARACTERS = 253

# Spaces of every script, controls, and the invisible characters that copying leaves behind.
BLANKS = (
    "".join(map(chr, [*range(0x21), *range(0x2000, 0x2010), *range(0x2028, 0x2030)]))
    + "\x85\xa0\u1680\u205f\u2060\u3000\ufeff"
)
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")

# Browsers take any number of slashes after http. Feeds add typing errors and repeats.
_SCHEME = re.compile(
    r"(?:h*[tx]{1,3}ps?(?:\[?[:;]\]?[/\\]*|//)|(?:ftp|wss?):[/\\]*)+"
    r"|(?!file:)(?:[a-z][a-z0-9+-]*)?://|//",
    re.IGNORECASE | re.ASCII,
)
_HOST = re.compile(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]")
_ADDRESS = re.compile(r'(?:"([^"]+)"|([^\s"@\\<>,;:]+))@([^@/\\?#]+)')
_URL_START = re.compile(r'[^\s"?#\\.:]*+[.:][^\s"?#\\]*+[?#\\]')
_NAMED_ADDRESS = re.compile(r'(?:"[^"]*"|[^"<>@/])*+<([^<>]+)>')
_COMMENTED_ADDRESS = re.compile(r"(?:\([^()@]*\))?([^()/\\?#@]*@[^()/\\?#]*)(?:\([^()@]*\))?")


class Target(NamedTuple):
    """The canonical parts of a URL or of a mail address, whether it is listed or being checked.

    A URL's scheme, user name, port and fragment are dropped, since they do not identify a page.
    """

    host: str
    path: str = "/"
    """The URL's path. It is empty for a mail address."""
    query: str = ""
    mailbox: str = ""
    """The part of a mail address before its `@`. It is empty for a URL."""

    @property
    def is_ip_address(self) -> bool:
        """Whether the host is an IPv4 or IPv6 address, and not a name."""
        return self.host[-1] == "]" or self.host.rpartition(".")[2].isdigit()


def parse(text: str) -> Target:
    """Parses a URL, a host or a mail address. Raises ValueError with the reason for other text."""
    if plain := native.parse_plain(text):
        return Target(*plain)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has over {MAX_CHARACTERS:,} characters")
    target = _parse_fully(text)
    if len(target.host) > MAX_HOST_CHARACTERS:
        raise ValueError(f"its host has over {MAX_HOST_CHARACTERS} characters")
    return target


def parse_all_meanings(text: str) -> list[Target]:
    """Returns each target that `text` may mean, which is none if it cannot be parsed.

    There can be two: `first.last/x@mail.example` is valid as a URL and as a mail address.
    """
    try:
        targets = [parse(text)]
    except ValueError:
        targets = []
    if (
        "@" in text
        and not has_scheme(text := _strip_decoration(text))
        and len(text) <= MAX_CHARACTERS
    ):
        with suppress(ValueError):
            if (sender := _parse_sender(text)) not in targets:
                targets.append(sender)
    return targets


def has_scheme(text: str) -> bool:
    """Returns whether `text` starts with a scheme, even a mistyped one such as `hxxp://`."""
    return bool(_SCHEME.match(text))


def _strip_decoration(text: str) -> str:
    """Removes outer spaces, a sender's display name or comment, and the brackets in `a[.]b`."""
    text = text.strip(BLANKS).replace("[.]", ".")
    text = text.replace("\t", "").replace("\r", "").replace("\n", "")
    if "(" in text and (commented := _COMMENTED_ADDRESS.fullmatch(text)):
        text = commented[1].strip(BLANKS)
    named = text.endswith(">") and not _URL_START.match(text) and _NAMED_ADDRESS.fullmatch(text)
    return named[1].strip(BLANKS) if named else text


def _parse_fully(text: str) -> Target:
    """Parses any text, also the unusual spellings that the faster native parser declines."""
    text = _strip_decoration(text)
    if scheme := _SCHEME.match(text):
        return _parse_url(text[scheme.end() :])
    if text[:7].lower() == "mailto:":
        return _parse_sender(unquote(text[7:].partition("?")[0]))
    if "@" in text and not re.search(r"[/\\?#]", text):
        return _parse_sender(text)
    if text.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:.]+", text):
        text = f"[{text}]"
    target = _parse_url(text)
    if text[0] in "/\\" or ("." not in target.host and not target.is_ip_address):
        raise ValueError("it has neither a scheme nor a domain")
    return target


def _parse_sender(text: str) -> Target:
    if not (address := _ADDRESS.fullmatch(text)) or re.search(r"[\ud800-\udfff]", text):
        raise ValueError("it is not one mail address")
    domain = re.sub(r"^\[([0-9.]+)\]$", r"\1", address[3])
    return Target(_parse_url(domain).host, "", "", (address[1] or address[2]).lower())


def _parse_url(rest: str) -> Target:
    """Parses what follows a URL's scheme, as a browser would."""
    try:
        parts = ada_url.parse_url(f"http://{rest}", ("hostname", "pathname", "search"))
    except ValueError:
        raise ValueError("it is not a URL, a domain or a mail address") from None
    path, query = native.canonical_path(parts["pathname"] + parts["search"])
    return Target(_canonical_host(parts["hostname"]), path, query)


def _canonical_host(parsed: str) -> str:
    """Drops stray dots from a parsed host, and unwraps an IPv4 address inside an IPv6 one."""
    host = ".".join(filter(None, parsed.split(".")))
    if not _HOST.fullmatch(host):
        raise ValueError("its host is not a valid name")
    if host != parsed:
        return _parse_url(host).host  # Without its stray dots it may be a number.
    if host[0] == "[":
        address = ipaddress.IPv6Address(host[1:-1])
        if address.ipv4_mapped or address in _NAT64:
            return str(ipaddress.IPv4Address(address.packed[-4:]))
    return host
