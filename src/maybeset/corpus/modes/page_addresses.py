"""The digests of `--normalize url`. native/kernel/page_address.hpp has most of the rule."""

import re
from urllib.parse import quote, unquote_to_bytes

import numpy as np

from maybeset._native import normalized
from maybeset.lsm.tree import Digests
from maybeset.records.fields import BETWEEN_FIELDS
from maybeset.records.texts import Texts

_URL = re.compile(rb"(?i)(https?://[^\0- /?#]+)(/[^\0- ?#]*+)([^\0- ]*)")
_ESCAPED_DOTS = re.compile(rb"(?i)/(?:\.|%2e){1,2}(?![^/])")


def digest_urls(texts: Texts, secret: bytes, rules_version: int, digests: Digests) -> None:
    """Fills `digests`, so that two texts get the same one if they name the same pages."""
    has_dots = np.zeros(len(texts), np.bool_)
    normalized.digest_urls(texts, secret, rules_version, digests, has_dots)
    if len(rows := np.flatnonzero(has_dots)):
        records = (text.split(BETWEEN_FIELDS) for text in texts.take(rows))
        resolved = [BETWEEN_FIELDS.join(map(_without_dot_segments, urls)) for urls in records]
        again = digests[rows]
        normalized.digest_urls(
            Texts.from_list(resolved), secret, rules_version, again, has_dots[rows]
        )
        digests[rows] = again


def _without_dot_segments(url: bytes) -> bytes:
    """Resolves `/./` and `/../` as browsers do, and changes nothing else."""
    import ada_url

    if not (found := _URL.fullmatch(url)):
        return url
    server, path, rest = found.groups()
    path = _ESCAPED_DOTS.sub(lambda dots: unquote_to_bytes(dots[0]), path)
    # The path is escaped for the library, whose own escapes may change from release to release.
    resolved = ada_url.normalize_url(f"http://host{quote(path)}").removeprefix("http://host")
    return server + unquote_to_bytes(resolved) + rest
