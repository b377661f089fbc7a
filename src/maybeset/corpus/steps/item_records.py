"""Finds the records of a benchmark that is one JSON value, and the chosen fields of a record."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from maybeset.corpus.steps.item_roles import (
    ID_KEYS,
    SPEAKER_KEYS,
    Role,
    has_words,
    plain_name,
    role_of,
    speaker_role,
)
from maybeset.records.trees import json_values

ID = "\0id"
"""The key of an id that names an object, and is none of its fields."""

_RECORDS_KEY = re.compile(
    r"examples|data|dataset|items|rows|records|questions|instances|samples|problems|prompts|tasks"
    r"|entries|documents|train|test|validation|dev"
)
_ABOUT_KEY = re.compile(r"canary|description|licen[cs]e|citation|version|name|schema")
_SPLIT_KEYS = {"columns", "data", "index"}
_DIGIT = re.compile(r"\d")
_JSON_OPENING = re.compile(r'\s*(\{\s*"|\[\s*["{\[])')


def decoded(value: Any) -> Any:
    """Returns what a string that holds JSON stands for. Any other value is returned as it is."""
    if isinstance(value, str) and _JSON_OPENING.match(value):
        with suppress(json.JSONDecodeError, RecursionError):
            values = json_values(value)
            return values[0] if len(values) == 1 else values
    return value


def is_keyed_by_ids(node: dict[str, Any], key: str = "") -> bool:
    """Tells whether the keys of an object that stands under `key` are ids, not field names."""
    if _RECORDS_KEY.fullmatch(plain_name(key)):
        return not any(role_of(own) is not None or own in ("text", ID) for own in node)
    return all(_DIGIT.search(own) and role_of(own) is None for own in node)


def records_in(document: Any) -> Iterator[Any]:
    """Yields the records of a file that is one JSON value. No question is left out."""
    if isinstance(document, list) and not _is_chat(document):
        yield from document
    elif not isinstance(document, dict):
        yield document
    elif (rows := _rows_of_table(document)) is not None:
        yield from rows
    else:
        content = {k: v for k, v in document.items() if not _describes_benchmark(k, v)}
        if (lists := _lists_of_records(content)) is not None:
            for key, records in lists.items():
                yield from _members(key, records)
        elif content and not any(map(str.isdecimal, content)) and is_keyed_by_ids(content, "data"):
            yield from _members("", content)
        elif content and all(isinstance(value, dict) for value in content.values()):
            yield from _members("", content) if is_keyed_by_ids(content) else [document]
        else:
            yield document


def _describes_benchmark(key: str, value: Any) -> bool:
    return bool(_ABOUT_KEY.fullmatch(plain_name(key))) and not has_question(value)


def _is_chat(value: list[Any]) -> bool:
    return any(isinstance(turn, dict) and speaker_role(turn) is not None for turn in value[:2])


def has_question(value: Any) -> bool:
    """Tells whether a chat, or a field that is named as a question, lies within the value."""
    if isinstance(value := decoded(value), dict):
        asks = (Role.QUESTION, Role.PROMPT, Role.INSTRUCTION)
        return any(role_of(key) in asks or has_question(own) for key, own in value.items())
    return isinstance(value, list) and (_is_chat(value) or any(map(has_question, value)))


def _members(key: str, records: Any) -> Iterator[Any]:
    """Yields the records in a list, or in an object whose keys are their ids."""
    name = key if role_of(key) is not None else ""
    if isinstance(records, list):
        yield from (own if isinstance(own, dict) else {name: own} for own in records)
    elif is_keyed_by_ids(records, key or "data"):
        for id, own in records.items():
            if has_words(id, 3) and " " in id:
                yield {id: own}
            else:
                yield {ID: id, **(own if isinstance(own, dict) else {name: own})}
    else:
        yield {key: records}


def _lists_of_records(members: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the members that hold records, or None if the object may be a record itself."""
    lists, is_named, has_prose = {}, False, False
    for key, value in members.items():
        says_so = bool(_RECORDS_KEY.fullmatch(plain_name(key)))
        role = role_of(key)
        is_list = isinstance(value, list) and not _is_chat(value)
        if (says_so and (is_list or isinstance(value, dict))) or (
            is_list and role is None and any(isinstance(own, dict) for own in value)
        ):
            lists[key], is_named = value, is_named or says_so
        elif role not in (None, Role.IGNORED) or key == "text" or has_question(value):
            return None
        else:
            has_prose = has_prose or has_words(str(value), 8)
    return lists if lists and (is_named or not has_prose) else None


def _rows_of_table(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the rows of a table that is stored by column, or in pandas' `split` layout."""
    names, rows = table.get("columns"), table.get("data")
    if isinstance(names, list) and isinstance(rows, list) and table.keys() <= _SPLIT_KEYS:
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        return None
    columns = list(table.values())
    if len(columns) > 1 and all(isinstance(column, list) for column in columns):
        has_fields = any(role_of(key) is not None or key == "text" for key in table)
        if has_fields and len(set(map(len, columns))) == 1 and not any(map(_is_chat, columns)):
            return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    elif columns and all(isinstance(column, dict) for column in columns):
        labels = columns[0].keys()
        is_table = not is_keyed_by_ids(table) and is_keyed_by_ids(columns[0])
        is_table = is_table and not any(map(_RECORDS_KEY.fullmatch, table))
        if is_table and all(column.keys() == labels for column in columns):
            return [{key: table[key][label] for key in table} for label in labels]
    return None


def chosen_part(node: Any, paths: Sequence[str], found: set[str]) -> Any:
    """Returns what the paths name in a record, with its ids and speakers, or None if nothing.

    A path may begin at any depth. Those that lead to something are added to `found`.
    """
    return _chosen(node, {path: path.replace("[]", "").lstrip(".") for path in paths}, found, True)


def _chosen(node: Any, rests: dict[str, str], found: set[str], searches: bool) -> Any:
    """`rests` has what is left of each path. If it `searches`, they may also begin further down."""
    node = decoded(node)
    if isinstance(node, list):
        parts = [_chosen(own, rests, found, searches) for own in node]
        return parts if any(part is not None for part in parts) else None
    if not isinstance(node, dict):
        return None
    kept: dict[str, Any] = {}
    deeper: dict[str, dict[str, str]] = {}
    unmatched = dict(rests)
    for path, rest in rests.items():
        for position, key in enumerate(node, 1):
            if plain_name(key) == plain_name(rest) or (rest == str(position) and rest not in node):
                found.add(path)
                kept[key] = node[key]
            elif rest.startswith(f"{key}."):
                deeper.setdefault(key, {})[path] = rest[len(key) + 1 :]
            else:
                continue
            unmatched.pop(path, None)
    for key, value in node.items():
        own = deeper.get(key) or (unmatched if searches else {})
        part = _chosen(value, own, found, key not in deeper) if own and key not in kept else None
        if part is not None:
            kept[key] = part
    if not kept:
        return None
    if speaker_role(node) is not None:
        kept |= {key: node[key] for key in SPEAKER_KEYS if key in node}
    return {ID: id_of(node), **kept}


def id_of(node: dict[str, Any]) -> Any:
    """Returns the object's id, or None."""
    ids = {plain_name(key): value for key, value in node.items() if type(value) in (str, int)}
    return next((ids[key] for key in (*ID_KEYS, ID) if ids.get(key, "") != ""), None)
