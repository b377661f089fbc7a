"""Sorts what a chat says by who says it: the system, the user, and everyone else."""

import re
from functools import lru_cache
from itertools import repeat
from typing import Any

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
