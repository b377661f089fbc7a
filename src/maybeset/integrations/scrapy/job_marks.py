"""A crawl's marks in JOBDIR. They are kept only as long as Scrapy's queue agrees with them."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from maybeset.errors import CorruptFileError
from maybeset.lsm.folder import MANIFEST
from maybeset.lsm.seen_set import SeenSet
from maybeset.storage.atomic import atomic_write

# The second is there from a crawl's first request until its marks and its queue agree again.
MARKS, UNCLEAN = "requests.maybeset", "requests.maybeset.running"
SCRAPY_QUEUE, SCRAPY_MARKS, SPIDER_STATE = "requests.queue", "requests.seen", "spider.state"
# A copy of a job folder gives its files new times, in any order.
_COPYING_SECONDS = 0.5

logger = logging.getLogger(__name__)


class JobMarks:
    """Open it before the scheduler opens its queue, and before the spider's state is loaded."""

    def __init__(self, folder: Path, memory: int | str) -> None:
        self.folder = folder
        stock = folder / SCRAPY_MARKS
        stock_ran_last = _modified(stock) > _modified(folder / MARKS / MANIFEST)
        self.started_over = (folder / UNCLEAN).exists() or (
            stock_ran_last and stock.stat().st_size > 0 and not self._queue_was_saved()
        )
        if self.started_over:
            self._start_over(memory)
        self.marks = SeenSet(folder / MARKS, memory)
        if stock.exists() and (stock_ran_last or not len(self.marks)):
            self.marks.update(_stock_fingerprints(stock))
            self.marks.commit()
            logger.info("Took over the marks in %s", stock)

    def begin(self) -> None:
        with atomic_write(self.folder / UNCLEAN):
            pass

    def end(self) -> None:
        (self.folder / UNCLEAN).unlink(missing_ok=True)

    def _queue_was_saved(self) -> bool:
        """For a crawl under Scrapy's own filter. One that stops cleanly writes active.json last."""
        queue = self.folder / SCRAPY_QUEUE
        changed = max(map(_modified, [queue, *queue.rglob("*")]))
        return changed <= _modified(queue / "active.json") + _COPYING_SECONDS

    def _start_over(self, memory: int | str) -> None:
        """The spider's state goes too: it may say that the start requests have been made."""
        with suppress(CorruptFileError):
            SeenSet(self.folder / MARKS, memory).close()  # Raises if that crawl is still running.
        logger.warning(
            "The last crawl in %s lost queued requests when it stopped. It starts over, so that no "
            "page is missed; some will be fetched again. Its queue and its spider.state are kept, "
            "under names that end in .stale.",
            self.folder,
        )
        self.begin()
        for name in SCRAPY_QUEUE, SCRAPY_MARKS, SPIDER_STATE:
            _set_aside(self.folder / name)
        shutil.rmtree(_set_aside(self.folder / MARKS), ignore_errors=True)


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def _set_aside(path: Path) -> Path:
    """In one step, so that a second kill never leaves half of a folder in place."""
    aside = path.with_name(f"{path.name}.stale")
    if path.exists():
        shutil.rmtree(aside, ignore_errors=True)
        path.replace(aside)
    return aside


def _stock_fingerprints(path: Path) -> Iterator[bytes]:
    """Each follows its length in two bytes. Older Scrapy releases wrote lines of hexadecimal."""
    with open(path, "rb") as file:
        if file.peek(1)[:1].isalnum():
            for line in file:
                with suppress(ValueError):  # A mark that is lost costs one more fetch.
                    yield bytes.fromhex(line.decode())
            return
        while size := int.from_bytes(file.read(2), "big"):
            if len(fingerprint := file.read(size)) == size:
                yield fingerprint
