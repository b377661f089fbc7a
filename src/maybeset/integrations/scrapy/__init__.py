"""A duplicate filter for Scrapy that uses fixed memory, and can remember earlier crawls.

To use it, put this in `settings.py`:

    DUPEFILTER_CLASS = "maybeset.integrations.scrapy.DupeFilter"
"""

from pathlib import Path
from typing import TYPE_CHECKING, Self

try:
    from scrapy import Request, Spider, signals
    from scrapy.crawler import Crawler
    from scrapy.dupefilters import RFPDupeFilter
    from scrapy.extensions.spiderstate import SpiderState
    from scrapy.utils.job import job_dir
    from scrapy.utils.request import RequestFingerprinterProtocol
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}; install it with pip install "maybeset[scrapy]"') from None

from maybeset.core.arguments import size_bytes
from maybeset.integrations.scrapy.crawl_history import History
from maybeset.integrations.scrapy.job_folder import JobFolder
from maybeset.lsm.seen_set import SeenSet

if TYPE_CHECKING:
    from maybeset.integrations.scrapy.shared_fingerprints import SharedFingerprints

DEFAULT_MEMORY = "32MB"


class DupeFilter(RFPDupeFilter):
    """Filters what Scrapy's own filter would, in the RAM that the setting MAYBESET_MEMORY allows.

    With JOBDIR, a paused crawl goes on where it was. A request counts as seen once it is queued,
    and a kill loses the queue, so after a kill the crawl starts over rather than miss pages.

    With MAYBESET_HISTORY, it also filters each page from which an earlier crawl stored an item, for
    MAYBESET_TTL seconds.

    With scrapy-redis's scheduler and MAYBESET_REDIS_URL, several crawlers share it in Redis.

    Scrapy makes the filter from its settings through `from_crawler`, and scrapy-redis through
    `from_spider`.

    Args:
        path: The job's folder (JOBDIR), or None to keep nothing after the crawl.
        debug: Whether to log every filtered request, and not only the first.
        fingerprinter: Gives the bytes that identify a request. The default is Scrapy's.
        memory: The RAM for the fingerprints, in bytes or as text such as "32MB".

    Raises:
        MaybesetError: Another crawl is using `path`.
    """

    _crawler: Crawler | None = None
    _history: History | None = None
    _shared: "SharedFingerprints | None" = None
    _crawl_started = False

    def __init__(
        self,
        path: str | None = None,
        debug: bool = False,
        *,
        fingerprinter: RequestFingerprinterProtocol | None = None,
        memory: int | str = DEFAULT_MEMORY,
    ) -> None:
        super().__init__(None, debug, fingerprinter=fingerprinter)
        self._overrides_fingerprint = (
            type(self).request_fingerprint is not RFPDupeFilter.request_fingerprint
        )
        self._job = JobFolder(Path(path), memory) if path else None
        self.seen = self._job.seen if self._job else SeenSet(memory=memory)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Makes the filter from the crawler's settings. Scrapy calls this.

        Args:
            crawler: The crawler, whose JOBDIR, DUPEFILTER_DEBUG and MAYBESET_MEMORY apply.

        Returns:
            The filter.

        Raises:
            MaybesetError: Another crawl is using JOBDIR.
        """
        settings = crawler.settings
        dupe_filter = cls(
            job_dir(settings),
            settings.getbool("DUPEFILTER_DEBUG"),
            fingerprinter=crawler.request_fingerprinter,
            memory=_memory_for_each_set(crawler),
        )
        dupe_filter._crawler = crawler
        for signal in signals.engine_started, signals.request_scheduled:
            crawler.signals.connect(dupe_filter._note_crawl_started, signal)
        return dupe_filter

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        """Makes a filter whose fingerprints are in Redis. scrapy-redis's scheduler calls this.

        Args:
            spider: The spider, whose name and settings say where the fingerprints are.

        Returns:
            The filter.

        Raises:
            ValueError: MAYBESET_REDIS_URL is not set, or MAYBESET_HISTORY is.
            CorruptFileError: The server has lost some of the fingerprints.
        """
        from maybeset.integrations.scrapy.shared_fingerprints import SharedFingerprints

        crawler = spider.crawler
        debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        dupe_filter = cls(None, debug, fingerprinter=crawler.request_fingerprinter)
        dupe_filter.seen.close()
        dupe_filter._shared = SharedFingerprints(spider)
        return dupe_filter

    def clear(self) -> None:
        """Forgets the fingerprints in Redis. scrapy-redis calls this when it empties its queue."""
        if self._shared:
            self._shared.clear()

    def open(self) -> None:
        """Opens the history, if MAYBESET_HISTORY is set.

        That is done here because Scrapy hides an error from `from_crawler` behind one of its own.

        Raises:
            ValueError: MAYBESET_TTL is not a number of seconds, or MAYBESET_REDIS_URL is set.
            MaybesetError: Another crawl of this spider is using the history.
        """
        if not (crawler := self._crawler):
            return
        if crawler.settings.get("MAYBESET_REDIS_URL"):
            raise ValueError(
                'MAYBESET_REDIS_URL needs SCHEDULER = "scrapy_redis.scheduler.Scheduler", because '
                "a request in one crawler's own queue is lost to all of them when that one stops"
            )
        if crawler.settings.get("MAYBESET_HISTORY"):
            self._history = History(crawler, self._fingerprint, _memory_for_each_set(crawler))
        elif crawler.settings.get("MAYBESET_TTL"):
            self.logger.warning("MAYBESET_TTL has no effect without MAYBESET_HISTORY")

    def _note_crawl_started(self) -> None:
        """Marks the job as running, before the first request enters or leaves the queue."""
        if self._job and not self._crawl_started:
            self._job.mark_running()
        self._crawl_started = True

    def _fingerprint(self, request: Request) -> bytes:
        if self._overrides_fingerprint:
            return bytes.fromhex(self.request_fingerprint(request))
        return self.fingerprinter.fingerprint(request)

    def request_seen(self, request: Request) -> bool:
        """Decides whether a request is a duplicate. If it is not, it now counts as seen.

        Args:
            request: The request that Scrapy is about to queue.

        Returns:
            True if Scrapy should drop the request.

        Raises:
            CorruptFileError: Redis has lost some of the fingerprints. The crawl is being stopped.
        """
        if not self._crawl_started:
            self._note_crawl_started()
        fingerprint = self._fingerprint(request)
        if self._shared:
            return not self._shared.add(fingerprint)
        if self._history is None:
            return not self.seen.add(fingerprint)
        # A skipped page does not count as seen, since it may yet come as a start request.
        if fingerprint in self.seen or self._history.skips(request, fingerprint):
            return True
        self.seen.add(fingerprint)
        self._history.note_queued(request, fingerprint)
        return False

    def close(self, reason: str) -> None:
        """Saves the fingerprints. Scrapy calls this after the scheduler has saved its queue.

        Args:
            reason: Why the crawl ended. It makes no difference.

        Raises:
            OSError: JOBDIR cannot be written.
        """
        self.seen.close()
        if not self._job:
            return
        spider = self._crawler and self._crawler.spider
        if spider and not hasattr(spider, "state"):
            # A launch that failed never loaded the state, and Scrapy is about to write over it.
            SpiderState(str(self._job.path)).spider_opened(spider)
        if not self._crawl_started:
            return
        if self._job.started_over and self._crawler and not self._stat("scheduler/enqueued"):
            self.logger.error(
                "The crawl in %s had to start over, but the spider gave no start request. The "
                "pages that were queued when it stopped have not been fetched.",
                self._job.path,
            )
        # Scrapy saves no request that it cannot pickle, such as one whose callback is a lambda.
        elif self._stat("scheduler/enqueued/memory") <= self._stat("scheduler/dequeued/memory"):
            self._job.mark_stopped_cleanly()

    def _stat(self, name: str) -> int:
        stats = self._crawler and self._crawler.stats
        return int(stats.get_value(name, 0)) if stats else 0


def _memory_for_each_set(crawler: Crawler) -> int:
    """Returns the bytes for this crawl's fingerprints. A history takes as many again."""
    memory = size_bytes("MAYBESET_MEMORY", crawler.settings.get("MAYBESET_MEMORY", DEFAULT_MEMORY))
    return memory // 2 if crawler.settings.get("MAYBESET_HISTORY") else memory
