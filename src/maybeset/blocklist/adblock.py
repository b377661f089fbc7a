"""Parses the filter syntax of Adblock Plus, uBlock Origin and AdGuard."""

import re
from enum import IntEnum

from maybeset.blocklist import canonical
from maybeset.blocklist.expressions import (
    ListEntry,
    host_entry,
    path_entry,
    plain_entry,
    subdomains_entry,
)
from maybeset.blocklist.rules import Effect, Rule, UnsupportedRule, parse_host

BADFILTER = "badfilter"
"""The option of a rule that switches off the rule with the same pattern and other options."""
MAX_CONDITION_CHARACTERS = 500


class ListSyntax(IntEnum):
    """How far the lines read so far show that a list is written for an ad blocker.

    This settles lines such as `a.example/img$image`, which are valid as a URL and as a pattern.
    """

    PLAIN = 0
    """Nothing shows it, so such a line is a URL."""
    MIXED = 1
    """It has Adblock comments or rules but no header, so it may hold both URLs and patterns."""
    ADBLOCK = 2
    """It has a header such as `[Adblock Plus 2.0]`, so all but a bare host name is a pattern."""


_HEADERS = ("[adblock", "[ublock", "[adguard")
# What follows the sites in a rule that hides elements (`##`), runs a script or edits a page.
_COSMETIC_MARK = r"(?:#[@?$%]{0,3}#|\$@?\$)"
# Without sites before it, `## text` or `###text` is more likely a comment.
_COSMETIC = re.compile(rf"[^\s/#]+{_COSMETIC_MARK}|{_COSMETIC_MARK}[^\s#]|#[@?$%]{{1,3}}##")
_COSMETIC_IN_ADBLOCK_LIST = re.compile(rf"###[^\s#]|(?!https?:|[#!;])\S+{_COSMETIC_MARK}")
_ANCHORED = re.compile(
    r"(?:\|\|(?P<wildcard>\*?\.)?|\|(?P<scheme>https?://))(?P<host>[^*^|/?#@]++)"
    r"(?P<path>/[^*^|#]*+)?(?P<ending>\^[|*]?|[|*]|)",
    re.IGNORECASE,
)
# Other options make a rule depend on which page asks, or on the type of the request.
_SUPPORTED_OPTIONS = {"all", "doc", "document", "important", BADFILTER}
# A `$` alone does not show that options follow, because URLs may hold one.
_KNOWN_OPTION = re.compile(
    r"\$~?(?:(?:strict-?)?(?:[13]p|(?:first|third)-party)|all|app|badfilter|cname|cookie|csp|css"
    r"|denyallow|doc|document|domain|empty|font|frame|from|header|image|important|inline-\w+"
    r"|ipaddress|match-case|media|method|mp4|network|object|other|permissions|ping|popunder|popup"
    r"|redirect(?:-rule)?|removeparam|replace|rewrite|script|stylesheet|subdocument|to"
    r"|uritransform|urlskip|webrtc|websocket|xhr|xmlhttprequest)(?:[,=]|$)"
)
_HOST_NAME = re.compile(r"[^\W_][\w-]*(?:\.[\w-]+)+")
# No URL starts with one slash, or has `^` or `$` in its host.
_NEVER_A_URL = re.compile(r"/[^/]|[^/@^$]*+[\^$][^@]*+$")
_LIKELY_A_PATTERN = re.compile(
    # It starts in the middle of a URL, as `&ad=`, `://a.example`, `*/ads/` and `.com/ads/` do.
    r"[&?=]|:[^:]|\*[^.@]|\*?\.[^/]*/"
    # Or it has neither a scheme nor an `@`, and holds a separator, an anchor or a wildcard.
    r"|(?!\w+://|\*\.|.*@).*?(?:[\^|]|\*.|[^/]\*)"
)


def syntax_shown_by(line: str) -> ListSyntax:
    """Returns what one line, without its outer spaces, shows about its list's syntax."""
    if line[:8].lower().startswith(_HEADERS):
        return ListSyntax.ADBLOCK
    is_adblock = line.startswith(("!", "|", "@@")) or (line[:1] != "#" and _COSMETIC.match(line))
    return ListSyntax.MIXED if is_adblock else ListSyntax.PLAIN


def is_cosmetic(text: str, syntax: ListSyntax) -> bool:
    """Returns whether a line is a rule that changes how a page looks, such as `a.example##.ad`."""
    if text.startswith(("!", ";")):
        return False
    return bool(_COSMETIC.match(text) or (syntax and _COSMETIC_IN_ADBLOCK_LIST.match(text)))


def parse_adblock_rule(text: str, syntax: ListSyntax) -> Rule | None:
    """Returns the rule for a line in Adblock's syntax, or None if the line is a plain entry.

    Raises UnsupportedRule for a rule that a blocklist cannot store, and ValueError for a bad one.
    """
    if text.startswith(("|", "@@")):
        return _parse_anchored_rule(text)
    if is_cosmetic(text, syntax):
        raise UnsupportedRule("it changes a page, and blocks nothing")
    if _is_pattern(text, syntax):
        raise UnsupportedRule("it is a pattern")
    return None


def _is_pattern(text: str, syntax: ListSyntax) -> bool:
    if syntax is ListSyntax.ADBLOCK:
        return not _HOST_NAME.fullmatch(text)
    if syntax is ListSyntax.MIXED and (_KNOWN_OPTION.search(text) or _LIKELY_A_PATTERN.match(text)):
        return True
    return bool(_NEVER_A_URL.match(text))


def _parse_anchored_rule(text: str) -> Rule:
    """Parses a rule that starts at a domain (`||`) or at a scheme (`|`), or its exception."""
    pattern, _, listed = text.removeprefix("@@").partition("$")
    options = frozenset(filter(None, listed.lower().split(",")))
    if unsupported := options - _SUPPORTED_OPTIONS:
        raise UnsupportedRule(f"it depends on the option {min(unsupported).partition('=')[0]}")
    if "doc" in options:
        options = options - {"doc"} | {"document"}
    if text.startswith("@@"):
        effect = Effect.ALLOW if "important" in options else Effect.EXCEPTION
    else:
        effect = Effect.IMPORTANT if "important" in options else Effect.BLOCK
    return Rule(effect, _anchored_entry(pattern), options)


def _anchored_entry(pattern: str) -> ListEntry:
    if not (anchored := _ANCHORED.fullmatch(pattern)):
        raise UnsupportedRule("it is a pattern")
    wildcard, scheme, host, path, ending = anchored.groups("")
    if re.search(r":\d+$", host):
        raise UnsupportedRule("it depends on a port")
    is_partial_host = not path and (ending == "*" or (not ending and host[-1] in "._-"))
    if is_partial_host or (path and ending == "^|"):
        raise UnsupportedRule("it is a pattern")
    ending = ending[:1] or "*"
    # Only `||zip^` names a whole top-level domain.
    target = parse_host(scheme + host, top_level=ending == "^" and not path and not scheme)
    if scheme and not path and ending == "|":
        path = "/"
    if not path or path + ending == "/*":
        return (subdomains_entry if wildcard else host_entry if scheme else plain_entry)(target)
    if wildcard:
        raise UnsupportedRule("it is a pattern")
    # Canonicalising would drop a last `?` or `/.`, so a letter stands in for what may follow.
    placeholder = "z" * (ending == "*")
    page = canonical.parse(f"//{target.host}{path}{placeholder}")
    start = f"{page.path}?{page.query}" if page.query else page.path
    return path_entry(target, start.removesuffix(placeholder), ending, subdomains=not scheme)


class ListDirectives:
    """Follows the `!#if`, `!#else`, `!#endif` and `!#include` lines of one list.

    A condition names a browser or an ad blocker. maybeset is none of them, so each name is false.
    """

    def __init__(self) -> None:
        self._open_conditions: list[bool] = []
        self.false_conditions = 0
        """How many false conditions the current line is under. Its rules apply only if none."""

    def read(self, line: str) -> None:
        """Takes a line that starts with `!#`. Raises UnsupportedRule if it includes a file."""
        directive = re.split(r"\W", line[2:], maxsplit=1)[0]
        if directive == "include":
            raise UnsupportedRule("it includes another file; give that as a list too")
        if directive == "if":
            holds = _evaluate_condition(line.removeprefix("!#if"))
            self._open(holds is not False)
            if holds is None:
                raise ValueError("its condition cannot be read, so the rules under it apply")
        elif directive in ("else", "endif") and self._open_conditions:
            held = self._open_conditions.pop()
            self.false_conditions -= not held
            if directive == "else":
                self._open(not held)

    def _open(self, holds: bool) -> None:
        self._open_conditions.append(holds)
        self.false_conditions += not holds


def _evaluate_condition(condition: str) -> bool | None:
    """Evaluates names joined by `!`, `&&`, `||` and brackets. Returns None for any other text."""
    if len(condition) > MAX_CONDITION_CHARACTERS:
        return None
    text = "(" + re.sub(r"\w+", lambda name: str(int(name[0] == "true")), condition) + ")"
    text = "".join(text.split())
    # Each pass replaces the innermost brackets with their value, 0 or 1.
    while innermost := re.search(r"\((!*[01](?:(?:&&|\|\|)!*[01])*)\)", text):
        value = any(
            all((term.count("!") + int(term[-1])) % 2 for term in alternative.split("&&"))
            for alternative in innermost[1].split("||")
        )
        text = text.replace(innermost[0], str(int(value)))
    return {"0": False, "1": True}.get(text)
