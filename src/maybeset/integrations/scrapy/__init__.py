"""Scrapy's duplicate filter on a SeenSet.

DUPEFILTER_CLASS = "maybeset.integrations.scrapy.DupeFilter"
"""

from pathlib import Path
from typing import Self

try:
    from scrapy import Request, signals
    from scrapy.crawler import Crawler
    from scrapy.dupefilters import RFPDupeFilter
    from scrapy.extensions.spiderstate import SpiderState
    from scrapy.utils.job import job_dir
    from scrapy.utils.request import RequestFingerprinterProtocol
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}; install it with pip install "maybeset[scrapy]"') from None

from maybeset.arguments import size_bytes
from maybeset.integrations.scrapy.earlier_crawls import History
from maybeset.integrations.scrapy.job_marks import JobMarks
from maybeset.lsm.seen_set import SeenSet

DEFAULT_MEMORY = "32MB"


class DupeFilter(RFPDupeFilter):
    """Filters what Scrapy's own filter would, in the RAM that the setting MAYBESET_MEMORY allows.

    With JOBDIR, a paused crawl goes on where it was. A request is marked when it is queued, and a
    kill loses the queue, so after one the crawl starts over rather than miss pages.

    With MAYBESET_HISTORY, it also filters the pages that an earlier crawl fetched with success,
    for MAYBESET_TTL seconds.
    """

    _crawler: Crawler | None = None
    _history: History | None = None
    _begun = False

    def __init__(
        self,
        path: str | None = None,
        debug: bool = False,
        *,
        fingerprinter: RequestFingerprinterProtocol | None = None,
        memory: int | str = DEFAULT_MEMORY,
    ) -> None:
        super().__init__(None, debug, fingerprinter=fingerprinter)
        own, stock = type(self).request_fingerprint, RFPDupeFilter.request_fingerprint
        self._subclass_fingerprints = own is not stock
        self._job = JobMarks(Path(path), memory) if path else None
        self.seen = self._job.marks if self._job else SeenSet(memory=memory)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        dupe_filter = cls(
            job_dir(settings),
            settings.getbool("DUPEFILTER_DEBUG"),
            fingerprinter=crawler.request_fingerprinter,
            memory=_memory_for_each_set(crawler),
        )
        dupe_filter._crawler = crawler
        for signal in signals.engine_started, signals.request_scheduled:
            crawler.signals.connect(dupe_filter._begin, signal)
        return dupe_filter

    def open(self) -> None:
        """Scrapy reports an error from here as it is; one from `from_crawler` it buries."""
        if not (crawler := self._crawler):
            return
        if crawler.settings.get("MAYBESET_HISTORY"):
            self._history = History(crawler, self._fingerprint, _memory_for_each_set(crawler))
        elif crawler.settings.get("MAYBESET_TTL"):
            self.logger.warning("MAYBESET_TTL has no effect without MAYBESET_HISTORY")

    def _begin(self) -> None:
        """Called before the first request enters or leaves the queue."""
        if self._job and not self._begun:
            self._job.begin()
        self._begun = True

    def _fingerprint(self, request: Request) -> bytes:
        if self._subclass_fingerprints:
            return bytes.fromhex(self.request_fingerprint(request))
        return self.fingerprinter.fingerprint(request)

    def request_seen(self, request: Request) -> bool:
        if not self._begun:
            self._begin()
        fingerprint = self._fingerprint(request)
        if self._history is None:
            return not self.seen.add(fingerprint)
        # A skipped page gets no mark, since it may yet come as a start request.
        if fingerprint in self.seen or self._history.skips(request, fingerprint):
            return True
        self.seen.add(fingerprint)
        self._history.expect(request, fingerprint)
        return False

    def close(self, reason: str) -> None:
        """The scheduler has saved its queue by now."""
        self.seen.close()
        if not self._job:
            return
        spider = self._crawler and self._crawler.spider
        if spider and not hasattr(spider, "state"):
            # A launch that failed never loaded the state, and Scrapy is about to write over it.
            SpiderState(str(self._job.folder)).spider_opened(spider)
        if not self._begun:
            return
        if self._job.started_over and self._crawler and not self._count("scheduler/enqueued"):
            self.logger.error(
                "The crawl in %s had to start over, but the spider gave no start request. The "
                "pages that were queued when it stopped have not been fetched.",
                self._job.folder,
            )
        # Scrapy saves no request that it cannot pickle, such as one whose callback is a lambda.
        elif self._count("scheduler/enqueued/memory") <= self._count("scheduler/dequeued/memory"):
            self._job.end()

    def _count(self, stat: str) -> int:
        stats = self._crawler and self._crawler.stats
        return int(stats.get_value(stat, 0)) if stats else 0


def _memory_for_each_set(crawler: Crawler) -> int:
    memory = size_bytes("MAYBESET_MEMORY", crawler.settings.get("MAYBESET_MEMORY", DEFAULT_MEMORY))
    return memory // 2 if crawler.settings.get("MAYBESET_HISTORY") else memory
