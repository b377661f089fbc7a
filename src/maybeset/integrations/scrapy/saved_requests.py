"""The requests from which no item has been stored yet, kept on disk for the next crawl."""

import logging
import pickle
import sqlite3
import time
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from maybeset.errors import MaybesetError

# Each script takes the file from the version that is its index to the next one.
_MIGRATIONS = [
    """
    CREATE TABLE IF NOT EXISTS requests
        (fingerprint BLOB UNIQUE NOT NULL, url TEXT, request BLOB, linked REAL);
    ALTER TABLE requests ADD COLUMN progress INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE requests ADD COLUMN from_skipped_page INTEGER NOT NULL DEFAULT 1;
    """
]
_ROWS_PER_QUERY = 1000

logger = logging.getLogger(__name__)


class RequestProgress(IntEnum):
    """How far a request got, the last time that it was queued."""

    QUEUED = 0
    """It never reached the downloader."""
    SENT = 1
    """It reached the downloader, and failed or has not been answered."""
    EMPTY = 2
    """Its answer was a redirect, or gave neither items nor links. That may have been a ban."""
    DONE = 3
    """It was answered, and is worth repeating only if the link to it is on a skipped page."""


class SavedRequests:
    """A SQLite table of pickled requests, by fingerprint. Changes last only after `commit`."""

    def __init__(self, path: Path, spider: Spider) -> None:
        self._spider, self._opened_at = spider, time.time()
        self._db = sqlite3.connect(path)
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            self._db.close()
            raise MaybesetError(f"{path} was written by a later release; upgrade maybeset")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def add(self, fingerprint: bytes, request: Request, progress: RequestProgress) -> None:
        """Saves a request. If the page has one already, only its progress changes.

        Keeping the first request means that the next crawl does not start from a retry.
        """
        if self.set_progress(fingerprint, progress):
            return
        try:
            pickled = pickle.dumps(request.to_dict(spider=self._spider), protocol=4)
        except (ValueError, TypeError, AttributeError, pickle.PicklingError):
            pickled = None
        row = fingerprint, request.url, pickled, time.time(), progress
        self._db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?, 0)", row)

    def set_progress(self, fingerprint: bytes, progress: RequestProgress) -> bool:
        """Returns False if no request is saved under this fingerprint."""
        statement = "UPDATE requests SET progress = ? WHERE fingerprint = ?"
        return self._db.execute(statement, (progress, fingerprint)).rowcount > 0

    def note_link(self, fingerprint: bytes) -> None:
        """Records that the spider has just asked for this page."""
        row = time.time(), fingerprint
        self._db.execute("UPDATE requests SET linked = ? WHERE fingerprint = ?", row)

    def note_links_from_skipped_page(self, fingerprints: Iterable[bytes]) -> None:
        """Keeps these requests until they give an item, as later crawls will not see the links."""
        statement = "UPDATE requests SET from_skipped_page = 1 WHERE fingerprint = ?"
        self._db.executemany(statement, zip(fingerprints))

    def remove(self, fingerprint: bytes) -> None:
        self._db.execute("DELETE FROM requests WHERE fingerprint = ?", [fingerprint])

    def remove_unlinked_for(self, seconds: float) -> None:
        """Removes the requests that the spider has not asked for in the last `seconds`."""
        self._db.execute("DELETE FROM requests WHERE linked < ?", [time.time() - seconds])

    def remove_answered(self) -> None:
        """Removes the answered requests that the next crawl can make by itself, if it needs to."""
        self._db.execute(
            "DELETE FROM requests WHERE NOT from_skipped_page"
            " AND (progress = ? OR progress = ? AND request IS NULL)",
            (RequestProgress.DONE, RequestProgress.EMPTY),
        )

    def fingerprints(self) -> Iterator[bytes]:
        return (row[0] for row in self._db.execute("SELECT fingerprint FROM requests"))

    def from_earlier_crawls(self, *, sent: bool) -> Iterator[tuple[bytes, Request]]:
        """Yields each request that this crawl's spider has not asked for, after its fingerprint.

        The table may be changed meanwhile.

        Args:
            sent: Whether to yield the requests that reached the downloader, or those that did not.
        """
        query = (
            "SELECT rowid, fingerprint, url, request FROM requests WHERE rowid > ? AND linked < ?"
            " AND (progress != ?) = ? AND request NOT NULL ORDER BY rowid LIMIT ?"
        )
        after, conditions = 0, (self._opened_at, RequestProgress.QUEUED, sent, _ROWS_PER_QUERY)
        while rows := self._db.execute(query, (after, *conditions)).fetchall():
            after = rows[-1][0]
            for _, fingerprint, url, pickled in rows:
                try:
                    request = request_from_dict(pickle.loads(pickled), spider=self._spider)
                except Exception as error:  # The spider's code has changed since.
                    logger.warning("Cannot repeat the request for %s: %s", url, error)
                else:
                    yield fingerprint, request

    def unpicklable_url(self) -> str | None:
        """Returns the URL of a request that could not be pickled, if there is one."""
        row = self._db.execute("SELECT url FROM requests WHERE request IS NULL").fetchone()
        return row[0] if row else None

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        """Closes the file, and drops the changes since the last `commit`."""
        self._db.close()
