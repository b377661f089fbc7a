"""Scrapy's duplicate filter on a SeenSet.

DUPEFILTER_CLASS = "maybeset.integrations.scrapy.DupeFilter"
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

try:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.dupefilters import RFPDupeFilter
    from scrapy.statscollectors import StatsCollector
    from scrapy.utils.job import job_dir
    from scrapy.utils.request import RequestFingerprinterProtocol
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}; install it with pip install "maybeset[scrapy]"') from None

from maybeset.errors import CorruptFileError
from maybeset.exact.seen_set import SeenSet
from maybeset.storage.atomic import atomic_write

DEFAULT_MEMORY = "32MB"
# In JOBDIR. The second is there from a crawl's start until its marks and its queue agree again.
MARKS, UNCLEAN = "requests.maybeset", "requests.maybeset.running"
SCRAPY_QUEUE = "requests.queue"


class DupeFilter(RFPDupeFilter):
    """Filters what Scrapy's own filter would, in the RAM that the setting MAYBESET_MEMORY allows.

    With JOBDIR, a paused crawl goes on where it was. A request is marked when it is queued, and a
    kill loses the queue, so after one the crawl starts over rather than miss pages.
    """

    _stats: StatsCollector | None = None

    def __init__(
        self,
        path: str | None = None,
        debug: bool = False,
        *,
        fingerprinter: RequestFingerprinterProtocol | None = None,
        memory: int | str = DEFAULT_MEMORY,
    ) -> None:
        super().__init__(None, debug, fingerprinter=fingerprinter)
        self._job = Path(path) if path else None
        self.seen = self._resume(self._job, memory) if self._job else SeenSet(memory=memory)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        dupe_filter = cls(
            job_dir(settings),
            settings.getbool("DUPEFILTER_DEBUG"),
            fingerprinter=crawler.request_fingerprinter,
            memory=settings.get("MAYBESET_MEMORY", DEFAULT_MEMORY),
        )
        dupe_filter._stats = crawler.stats
        return dupe_filter

    def _resume(self, job: Path, memory: int | str) -> SeenSet:
        """The scheduler opens its queue after this."""
        if (job / UNCLEAN).exists():
            with suppress(CorruptFileError):
                SeenSet(job / MARKS, memory).close()  # Raises if that crawl is still running.
            self.logger.warning(
                "The last crawl in %s lost queued requests when it stopped. It starts over, so "
                "that no page is missed; some will be fetched again.",
                job,
            )
            _set_aside(job / SCRAPY_QUEUE)
            shutil.rmtree(_set_aside(job / MARKS), ignore_errors=True)
        seen = SeenSet(job / MARKS, memory)
        with atomic_write(job / UNCLEAN):
            return seen

    def request_seen(self, request: Request) -> bool:
        return not self.seen.add(self._fingerprint(request))

    def close(self, reason: str) -> None:
        """The scheduler has saved its queue by now."""
        self.seen.close()
        if self._job and not self._requests_left_in_memory():
            (self._job / UNCLEAN).unlink(missing_ok=True)

    def _requests_left_in_memory(self) -> bool:
        """Scrapy saves no request that it cannot pickle, such as one whose callback is a lambda."""
        counts = self._stats.get_stats() if self._stats else {}
        queued, taken = (counts.get(f"scheduler/{s}/memory", 0) for s in ("enqueued", "dequeued"))
        return bool(queued > taken)


def _set_aside(folder: Path) -> Path:
    """In one step, so that a second kill never leaves half of it in place."""
    aside = folder.with_name(f"{folder.name}.stale")
    if folder.exists():
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
    return aside
