"""Reads many small JSON Lines files as one batch, and divides its output among them again."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from maybeset.core.keys import Mask
from maybeset.errors import InputError
from maybeset.records.contract import MOST_BLOCK_LINES, Batch, Block, Source
from maybeset.records.formats.compression.codecs import (
    CountingReader,
    DamagedError,
    Rendered,
    Unpacked,
)
from maybeset.records.formats.json.layout import JsonLayout, layout_of
from maybeset.records.formats.json.source import JsonLines
from maybeset.records.formats.stored import digest_of
from maybeset.records.formats.text.charset import Charset, codec_name
from maybeset.records.formats.text.chunks import Chunk
from maybeset.records.formats.text.source import TextBlock
from maybeset.records.texts import Indexes

# A batch of its own costs about as much as the work on this much text.
SMALL_FILE_BYTES = 1 << 16
MOST_BUNDLE_BYTES = 1 << 20


class SmallFile(NamedTuple):
    source: JsonLines
    text: bytes
    """Decompressed, and with an LF added if the last line lacks one."""
    lines: int
    lacks_ending: bool
    content: str | None
    """As from `Source.content_digest`, if that was asked for."""


def read_small(source: Source, *, digests_content: bool) -> SmallFile | None:
    """Reads a small, local JSON Lines file in UTF-8, and returns None for any other source.

    A file that is damaged or has changed gives None too, so that its own reader reports that.
    """
    if not isinstance(source, JsonLines) or codec_name(source.options.encoding) != "utf-8":
        return None
    if source.remote or source.span or not 0 < (source.size_bytes or 0) <= SMALL_FILE_BYTES:
        return None
    try:
        text = stored = _stored_bytes(source)
        if source.compression:
            unpacked = Unpacked(CountingReader(io.BytesIO(stored), None), source.compression)
            text = io.BufferedReader(unpacked).read(SMALL_FILE_BYTES + 1)
    except (OSError, DamagedError):
        return None
    lines = text.count(b"\n")
    if len(text) > SMALL_FILE_BYTES or not text.startswith(b"{") or (not lines and b"\r" in text):
        return None
    head = text.decode(errors="replace")
    try:
        layout = layout_of(head, source.holder_rule, head_bytes=len(text), whole=True)
    except InputError:
        return None
    if layout is not JsonLayout.LINES:
        return None
    content = digest_of([stored]) if digests_content else None
    if text.endswith(b"\n"):
        return SmallFile(source, text, lines, False, content)
    return SmallFile(source, text + b"\n", lines + 1, True, content)


def _stored_bytes(source: JsonLines) -> bytes:
    """Reads the file with few system calls. It returns no bytes if the file has changed."""
    fd = os.open(source.location or "", os.O_RDONLY | os.O_NONBLOCK)
    try:
        stored, status = os.read(fd, source.size_bytes or 0), os.fstat(fd)
    finally:
        os.close(fd)
    is_whole = len(stored) == status.st_size == source.size_bytes
    return stored if is_whole and status.st_mtime_ns == source.modified_ns else b""


class Bundle(NamedTuple):
    """Files whose lines, in this order, are the records of one batch."""

    files: Sequence[SmallFile]
    """The files, whose `text` has been dropped."""
    bounds: Indexes
    """The index of each file's first record, and then the number of all."""

    def divide(self, rendered: Rendered, keep: Mask) -> Iterator[Rendered]:
        """Yields each file's part of what the batch has rendered without compression."""
        line_ends = np.r_[0, Charset("utf-8").line_ends(rendered.plain)]
        offsets = line_ends[np.searchsorted(np.flatnonzero(keep), self.bounds)].tolist()
        keeps_last = keep[self.bounds[1:] - 1].tolist()
        for file, (start, end), kept in zip(self.files, pairwise(offsets), keeps_last, strict=True):
            yield Rendered(rendered.plain[start : end - (kept and file.lacks_ending)])


class Bundled(NamedTuple):
    bundle: Bundle
    block: Block
    batch: Batch


def bundled(sources: Iterable[Source], *, digests_content: bool) -> Iterator[Bundled | None]:
    """Goes through the sources in order. Gives a bundle for each run of small files, and None for
    each other file."""
    run: list[SmallFile] = []
    size_bytes = lines = 0
    for source in sources:
        file = read_small(source, digests_content=digests_content)
        if not file or size_bytes >= MOST_BUNDLE_BYTES or lines + file.lines > MOST_BLOCK_LINES:
            yield from _together(run)
            run, size_bytes, lines = [], 0, 0
        if file:
            run.append(file)
            size_bytes, lines = size_bytes + len(file.text), lines + file.lines
        else:
            yield None
    yield from _together(run)


def _together(files: Sequence[SmallFile]) -> Iterator[Bundled | None]:
    if len(files) < 2:
        yield from (None for _ in files)
    elif parsed := parse_together(files):
        yield parsed
    else:  # A file with a bad or blank line goes by itself.
        yield from _together(files[: len(files) // 2])
        yield from _together(files[len(files) // 2 :])


def parse_together(files: Sequence[SmallFile]) -> Bundled | None:
    """Returns None unless every line is a record that can be read."""
    bounds = np.cumsum([0, *(file.lines for file in files)])
    text, lines = np.frombuffer(b"".join(file.text for file in files), np.uint8), int(bounds[-1])
    input_bytes = sum(file.source.size_bytes or 0 for file in files)
    block = TextBlock(files[0].source, Chunk(text, text, 0, Charset("utf-8"), lines, input_bytes))
    if (batch := block.parse()).problems or len(batch.status) != lines:
        return None
    if batch.field_sample and batch.field_sample.may_hide_a_rename:  # An error must name its file.
        return None
    return Bundled(Bundle([file._replace(text=b"") for file in files], bounds), block, batch)
