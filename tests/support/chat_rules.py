"""A plain reference for how native code reads chats, and `--field auto` as 0.2.0 had it."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any
from uuid import UUID

SYSTEM, USER, OTHERS = VOICES = range(3)

_VOICE_OF_ROLE = {"system": SYSTEM, "developer": SYSTEM, "user": USER, "human": USER}
_SPEECH_KEY = re.compile(
    r"content|value|text|parts|refusal|analysis|(reasoning|thinking|thought)s?(_?[a-z]+)?"
    r"|(tool|function)(s|_?(call|result|response)s?)",
    re.IGNORECASE,
)
_BOOKKEEPING_KEY = re.compile(
    r"(.*_)?(id|signature|tokens)|.*[a-z](Id|Signature)|type|index|cache_control|annotations"
)
# What a tool is given or gives back is all speech, an `id` among its arguments too.
_PAYLOAD_KEYS = frozenset(("arguments", "args", "input", "parameters", "response", "output"))


NAME = "auto"
ATTACHED = (
    *("context", "tools", "image", "images", "video", "videos", "audio", "audios"),
    *("chosen", "rejected", "label", "kto_tag"),
)
"""Fields that belong to a conversation: the same turns about another image are another record."""
KEYS = (
    *("text", "messages", "conversations", "instruction", "input", "output"),
    *("prompt", "completion", "system", "history", *ATTACHED),
)
"""All that is read of a record."""

_LAYOUTS = (
    *(("text",), ("messages",), ("conversations",)),
    *(("instruction", "output"), ("prompt", "completion")),
)
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
}


_NESTED = (dict, list)


def textual(value: Any) -> Any:
    """Parquet writers may store text as bytes, and a UUID is its text."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return str(value) if isinstance(value, UUID) else value


def is_empty(value: Any, missing: tuple[str, ...] = ()) -> bool:
    if isinstance(value, str):
        return not value or value in missing
    if isinstance(value, _NESTED):
        return all(is_empty(leaf, missing) for leaf in leaves(value))
    # pandas writes NaN for a missing value.
    return value is None or value == b"" or value != value


def leaves(value: Any) -> Iterator[Any]:
    """All within a list or a dict that is neither, nor null."""
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, _NESTED):
            yield from leaves(item)
        elif item is not None:
            yield item


def role_of(item: Any) -> str | None:
    """Who speaks if `item` is a chat turn, and None if it is not."""
    if isinstance(item, dict):
        role = item.get("role") or item.get("from")
        if isinstance(role, str) and _speech_keys(*item):
            return role
    return None


def voice_of(item: Any) -> int | None:
    """SYSTEM, USER or OTHERS if `item` is a chat turn, and None if it is not."""
    role = role_of(item)
    return None if role is None else _VOICE_OF_ROLE.get(role.lower(), OTHERS)


def said_in(turn: dict[str, Any]) -> list[Any]:
    return [speech(turn[key]) for key in _speech_keys(*turn)]


def parts_of(value: Any) -> list[list[Any]]:
    """What each of the three voices says, if `value` holds a chat turn; else `value` alone.
    Whatever stands beside the turns counts as said by the others."""
    said: list[list[Any]] = [[] for _ in VOICES]
    return said if _sort_by_voice(value, said) else [[value]]


def _sort_by_voice(value: Any, said: list[list[Any]]) -> bool:
    if (voice := voice_of(value)) is not None:
        said[voice] += said_in(value)
        return True
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return sum(map(_sort_by_voice, items, repeat(said))) > 0
    said[OTHERS].append(value)
    return False


def speech(value: Any) -> Any:
    """A turn's content or tool calls without their bookkeeping."""
    if isinstance(value, list):
        return list(map(speech, value))
    if not isinstance(value, dict):
        return value
    return [
        _with_keys(value[key]) if key in _PAYLOAD_KEYS else speech(value[key])
        for key in sorted(value)
        if not _is_bookkeeping(key)
    ]


def _with_keys(value: Any) -> Any:
    """`{"min": 3}` does not say what `{"max": 3}` does."""
    if isinstance(value, dict):
        return [[key, _with_keys(value[key])] for key in sorted(value) if value[key] is not None]
    return list(map(_with_keys, value)) if isinstance(value, list) else value


@lru_cache(1024)
def _speech_keys(*keys: str) -> list[str]:
    return sorted(key for key in keys if _SPEECH_KEY.fullmatch(key) and not _is_bookkeeping(key))


@lru_cache(1024)
def _is_bookkeeping(key: str) -> bool:
    return bool(_BOOKKEEPING_KEY.fullmatch(key))


def fits(names: Collection[str]) -> bool:
    """Whether a record or a table with these fields has one of the layouts."""
    return any(all(key in names for key in layout) for layout in _LAYOUTS)


def fields_of(record: Any, missing: tuple[str, ...]) -> dict[str, Any] | None:
    """Under NAME, a list of turns or the record's `text`, which may be empty; and beside turns,
    what is ATTACHED to them. None if the record has neither."""
    if not (isinstance(record, dict) and fits(record)):
        return None
    values = {key: textual(record[key]) for key in KEYS if key in record}
    for key in values.keys() & {"messages", "conversations", "history"}:
        values[key] = _unpacked(values[key])
    filled = {key for key, value in values.items() if not is_empty(value, missing)}
    text = values["text"] if "text" in filled else ""
    if (turns := _conversation(values, filled)) is None:
        return None if filled.difference(ATTACHED) and "text" not in filled else {NAME: text}
    if not turns:
        return {NAME: text}
    if "system" in filled and _role_of(turns[0]) != "system":
        turns[:0] = _turns("system", values["system"])
    if not _only_spells_out(text, turns):
        turns += _turns("user", text)
    return {NAME: turns} | {key: values[key] for key in ATTACHED if key in filled}


def _unpacked(value: Any) -> Any:
    """A cell of CSV can hold a list only as JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(items := json.loads(value), list):
                return items
    return value


def _conversation(values: dict[str, Any], filled: set[str]) -> list[Any] | None:
    """The turns of the first layout that has anything in it."""
    for key in "messages", "conversations":
        if key in filled and isinstance(values[key], list):
            return [*_turns("user", values[key])]
    if values.keys() >= {"instruction", "output"} and filled & {"instruction", "input", "output"}:
        asked: list[Any] = [values["instruction"], values.get("input")]
        if all(isinstance(part, str) and part for part in asked):
            asked = ["\n\n".join(asked)]
        return [
            *_history(values.get("history") if "history" in filled else None),
            *(turn for part in asked for turn in _turns("user", part)),
            *_turns("assistant", values["output"]),
        ]
    if values.keys() >= {"prompt", "completion"} and filled & {"prompt", "completion"}:
        return [*_turns("user", values["prompt"]), *_turns("assistant", values["completion"])]
    return None


def _history(history: Any) -> Iterator[Any]:
    """Alpaca's earlier rounds are pairs of a question and its answer."""
    for item in history if isinstance(history, list) else [history]:
        if isinstance(item, list) and len(item) == 2:
            yield from (*_turns("user", item[0]), *_turns("assistant", item[1]))
        else:
            yield from _turns("user", [item])


def _turns(role: str, value: Any) -> Iterator[Any]:
    """What `role` says, or a list's own turns. An item that is no turn stays as it is."""
    if not isinstance(value, list):
        if not is_empty(value):
            yield {"role": role, "content": value}
        return
    for item in value:
        if (speaker := role_of(item)) is None:
            if not is_empty(item):
                yield item
        elif said := [textual(leaf) for leaf in leaves(said_in(item)) if not is_empty(leaf)]:
            speaker = _ROLES.get(speaker.lower(), speaker)
            yield {"role": speaker, "content": said if said[1:] else said[0]}


def _role_of(turn: Any) -> Any:
    return turn.get("role") if isinstance(turn, dict) else None


def _only_spells_out(text: Any, turns: list[Any]) -> bool:
    """Whether `text` is the turns put into a template, as many sets have it beside them. Any
    other text may be all that tells two records apart."""
    spoken = [turn for turn in turns if _role_of(turn) != "system"]
    if not isinstance(text, str) or len(spoken) < 2:
        return False
    at = 0
    for turn in spoken:
        if not (isinstance(turn, dict) and isinstance(content := turn.get("content"), str)):
            return False
        for line in (line.strip(" \t\r") for line in content.split("\n")):
            if (at := text.find(line, at)) < 0:
                return False
            at += len(line)
    return True
