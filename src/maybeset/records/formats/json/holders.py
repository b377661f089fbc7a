"""The rules for a corpus file that is one JSON object: is it a record, or does it hold records?

An object of the second kind is a *holder*. Taking a record for a holder would delete items from
inside it, and the reverse would leave a whole file uncompared. So a key or the user must say where
the records are, and doubt is an error.
"""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np

from maybeset._native import records
from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import Purpose
from maybeset.records.formats.json.layout import HolderRule
from maybeset.records.texts import Bytes

_RECORDS_KEY = re.compile(
    r"(\w+_)?(data|dataset|examples|records|rows|samples|instances)"
    r"|items|entries|documents|docs|results|questions|problems|prompts|tasks"
    r"|(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval)(_(set|split|\d+))?",
    re.IGNORECASE,
)
# Where the whole record is checked and no field is named, these are the fields of a record.
_CONTENT_KEY = re.compile(
    r"text|question|prompt|problem|query|instruction|input|choices|options|answers?|messages"
    r"|conversations?|turns",
    re.IGNORECASE,
)
# These describe a data set, so they may be left unchecked however long they are.
_ABOUT_KEY = re.compile(r"canary|description|licen[cs]e|citation|schema", re.IGNORECASE)
_LEAST_WORDS_OF_CONTENT = 8
_MOST_MEMBERS = 4096
_KEY = re.compile(rb'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_FIRST_ITEM = re.compile(rb"\[\s*")
_NOT_SPACE = re.compile(rb"\S")
_AS_ONE_RECORD = "--format jsonl to read the object as one record"


class NeverHolder(HolderRule):
    """The rule for JSON Lines, in which every object is a record."""

    def is_holder(self, head: str, *, is_all: bool) -> bool:
        return False

    def holds_records(self, key: str, opening: str) -> bool:
        return False


class ByGivenKey(HolderRule):
    """The records are the items of the list that `--records` names."""

    def is_holder(self, head: str, *, is_all: bool) -> bool:
        return True

    def holds_records(self, key: str, opening: str) -> bool:
        return key == self.options.records

    def leads_to_records(self, key: str) -> bool:
        return str(self.options.records).startswith(f"{key}.")

    def check_found(self, keys: Sequence[str], holding_key: str | None) -> None:
        if holding_key is None:
            raise InputError(
                f"{self.file_name} has no list under {self.options.records!r}, which --records "
                f"names; it has {fields.listing(keys) or 'no keys'}"
            )


class ByUsualKey(HolderRule):
    """The records are the items of the lists under keys such as `data`, `examples` and `train`."""

    def is_holder(self, head: str, *, is_all: bool) -> bool | None:
        if "[" not in head and head.count("{") == 1 and (is_all or head.rstrip().endswith("}")):
            return False
        text = np.frombuffer(head.encode(), np.uint8)
        if (end := _end_of_value(text, 0)) and _NOT_SPACE.search(text.data, end):
            return False  # A run of objects.
        members = dict(islice(_members(text), _MOST_MEMBERS))
        lists = {key: item for key, value in members.items() if len(item := _first_item(value))}
        named = [key for key, item in lists.items() if self.holds_records(key, chr(item[0]))]
        fitting = [key for key, item in lists.items() if self._could_be_record(item)]
        has_field = self._has_field(members)
        if self._is_table(members, named):
            if not is_all:
                return None
            raise InputError(
                f"{self.file_name} looks like a table stored by column or by row label, as pandas "
                f'does by default; save it with to_json(orient="records"), or pass {_AS_ONE_RECORD}'
            )
        if named and (not has_field or set(named) & set(fitting)):
            return True  # Its other members are checked as they are read.
        if has_field:
            return False
        if not is_all and (fitting or not end):
            return None  # The field may follow a long list, or another record this one.
        if fitting:
            raise self._ambiguous(fitting[0], lacks_field=True)
        return False

    def holds_records(self, key: str, opening: str) -> bool:
        reads_any_value = self._checks_whole or any(p.startswith("[]") for p in self.options.fields)
        can_be_record = opening in "{]" or (reads_any_value and opening in '"[')
        return can_be_record and bool(_RECORDS_KEY.fullmatch(key))

    def check_unread(self, key: str, value: Bytes, holding_key: str) -> None:
        is_content = (
            self._checks_whole
            and not _ABOUT_KEY.fullmatch(key)
            and len(value.tobytes().split(None, _LEAST_WORDS_OF_CONTENT)) >= _LEAST_WORDS_OF_CONTENT
        )
        has_records = len(item := _first_item(value)) and self._could_be_record(item)
        is_own = key == "id" or _CONTENT_KEY.fullmatch(key) or self._has_field([key])
        if is_content or has_records or is_own:
            raise self._ambiguous(holding_key, beside=key)

    @property
    def _checks_whole(self) -> bool:
        options = self.options
        return options.checks_all and (options.purpose is Purpose.WHOLE or not options.fields)

    def _has_field(self, keys: Collection[str]) -> bool:
        """Tells whether an object with those keys has what is compared."""
        if self._checks_whole:
            return any(map(_CONTENT_KEY.fullmatch, keys))
        if fields.is_auto(self.options):
            return fields.auto_rules(self.options).fits(keys)
        paths = fields.paths_of(self.options)
        return any(path in keys or re.split(r"\.|\[\]", path)[0] in keys for path in paths)

    def _could_be_record(self, item: Bytes) -> bool:
        keys = [key for key, _ in islice(_members(item), _MOST_MEMBERS)]
        return bool(keys) and (self._checks_whole or self._has_field(keys))

    def _is_table(self, members: dict[str, Bytes], named: list[str]) -> bool:
        """Recognises pandas' `columns`, `index` and `split` layouts, and a dict of lists."""
        if members.keys() >= {"columns", "data"}:
            return _first_item(members["data"])[:1].tobytes() == b"["
        if named or not members or any(re.search(r"\.|\[\]", p) for p in self.options.fields):
            return False
        if all(_is_list_of_scalars(value) for value in members.values()):
            return True
        labels = {tuple(key for key, _ in islice(_members(v), 2)) for v in members.values()}
        if len(labels) > 1 or not (shared := labels.pop()):
            return False
        return len(members) > 1 or len(shared) > 1 or shared[0].isdecimal()

    def _ambiguous(self, key: str, beside: str = "", lacks_field: bool = False) -> InputError:
        cause = f", as it has {beside[:40]!r} too" if beside else ""
        field = ""
        if lacks_field and not self._checks_whole:
            inner = "" if fields.is_auto(self.options) else f"[].{fields.paths_of(self.options)[0]}"
            field = f", with --field {shlex.quote(key + inner)}"
        return InputError(
            f"{self.file_name} may hold records under {key[:40]!r}, or be one record{cause}; pass "
            f"--records {shlex.quote(key)} to read that list's items, or {_AS_ONE_RECORD}{field}"
        )


def _end_of_value(text: Bytes, start: int) -> int | None:
    """Returns None if the value that begins at `start` does not end within `text`."""
    found = records.split_json(text, start, False, False, 1)
    return int(np.frombuffer(found, np.int64)[1]) if found else None


def _members(text: Bytes) -> Iterator[tuple[str, Bytes]]:
    """Yields the keys and the values of the object that opens `text`. The last value may be cut."""
    at = 0
    while text[:1].tobytes() == b"{" and (key := _KEY.match(text.data, at)):
        at = _end_of_value(text, key.end()) or len(text)
        yield decoded_key(key[1]), text[key.end() : at]


def decoded_key(written: bytes) -> str:
    """Returns the text of a JSON string, or what stands between its quotes if it is malformed."""
    text = str(written, "utf-8", "replace")
    try:
        return str(json.loads(text)) if "\\" in text else text[1:-1]
    except ValueError:
        return text[1:-1]


def _first_item(value: Bytes) -> Bytes:
    """Returns what follows the bracket that opens a list. Of other values, it returns nothing."""
    opening = _FIRST_ITEM.match(value.data)
    return value[opening.end() :] if opening else value[:0]


def _is_list_of_scalars(value: Bytes) -> bool:
    items = _first_item(value)
    return items[:1].tobytes() not in b"{[]"
