"""From what the user named to the sources to read, in order."""

import glob
import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from maybeset.errors import InputError
from maybeset.records import fields, locations
from maybeset.records.contract import ReadOptions, Source
from maybeset.records.formats.charset import codec_name
from maybeset.records.formats.compression import SUFFIXES
from maybeset.records.formats.delimited import Delimited
from maybeset.records.formats.jsonl import JsonLines
from maybeset.records.formats.lines import Lines
from maybeset.records.formats.stored import describe
from maybeset.records.formats.whole import WholeFile
from maybeset.storage.atomic import StrPath

_FORMATS = {
    "lines": "lines",
    "txt": "lines",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
}

# What data sets keep beside their data.
_COMPANION = re.compile(
    r"(.*/)?(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|_(temporary|delta_log)/.*"
    r"|(README|LICEN[CS]E|NOTICE|(MD5|SHA\d+)SUMS)(\.(md|txt|rst))?|dataset_infos?\.json"
    r"|.*\.(crc|md5|sha256))",
    re.IGNORECASE,
)


# Beside JSON Lines, CSV or Parquet, these are not data either.
_DOCUMENT = re.compile(r"\.(md|rst|html|pdf|py|sh|ipynb|ya?ml|toml|log|png|jpe?g|svg)$", re.I)


@dataclass
class _File:
    name: str
    location: str | None
    output_name: str
    size_bytes: int | None = None
    modified_ns: int | None = None
    remote: tuple[Any, str] | None = None


def discover(inputs: Sequence[StrPath], options: ReadOptions) -> list[Source]:
    """Takes files, folders, globs, URLs, pipes and `-`. Raises InputError if one names nothing."""
    fields.check(options)
    codec_name(options.encoding)
    if options.format and not _by_name(options.format)[0]:
        raise ValueError(
            f"unknown format {options.format!r}; choose lines, jsonl, csv, tsv or parquet, "
            "with .gz or .zst after it for compressed text"
        )
    if options.format and options.whole_files:
        raise ValueError("whole files have no format; leave out --format or --whole-files")
    names = [os.fspath(given) for given in inputs]
    if names.count("-") > 1:
        raise InputError("standard input can be read only once")
    sources = []
    for name in names:
        remote = locations.is_remote(name)
        try:
            files = _remote(name, options) if remote else _local(name, options)
        except OSError as error:
            culprit = locations.shown(name) if remote else error.filename or name
            raise InputError(f"{culprit}: {describe(error)}") from error
        sources += [_source(file, options) for file in files]
    return sources


def _by_name(name: str) -> tuple[str | None, str | None]:
    """The format and the compression that the last suffixes tell."""
    parts = name.lower().split(".")
    compression = SUFFIXES[parts.pop()] if len(parts) > 1 and parts[-1] in SUFFIXES else None
    return _FORMATS.get(parts[-1]), compression


def _format_of(file: _File) -> str | None:
    return _by_name("/" + file.output_name)[0]


def _source(file: _File, options: ReadOptions) -> Source:
    named, compression = _by_name("/" + file.output_name)
    chosen, chosen_compression = _by_name(options.format or "")
    kind = chosen or named
    shared: dict[str, Any] = vars(file) | {
        "options": options,
        "kind": kind or ("jsonl" if options.fields else "lines"),
        "compression": chosen_compression or compression,
    }
    if options.whole_files:
        return WholeFile(**shared)
    if kind == "parquet":
        from maybeset.records.formats.parquet import Parquet

        if file.size_bytes is None:
            raise InputError(f"{file.name}: Parquet cannot be read from a pipe; name the file")
        return Parquet(**shared)
    if kind in ("csv", "tsv"):
        return Delimited(**shared, separator="," if kind == "csv" else "\t")
    if kind == "jsonl" or (options.fields and not kind):
        return JsonLines(**shared, assumed=not kind)
    if options.fields:
        raise InputError(
            f"{file.name} is read as plain lines, which have no fields; "
            "leave out --field, or pass --format jsonl, csv or tsv"
        )
    return Lines(**shared)


def _local(name: str, options: ReadOptions) -> list[_File]:
    if name == "-":
        return [_File("standard input", None, "stdin")]
    if os.path.isdir(name):
        return _data_files(name, list(_walk(name, "", frozenset())), options)
    if os.path.lexists(name) or not _is_glob(name):
        return [_local_file(name, os.path.basename(name))]
    base = _fixed_folder(name) or "."
    found: dict[str, _File] = {}
    for match in sorted(glob.glob(name, recursive=True), key=_path_order):
        relative = os.path.relpath(match, base)
        if os.path.isdir(match):
            inside = _walk(match, "" if relative == "." else relative + "/", frozenset())
            found |= {file.output_name: file for file in inside}
        else:
            found[relative] = _local_file(match, relative)
    return _data_files(name, list(found.values()), options)


def _local_file(path: str, output_name: str) -> _File:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return _File(path, os.path.abspath(path), output_name)
    return _File(path, os.path.realpath(path), output_name, status.st_size, status.st_mtime_ns)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[_File]:
    if (real := os.path.realpath(folder)) in above:
        raise InputError(f"{folder} links to a folder that holds it; remove the link")
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if name.startswith("."):
            continue
        if os.path.isdir(path):
            yield from _walk(path, f"{prefix}{name}/", above | {real})
        else:
            yield _local_file(path, prefix + name)


def _remote(url: str, options: ReadOptions) -> list[_File]:
    from pyarrow import fs

    filesystem, path = locations.resolve(url)
    name, path = locations.shown(url).rstrip("/"), path.rstrip("/")

    def file(shown: str, output_name: str, info: Any) -> _File:
        location = shown + locations.server_options(url)
        return _File(
            shown, location, output_name, info.size, info.mtime_ns, (filesystem, info.path)
        )

    info = filesystem.get_file_info(path)
    if info.is_file:
        return [file(name, info.base_name, info)]
    base, pattern = path, []
    if info.type == fs.FileType.NotFound:
        if not _is_glob(path):
            raise InputError(f"{name}: No such file or directory")
        base = _fixed_folder(path)
        pattern = path[len(base) :].strip("/").split("/")
    root = name.rsplit("/", len(pattern))[0]
    found = []
    for info in filesystem.get_file_info(fs.FileSelector(base, True, True)):
        relative = info.path[len(base) :].lstrip("/")
        parts = relative.split("/")
        if info.is_file and _matches(parts, pattern) and not any(p[:1] == "." for p in parts):
            found.append(file(f"{root}/{relative}", relative, info))
    found.sort(key=lambda each: _path_order(each.output_name))
    return _data_files(name, found, options)


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether the path, or a folder above it, fits."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def _fixed_folder(pattern: str) -> str:
    while _is_glob(pattern):
        pattern = os.path.dirname(pattern)
    return pattern


def _path_order(path: str) -> list[str]:
    return path.split("/")


def _data_files(name: str, files: list[_File], options: ReadOptions) -> list[_File]:
    """Leaves out, and says so, what only accompanies the data in a folder or a glob."""
    data = [file for file in files if file.size_bytes is not None]
    if not options.whole_files:
        data = [file for file in data if not _COMPANION.fullmatch(file.output_name)]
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
