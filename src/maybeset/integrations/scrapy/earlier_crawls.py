"""What earlier crawls of a spider fetched with success, and what they left undone."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from maybeset.arguments import positive_seconds
from maybeset.integrations.scrapy.unfinished import Unfinished
from maybeset.lsm.seen_set import SeenSet

# Keys of `Request.meta`. Users set the first. The second holds the fingerprint that a request was
# queued under, and the redirects before it; the third is on a request from an earlier crawl.
REFETCH, _QUEUED_AS, _REPEATED = "maybeset_refetch", "_maybeset_queued_as", "_maybeset_repeated"
# SeenSet's promise: by then, the page that linked to a request is due again.
_FORGOTTEN_BY = 1.25

logger = logging.getLogger(__name__)


class History:
    """A skipped page yields no links, so each request that got no success is made again.

    It is stored when the crawl has stopped and its feeds are written. A crawl that is killed adds
    nothing, so no page is skipped whose items or links were lost.
    """

    def __init__(
        self, crawler: Crawler, fingerprint: Callable[[Request], bytes], memory: int
    ) -> None:
        assert crawler.spider
        self._crawler, self._fingerprint, self._started = crawler, fingerprint, False
        ttl = _ttl(crawler.settings.get("MAYBESET_TTL"))
        self._folder = Path(crawler.settings["MAYBESET_HISTORY"], quote(crawler.spider.name, ""))
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # Requests may carry credentials.
        self._fetched = SeenSet(self._folder / "fetched", memory, ttl=ttl)
        self._unfinished = Unfinished(self._folder / "unfinished.sqlite", crawler.spider)
        self._unfinished.remove_older_than(_FORGOTTEN_BY * ttl)
        self._handlers: dict[object, Callable[..., None]] = {
            signals.engine_started: self._repeat_unfinished,
            signals.request_scheduled: self._scheduled,
            signals.response_received: self._received,
            signals.spider_error: self._failed,
            signals.item_error: self._failed,
            signals.spider_closed: self._close_if_never_started,
            signals.engine_stopped: self._store,
        }
        for signal, handler in self._handlers.items():
            # The scheduler, and so the filter, is gone before the last signal.
            crawler.signals.connect(handler, signal, weak=False)

    def skips(self, request: Request, fingerprint: bytes) -> bool:
        if _is_start(request) or request.meta.get(REFETCH) or request.method not in ("GET", "HEAD"):
            return False
        if skipped := fingerprint in self._fetched:
            self._count("skipped")
        return skipped

    def expect(self, request: Request, fingerprint: bytes) -> None:
        """For a request that is about to be queued."""
        request.meta[_QUEUED_AS] = fingerprint, request.meta.get("redirect_times", 0)
        self._reopen(request, fingerprint)

    def _reopen(self, request: Request, fingerprint: bytes) -> None:
        self._fetched.discard(fingerprint)
        if not _is_start(request):
            self._unfinished.add(fingerprint, request)

    def _succeeded(self, fingerprint: bytes) -> None:
        self._fetched.add(fingerprint)
        self._unfinished.remove(fingerprint)

    def _repeat_unfinished(self) -> None:
        self._started = True
        assert self._crawler.engine
        for fingerprint, request in self._unfinished.saved():
            # A kill between the two commits leaves it in both.
            self._fetched.discard(fingerprint)
            if self._fingerprint(request) != fingerprint:
                self._unfinished.remove(fingerprint)  # It comes back under the other one.
            for name in _QUEUED_AS, "retry_times":
                request.meta.pop(name, None)
            request.meta[_REPEATED] = True
            # The filter drops it if the queue of a paused job has it too.
            self._crawler.engine.crawl(request.replace(dont_filter=False))
            self._count("repeated")

    def _scheduled(self, request: Request) -> None:
        fingerprint = self._fingerprint(request)
        source, redirects = request.meta.get(_QUEUED_AS, (None, math.inf))
        if request.meta.get("redirect_times", 0) > redirects and source != fingerprint:
            self._succeeded(source)  # From here on, its target stands for it.
        if not request.meta.get(_REPEATED):
            self._unfinished.renew(fingerprint)
        if request.dont_filter:
            self.expect(request, fingerprint)

    def _received(self, response: Response, request: Request) -> None:
        if _QUEUED_AS in request.meta and (200 <= response.status < 300 or response.status == 304):
            self._succeeded(request.meta[_QUEUED_AS][0])

    def _failed(self, response: object) -> None:
        """A callback or a pipeline has raised."""
        request = response.request if isinstance(response, Response) else None
        if request and _QUEUED_AS in request.meta:
            self._reopen(request, request.meta[_QUEUED_AS][0])

    def _close_if_never_started(self) -> None:
        if not self._started:
            self._close(commit=False)

    def _store(self) -> None:
        if obstacle := self._obstacle():
            logger.warning("This crawl is not added to %s: %s", self._folder, obstacle)
        self._close(commit=not obstacle)

    def _obstacle(self) -> str | None:
        if url := self._unfinished.unsaved_url():
            return (
                f"the request for {url} had no success, and cannot be saved for the next crawl. "
                "Its callbacks must be methods of the spider, and its meta fit for pickle."
            )
        stats = self._crawler.stats.get_stats() if self._crawler.stats else {}
        if any(name.startswith("feedexport/failed_count/") for name in stats):
            return "a feed could not be stored."
        return None

    def _close(self, *, commit: bool) -> None:
        for signal, handler in self._handlers.items():
            self._crawler.signals.disconnect(handler, signal, weak=False)
        # The requests come first: pages that were stored without them would hide their links.
        with self._fetched:
            self._unfinished.close(commit=commit)
            if not commit:
                self._fetched.rollback()

    def _count(self, name: str) -> None:
        if self._crawler.stats:
            self._crawler.stats.inc_value(f"maybeset/history/{name}")


def _is_start(request: Request) -> bool:
    """Also true after a redirect. The spider makes these again by itself."""
    return bool(request.meta.get("is_start_request"))


def _ttl(setting: str | float | None) -> float:
    """As in Scrapy's own settings, 0 means for ever. The command line gives text."""
    try:
        seconds = float(setting or 0)
    except (TypeError, ValueError):
        raise ValueError(f"MAYBESET_TTL must be a number of seconds, not {setting!r}") from None
    return positive_seconds("MAYBESET_TTL", seconds) if seconds else math.inf
