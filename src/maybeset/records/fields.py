"""What a decoded record's fields mean. Every format follows these rules.

`formats/picking.py` is their fast path for strings, integers and nulls, and `formats/nested.py`
for the rest. native/kernel/fields.hpp must agree with them byte for byte.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from maybeset.keys import rare_key_bytes
from maybeset.records import auto, chats
from maybeset.records.contract import MOST_NAME_BYTES, Purpose, ReadOptions, Status
from maybeset.records.decoded import UnusableError as UnusableError
from maybeset.records.decoded import is_empty, leaves, textual

DEFAULT_FIELD = "text"
MOST_FIELDS = 63
NO_FIELD = "no field"
"""Begins the reason why a record that lacks its only field is BAD."""

# UTF-8 has neither byte, so no string can pass for another type or for several fields.
NOT_A_STRING = b"\xfe"
BETWEEN_FIELDS = b"\xff"

_AUTO_PURPOSES = (Purpose.COMPARE, Purpose.WORDS, Purpose.PARTS)
_SPEECH_KEYS = ("content", "value", "text", "parts", "tool_calls", "function_call")


class _AbsentError(Exception):
    """Its argument is the value in which the search for a field ended."""


def is_auto(options: ReadOptions) -> bool:
    """Beside other fields, and of keys or a benchmark's items, `auto` is a name like any other."""
    return options.fields == (auto.NAME,) and options.purpose in _AUTO_PURPOSES


def auto_hint(names: Collection[str], options: ReadOptions) -> str:
    """For the message about an absent `text`, where a record has those fields instead."""
    helps = not options.fields and options.purpose in _AUTO_PURPOSES and auto.fits(names)
    return "; --field auto would compare its conversation" if helps else ""


def paths_of(options: ReadOptions) -> tuple[str, ...]:
    """Empty only where the whole record is wanted."""
    if options.purpose is Purpose.WHOLE:
        return ()
    if is_auto(options):
        return auto.KEYS
    return options.fields or (() if options.purpose is Purpose.FIELDS else (DEFAULT_FIELD,))


def may_be_absent(options: ReadOptions) -> bool:
    """Whether a field that a record lacks is empty. Otherwise the record is BAD."""
    count = 1 if is_auto(options) else len(paths_of(options))
    return count > 1 or (count == 1 and options.checks_all and not options.fields)


def check(options: ReadOptions) -> None:
    count = len(options.fields)
    if count > MOST_FIELDS:
        raise ValueError(f"at most {MOST_FIELDS} fields can be given, not {count}")
    if count + len(options.extras) > MOST_FIELDS:
        most = MOST_FIELDS - len(options.extras)
        raise ValueError(f"with these options, at most {most} fields can be given, not {count}")
    if count and options.whole_files:
        raise ValueError("whole files have no fields; leave out --field or --whole-files")
    if count > 1 and options.purpose is Purpose.KEYS:
        raise ValueError(f"a key comes from one field, not {count}")
    if count > 1 and options.purpose is Purpose.EDIT:
        raise ValueError(f"this mode edits one field, not {count}; give --field once")
    if options.fields == (auto.NAME,) and options.purpose is Purpose.EDIT:
        raise ValueError(
            "this mode edits one string, and --field auto may choose a chat, which has several; "
            "name the field, or pass --mode exact or near"
        )


def listing(names: Iterable[str]) -> str:
    """Names from a file, made fit for a one-line message."""
    every = list(names)
    shown = ", ".join(repr(name[:40]) for name in every[:20])
    return shown + (f" and {len(every) - 20} more" if len(every) > 20 else "")


def canonical(value: Any) -> bytes:
    return _encode(_CANONICAL.encode(value))


def find(record: Any, options: ReadOptions) -> dict[str, Any]:
    """The value of each field that the record has. Raises UnusableError if it must have more."""
    if is_auto(options):
        if (chosen := auto.fields_of(record, options.missing)) is None:
            raise UnusableError(_why_not_auto(record))
        return chosen
    values = {}
    for path in paths_of(options):
        try:
            values[path] = textual(_field(record, path))
        except UnusableError as error:
            could_have = isinstance(record, list if path.startswith("[]") else dict)
            if not (may_be_absent(options) and (could_have or options.checks_all)):
                hint = auto_hint(record if isinstance(record, dict) else (), options)
                raise UnusableError(f"{error}{hint}") from None
    return values


def _why_not_auto(record: Any) -> str:
    has = f"is {_type_name(record)}"
    if isinstance(record, dict):
        has = f"has {listing(record) or 'no fields'}"
        for key in "messages", "conversations":
            if not is_empty(record.get(key)) and not isinstance(record[key], list):
                has = f"has {key!r}, but not as a list of turns or the JSON of one"
    return f"{auto.NEEDS}; the record {has}"


def read(record: Any, values: dict[str, Any], options: ReadOptions) -> tuple[bytes, bytes, Status]:
    """A record's value, text and status, as `Batch` describes them, given what `find` found.
    Raises UnusableError."""
    if options.purpose is Purpose.WHOLE:
        text = b"\n".join(leaf.rpartition(NOT_A_STRING)[2] for leaf in _named_leaves("", record))
        return text, text, Status.OK if text else Status.EMPTY
    paths = tuple(values) if is_auto(options) else paths_of(options)
    found = [values.get(path, "") for path in paths] or [record]
    if all(is_empty(item, options.missing) for item in found):
        return b"", b"", Status.EMPTY
    value = BETWEEN_FIELDS.join(map(_identity, found))
    match options.purpose:
        case Purpose.COMPARE:
            text = b""
        case Purpose.FIELDS:
            named = zip(paths or ("",), found, strict=True)
            text = BETWEEN_FIELDS.join(
                leaf for path, item in named for leaf in _named_leaves(_keys_of(path), item)
            )
        case Purpose.PARTS:
            parts: list[list[Any]] = []
            for path, item in zip(paths, found, strict=True):
                parts += _parts(record, path, item)
            text = BETWEEN_FIELDS.join(map(_words, parts))
        case Purpose.WORDS:
            text = _words(found)
        case Purpose.DIALOGUE:
            spoken: list[Any] = []
            for path in paths:
                _said(_field(record, path, True) if path in values else "", spoken)
            # Chats with nothing but system turns must not all look alike.
            text = _words(spoken) or _words(found)
        case Purpose.EDIT:
            if not isinstance(found[0], str):
                raise UnusableError(
                    f"{paths[0]!r} is {_type_name(found[0])}, and this mode edits a string; "
                    "choose another --field, or --mode exact or near"
                )
            text = value
        case Purpose.KEYS:
            text = _key(found[0], paths[0])
    return value, text, Status.OK


def _field(record: Any, path: str, skip_system: bool = False) -> Any:
    try:
        return _follow(record, path if path.startswith("[]") else "." + path, skip_system)
    except _AbsentError as absent:
        (place,) = absent.args
    where = "the record" if place is record else "where it leads, the record"
    if isinstance(place, dict):
        has = f"has {listing(place) or 'no fields'}; choose with --field"
    elif isinstance(place, list):
        has = "is a list; write [] for its items, as in messages[].content"
    else:
        has = f"is {_type_name(place)}"
    raise UnusableError(f"{NO_FIELD} {path!r}: {where} {has}")


def _follow(value: Any, rest: str, skip_system: bool) -> Any:
    """`rest` is a run of `.key` and `[]`. A key may itself hold dots."""
    if not rest:
        return value
    if rest.startswith("[]") and isinstance(value, list):
        items = [item for item in value if not (skip_system and _speaker(item) == "system")]
        return _follow_each(items, rest[2:], skip_system)
    if rest.startswith(".") and isinstance(value, dict):
        keys = [key for key in _first_keys(rest) if key in value]
        if keys:
            key = keys[0] if len(keys) == 1 else max(keys, key=list(value).index)
            inner = value[key]
            return None if inner is None else _follow(inner, rest[1 + len(key) :], skip_system)
    raise _AbsentError(value)


@cache
def _first_keys(rest: str) -> list[str]:
    return [rest[1 : end.start()] for end in re.finditer(r"\.|\[\]|\Z", rest) if end.start()]


def _follow_each(items: list[Any], rest: str, skip_system: bool) -> list[Any]:
    """Some items may lack the field, as a turn that only calls a tool does, but not all."""
    found, absences = [], []
    for item in items:
        try:
            found.append(None if item is None else _follow(item, rest, skip_system))
        except _AbsentError as absent:
            found.append(None)
            absences.append(absent)
    if absences and len(absences) == len(items) and not skip_system:
        raise absences[0]
    return found


def _identity(value: Any) -> bytes:
    if isinstance(value, str):
        return _encode(value)
    return NOT_A_STRING + (b"" if value is None else canonical(value))


def _words(found: list[Any]) -> bytes:
    if len(found) == 1 and isinstance(found[0], str):
        return _encode(found[0])
    return b"\n".join(
        _encode(leaf) if isinstance(leaf, str) else canonical(leaf) for leaf in leaves(found)
    )


def _keys_of(path: str) -> str:
    return path.replace("[]", "").removeprefix(".")


def label(name: str) -> bytes:
    """What stands before each value of that name for Purpose.FIELDS."""
    return _encode(name)[-MOST_NAME_BYTES:] + NOT_A_STRING


def _named_leaves(name: str, value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _named_leaves(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _named_leaves(name, item)
    elif isinstance(value := textual(value), str):
        yield label(name) + _encode(value)
    elif type(value) in (int, Decimal) or (type(value) is float and math.isfinite(value)):
        yield label(name) + str(value).encode()


def _parts(record: Any, path: str, value: Any) -> list[list[Any]]:
    """`value` is what `path` leads to. In `messages[].content`, the turns tell who speaks."""
    to_list, into_items, _ = path.partition("[]")
    if into_items and isinstance(value, list):
        turns = _field(record, to_list) if to_list else record
        voices = list(map(chats.voice_of, turns)) if isinstance(turns, list) else []
        if len(voices) == len(value) and any(voice is not None for voice in voices):
            said: list[list[Any]] = [[] for _ in chats.VOICES]
            for voice, turn, item in zip(voices, turns, value, strict=True):
                speech = chats.parts_of(item) if item is turn else chats.speech(item)
                said[chats.OTHERS if voice is None else voice].append(speech)
            return said
    return chats.parts_of(value)


def _speaker(item: Any) -> str | None:
    """None unless `item` is a chat turn."""
    if isinstance(item, dict) and not item.keys().isdisjoint(_SPEECH_KEYS):
        speaker = item.get("role") or item.get("from")
        if isinstance(speaker, str):
            return speaker.lower()
    return None


def _said(value: Any, found: list[Any]) -> list[Any]:
    """Adds the leaves of `value` to `found`, but of each chat turn only its speech."""
    if isinstance(value, list):
        for item in value:
            if (speaker := _speaker(item)) is None:
                _said(item, found)
            elif speaker != "system":
                for key in filter(item.__contains__, _SPEECH_KEYS):
                    _said(item[key], found)
    elif not isinstance(value, dict):
        found.append(value)
    elif "type" in value and isinstance(value.get("text"), str):
        found.append(value["text"])  # One part of a turn's content.
    else:
        for item in value.values():
            _said(item, found)
    return found


def _key(value: Any, path: str) -> bytes:
    if isinstance(value, str):
        return _encode(value)
    try:
        return rare_key_bytes(value)
    except TypeError:
        raise UnusableError(
            f"{path!r} is {_type_name(value)}, and a key is a string or an integer; "
            "choose another --field, or store it as a string"
        ) from None


def _type_name(value: Any) -> str:
    names = {dict: "an object", int: "an integer", str: "a string", type(None): "null"}
    return names.get(type(value), f"a {type(value).__name__}")


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _beyond_json(value: Any) -> dict[str, str]:
    """Parquet also has bytes, decimals and the like."""
    return {f"${type(value).__name__}": value.hex() if isinstance(value, bytes) else str(value)}


_CANONICAL = json.JSONEncoder(
    ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=_beyond_json
)
