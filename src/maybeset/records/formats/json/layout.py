"""Tells from the start of a JSON file where its records are."""

import enum
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from maybeset.records.contract import MOST_RECORD_BYTES, ReadOptions
from maybeset.records.texts import Bytes

HEAD_BYTES = 1 << 20


class JsonLayout(enum.Enum):
    LINES = enum.auto()
    """A record on each line."""
    ARRAY = enum.auto()
    """The elements of a top-level array."""
    HOLDER = enum.auto()
    """The elements of some arrays in a top-level object, as in `{"examples": […]}`."""
    OBJECTS = enum.auto()
    """One object written over several lines, or a run of them."""


@dataclass(frozen=True)
class HolderRule(ABC):
    """Decides whether a file's one JSON object holds records, and in which of its members."""

    file_name: str
    options: ReadOptions

    @abstractmethod
    def is_holder(self, head: str, *, is_all: bool) -> bool | None:
        """Tells whether the object that opens `head` holds records.

        None asks for a longer head, unless this `is_all` that can be had. Raises InputError if the
        object could be read either way.
        """

    @abstractmethod
    def holds_records(self, key: str, opening: str) -> bool:
        """Tells whether a holder's list, whose first item opens with that character, has records.

        The key of a list within a nested object is its path, joined by dots.
        """

    def leads_to_records(self, key: str) -> bool:
        """Tells whether the records are within the nested object of that key."""
        return False

    def check_unread(self, key: str, value: Bytes, holding_key: str) -> None:
        """Raises InputError if a holder's member, which is only copied, should have been read.

        `holding_key` is that of a list of records beside this member.
        """
        return

    def check_found(self, keys: Sequence[str], holding_key: str | None) -> None:
        """Raises InputError if a holder, whose members had those keys, lacked its records."""
        return


_DECODER = json.JSONDecoder(parse_int=float)


def layout_of(head: str, rule: HolderRule, *, head_bytes: int, whole: bool) -> JsonLayout | None:
    """Tells the layout from `head`, which is the `whole` file or its first `head_bytes`.

    None asks for more. HEAD_BYTES are enough, except for a long object that `rule` is unsure of.
    """
    final = whole or head_bytes >= HEAD_BYTES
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
        if (closed or not ending) and any(path.startswith("[]") for path in rule.options.fields):
            return JsonLayout.LINES
        if rest and not re.match(r"\[\s*(\{|$)", line) and _breaks_early(head, whole):
            return JsonLayout.LINES
        return None if closed and not final else JsonLayout.ARRAY
    is_one_line = closed or not ending
    if not is_one_line and line != "{" and _breaks_early(head, whole):
        return JsonLayout.LINES  # It is JSON Lines whose first line is malformed.
    if not (is_one_line or final):
        return None
    holds = rule.is_holder(head, is_all=whole or head_bytes >= MOST_RECORD_BYTES)
    if holds is False:
        return JsonLayout.LINES if is_one_line else JsonLayout.OBJECTS
    return JsonLayout.HOLDER if holds and final else None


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
