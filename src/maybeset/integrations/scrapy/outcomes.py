"""Finds out what a spider made of each response, and whether the crawl's items were stored.

Scrapy has no signal for the end of a callback, for `CloseSpider`, for an item that a feed cannot
export, or for a pipeline that fails to close. So this module wraps three methods of the running
crawler's own objects. The wrappers only observe: they pass every value and exception on.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure


@dataclass
class ResponseOutcome:
    """What came of one response, once its callback has ended and its items have been processed.

    Attributes:
        request: The request that the response answers.
        failed: The status was neither 2xx nor 304, the callback raised, or a pipeline or a feed
            raised for one of the items.
        items: The number of items that passed every pipeline and were given to every feed.
        links: The requests that the callback yielded.
    """

    request: Request
    failed: bool
    items: int = 0
    links: list[Request] = field(default_factory=list)


class OutcomeObserver:
    """Reports the `ResponseOutcome` of each response of one crawl.

    A download that fails with no errback has no outcome. Nor has a callback that is not a
    generator and raises.

    Args:
        crawler: A crawler whose engine exists and has not started.
        on_link: Called with the page's request and each request that its callback yields, before
            Scrapy schedules that one.
        on_outcome: Called once for each response.
    """

    def __init__(
        self,
        crawler: Crawler,
        on_link: Callable[[Request, Request], None],
        on_outcome: Callable[[ResponseOutcome], None],
    ) -> None:
        assert crawler.engine
        self._crawler, self._on_link, self._on_outcome = crawler, on_link, on_outcome
        self._in_progress: dict[int, ResponseOutcome] = {}  # By the `id` of the response.
        self._feed_exporter = crawler.get_extension(FeedExporter)
        self._unclosed_feeds: set[FeedSlot] = set()
        self._closing_error: str | None = None

        scraper: Any = crawler.engine.scraper
        manager: Any = crawler.signals
        self._scrapy_handle_output = scraper.handle_spider_output_async
        self._scrapy_close_pipelines = scraper.close_spider_async
        self._scrapy_send_signal = manager.send_catch_log_async
        scraper.handle_spider_output_async = self._handle_output
        scraper.close_spider_async = self._close_pipelines
        manager.send_catch_log_async = self._send_signal

    def storage_failure(self) -> str | None:
        """Says why the stopped crawl's items may be lost, or returns None if they were stored."""
        if self._closing_error:
            return self._closing_error
        exporter, settings = self._feed_exporter, self._crawler.settings
        if exporter:
            all_opened = len(exporter.slots) >= len(exporter.feeds)
        else:
            all_opened = not (settings.getdict("FEEDS") or settings.get("FEED_URI"))
        if not all_opened:
            return "a feed could not be opened."
        stats = self._crawler.stats.get_stats() if self._crawler.stats else {}
        if any(feed.itemcount for feed in self._unclosed_feeds) or any(
            name.startswith("feedexport/failed_count/") for name in stats
        ):
            return "a feed could not be stored."
        return None

    async def _handle_output(
        self, result: Any, request: Request, response: Response | Failure
    ) -> None:
        succeeded = isinstance(response, Response) and (
            200 <= response.status < 300 or response.status == 304
        )
        outcome = self._in_progress[id(response)] = ResponseOutcome(request, failed=not succeeded)
        try:
            await self._scrapy_handle_output(self._observed(result, outcome), request, response)
        finally:
            self._in_progress.pop(id(response), None)
        self._on_outcome(outcome)

    async def _observed(self, output: Any, outcome: ResponseOutcome) -> AsyncIterator[Any]:
        """Yields a callback's output, and notes its requests and its exception in `outcome`."""
        try:
            async for each in as_async_generator(output):
                if isinstance(each, Request):
                    outcome.links.append(each)
                    self._on_link(outcome.request, each)
                yield each
        except Exception:
            outcome.failed = True
            raise

    async def _close_pipelines(self) -> None:
        try:
            await self._scrapy_close_pipelines()
        except Exception:
            self._closing_error = "an item pipeline failed in close_spider."
            raise

    async def _send_signal(self, signal: object, **arguments: Any) -> Any:
        if signal is signals.item_scraped and self._feed_exporter:
            # An exporter that raises as it finishes its file leaves no stat and sends no signal.
            self._unclosed_feeds.update(self._feed_exporter.slots)
        elif signal is signals.feed_slot_closed:
            self._unclosed_feeds.discard(arguments["slot"])

        results = await self._scrapy_send_signal(signal, **arguments)

        handler_raised = any(isinstance(result, Exception | Failure) for _, result in results)
        if signal is signals.spider_closed and handler_raised:
            self._closing_error = "the spider or an extension failed as the spider closed."
        elif outcome := self._in_progress.get(id(arguments.get("response"))):
            if signal is signals.item_error or (signal is signals.item_scraped and handler_raised):
                outcome.failed = True
            elif signal is signals.item_scraped:
                outcome.items += 1
        return results
