"""Runs a file through a reader and its writer, as the pipeline does."""

import io
import json
import pickle
from dataclasses import dataclass, field

import numpy as np

from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.inputs import discover


@dataclass
class Result:
    values: list = field(default_factory=list)
    """The Status in place of a record that is not OK; so too in `texts`."""
    texts: list = field(default_factory=list)
    ids: list = field(default_factory=list)
    problems: dict = field(default_factory=dict)
    """The reason, by line."""
    lines: int = 0
    blocks: int = 0
    input_bytes: int = 0
    output: bytes | None = None


def source_of(path, purpose=Purpose.WORDS, **options):
    (source,) = discover([path], ReadOptions(purpose, **options))
    return pickle.loads(pickle.dumps(source))


def run(source, drop=(), edits=None, compress=True):
    """`drop` and `edits` go by the record's number in the source, from 0."""
    result, sink = Result(), io.BytesIO()
    writer = source.writer(sink, compress=compress)
    for block in source.blocks():
        batch, first = block.parse(), len(result.values)
        numbers = range(first, first + len(batch.status))
        for found, items in (result.values, batch.values), (result.texts, batch.texts):
            found += [Status(s) or item for s, item in zip(batch.status, items, strict=True)]
        result.ids += [json.loads(id or "null") for id in batch.ids or [b""] * len(numbers)]
        assert [p.record for p in batch.problems] == list(
            np.flatnonzero(batch.status == Status.BAD)
        )
        result.problems |= {result.lines + p.line: p.reason for p in batch.problems}
        result.lines += batch.lines
        result.blocks += 1
        result.input_bytes += block.input_bytes
        keep = np.array([number not in drop for number in numbers], np.bool_)
        here = {number - first: text for number, text in (edits or {}).items() if number in numbers}
        writer.write(batch.render(keep, here))
    result.output = sink.getvalue() if writer.finish() and not sink.closed else None
    return result


def read(path, content, purpose=Purpose.WORDS, *, drop=(), edits=None, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return run(source_of(path, purpose, **options), drop, edits)
