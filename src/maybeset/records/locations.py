"""Paths and URLs. A URL is anything that pyarrow's filesystems open: s3://, gs://, hdfs://, ..."""

import os
import re
from typing import Any
from urllib.parse import quote, unquote

from maybeset.errors import InputError, without_passwords
from maybeset.storage.atomic import StrPath

# Options of an S3 URL that pyarrow takes in no other way, so `RetryingS3` would lose them.
_URL_ONLY_OPTIONS = r"\b(tls_verify_certificates|tls_ca_dir_path|smart_defaults)="
# Hadoop and Spark have their own names for S3.
_HADOOP_S3 = re.compile(r"^s3[an]://", re.IGNORECASE)
_SCHEMES = "s3://, gs://, abfs://, hdfs://, hf:// and file://"


def is_remote(location: StrPath) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", os.fspath(location)) is not None


def as_path(location: StrPath) -> str:
    """Returns the path that a `file://` URL stands for. Anything else is returned as it is."""
    location = os.fspath(location)
    return resolve(location)[1] if location.lower().startswith("file://") else location


def resolve(location: StrPath) -> tuple[Any, str]:
    """The pyarrow filesystem of a path or URL, and the path within it.

    A URL's path is taken as it is written, as stores list it. `%20` and the like are decoded only
    in a `file://` URL, or if just the decoded path exists.
    """
    from pyarrow import fs

    location = os.fspath(location)
    if not is_remote(location):
        return fs.LocalFileSystem(), os.path.abspath(location)
    scheme, _, rest = _HADOOP_S3.sub("s3://", location).partition("://")
    if scheme.lower() in ("http", "https"):
        raise InputError(
            f"{shown(location)}: web addresses are not read or written; download the file, pipe it "
            f"in with curl and --format, or use its store's own URL: {_SCHEMES} work"
        )
    public = without_passwords(location).partition("://")[2]
    password = quote(rest[: len(rest) - len(public)][:-1], safe=":%")
    address, mark, options = public.partition("?")
    server, slash, path = address.partition("/")
    head = f"{scheme}://{password}{'@' if password else ''}{server}{slash}"
    try:
        if scheme == "hf" or scheme.startswith("fsspec+"):
            from maybeset.records import fsspec_store

            return fsspec_store.resolve(location)
        filesystem, found = fs.FileSystem.from_uri(head + quote(os.fsencode(path)) + mark + options)
        if filesystem.type_name == "s3" and not re.search(_URL_ONLY_OPTIONS, options):
            from maybeset.records.s3 import RetryingS3

            filesystem = RetryingS3.like(filesystem)
        if (decoded := unquote(found)) != found:
            as_written, other = filesystem.get_file_info([found, decoded])
            if as_written.type.name == "NotFound" and (
                scheme == "file" or other.type.name != "NotFound"
            ):
                found = decoded
    except (ValueError, OSError, ImportError) as error:
        cause = " ".join(str(error).split())
        if cause.startswith("Unrecognized filesystem"):
            cause = f"{scheme}:// is not supported; {_SCHEMES} are"
        raise InputError(f"{shown(location)}: {cause}") from None
    return filesystem, found


def shown(location: str) -> str:
    """Returns a URL without its password and options, which may hold secrets.

    A path is unchanged.
    """
    if not is_remote(location):
        return location
    return without_passwords(_HADOOP_S3.sub("s3://", location)).partition("?")[0]


def server_options(url: str) -> str:
    """Returns `?` and the URL's options that identify its server, which hold no secret, or ""."""
    options = re.findall(r"[?&]((?:endpoint_override|region|scheme)=[^&]*)", url)
    return "?" + "&".join(sorted(options)) if options else ""
