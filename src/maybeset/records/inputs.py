"""Turns the inputs that the user named into the sources to read, in order."""

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from typing import Any, get_args

from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import Purpose, Quoting, ReadOptions, Source
from maybeset.records.formats.arrow import saved_dataset
from maybeset.records.formats.compression.codecs import check_level
from maybeset.records.formats.csv.source import Delimited
from maybeset.records.formats.json.source import JsonLines
from maybeset.records.formats.lines import Lines
from maybeset.records.formats.names import by_name, parse_format, unread_name
from maybeset.records.formats.text.charset import codec_name
from maybeset.records.formats.whole_file import WholeFile
from maybeset.records.locations import shown
from maybeset.records.walking import FoundFile, walk
from maybeset.storage.atomic import StrPath

# What data sets keep beside their data.
_COMPANION = re.compile(
    r"(.*/)?(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|_temporary/.*"
    r"|(README|LICEN[CS]E|NOTICE|(MD5|SHA\d+)SUMS)(\.(md|txt|rst))?|dataset_infos?\.json"
    r"|.*\.(crc|md5|sha256))",
    re.IGNORECASE,
)


# Beside JSON Lines, CSV or Parquet, these are not data either.
_DOCUMENT = re.compile(r"\.(md|rst|html|pdf|py|sh|ipynb|ya?ml|toml|log|png|jpe?g|svg)$", re.I)


def discover(inputs: Sequence[StrPath], options: ReadOptions) -> list[Source]:
    """Returns the sources for files, folders, globs, URLs, pipes and `-`.

    It raises InputError if one of them names nothing.
    """
    fields.check(options)
    codec_name(options.encoding)
    if options.format and not parse_format(options.format)[0]:
        raise ValueError(
            f"unknown format {options.format!r}; choose lines, jsonl, csv, tsv, wet, parquet or "
            "arrow, with .gz, .zst, .xz or .bz2 after it for compressed text"
        )
    if options.quoting not in get_args(Quoting):
        raise ValueError(f"unknown quoting {options.quoting!r}; choose auto, csv or none")
    if options.format and options.whole_files:
        raise ValueError("whole files have no format; leave out --format or --whole-files")
    names = [os.fspath(given) for given in inputs]
    if names.count("-") > 1:
        raise InputError("standard input can be read only once")
    sources = [source for name in names for source in _sources(data_files(name, options), options)]
    tables: list[Any] = [s for s in sources if hasattr(s, "is_slice")]
    if tables[1:] and options.purpose not in (Purpose.FIELDS, Purpose.KEYS):
        from maybeset.records.formats.arrow.columnar import mark_slices

        mark_slices(tables)
    return sources


def require_same_records(sources: Sequence[Source], options: ReadOptions) -> None:
    """Raises InputError unless these other `options` can read the records of the sources."""
    fields.check(options)
    for source in sources:
        if isinstance(source, saved_dataset.DatasetDescription):
            continue
        file = FoundFile(
            **{own.name: getattr(source, own.name) for own in dataclasses.fields(FoundFile)}
        )
        if type(_source(file, options)) is not type(source):
            raise InputError(
                f"{source.name} would be plain lines for one step and JSON Lines for another; "
                "pass --format"
            )


def _sources(files: list[FoundFile], options: ReadOptions) -> list[Source]:
    described = set() if options.whole_files else saved_dataset.descriptions(files)
    if options.purpose in (Purpose.FIELDS, Purpose.KEYS):  # No folder mirrors a benchmark or keys.
        files = [file for file in files if file.output_name not in described]
    return [
        saved_dataset.DatasetDescription(**vars(file), options=options, kind="a description")
        if file.output_name in described
        else _source(file, options)
        for file in files
    ]


def data_files(name: str, options: ReadOptions) -> list[FoundFile]:
    """Lists the file `name`, or the data files in that folder or glob.

    It raises if there are none.
    """
    if name == "-":
        return [FoundFile("standard input", None, "stdin")]
    files, searched, hidden_files = walk(name, whole_files=options.whole_files)
    if hidden_files:
        logging.getLogger("maybeset").warning(
            "%s: hidden files left out: %s. Name a file or its hidden folder to read it.",
            shown(name),
            f"{hidden_files:,}",
        )
    if searched:
        return _without_companions(shown(name), files, options)
    _refuse_unread(files, options)
    return files


def _refuse_unread(files: list[FoundFile], options: ReadOptions) -> None:
    for file in () if options.format or options.whole_files else files:
        if reason := unread_name(file.output_name):
            raise InputError(f"{file.name} {reason}")


def _format_of(file: FoundFile) -> str | None:
    return by_name(file.output_name)[0]


def _source(file: FoundFile, options: ReadOptions) -> Source:
    named, compression = by_name(file.output_name)
    chosen, chosen_compression = parse_format(options.format or "")
    compression = chosen_compression or compression
    kind = chosen or named
    shared: dict[str, Any] = vars(file) | {
        "options": options,
        "kind": kind or ("jsonl" if options.fields else "lines"),
        "compression": compression,
    }
    columnar = kind in ("parquet", "arrow") and not options.whole_files
    if file.size_bytes == 0 and (compression or columnar):
        raise InputError(
            f"{file.name} is empty, which no whole {kind if columnar else compression} file is; "
            "fetch it again, or leave it out"
        )
    if compression and not columnar:
        check_level(compression, options.compression_level)
    if options.whole_files:
        _refuse_extras(file, "as a whole", options)
        return WholeFile(**shared)
    if columnar and file.size_bytes is None:
        raise InputError(
            f"{file.name}: {str(kind).title()} cannot be read from a pipe; name the file"
        )
    if kind == "parquet":
        from maybeset.records.formats.parquet.source import Parquet

        return Parquet(**shared)
    if kind == "arrow":
        from maybeset.records.formats.arrow.ipc import ArrowIpc

        return ArrowIpc(**shared)
    if kind == "wet":
        from maybeset.records.formats.wet import Wet

        return Wet(**shared)
    if kind in ("csv", "tsv"):
        return Delimited(**shared, separator="," if kind == "csv" else "\t")
    if kind == "jsonl" or (options.fields and not kind):
        return JsonLines(**shared, assumed=not kind)
    if options.fields:
        raise InputError(
            f"{file.name} is read as plain lines, which have no fields; "
            "leave out --field, or pass --format jsonl, csv or tsv"
        )
    _refuse_extras(file, "as plain lines", options)
    return Lines(**shared, assumed=not kind)


def _refuse_extras(file: FoundFile, how: str, options: ReadOptions) -> None:
    if options.extras:
        lack = "can take no field" if options.added else f"has no field {options.extras[0]!r}"
        cure = "" if options.whole_files else "; pass --format if it is jsonl, csv or tsv"
        raise InputError(f"{file.name} is read {how}, so it {lack}{cure}")


def _without_companions(name: str, files: list[FoundFile], options: ReadOptions) -> list[FoundFile]:
    """Leaves out the files that only accompany the data, such as a README, and logs them."""
    data = [file for file in files if file.size_bytes is not None]
    if not options.whole_files:
        described = saved_dataset.descriptions(data)
        data = saved_dataset.training_last(saved_dataset.without_caches(data, options))
        data = [
            f for f in data if f.output_name in described or not _COMPANION.fullmatch(f.output_name)
        ]
        _refuse_unread(data, options)
        if any(_format_of(file) not in (None, "lines") for file in data):
            data = [file for file in data if not _DOCUMENT.search(file.output_name)]
            if not options.format and (odd := [f.output_name for f in data if not _format_of(f)]):
                raise InputError(
                    f"{name}: cannot tell the format of {fields.listing(odd)}; "
                    "pass --format, or choose the data with a glob such as '*.jsonl'"
                )
    taken = {file.output_name for file in data}
    others = fields.listing(file.output_name for file in files if file.output_name not in taken)
    if not data:
        only = f", only {others}; name a file to read it" if others else ""
        raise InputError(f"{name}: no data files found{only}")
    if others:
        logging.getLogger("maybeset").warning(
            "%s: left out as not data: %s. Name a file to read it.", name, others
        )
    return data
