"""Reads whole records as Python values, for a caller that needs their nesting."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from maybeset.errors import InputError
from maybeset.execution.threads import ordered_map
from maybeset.records.contract import MOST_NESTING, Block, Source
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING
from maybeset.records.formats.json.document import as_utf8
from maybeset.records.formats.json.layout import JsonLayout
from maybeset.records.formats.json.source import JsonLines
from maybeset.records.texts import Texts

TOO_DEEP = f"the JSON nests deeper than the limit of {MOST_NESTING} levels"
_SPACE = re.compile(r"[\s\ufeff]*")


class Trees(NamedTuple):
    """Consecutive records of one source."""

    decode: Callable[..., list[Any]]
    """Returns them as dicts, lists and scalars, which is slow. If they are `flattened` too, it can
    be given a slice, and returns only those."""
    flattened: Texts | None = None
    """The same records as `Purpose.FIELDS` describes them, if the reader has that form."""
    ids: Texts | None = None
    """As in `Batch`."""
    may_hold_records: bool = False
    """If the source has just one record, that may be a JSON document which holds the real ones."""


def as_object(members: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Returns the members as a dict. A repeated key gets spaces added, so that no value is lost."""
    found: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for key, value in members:
        name = key
        while name in found:
            repeats[key] = repeats.get(key, 0) + 1
            name = key + " " * repeats[key]
        found[name] = value
    return found


# A number keeps its spelling, unless it is an integer that could be an id.
_DECODER = json.JSONDecoder(
    object_pairs_hook=as_object,
    parse_float=str,
    parse_int=lambda digits: int(digits) if len(digits) < 100 else digits,
)


def json_values(text: str) -> list[Any]:
    """Returns the JSON values that follow one another in `text`. Raises JSONDecodeError."""
    values, at = [], 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = _DECODER.raw_decode(text, space.end())
        values.append(value)
    return values


def read_trees(source: Source, pool: Executor, workers: int) -> Iterator[Trees]:
    """Yields the records of a source that was found with `Purpose.FIELDS`.

    A JSON object that holds records is one record here. Plain lines that are JSON are read as JSON.

    Raises:
        InputError: A record is malformed.
    """
    if not isinstance(source, JsonLines):
        pieces = _parsed(source, source.blocks(), pool, workers)
        if source.plain_lines:
            lines = [row.get("", "") for piece in pieces for row in piece.decode()]
            yield Trees(partial(_json_or_lines, lines), may_hold_records=True)
        else:
            yield from pieces
        return
    with source.opened() as (reader, layout):
        if layout in (JsonLayout.LINES, JsonLayout.ARRAY):
            for piece in _parsed(source, source.blocks_of(reader, layout), pool, workers):
                yield piece._replace(may_hold_records=layout is JsonLayout.LINES)
        else:
            text = b"".join(map(bytes, as_utf8(reader)))
            yield Trees(partial(_document, source.name, text), may_hold_records=True)


def _document(name: str, text: bytes) -> list[Any]:
    try:
        return json_values(text.decode())
    except UnicodeDecodeError:
        raise InputError(f"{name} is not valid utf-8; name its encoding with --encoding") from None
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at")
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({reason})") from None


def _json_or_lines(lines: list[str]) -> list[Any]:
    if (text := "\n".join(lines)).lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError):
            return json_values(text)
    return lines


def _parsed(
    source: Source, blocks: Iterator[Block], pool: Executor, workers: int
) -> Iterator[Trees]:
    lines = 0
    with closing(ordered_map(lambda block: block.parse(), blocks, pool, workers)) as batches:
        for batch in batches:
            for problem in batch.problems:
                raise InputError(f"{source.name}, line {lines + problem.line}: {problem.reason}")
            lines += batch.lines
            yield Trees(partial(_decoded, batch), batch.texts, batch.ids)


def _decoded(batch: Any, rows: slice = slice(None)) -> list[Any]:
    if hasattr(batch, "json_records"):
        return [_DECODER.decode(record.decode()) for record in batch.json_records.take(rows)]
    if hasattr(batch, "decoded_rows"):
        return list(batch.decoded_rows(rows))
    return [
        as_object(map(_cell, record.split(BETWEEN_FIELDS))) for record in batch.texts.take(rows)
    ]


def _cell(field: bytes) -> tuple[str, str]:
    name, _, value = field.partition(NOT_A_STRING)
    return name.decode(errors="replace"), value.decode(errors="replace")
