"""Finds the records in a JSON object by what its lists hold, whatever their keys.

Benchmarks are read by this rule. maybeset 0.2.0 read every file by it, so it also serves the inputs
that a state of that release has read.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from maybeset.records import fields
from maybeset.records.contract import Purpose
from maybeset.records.formats.json.layout import HolderRule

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


class ByContent(HolderRule):
    """Every list of objects holds records, if the object around them does not look like one."""

    def holds_records(self, key: str, opening: str) -> bool:
        return opening == "{" or (opening in '"[' and bool(_RECORDS_KEY.fullmatch(key)))

    def is_holder(self, head: str, *, is_all: bool) -> bool:
        if "[" not in head:
            return False
        members = dict(_members(head))
        firsts = {
            key: value[0]
            for key, value in members.items()
            if isinstance(value, list)
            and value
            and self.holds_records(key, json.dumps(value[0])[0])
        }
        options = self.options
        paths = fields.paths_of(options)
        keys = {key for path in paths for key in (path, re.split(r"\.|\[\]", path)[0])}
        if not keys.isdisjoint(members):
            return False
        if options.fields or not (options.purpose is Purpose.FIELDS or options.checks_all):
            # What a run left of a holder may be an empty array.
            emptied = any(
                value == [] and _RECORDS_KEY.fullmatch(key) for key, value in members.items()
            )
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


def _members(head: str) -> Iterator[tuple[str, Any]]:
    """Yields the members of the object that opens `head`. An array has only its first element."""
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
