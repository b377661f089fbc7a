"""Tells from the start of a JSON file where its records are."""

import enum
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from maybeset.records import fields
from maybeset.records.contract import Purpose, ReadOptions


class JsonLayout(enum.Enum):
    LINES = enum.auto()
    """A record on each line."""
    ARRAY = enum.auto()
    """The elements of a top-level array."""
    HOLDER = enum.auto()
    """The elements of the arrays in a top-level object, as in `{"examples": […]}`."""
    OBJECTS = enum.auto()
    """One object written over several lines, or a run of them."""


_RECORDS_KEY = re.compile(
    r"examples|data|dataset|items|rows|records|questions|instances|samples|problems|prompts|tasks"
    r"|entries|documents|train|test|validation|dev",
    re.IGNORECASE,
)
# An object with one of these is a record itself, whatever lists it has.
_OWN_KEY = re.compile(
    r"text|question|prompt|problem|query|instruction|input|choices|options|answers?|messages"
    r"|conversations?|turns",
    re.IGNORECASE,
)
_ABOUT_KEY = re.compile(r"canary|description|licen[cs]e|citation", re.IGNORECASE)
_LEAST_WORDS_OF_CONTENT = 8
_DECODER = json.JSONDecoder(parse_int=float)
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*(\[\s*)?')


def holds_records(key: str, opening: str) -> bool:
    """Whether a holder's array, whose first element opens with that character, is of records."""
    return opening == "{" or (opening in '"[' and bool(_RECORDS_KEY.fullmatch(key)))


def layout_of(head: str, options: ReadOptions, *, whole: bool, final: bool) -> JsonLayout | None:
    """`head` is the `whole` file or its start. None asks for more, unless it is `final`."""
    head = head.lstrip("\ufeff \t\r\n")
    if not head.startswith(("{", "[")):
        return JsonLayout.LINES if head or final else None
    ending = re.search(r"[\r\n]\s*", head)
    if not ending and not final:
        return None
    line, rest = (head[: ending.start()].rstrip(), head[ending.end() :]) if ending else (head, "")
    closed = line.endswith(("}", "]")) and not rest.startswith((",", "}", "]"))
    if closed and rest:
        return JsonLayout.LINES
    if head.startswith("["):
        if (closed or not ending) and any(path.startswith("[]") for path in options.fields):
            return JsonLayout.LINES
        if rest and not re.match(r"\[\s*(\{|$)", line) and _breaks_early(head, whole):
            return JsonLayout.LINES
        return None if closed and not final else JsonLayout.ARRAY
    if closed or not ending:
        if not _is_holder(head, options):
            return JsonLayout.LINES
        return JsonLayout.HOLDER if final else None
    if line != "{" and _breaks_early(head, whole):
        return JsonLayout.LINES  # Whose first is malformed.
    if not final:
        return None
    return JsonLayout.HOLDER if _is_holder(head, options) else JsonLayout.OBJECTS


def _breaks_early(head: str, whole: bool) -> bool:
    """Whether the value that opens `head` ends in its first line, or is malformed in its first
    three."""
    try:
        _, end = _DECODER.raw_decode(head)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(head.rstrip()) or error.msg.startswith("Unterminated")
        return error.lineno <= 3 and (whole or not is_cut)
    except RecursionError:
        return True
    return "\n" not in head[:end]


def _members(head: str) -> Iterator[tuple[str, Any]]:
    """Those of the opening object, as far as `head` goes. Of an array, only the first element."""
    at = 0
    with suppress(ValueError, RecursionError):
        while member := _MEMBER.match(head, at):
            key, is_array = json.loads(member[1]), member[2] is not None
            if is_array:
                empty = head.startswith("]", member.end())
                yield key, [] if empty else [_DECODER.raw_decode(head, member.end())[0]]
            value, at = _DECODER.raw_decode(head, member.start(2) if is_array else member.end())
            if not is_array:
                yield key, value


def _is_holder(head: str, options: ReadOptions) -> bool:
    if "[" not in head:
        return False
    members = dict(_members(head))
    firsts = {
        key: value[0]
        for key, value in members.items()
        if isinstance(value, list) and value and holds_records(key, json.dumps(value[0])[0])
    }
    paths = fields.paths_of(options)
    keys = {key for path in paths for key in (path, re.split(r"\.|\[\]", path)[0])}
    if not keys.isdisjoint(members):
        return False
    if options.fields or not (options.purpose is Purpose.FIELDS or options.checks_all):
        # What a run left of a holder may be an empty array.
        emptied = any(value == [] and _RECORDS_KEY.fullmatch(key) for key, value in members.items())
        return emptied or any(
            isinstance(first, dict) and not keys.isdisjoint(first) for first in firsts.values()
        )
    if not firsts or any(map(_OWN_KEY.fullmatch, members)):
        return False
    if options.purpose is Purpose.FIELDS and any(map(_RECORDS_KEY.fullmatch, firsts)):
        return True
    # What stands beside the records is not read, so it must not be content.
    beside = [
        v for key, v in members.items() if key not in firsts and not _ABOUT_KEY.fullmatch(key)
    ]
    return all(len(json.dumps(value).split()) < _LEAST_WORDS_OF_CONTENT for value in beside)
