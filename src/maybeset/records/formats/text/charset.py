"""Converts stored text to UTF-8 with LF line endings, which the scanners read, and back."""

import codecs
from dataclasses import dataclass
from functools import cache, reduce
from typing import Self

import numpy as np

from maybeset._native import records
from maybeset.records.texts import Bytes, Indexes

_BOM = "\ufeff"


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    """Replaces an undecodable unit by a lone surrogate, so that the scanners report its record.

    Only one unit is skipped, and so never a line's ending.
    """
    assert isinstance(error, UnicodeDecodeError)
    unit = {"utf-16": 2, "utf-32": 4}.get(error.encoding[:6], 1)
    return "\udcff", min(error.start + unit, len(error.object))


codecs.register_error("maybeset.mark", _mark_undecodable)


@cache
def codec_name(encoding: str) -> str:
    try:
        "\n".encode(encoding)
    except (LookupError, UnicodeError):
        raise ValueError(
            f"unknown encoding {encoding!r}; use a name such as cp1252, utf-16 or shift_jis"
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


@dataclass(frozen=True)
class Charset:
    codec: str
    newline: str = "\n"
    """What ends a line besides LF: CR, in files from old Macs and their spreadsheets."""

    @classmethod
    def of(cls, encoding: str, head: bytes) -> Self:
        codec = codec_name(encoding)
        if codec in ("utf-16", "utf-32"):
            codec += "-be" if head.startswith(_BOM.encode(codec + "-be")) else "-le"
        return cls(codec)

    @property
    def is_native(self) -> bool:
        return self.codec == "utf-8" and self.newline == "\n"

    def decode(self, stored: Bytes) -> Bytes:
        if self.is_native:
            return stored
        text = str(stored.data, self.codec, "maybeset.mark")
        text = text.replace(self.newline, "\n")
        return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)

    def encode(self, text: bytes) -> bytes:
        return text.decode("utf-8", "surrogatepass").replace("\n", self.newline).encode(self.codec)

    def line_ends(self, stored: Bytes) -> Indexes:
        """Returns the offset after each line ending."""
        endings = [ending.encode(self.codec) for ending in {"\n", self.newline}]
        width = len(endings[0])
        units = stored[: len(stored) - len(stored) % width].view(f"<u{width}")
        hits = reduce(np.logical_or, (units == int.from_bytes(e, "little") for e in endings))
        return (np.flatnonzero(hits) + 1) * width

    def end_of_lines(self, stored: Bytes, most: int) -> int:
        """Returns the offset in `stored` after about `most` lines, or 0 if no line surely ends by
        then.
        """
        marks = {max(ending.encode(self.codec)) for ending in ("\n", self.newline)}
        end = min(records.end_of_count(stored, mark, most) for mark in marks)
        # The rest of a wide character may follow its mark.
        return end if end == len(stored) else self.last_line_end(stored[: end + 3])

    def last_line_end(self, stored: Bytes, start: int = 0) -> int:
        """Returns the offset after the last line ending, or 0 if no line ends after `start`."""
        window = 1 << 12
        while True:
            begin = max(start, len(stored) - window) & ~3  # Whole units, in any encoding.
            if self.is_native:
                if end := stored[begin:].tobytes().rfind(b"\n") + 1:
                    return begin + end
            elif len(ends := self.line_ends(stored[begin:])):
                return begin + int(ends[-1])
            if begin <= start:
                return 0
            window *= 8

    def stored_offsets(self, stored: Bytes, text: Bytes, start: int, offsets: Indexes) -> Indexes:
        """Converts the offsets of lines in `text` to those in `stored`. `start` is past any BOM."""
        bom_bytes = len(_BOM.encode(self.codec)) if start else 0
        in_text = np.r_[start, Charset("utf-8").line_ends(text), len(text)]
        in_stored: Indexes = np.r_[bom_bytes, self.line_ends(stored), len(stored)]
        return in_stored[np.searchsorted(in_text, offsets)]
