"""A plain reference for native/kernel/formats/fields.hpp, for records that refer to no file."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from maybeset.core.keys import rare_key_bytes
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.decoded import UnusableError, canonical
from maybeset.records.fields import (
    BETWEEN_FIELDS,
    NOT_A_STRING,
    is_auto,
    label,
    may_be_absent,
    paths_of,
)
from support import chat_rules as chats
from support.chat_rules import is_empty, leaves, textual

_SPEECH_KEYS = ("content", "value", "text", "parts", "tool_calls", "function_call")


class _AbsentError(Exception):
    """Its argument is the value in which the search for a field ended."""


def find(record: Any, options: ReadOptions) -> dict[str, Any]:
    """The value of each field that the record has. Raises UnusableError if it must have more."""
    if is_auto(options):
        if (chosen := chats.fields_of(record, options.missing)) is None:
            raise UnusableError("no layout")
        return chosen
    values = {}
    for path in paths_of(options):
        try:
            values[path] = textual(_field(record, path))
        except UnusableError:
            could_have = isinstance(record, list if path.startswith("[]") else dict)
            if not (may_be_absent(options) and (could_have or options.checks_all)):
                raise
    return values


def read(record: Any, values: dict[str, Any], options: ReadOptions) -> tuple[bytes, bytes, Status]:
    """A record's value, text and status, as `Batch` describes them, given what `find` found.
    Raises UnusableError."""
    if options.purpose is Purpose.WHOLE:
        text = b"\n".join(_whole(record))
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
                raise UnusableError("not a string")
            text = value
        case Purpose.KEYS:
            text = _key(found[0])
    return value, text, Status.OK


def _field(record: Any, path: str, skip_system: bool = False) -> Any:
    try:
        return _follow(record, path if path.startswith("[]") else "." + path, skip_system)
    except _AbsentError:
        raise UnusableError(f"no field {path!r}") from None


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


def _whole(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for key, item in value.items():
            if len(_encode(key)) >= 12 and (" " in key or not key.isascii()):
                yield _encode(key)
            yield from _whole(item)
    elif isinstance(value, list):
        for item in value:
            yield from _whole(item)
    else:
        yield from (leaf.rpartition(NOT_A_STRING)[2] for leaf in _named_leaves("", value))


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


def _key(value: Any) -> bytes:
    if isinstance(value, str):
        return _encode(value)
    try:
        return rare_key_bytes(value)
    except TypeError:
        raise UnusableError("not a key") from None


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
