"""One spelling for each URL, host and mail address, after Safe Browsing's "URLs and Hashing".

Nothing here touches the network.
"""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import ada_url

from maybeset._native import blocklist as native

# native/kernel/url.hpp has the same limits.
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
    """A URL without what does not identify a page (scheme, user, port, fragment), or a sender."""

    host: str
    path: str = "/"
    """Empty for a sender."""
    query: str = ""
    mailbox: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.host[-1] == "]" or self.host.rpartition(".")[2].isdigit()


def parse(text: str) -> Target:
    """Raises ValueError, which says why, unless `text` is a URL, a host or a mail address."""
    if plain := native.parse_plain(text):
        return Target(*plain)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has over {MAX_CHARACTERS:,} characters")
    target = _parse_fully(text)
    if len(target.host) > MAX_HOST_CHARACTERS:
        raise ValueError(f"its host has over {MAX_HOST_CHARACTERS} characters")
    return target


def readings(text: str) -> list[Target]:
    """Whatever `text` may mean: `first.last/x@mail.example` is both a page and a sender."""
    try:
        targets = [parse(text)]
    except ValueError:
        targets = []
    if "@" in text and not has_scheme(text := _bare(text)) and len(text) <= MAX_CHARACTERS:
        with suppress(ValueError):
            if (sender := _sender(text)) not in targets:
                targets.append(sender)
    return targets


def has_scheme(text: str) -> bool:
    return bool(_SCHEME.match(text))


def _bare(text: str) -> str:
    """Without outer spaces, a sender's name or comment, or the brackets put round dots."""
    text = text.strip(BLANKS).replace("[.]", ".")
    text = text.replace("\t", "").replace("\r", "").replace("\n", "")
    if "(" in text and (commented := _COMMENTED_ADDRESS.fullmatch(text)):
        text = commented[1].strip(BLANKS)
    named = text.endswith(">") and not _URL_START.match(text) and _NAMED_ADDRESS.fullmatch(text)
    return named[1].strip(BLANKS) if named else text


def _parse_fully(text: str) -> Target:
    text = _bare(text)
    if scheme := _SCHEME.match(text):
        return _url(text[scheme.end() :])
    if text[:7].lower() == "mailto:":
        return _sender(unquote(text[7:].partition("?")[0]))
    if "@" in text and not re.search(r"[/\\?#]", text):
        return _sender(text)
    if text.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:.]+", text):
        text = f"[{text}]"
    target = _url(text)
    if text[0] in "/\\" or ("." not in target.host and not target.is_numeric):
        raise ValueError("it has neither a scheme nor a domain")
    return target


def _sender(text: str) -> Target:
    if not (address := _ADDRESS.fullmatch(text)) or re.search(r"[\ud800-\udfff]", text):
        raise ValueError("it is not one mail address")
    domain = re.sub(r"^\[([0-9.]+)\]$", r"\1", address[3])
    return Target(_url(domain).host, "", "", (address[1] or address[2]).lower())


def _url(rest: str) -> Target:
    try:
        parts = ada_url.parse_url(f"http://{rest}", ("hostname", "pathname", "search"))
    except ValueError:
        raise ValueError("it is not a URL, a domain or a mail address") from None
    path, query = native.canonical_path(parts["pathname"] + parts["search"])
    return Target(_host(parts["hostname"]), path, query)


def _host(parsed: str) -> str:
    host = ".".join(filter(None, parsed.split(".")))
    if not _HOST.fullmatch(host):
        raise ValueError("its host is not a valid name")
    if host != parsed:
        return _url(host).host  # Without its stray dots it may be a number.
    if host[0] == "[":
        address = ipaddress.IPv6Address(host[1:-1])
        if address.ipv4_mapped or address in _NAT64:
            return str(ipaddress.IPv4Address(address.packed[-4:]))
    return host
