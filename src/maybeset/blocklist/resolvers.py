"""Parses the lists of DNS resolvers: response policy zones (RPZ), unbound.conf and dnsmasq.conf."""

import re
from collections.abc import Iterator

from maybeset.blocklist.canonical import BLANKS, Target
from maybeset.blocklist.expressions import (
    HOST,
    ListEntry,
    host_entry,
    plain_entry,
    subdomains_entry,
)
from maybeset.blocklist.rules import Effect, Rule, UnsupportedRule, hosts_line_names, parse_host

_DNSMASQ = re.compile(r'(address|local|server)\s*=\s*"?/(\S*)/([^\s"/]*+)"?(?:\s+#.*)?')
_UNBOUND = re.compile(r"(?:server:\s*)?local-(zone|data):([^#]*).*|server:\s*(?:#.*)?")
_INCLUDE = re.compile(r"\$INCLUDE\s|include(?:-toplevel)?:\s|(?:conf-(?:file|dir)|addn-hosts)=")
_DIRECTIVE = re.compile(r"\$(TTL|ORIGIN)\s+([^\s;]+)", re.IGNORECASE)
# An owner, which is blank where it repeats; a lifetime and a class, if any; a type; its data.
_RECORD = re.compile(
    r"([\w.*@-]*+)\s++(?:(?:\d\w*+|IN)\s++){0,2}"
    r"(CNAME|SOA|A(?=\s+\d+\.)|AAAA|NS(?=\s+\S*\.)|MX(?=\s+\d)|TXT(?=\s+\"))\s++([^;]*)",
    re.IGNORECASE,
)
_BLOCKING_ZONE = re.compile(
    r"static|refuse|(?:inform_)?(?:deny|redirect)|always_(?:deny|nodata|null|nxdomain|refuse)"
)
# Unbound resolves names in these zones as usual, except those that have `local-data`.
_TRANSPARENT_ZONES = ("transparent", "typetransparent", "inform")


def is_resolver_line(line: str) -> bool:
    """Returns whether a line is in the syntax of a zone file, unbound.conf or dnsmasq.conf."""
    if _DNSMASQ.fullmatch(bare := line.strip(BLANKS)) or _UNBOUND.fullmatch(bare):
        return True
    is_record = _RECORD.match(line) and hosts_line_names(bare) is None
    return bool(is_record or _DIRECTIVE.match(bare) or _INCLUDE.match(bare))


class ResolverList:
    """Parses the resolver lines of one file, which it must be given in order.

    A name counts as blocked whenever the list answers for it, whichever address it gives.
    """

    def __init__(self) -> None:
        # A zone file's $ORIGIN, the zone's own name, and the name of the latest record. Each has
        # its last dot, and is empty until the file gives it.
        self._origin = self._apex = self._owner = ""
        self.in_brackets = False
        """Whether a record continues on the next line, which must then be passed to `read`."""
        self._blocked_keys: set[str] = set()
        self._parents_of_blocked: set[str] = set()
        self._transparent_zones: set[str] = set()

    def read(self, line: str) -> Iterator[Rule]:
        """Yields the rules on a line. Raises ValueError with the reason if it has a bad one."""
        for rule in self._parse_line(line):
            if rule.effect is Effect.BLOCK:
                self._blocked_keys.add(rule.entry.key)
                self._parents_of_blocked.update(_parent_domains(rule.entry.key))
            yield rule

    def check_exception(self, excepted: ListEntry) -> None:
        """Raises UnsupportedRule if an exception would unblock more than it does in the resolver.

        Call it after the last line. In a resolver the longest matching name wins, but in a
        blocklist an exception wins over every name below it.
        """
        if (
            excepted.shape[1] != HOST
            and excepted.key.removeprefix("*.") in self._parents_of_blocked
        ):
            raise UnsupportedRule("it would unblock names that the list blocks below it")
        if (zone := excepted.key) in self._transparent_zones:
            if not self._blocked_keys.isdisjoint((zone, host_entry(Target(zone)).key)):
                raise UnsupportedRule("it would unblock a name that the list also blocks")
            if self._blocked_keys.isdisjoint(_parent_domains(zone)):
                raise UnsupportedRule("it blocks nothing, and this file blocks no zone above it")

    def _parse_line(self, line: str) -> list[Rule]:
        bare = line.strip(BLANKS)
        if dnsmasq := _DNSMASQ.fullmatch(bare):
            return _dnsmasq_rules(*dnsmasq.groups())
        if unbound := _UNBOUND.fullmatch(bare):
            return [self._unbound_rule(*unbound.groups())] if unbound[1] else []
        if _INCLUDE.match(bare):
            raise UnsupportedRule("it includes another file; give that as a list too")
        if directive := _DIRECTIVE.match(bare):
            if directive[1].upper() == "ORIGIN":
                self._origin = self._absolute_name(directive[2])
                self._apex = self._apex or self._origin
            return []
        if record := _RECORD.match(line):
            owner, kind, data = record.groups()
            self.in_brackets = kind.upper() == "SOA" and "(" in data and ")" not in data
            return self._zone_rules(owner, kind.upper(), data.strip(BLANKS).lower())
        self.in_brackets = ")" not in line.partition(";")[0]
        return []

    def _absolute_name(self, name: str) -> str:
        if name == "@":
            return self._origin
        return name.lower() if name.endswith(".") else f"{name.lower()}.{self._origin.lstrip('.')}"

    def _zone_rules(self, owner: str, kind: str, data: str) -> list[Rule]:
        if owner:
            self._owner = self._absolute_name(owner)
        if kind == "SOA":
            self._apex = self._owner
            self._origin = self._origin or self._apex
        if self._owner == self._apex or kind == "NS":
            return []
        ending = "." + self._apex.lstrip(".")
        if not self._owner.endswith(ending) or (owner.endswith(".") and not self._apex):
            raise ValueError("its name is outside the zone; drop its last dot, or give $ORIGIN")
        name = self._owner.removesuffix(ending)
        if (trigger := name.rpartition(".")[2]).startswith("rpz-"):
            raise UnsupportedRule(f"it depends on {trigger}, and not on the name asked for")
        # An alias for the name itself is the older way to write rpz-passthru.
        passes = kind == "CNAME" and data in ("rpz-passthru.", f"{name}.")
        if kind == "CNAME" and data == "rpz-tcp-only.":
            raise UnsupportedRule("it blocks nothing")
        listed = _wildcard_entry(name) or host_entry(parse_host(name))
        return [Rule(Effect.EXCEPTION if passes else Effect.BLOCK, listed)]

    def _unbound_rule(self, option: str, value: str) -> Rule:
        words = re.findall(r"[^\s\"']+", value)
        if len(words) < 2:
            raise ValueError("it needs a name and a type")
        name, zone_type = words[:2]
        if option == "data":
            return Rule(Effect.BLOCK, host_entry(parse_host(name)))
        if _BLOCKING_ZONE.fullmatch(zone_type):
            return Rule(Effect.BLOCK, plain_entry(_parse_domain(name)))
        if zone_type not in (*_TRANSPARENT_ZONES, "always_transparent"):
            raise UnsupportedRule(f"a zone of the type {zone_type} is not blocked")
        zone = plain_entry(_parse_domain(name))
        if zone_type in _TRANSPARENT_ZONES:
            self._transparent_zones.add(zone.key)
        return Rule(Effect.EXCEPTION, zone)


def _parent_domains(name: str) -> Iterator[str]:
    """Yields `b.example` and `example` for `a.b.example`."""
    while name := name.partition(".")[2]:
        yield name


def _dnsmasq_rules(option: str, names: str, answer: str) -> list[Rule]:
    if option == "address" or not answer:
        effect = Effect.BLOCK
    elif answer == "#":
        effect = Effect.EXCEPTION
    else:
        raise UnsupportedRule("it names a server to ask, and blocks nothing")
    return [
        Rule(effect, _wildcard_entry(name) or plain_entry(_parse_domain(name)))
        for name in names.split("/")
    ]


def _wildcard_entry(name: str) -> ListEntry | None:
    """Returns the entry for a name of the form `*.example`, and None for any other name."""
    return subdomains_entry(_parse_domain(name[2:])) if name.startswith("*.") else None


def _parse_domain(name: str) -> Target:
    if "*" in name or name in ("#", "."):
        raise UnsupportedRule("it is a pattern")
    return parse_host(name.strip("."), top_level=True)
