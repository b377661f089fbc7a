"""Decides which syntax a line of a list is in, and turns the line into rules."""

import re

from maybeset.blocklist import canonical
from maybeset.blocklist.adblock import ListSyntax, is_cosmetic, parse_adblock_rule
from maybeset.blocklist.canonical import BLANKS
from maybeset.blocklist.expressions import plain_entry
from maybeset.blocklist.rules import Effect, Rule, hosts_line_names, parse_plain_rule

_COMMENT = re.compile(r"[#!;]|//(?:\s|$)|\[[^g-zG-Z]*+[g-zG-Z].*\]$")
_TRAILING_COMMENT = re.compile(r"\s[#;]")
_SIMPLE_URL = re.compile(r"(?:https?://)?[a-z][\w-]*+\.\w[\w./?=&%~+-]*+", re.ASCII)


def is_simple_url(line: str) -> bool:
    """Returns whether a line is a domain or URL with no character that any syntax reserves.

    Nearly all lines of a large list are, and they can skip the tests for other kinds of line.
    """
    return bool(_SIMPLE_URL.fullmatch(line))


def parse_simple_url(line: str) -> Rule:
    """Returns the rule for a line that passes `is_simple_url`. Raises ValueError for a bad host."""
    return Rule(Effect.BLOCK, plain_entry(canonical.parse(line)))


def is_comment(line: str, syntax: ListSyntax = ListSyntax.PLAIN) -> bool:
    """Returns whether a line, without its outer spaces, is a comment or a `[header]`."""
    return bool(_COMMENT.match(line)) and not is_cosmetic(line, syntax)


def split_line(line: str, syntax: ListSyntax) -> tuple[list[str], bool]:
    """Returns the text of each rule on a line, and whether the line is from a hosts file."""
    if not line or is_comment(line, syntax):
        return [], False
    if (names := hosts_line_names(line)) is not None:
        return names, True
    text = _TRAILING_COMMENT.split(line, 1)[0].rstrip(BLANKS)
    if len(text) > 1 and text[0] == text[-1] == '"':  # A spreadsheet saved the list.
        text = text[1:-1].replace('""', '"').strip(BLANKS)
    return [text], False


def parse_rule(text: str, syntax: ListSyntax = ListSyntax.PLAIN) -> Rule:
    """Parses an Adblock rule or a plain entry. Raises ValueError with the reason."""
    if syntax is not ListSyntax.ADBLOCK and is_simple_url(text):
        return parse_simple_url(text)
    return parse_adblock_rule(text, syntax) or parse_plain_rule(text)
