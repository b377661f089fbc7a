"""The requests that were made and not answered with success, kept for the next crawl."""

import logging
import pickle
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

_PAGE_ROWS = 1000

logger = logging.getLogger(__name__)


class Unfinished:
    """A table on disk, by fingerprint. Nothing in it lasts until `close(commit=True)`."""

    def __init__(self, path: Path, spider: Spider) -> None:
        self._spider = spider
        self._db = sqlite3.connect(path)
        # `request` is null if it cannot be pickled. `linked` is when the spider last asked for it.
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS requests"
            " (fingerprint BLOB UNIQUE NOT NULL, url TEXT, request BLOB, linked REAL)"
        )

    def add(self, fingerprint: bytes, request: Request) -> None:
        """The first request for a page stays, so retries do not use up those of the next crawl."""
        try:
            pickled = pickle.dumps(request.to_dict(spider=self._spider), protocol=4)
        except (ValueError, TypeError, AttributeError, pickle.PicklingError):
            pickled = None
        row = fingerprint, request.url, pickled, time.time()
        self._db.execute("INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?)", row)

    def renew(self, fingerprint: bytes) -> None:
        row = time.time(), fingerprint
        self._db.execute("UPDATE requests SET linked = ? WHERE fingerprint = ?", row)

    def remove(self, fingerprint: bytes) -> None:
        self._db.execute("DELETE FROM requests WHERE fingerprint = ?", [fingerprint])

    def remove_older_than(self, seconds: float) -> None:
        self._db.execute("DELETE FROM requests WHERE linked < ?", [time.time() - seconds])

    def saved(self) -> Iterator[tuple[bytes, Request]]:
        """Each request with its fingerprint. The table may change meanwhile."""
        after, (last,) = 0, self._db.execute("SELECT max(rowid) FROM requests").fetchone()
        query = (
            "SELECT rowid, fingerprint, url, request FROM requests"
            " WHERE rowid > ? AND rowid <= ? AND request NOT NULL ORDER BY rowid LIMIT ?"
        )
        while rows := self._db.execute(query, (after, last, _PAGE_ROWS)).fetchall():
            after = rows[-1][0]
            for _, fingerprint, url, pickled in rows:
                try:
                    request = request_from_dict(pickle.loads(pickled), spider=self._spider)
                except Exception as error:  # The spider's code has changed since.
                    logger.warning("Cannot repeat the request for %s: %s", url, error)
                else:
                    yield fingerprint, request

    def unsaved_url(self) -> str | None:
        """The URL of a request that could not be pickled, if there is one."""
        row = self._db.execute("SELECT url FROM requests WHERE request IS NULL").fetchone()
        return row[0] if row else None

    def close(self, *, commit: bool) -> None:
        try:
            if commit:
                self._db.commit()
        finally:
            self._db.close()
