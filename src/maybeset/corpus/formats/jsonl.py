"""JSON Lines: each line that is not blank is a record."""

import enum
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from maybeset._native import records
from maybeset.corpus import fields
from maybeset.corpus.formats.buffers import borrow
from maybeset.corpus.formats.chunks import Chunk
from maybeset.corpus.formats.columns import Kind, json_strings, pick, without
from maybeset.corpus.formats.text import LineSource, TextBatch
from maybeset.corpus.records import MOST_NESTING, Batch
from maybeset.corpus.texts import Texts
from maybeset.errors import InputError

_TOO_DEEP = 2  # JsonFault::depth
_NO_ROOM = -1


class _Leaves(enum.IntEnum):
    """What is gathered of a whole record. native/kernel/json.hpp agrees."""

    NONE = 0
    NAMED = 1
    PLAIN = 2


@dataclass
class JsonLines(LineSource):
    assumed: bool = False
    """Neither the name nor the user said so; only that there are fields."""

    def check_head(self, chunk: Chunk) -> None:
        head = chunk.text[chunk.start : chunk.start + 4096].tobytes().lstrip()
        of_lists = any(path.startswith("[]") for path in self.options.fields)
        if re.match(rb"\[\s*(\{|\]|$)|[\[{][ \t\r]*\n", head) and not of_lists:
            unfold = ".[]" if head.startswith(b"[") else "."
            raise InputError(
                f"{self.name} is one JSON document, not a record on each line; "
                f"convert it with: jq -c '{unfold}'"
            )
        if self.assumed and head[:1] not in b"{[":
            raise InputError(
                f"{self.name} is not JSON Lines; leave out --field for plain lines, "
                "or pass --format csv or tsv"
            )

    def parse(self, chunk: Chunk) -> Batch:
        wanted = fields.paths_of(self.options)
        paths = [path.encode("utf-8", "surrogateescape") for path in (*(wanted or ("",)), "id")]
        most = chunk.lines
        spans = np.empty((1 + 2 * len(paths), 2, most), np.int64)
        kinds = np.empty((1 + len(paths), most), np.uint8)
        count, room = _NO_ROOM, len(chunk.text) * (1 if wanted else 2) + 16
        while count == _NO_ROOM:  # Each item of a list repeats the list's name.
            out, room = borrow(room), 4 * room
            count = records.scan_json(
                chunk.text,
                chunk.start,
                Texts.from_list(paths),
                _Leaves.NONE if wanted else _Leaves.NAMED,
                MOST_NESTING,
                spans,
                kinds,
                out,
            )
        spans, faults, kinds = spans[:, :, :count], kinds[0, :count], kinds[1:, :count]
        rows, cells = Texts(chunk.text, *spans[0]), Texts(chunk.text, *spans[1])
        columns = [Texts(out, *decoded) for decoded in spans[2:-2:2]]
        reasons = {
            index: _explain(rows[index], faults[index], chunk)
            for index in np.flatnonzero(faults).tolist()
        }
        picked = pick(
            columns,
            kinds[:-1],
            self.options,
            reasons,
            lambda at: _decode(rows.take(at)),
            wanted or None,
        )
        ids = without(Texts(chunk.text, *spans[-2]), (kinds[-1] == Kind.NULL) | (faults != 0))
        has_ids = (ids.ends > ids.starts).any()
        return _JsonBatch(self, chunk, rows, cells, picked, ids if has_ids else None)


class _JsonBatch(TextBatch):
    def spell(self, old: Texts, new: Texts) -> Texts:
        return json_strings(new, like=old)


def _decode(rows: Texts) -> Iterator[Any]:
    for row in rows:
        try:
            yield json.loads(row.decode())
        except ValueError:
            yield fields.UnusableError("an integer has too many digits; store it as a string")


def _explain(row: bytes, fault: int, chunk: Chunk) -> str:
    if fault == _TOO_DEEP:
        return f"the JSON nests deeper than the limit of {MOST_NESTING} levels"
    detail = ""
    try:
        json.loads(row.decode().rstrip("\r\n"), parse_int=str)
    except UnicodeDecodeError:
        return chunk.undecodable
    except json.JSONDecodeError as error:
        detail = f" ({error.msg.removesuffix(' at')} at column {error.pos + 1})"
    except RecursionError:
        pass
    return f"not valid JSON{detail}; each line must hold one whole record"
