"""The lists that DNS resolvers read: response policy zones (RPZ), unbound.conf and dnsmasq.conf."""

import re
from collections.abc import Iterator

from maybeset.blocklist.canonical import BLANKS, Target
from maybeset.blocklist.expressions import HOST, Coverage, entry, host_entry, subdomains_entry
from maybeset.blocklist.rules import Effect, Rule, UnsupportedRule, host_target, is_hosts_line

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


def is_resolver_line(line: str) -> bool:
    if _DNSMASQ.fullmatch(bare := line.strip(BLANKS)) or _UNBOUND.fullmatch(bare):
        return True
    is_record = _RECORD.match(line) and not is_hosts_line(bare)
    return bool(is_record or _DIRECTIVE.match(bare) or _INCLUDE.match(bare))


class ResolverList:
    """Reads one file's resolver lines, in order. Any answer that a list makes up is a block."""

    def __init__(self) -> None:
        # Names in a zone, each with its last dot. They are empty while the file has not told.
        self._origin = self._apex = self._owner = ""
        self.in_brackets = False
        """A record goes on in the next line, which is then this list's to read."""
        self._above_blocks: set[str] = set()

    def read(self, line: str) -> Iterator[Rule]:
        """Raises ValueError with the reason."""
        for effect, listed in self._rules(line):
            name = listed.key.lstrip("=")
            while effect is Effect.BLOCK and (name := name.partition(".")[2]):
                self._above_blocks.add(name)
            yield effect, listed

    def check_exception(self, excepted: Coverage) -> None:
        """After the last line. In a resolver the longer name wins, but here the exception would."""
        if excepted.shape[1] != HOST and excepted.key.removeprefix("*.") in self._above_blocks:
            raise UnsupportedRule("it would unblock names that the list blocks below it")

    def _rules(self, line: str) -> list[Rule]:
        bare = line.strip(BLANKS)
        if dnsmasq := _DNSMASQ.fullmatch(bare):
            return _dnsmasq_rules(*dnsmasq.groups())
        if unbound := _UNBOUND.fullmatch(bare):
            return [_unbound_rule(*unbound.groups())] if unbound[1] else []
        if _INCLUDE.match(bare):
            raise UnsupportedRule("it includes another file; give that as a list too")
        if directive := _DIRECTIVE.match(bare):
            if directive[1].upper() == "ORIGIN":
                self._origin = self._full_name(directive[2])
                self._apex = self._apex or self._origin
            return []
        if record := _RECORD.match(line):
            owner, kind, data = record.groups()
            self.in_brackets = kind.upper() == "SOA" and "(" in data and ")" not in data
            return self._zone_rules(owner, kind.upper(), data.strip(BLANKS).lower())
        self.in_brackets = ")" not in line.partition(";")[0]
        return []

    def _full_name(self, name: str) -> str:
        if name == "@":
            return self._origin
        return name.lower() if name.endswith(".") else f"{name.lower()}.{self._origin.lstrip('.')}"

    def _zone_rules(self, owner: str, kind: str, data: str) -> list[Rule]:
        if owner:
            self._owner = self._full_name(owner)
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
        listed = _subdomains(name) or host_entry(host_target(name))
        return [(Effect.EXCEPTION if passes else Effect.BLOCK, listed)]


def _dnsmasq_rules(option: str, names: str, answer: str) -> list[Rule]:
    if option == "address" or not answer:
        effect = Effect.BLOCK
    elif answer == "#":
        effect = Effect.EXCEPTION
    else:
        raise UnsupportedRule("it names a server to ask, and blocks nothing")
    return [(effect, _subdomains(name) or entry(_domain(name))) for name in names.split("/")]


def _unbound_rule(option: str, value: str) -> Rule:
    words = re.findall(r"[^\s\"']+", value)
    if len(words) < 2:
        raise ValueError("it needs a name and a type")
    if option == "data":
        return Effect.BLOCK, host_entry(host_target(words[0]))
    if words[1] == "always_transparent":
        return Effect.EXCEPTION, entry(_domain(words[0]))
    if not _BLOCKING_ZONE.fullmatch(words[1]):
        raise UnsupportedRule(f"a zone of the type {words[1]} is not blocked")
    return Effect.BLOCK, entry(_domain(words[0]))


def _subdomains(name: str) -> Coverage | None:
    return subdomains_entry(_domain(name[2:])) if name.startswith("*.") else None


def _domain(name: str) -> Target:
    if "*" in name or name in ("#", "."):
        raise UnsupportedRule("it is a pattern")
    return host_target(name.strip("."), top_level=True)
