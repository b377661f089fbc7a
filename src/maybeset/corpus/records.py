"""The contract between the file formats and everything that reads records."""

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, Protocol

from maybeset.corpus.texts import Bytes, Texts
from maybeset.keys import Mask


class Purpose(enum.Enum):
    """What the reader's caller does with the fields, which decides what `Batch.texts` holds."""

    COMPARE = enum.auto()
    """Only `values` is used."""
    WORDS = enum.auto()
    """`texts` is every string within the fields, joined by newlines."""
    DIALOGUE = enum.auto()
    """As WORDS, but of a list of chat turns only what is said, without the `system` turns."""
    EDIT = enum.auto()
    """`texts` is the one string field, which `render` may replace."""
    KEYS = enum.auto()
    """`texts` is one key for each record, by the rule in `maybeset.keys`: an integer is its
    decimal spelling, and a float, a bool or a list is a problem."""


@dataclass(frozen=True)
class ReadOptions:
    purpose: Purpose = Purpose.COMPARE
    fields: tuple[str, ...] = ()
    """Paths such as `meta.body` or `messages[].content`. None given means `text`."""
    format: str | None = None
    """By default the file's name decides, and standard input is plain lines."""
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    """More spellings of a missing value."""
    whole_files: bool = False


class Status(enum.IntEnum):
    OK = 0
    EMPTY = 1
    """Every field is null, empty or a missing value. Never so for a line of plain text."""
    BAD = 2
    """Malformed, or without a field; `Batch.problems` says why."""


class Problem(NamedTuple):
    record: int
    """Its index in the batch."""
    line: int
    """Counted from 1 at the batch's first line."""
    reason: str


class Batch(Protocol):
    """Consecutive records of one source. Empty rows and headers are not records."""

    values: Texts
    """Equal for two records exactly when their decoded fields are, whatever their formats."""
    texts: Texts
    """UTF-8, as `Purpose` describes. Of a record that is not OK, both hold anything."""
    ids: Texts | None
    """Each record's `id` as JSON; empty where it has none."""
    status: Bytes
    problems: list[Problem]
    lines: int
    """The lines (in Parquet, rows) of the file that the batch covers, headers and all."""

    def render(self, keep: Mask, edits: Mapping[int, bytes]) -> Any:
        """What `Writer.write` takes to write the kept records, `edits` replacing the text of
        those indexes. It may run on any thread."""


class Block(Protocol):
    """A batch before the costly work on it."""

    input_bytes: int
    """How much of `Source.size_bytes` it stands for."""

    def parse(self) -> Batch:
        """A pure function, which may run on any thread."""


class Writer(Protocol):
    def write(self, rendered: Any) -> None: ...

    def finish(self) -> None:
        """Completes the file. It does not close the sink."""


class Source(Protocol):
    """One input. It can be pickled, and holds nothing open between calls."""

    name: str
    """As the user would write it, for messages and evidence."""
    location: str | None
    """The resolved path or the URL; None for standard input."""
    output_name: str
    """The relative path that mirrors it in an output folder."""
    size_bytes: int | None
    """As stored, so compressed; None for a pipe, which can be read only once."""
    modified_ns: int | None
    plain_lines: bool
    """Plain text, which gets counts but no evidence."""

    def blocks(self) -> Iterator[Block]:
        """The whole input. Where it is cut into blocks depends on its content alone, except that
        a pipe also yields what has come when it stalls. Raises InputError for a cut archive."""

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        """Writes this source's format. Without `compress`, text formats are written plain."""

    def content_digest(self) -> str:
        """A hash of the stored bytes."""
