"""`--field auto`: a record's conversation, spelled one way whatever its layout, or else its text.

native/kernel/auto.hpp must agree byte for byte, since states store digests of the results.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from maybeset.records import chats
from maybeset.records.decoded import as_decoded, is_empty, leaves, textual

NAME = "auto"
NEEDS = (
    "--field auto needs text, messages, conversations, instruction and output, "
    "or prompt and completion"
)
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
                return as_decoded(items, 2)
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
        if (speaker := chats.role_of(item)) is None:
            if not is_empty(item):
                yield item
        elif said := [textual(leaf) for leaf in leaves(chats.said_in(item)) if not is_empty(leaf)]:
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
