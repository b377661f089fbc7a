"""Keeps the fingerprints of a crawl's requests in JOBDIR, so that a paused crawl can resume.

A request counts as seen once it is queued, but Scrapy saves its queue only when it stops cleanly.
Fingerprints without their queue would hide pages, so after any other stop the job starts over.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from maybeset.errors import CorruptFileError
from maybeset.lsm.folder import MANIFEST
from maybeset.lsm.seen_set import SeenSet
from maybeset.storage.atomic import atomic_write

SEEN_SET = "requests.maybeset"
# This empty file exists from a crawl's first request until Scrapy has saved the whole queue.
RUNNING_FLAG = "requests.maybeset.running"
# Scrapy's own files. Only its built-in duplicate filter writes the second.
SCRAPY_QUEUE, SCRAPY_SEEN, SPIDER_STATE = "requests.queue", "requests.seen", "spider.state"
# A copy of a job folder gives its files new times, in any order.
_COPYING_SECONDS = 0.5

logger = logging.getLogger(__name__)


class JobFolder:
    """A JOBDIR. Open it before the scheduler opens its queue and the spider's state is loaded.

    Attributes:
        path: The folder.
        seen: The fingerprints of the requests that the job has queued.
        started_over: Whether the last crawl lost its queue, so that the job was reset.
    """

    def __init__(self, folder: Path, memory: int | str) -> None:
        self.path = folder
        builtin_file = folder / SCRAPY_SEEN
        builtin_ran_last = _modified(builtin_file) > _modified(folder / SEEN_SET / MANIFEST)
        self.started_over = (folder / RUNNING_FLAG).exists() or (
            builtin_ran_last and builtin_file.stat().st_size > 0 and not self._queue_was_saved()
        )
        if self.started_over:
            self._start_over(memory)
        self.seen = SeenSet(folder / SEEN_SET, memory)
        if builtin_file.exists() and (builtin_ran_last or not len(self.seen)):
            self.seen.update(_read_scrapy_fingerprints(builtin_file))
            self.seen.commit()
            logger.info("Took over the fingerprints in %s", builtin_file)

    def mark_running(self) -> None:
        with atomic_write(self.path / RUNNING_FLAG):
            pass

    def mark_stopped_cleanly(self) -> None:
        (self.path / RUNNING_FLAG).unlink(missing_ok=True)

    def _queue_was_saved(self) -> bool:
        """Tells whether a crawl under Scrapy's built-in filter stopped cleanly.

        If it did, `active.json` is the last file of the queue that it wrote.
        """
        queue = self.path / SCRAPY_QUEUE
        changed = max(map(_modified, [queue, *queue.rglob("*")]))
        return changed <= _modified(queue / "active.json") + _COPYING_SECONDS

    def _start_over(self, memory: int | str) -> None:
        """Resets the job. That includes `spider.state`, which may stop the start requests."""
        with suppress(CorruptFileError):
            SeenSet(self.path / SEEN_SET, memory).close()  # Raises if that crawl is still running.
        logger.warning(
            "The last crawl in %s lost queued requests when it stopped. It starts over, so that no "
            "page is missed; some will be fetched again. Its queue and its spider.state are kept, "
            "under names that end in .stale.",
            self.path,
        )
        self.mark_running()
        for name in SCRAPY_QUEUE, SCRAPY_SEEN, SPIDER_STATE:
            _set_aside(self.path / name)
        shutil.rmtree(_set_aside(self.path / SEEN_SET), ignore_errors=True)


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def _set_aside(path: Path) -> Path:
    """Renames `path` to end in .stale, and returns that. A kill cannot leave half of it behind."""
    aside = path.with_name(f"{path.name}.stale")
    if path.exists():
        shutil.rmtree(aside, ignore_errors=True)
        path.replace(aside)
    return aside


def _read_scrapy_fingerprints(path: Path) -> Iterator[bytes]:
    """Yields the fingerprints in the file of Scrapy's built-in filter.

    Each follows its length in two bytes. Older Scrapy releases wrote lines of hexadecimal.
    """
    with open(path, "rb") as file:
        if file.peek(1)[:1].isalnum():
            for line in file:
                with suppress(ValueError):  # A fingerprint that is lost costs one more fetch.
                    yield bytes.fromhex(line.decode())
            return
        while size := int.from_bytes(file.read(2), "big"):
            if len(fingerprint := file.read(size)) == size:
                yield fingerprint
