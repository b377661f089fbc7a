"""What a file's name or its first bytes say about its format."""

import re

from maybeset.records.formats.compression.codecs import CODECS

FORMATS = {
    "lines": "lines",
    "txt": "lines",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "wet": "wet",
    "parquet": "parquet",
    "parq": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "ipc": "arrow",
}
"""The format for each suffix. `--format` takes the same suffixes."""

_COMPRESSIONS = {suffix: name for name, codec in CODECS.items() for suffix in codec.suffixes}

_TAR = "is a tar archive; unpack it with `tar -xf`, and name the folder"
_ZIP = "is a zip archive or a spreadsheet; unpack it, or save it as CSV"
_ARCHIVE = "is a 7z, rar or lz4 archive; unpack it first"
WARC = (
    "is a WARC archive, of which only WET (the extracted text) is read; use the crawl's .wet "
    "files, or extract the text to JSON Lines. For WET under another name, pass --format wet"
)
_UNREAD_SUFFIXES = {
    **dict.fromkeys(["tar", "tgz", "tbz2", "txz", "tzst"], _TAR),
    **dict.fromkeys(["zip", "xlsx", "ods"], _ZIP),
    **dict.fromkeys(["7z", "rar", "lz4"], _ARCHIVE),
    **dict.fromkeys(["warc", "wat"], WARC),
}
_UNREAD_OPENINGS = {
    **{
        codec.magic: f"is {name} data; end its name or --format with .{codec.suffixes[0]}, "
        f"as in jsonl.{codec.suffixes[0]}"
        for name, codec in CODECS.items()
    },
    rb"PAR1\x15": "is Parquet; end its name with .parquet, or pass --format parquet",
    rb"ARROW1\0\0": "is Arrow; end its name with .arrow, or pass --format arrow",
    rb"PK\x03\x04": _ZIP,
    rb"(?s:.{257})ustar(?:\0|  \0)": _TAR,
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18": _ARCHIVE,
    rb"WARC/\d\.\d+\r?\n[\w-]+:": WARC,
}
_UNREAD_OPENING = re.compile(b"|".join(b"(%b)" % magic for magic in _UNREAD_OPENINGS))


def _last_suffixes(name: str) -> tuple[str, str | None]:
    parts = name.lower().split(".")
    compressed = len(parts) > 1 and parts[-1] in _COMPRESSIONS
    compression = _COMPRESSIONS[parts.pop()] if compressed else None
    return parts[-1], compression


def parse_format(format: str) -> tuple[str | None, str | None]:
    """Returns the format and the compression that a spelling such as `jsonl.gz` stands for."""
    suffix, compression = _last_suffixes(format)
    return FORMATS.get(suffix), compression


def says_json_lines(format: str) -> bool:
    """Tells whether a spelling such as `ndjson.gz` means JSON Lines, as `json` does not."""
    return _last_suffixes(format)[0] in ("jsonl", "ndjson")


def by_name(file_name: str) -> tuple[str | None, str | None]:
    """Returns the format and the compression that a file's last suffixes stand for."""
    return parse_format("/" + file_name)


def unread_name(file_name: str) -> str | None:
    """Returns what to tell the user if the name is of an unsupported kind of file, or None."""
    return _UNREAD_SUFFIXES.get(_last_suffixes("/" + file_name)[0])


def unread_opening(head: bytes) -> str | None:
    """Returns what to tell the user if the bytes open a file that is not plain text, or None."""
    found = _UNREAD_OPENING.match(head)
    return (
        list(_UNREAD_OPENINGS.values())[found.lastindex - 1] if found and found.lastindex else None
    )
