"""MAYBESET_HISTORY: skips a page only if an earlier crawl stored an item from it."""

import logging
import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from scrapy import Request, signals
from scrapy.crawler import Crawler

from maybeset.core.arguments import positive_seconds
from maybeset.integrations.scrapy.outcomes import OutcomeObserver, ResponseOutcome
from maybeset.integrations.scrapy.saved_requests import RequestProgress, SavedRequests
from maybeset.lsm.seen_set import SeenSet

# The key of `Request.meta` with which a user says that a page is never to be skipped.
REFETCH = "maybeset_refetch"
# The value that replaces the user's once the request is queued. A new request that has this value
# got it from `meta=response.meta`.
_REFETCH_APPLIED = "applied"

# Our own keys of `Request.meta`. Redirects and retries inherit them.
_QUEUED_AS = "_maybeset_queued_as"  # Its fingerprint and its count of redirects, when queued.
_REPEATED = "_maybeset_repeated"  # An earlier crawl saved the request.
_METHOD = "_maybeset_method"  # Its HTTP method when queued, which a redirect may change.
_FROM_CALLBACK = "_maybeset_from_callback"  # Its `is_start_request` is only a copy.

# A SeenSet forgets a key by this multiple of its `ttl`. By then a saved request is not needed,
# because the page that linked to it is fetched again.
_FORGOTTEN_BY = 1.25
_READING_METHODS = "GET", "HEAD"

logger = logging.getLogger(__name__)


class History:
    """The pages that one spider has stored items from, and its requests that gave none.

    A skipped page yields no links. So requests that gave no item are saved, and a later crawl
    repeats those that it might not come across by itself.

    Changes are committed when the crawl has stopped and its pipelines and feeds have closed. A
    crawl that is killed, or that may have lost items as it closed, changes nothing.

    Args:
        crawler: The crawler, whose spider and engine exist.
        fingerprint: Gives the bytes that identify a request's page.
        memory: Bytes of RAM for the set of pages.
    """

    def __init__(
        self, crawler: Crawler, fingerprint: Callable[[Request], bytes], memory: int
    ) -> None:
        assert crawler.spider
        self._crawler, self._fingerprint = crawler, fingerprint
        self._started = self._was_idle = self._had_success = self._had_item = False
        ttl = _parse_ttl(crawler.settings.get("MAYBESET_TTL"))
        self._folder = Path(crawler.settings["MAYBESET_HISTORY"], quote(crawler.spider.name, ""))
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # Requests may carry credentials.
        self._stored_pages = SeenSet(self._folder / "fetched", memory, ttl=ttl)
        self._saved = SavedRequests(self._folder / "unfinished.sqlite", crawler.spider)
        self._saved.remove_unlinked_for(_FORGOTTEN_BY * ttl)
        # A kill between the two commits can leave a page in both.
        self._stored_pages.discard_many(self._saved.fingerprints())
        self._observer = OutcomeObserver(crawler, self._on_link, self._on_outcome)
        self._handlers: dict[object, Callable[..., None]] = {
            signals.engine_started: self._on_engine_started,
            signals.request_scheduled: self._on_request_scheduled,
            signals.request_reached_downloader: self._on_request_sent,
            signals.spider_idle: self._on_spider_idle,
            signals.spider_closed: self._on_spider_closed,
            signals.engine_stopped: self._on_engine_stopped,
        }
        for signal, handler in self._handlers.items():
            # Scrapy drops the scheduler, which owns this object, before the last signal.
            crawler.signals.connect(handler, signal, weak=False)

    def skips(self, request: Request, fingerprint: bytes) -> bool:
        """Returns True if the request need not be made, and counts that in the crawl's stats."""
        if fingerprint not in self._stored_pages or _is_always_fetched(request):
            return False
        self._count("skipped")
        return True

    def note_queued(self, request: Request, fingerprint: bytes) -> None:
        """Saves a request that is about to be queued, until an item from it is stored."""
        if request.meta.get(REFETCH):
            request.meta[REFETCH] = _REFETCH_APPLIED
        if _is_start(request):
            # The spider makes it again by itself. A link to the same page is a separate matter,
            # as it may have another callback.
            return
        if _REPEATED in request.meta and _QUEUED_AS not in request.meta:
            self._count("repeated")
        request.meta[_QUEUED_AS] = fingerprint, request.meta.get("redirect_times", 0)
        request.meta[_METHOD] = request.method
        self._note_no_item(request, fingerprint, RequestProgress.QUEUED)

    def _note_no_item(
        self, request: Request, fingerprint: bytes, progress: RequestProgress
    ) -> None:
        self._stored_pages.discard(fingerprint)
        self._saved.add(fingerprint, request, progress)

    def _on_engine_started(self) -> None:
        """Repeats what a stopped crawl left queued, so that a series of short crawls advances."""
        self._started = True
        self._repeat_saved_requests(sent=False)

    def _on_spider_idle(self) -> None:
        """Repeats the rest. By now the spider has logged in, and made the requests that it can."""
        if not self._was_idle:
            self._was_idle = True
            self._repeat_saved_requests(sent=True)

    def _repeat_saved_requests(self, *, sent: bool) -> None:
        assert self._crawler.engine
        for fingerprint, request in self._saved.from_earlier_crawls(sent=sent):
            if self._fingerprint(request) != fingerprint:
                self._saved.remove(fingerprint)  # It is saved again under its new fingerprint.
            for name in _QUEUED_AS, "retry_times":
                request.meta.pop(name, None)
            request.meta[_REPEATED] = True
            # The filter drops it if this crawl, or the paused job that it resumes, has queued it.
            self._crawler.engine.crawl(request.replace(dont_filter=False))

    def _on_request_scheduled(self, request: Request) -> None:
        fingerprint = self._fingerprint(request)
        source, redirects = request.meta.get(_QUEUED_AS, (None, math.inf))
        if request.meta.get("redirect_times", 0) > redirects and source != fingerprint:
            # The target may be a ban or a login page, so its items never count for the source.
            self._saved.set_progress(source, _progress_after_empty_answer(request))
        if _REPEATED not in request.meta:
            self._saved.note_link(fingerprint)
        if request.dont_filter:  # Scrapy does not show it to the duplicate filter.
            self.note_queued(request, fingerprint)

    def _on_request_sent(self, request: Request) -> None:
        if _QUEUED_AS in request.meta:
            self._saved.set_progress(request.meta[_QUEUED_AS][0], RequestProgress.SENT)

    def _on_link(self, page: Request, link: Request) -> None:
        """Undoes what `meta=response.meta` has copied from a page's request to a link's."""
        if self._is_retry(page, link):
            return
        link.meta.pop(_REPEATED, None)
        if link.meta.get(REFETCH) == _REFETCH_APPLIED:
            del link.meta[REFETCH]
        if link.meta.get("is_start_request"):
            link.meta[_FROM_CALLBACK] = True

    def _is_retry(self, page: Request, link: Request) -> bool:
        return link.dont_filter and self._fingerprint(link) == self._fingerprint(page)

    def _on_outcome(self, outcome: ResponseOutcome) -> None:
        request = outcome.request
        if _QUEUED_AS not in request.meta:
            return  # It is a start request, or a paused job queued it without a history.
        fingerprint = request.meta[_QUEUED_AS][0]
        self._had_success |= not outcome.failed
        self._had_item |= outcome.items > 0
        if any(self._is_retry(request, link) for link in outcome.links):
            return  # The retry's outcome decides.
        if outcome.failed:
            self._note_no_item(request, fingerprint, RequestProgress.SENT)
        elif outcome.items and not _is_always_fetched(request):
            self._stored_pages.add(fingerprint)
            self._saved.remove(fingerprint)
            self._saved.note_links_from_skipped_page(map(self._fingerprint, outcome.links))
        elif outcome.items and not request.meta.get(REFETCH):
            self._saved.remove(fingerprint)
        elif outcome.items or outcome.links:
            self._saved.set_progress(fingerprint, RequestProgress.DONE)
        else:
            self._saved.set_progress(fingerprint, _progress_after_empty_answer(request))

    def _on_spider_closed(self) -> None:
        if not self._started:  # The launch failed, so the engine will not send `engine_stopped`.
            self._close(commit=False)

    def _on_engine_stopped(self) -> None:
        self._saved.remove_answered()
        if reason := self._reason_not_to_commit():
            logger.warning("This crawl is not added to %s: %s", self._folder, reason)
        elif self._had_success and not self._had_item and not len(self._stored_pages):
            logger.warning(
                "MAYBESET_HISTORY skips only pages that gave an item, and none has. If the spider "
                "saves pages by itself, let its callback yield an item for each, such as "
                '{"url": response.url}.'
            )
        self._close(commit=not reason)

    def _reason_not_to_commit(self) -> str | None:
        if url := self._saved.unpicklable_url():
            return (
                f"the request for {url} gave no item, and cannot be saved for the next crawl. "
                "Its callbacks must be methods of the spider, and its meta fit for pickle."
            )
        return self._observer.storage_failure()

    def _close(self, *, commit: bool) -> None:
        for signal, handler in self._handlers.items():
            self._crawler.signals.disconnect(handler, signal, weak=False)
        # The requests are committed first: a page that is skipped without them hides its links.
        with self._stored_pages, closing(self._saved):
            if commit:
                self._saved.commit()
            else:
                self._stored_pages.rollback()

    def _count(self, name: str) -> None:
        if self._crawler.stats:
            self._crawler.stats.inc_value(f"maybeset/history/{name}")


def _is_start(request: Request) -> bool:
    """Returns True for a start request, and for its redirects and retries."""
    return bool(request.meta.get("is_start_request")) and _FROM_CALLBACK not in request.meta


def _is_always_fetched(request: Request) -> bool:
    return (
        _is_start(request)
        or bool(request.meta.get(REFETCH))
        or request.method not in _READING_METHODS
        # A sitemap gives no item, but a history from 0.2.0 holds every page that was fetched.
        or getattr(request.callback, "__name__", None) == "_parse_sitemap"
    )


def _progress_after_empty_answer(request: Request) -> RequestProgress:
    """A page that gave nothing is tried once more. A form that was accepted is not sent again."""
    if _REPEATED in request.meta or request.meta.get(_METHOD) not in _READING_METHODS:
        return RequestProgress.DONE
    return RequestProgress.EMPTY


def _parse_ttl(setting: str | float | None) -> float:
    """Returns MAYBESET_TTL in seconds. As in Scrapy's own settings, 0 means for ever."""
    try:
        seconds = float(setting or 0)
    except (TypeError, ValueError):
        raise ValueError(f"MAYBESET_TTL must be a number of seconds, not {setting!r}") from None
    return positive_seconds("MAYBESET_TTL", seconds) if seconds else math.inf
