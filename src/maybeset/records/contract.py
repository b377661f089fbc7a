"""The contract between the file formats and everything that reads records."""

import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, Protocol, TypeAlias

from maybeset.core.keys import Mask
from maybeset.records.renames import FieldSample
from maybeset.records.texts import Bytes, Indexes, Texts
from maybeset.storage.permissions import Access

MOST_RECORD_BYTES = 128 << 20
MOST_BLOCK_LINES = 1 << 17
"""The most lines in a block, since even a short record takes memory. One record may exceed it."""
MOST_NESTING = 128
MOST_VALUES = 1 << 23
"""The most values in one record's compared fields. native/kernel/formats/value.hpp has the same."""
MOST_NAME_BYTES = 128
"""The most bytes kept of a value's name. native/kernel/formats/json_scanner.hpp has the same."""

Quoting: TypeAlias = Literal["auto", "csv", "none"]


@dataclass(frozen=True)
class Choices:
    """A column of strings or numbers, which may be null, in which few values differ."""

    values: Sequence[str | float | None]
    indexes: Indexes
    """For each record, the index of its value."""

    def __getitem__(self, chosen: Indexes) -> "Choices":
        return Choices(self.values, self.indexes[chosen])


Column: TypeAlias = Indexes | Mask | Choices
"""The values of an added field, one for each record of a batch."""


class Purpose(enum.Enum):
    """What the reader's caller does with the fields, which decides what `Batch.texts` holds.

    native/kernel/formats/fields.hpp has them in the same order.
    """

    COMPARE = enum.auto()
    """Only `values` is used."""
    WORDS = enum.auto()
    """`texts` is every string and number within the fields, joined by newlines."""
    WHOLE = enum.auto()
    """`texts` is every string and number of the whole record, and each key that may be prose,
    joined by newlines."""
    DIALOGUE = enum.auto()
    """As WORDS, but of a list of chat turns only what is said, without the `system` turns."""
    PARTS = enum.auto()
    """`texts` is the record's parts, joined by the byte 0xFF. Each field is a part, as WORDS has
    it. A chat is three: what the system, the user, and everyone else says. A reference to a
    file is a part of one word, which spells its digest."""
    EDIT = enum.auto()
    """`texts` is the one string field, which `render` may replace."""
    KEYS = enum.auto()
    """`texts` is one key for each record, by the rule in `maybeset.core.keys`: an integer is its
    decimal spelling, and a float, a bool or a list is a problem."""
    FIELDS = enum.auto()
    """`texts` is every string and number within the fields, or within the whole record if none
    are given, each as NAME 0xFE VALUE, joined by 0xFF. NAME is the keys that lead to the value,
    joined by dots, or its column's name or number; of a long one, the last MOST_NAME_BYTES."""


class AddedField(NamedTuple):
    """A field that is written into each record."""

    name: str
    type: type[bool] | type[int] | type[float] | type[str]
    replaces: bool = False
    """Whether a record may have the field already, and then gets the new value in its place."""

    @property
    def as_feature(self) -> dict[str, str]:
        """Its type as the `datasets` library describes it."""
        return {"dtype": self.arrow_type, "_type": "Value"}

    @property
    def arrow_type(self) -> str:
        """The name of its type in Arrow."""
        return {bool: "bool", int: "int64", float: "float64", str: "string"}[self.type]

    @property
    def conflict_message(self) -> str:
        """The message for a record that already has the field, when it may not be replaced."""
        return f"it has {self.name!r} already, which --annotate would overwrite; rename that field"


@dataclass(frozen=True)
class ReadOptions:
    purpose: Purpose = Purpose.COMPARE
    fields: tuple[str, ...] = ()
    """Paths such as `meta.body` or `messages[].content`. None given means `text`."""
    format: str | None = None
    """One of `names.FORMATS`, such as `jsonl`, perhaps followed by a suffix such as `.gz`. By
    default the name decides; one that says nothing means lines, or with `fields` JSON."""
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    """More spellings of a missing value."""
    whole_files: bool = False
    header: bool = True
    """Whether CSV and TSV have a header. If not, their fields are column numbers from 1."""
    checks_all: bool = False
    """Whether to read the whole record when it has nothing in `text`, or none of several `fields`.
    """
    is_checked_too: bool = False
    """Another reading of the same blocks `checks_all`, so they must be cut and written for that."""
    compression_level: int | None = None
    """The level at which writers compress, on the scale of each file's own codec."""
    quoting: Quoting = "auto"
    """Whether cells may be quoted. With `auto` they may in CSV, and in TSV the rows decide."""
    stops_at_bad: bool = False
    """Whether the caller stops at the first problem.

    A batch may then list no other problem, and may call later records BAD without examining them.
    """
    extras: tuple[str, ...] = ()
    """The paths of further fields to return in `Batch.extras`. Any record may lack them."""
    added: tuple[AddedField, ...] = ()
    """What `Batch.render` writes into each record. `extras` has their names too."""
    records: str | None = None
    """The key under which a JSON document holds its records. By default a usual key must say so."""
    likely_columns: tuple[str, ...] = ()
    """Where whole rows of CSV are read, a row with one of these names is the header."""
    large_blocks: bool = False
    """Whether there is memory for blocks of twice the usual size, which save work in Python."""
    old_field_rules: bool = False
    """`auto` and references to files are read as in 0.2.0, for an older state."""

    @property
    def writes_only_checked(self) -> bool:
        """Whether the output may hold no text but that of the records that have been checked."""
        return self.checks_all or self.is_checked_too


class Status(enum.IntEnum):
    OK = 0
    EMPTY = 1
    """Every field is null, empty or a missing value. Never so for a line of plain text."""
    BAD = 2
    """Malformed, or without the only field; `Batch.problems` says why."""
    BINARY = 3
    """A whole file that is not text. It is copied, or with `checks_all` left out."""


class Problem(NamedTuple):
    """A record that cannot be read, and the reason."""

    record: int
    """The record's index in the batch."""
    line: int
    """The record's line, counted from 1 at the batch's first line."""
    reason: str


class Batch(Protocol):
    """Consecutive records of one source. Empty rows and headers are not records."""

    values: Texts
    """A byte string for each record.

    Two are equal exactly when the decoded fields are, in any format.
    """
    texts: Texts
    """Each record's text in UTF-8, as `Purpose` describes.

    JSON may have put a lone surrogate in it, so decode with `surrogatepass`. For a record that is
    not OK, this and `values` are undefined.
    """
    ids: Texts | None
    """Each record's `id` as JSON; empty where it has none."""
    extras: list[Texts]
    """For each of `ReadOptions.extras`, each record's value as JSON; empty where it has none, and
    where a record of a text format is BAD."""
    status: Bytes
    problems: list[Problem]
    fields_found: set[str]
    """If several fields are compared, those that some record has, if only as null."""
    field_sample: FieldSample | None
    """If several fields are compared, a sample by which a renamed one is noticed."""
    lines: int
    """The lines (in Parquet, rows) of the file that the batch covers, headers and all."""
    leaves_text_out: bool
    """`render` may leave out some text of the file even if every record is kept."""

    @property
    def size_bytes(self) -> int:
        """Roughly the memory that it holds."""

    def render(
        self,
        keep: Mask,
        edits: Mapping[int, bytes],
        *,
        compress: bool = True,
        added: Sequence[Column] = (),
    ) -> Any:
        """Prepares the kept records for `Writer.write`. It may run on any thread.

        `edits` maps a record's index to its new text. `added` are the values of
        `ReadOptions.added`, which a BAD record of a text format does not get. `compress` should be
        the same as the writer's, which then need not compress again.
        """


class Records(NamedTuple):
    """Consecutive records that will not be written. Most fields are as in a `Batch`."""

    values: Texts
    texts: Texts
    live: Mask
    """A mask that is False for the records that have nothing to compare."""
    fields_found: Set[str] = frozenset()
    ids: Texts | None = None
    ranks: Any = None
    """An array of the values by which `keep` orders the records, if a field gives them."""
    field_sample: FieldSample | None = None

    @classmethod
    def of_texts(cls, texts: Texts) -> "Records":
        return cls(texts, texts, texts.ends > texts.starts)


class Block(Protocol):
    """Consecutive records that have been read but not yet parsed."""

    @property
    def input_bytes(self) -> int:
        """The share of `Source.size_bytes` that the block covers."""

    @property
    def size_bytes(self) -> int:
        """Roughly the memory that it holds."""

    def parse(self, options: ReadOptions | None = None) -> Batch:
        """Parses the block. It has no side effects, so it may run on any thread.

        With `options`, it reads other fields of the same records than its source's.
        """

    def edited(self, batch: Any, edits: Mapping[int, bytes]) -> "Block":
        """Returns the block in which `edits` have replaced texts of its `batch`."""


class Writer(Protocol):
    def write(self, rendered: Any) -> None: ...

    def finish(self) -> bool:
        """Completes the file, and does not close the sink. False means that there should be no
        file: it was one document, which was removed."""


class Source(Protocol):
    """One input. It can be pickled, and holds nothing open between calls."""

    name: str
    """The input as the user would write it, for messages and evidence."""
    location: str | None
    """The resolved path or the URL; None for standard input."""
    output_name: str
    """The relative path that mirrors it in an output folder."""
    size_bytes: int | None
    """The stored, and so perhaps compressed, size. None for a pipe, which can be read only once."""
    modified_ns: int | None
    access: Access
    """Who may read the input, and therefore any file that is made from it."""
    plain_lines: bool
    """Whether the input is plain text, for which removals are counted but not listed."""

    options: ReadOptions

    def with_options(self, options: ReadOptions) -> "Source":
        """Returns the same file, to be read for other fields."""

    @property
    def can_be_copied(self) -> bool:
        """Whether its stored bytes will do as its output, if all its records stay as they are."""

    def copy_to(self, sink: BinaryIO) -> None:
        """Writes its stored bytes."""

    @property
    def is_packed(self) -> bool:
        """Whether it is compressed, so that reading and writing it take real work."""

    @property
    def is_written_serially(self) -> bool:
        """Whether most of the work of writing it is the writer's own, and so one thread's."""

    @property
    def read_as(self) -> str:
        """The format and options that decide its records, in words such as `jsonl in utf-8`."""

    def blocks(self) -> Iterator[Block]:
        """Yields the whole input in blocks. It raises InputError for a truncated archive.

        Where blocks end depends on the content alone, except that a pipe also yields what has
        arrived when it stalls.
        """

    def require_writable(self) -> None:
        """Raises InputError if a quick look shows that `writer` could not keep a column's type."""

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        """Returns a writer of this source's format. Without `compress`, text is written plain."""

    def content_digest(self) -> str:
        """Returns a hash of the stored bytes."""

    def spooled(self, path: Path) -> "Source":
        """Saves a pipe's contents at `path`, and returns a source that can be read many times."""

    def split(self, target_bytes: int) -> list["Source"]:
        """Returns consecutive parts of about that size, or only itself if the format cannot be
        split.

        Parts keep the name, and count their lines from their own start.
        """

    def join(self, parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
        """Concatenates the outputs of its parts into what its own writer would have written.

        `parts` are seekable files, in order. For Parquet, the rows are the same but not the bytes.
        """
