"""Paths and URLs. A URL is anything that pyarrow's filesystems open: s3://, gs://, hdfs://, ..."""

import os
import re
from typing import Any

from maybeset.errors import InputError
from maybeset.storage.atomic import StrPath


def is_remote(location: StrPath) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", os.fspath(location)) is not None


def resolve(location: StrPath) -> tuple[Any, str]:
    """The pyarrow filesystem of a path or URL, and the path within it."""
    from pyarrow import fs

    location = os.fspath(location)
    if not is_remote(location):
        return fs.LocalFileSystem(), os.path.abspath(location)
    try:
        filesystem, path = fs.FileSystem.from_uri(location)
    except (ValueError, OSError, ImportError) as error:
        reason = str(error).replace(location, shown(location))
        raise InputError(f"{shown(location)}: {reason}") from None
    return filesystem, path


def shown(url: str) -> str:
    """Without the password and the options, which may hold secrets."""
    return re.sub(r"(?<=://)[^/@:]*:[^@]*@", "", url.partition("?")[0], count=1)


def server_options(url: str) -> str:
    """`?` and the options that say which server is meant, which hold no secret; or nothing."""
    options = re.findall(r"[?&]((?:endpoint_override|region|scheme)=[^&]*)", url)
    return "?" + "&".join(sorted(options)) if options else ""
