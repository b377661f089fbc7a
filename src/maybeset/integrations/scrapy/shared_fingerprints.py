"""The fingerprints of crawlers that share a queue through scrapy-redis's scheduler."""

import logging

from scrapy import Spider, signals
from scrapy.utils.defer import deferred_from_coro

try:
    import redis
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}; install it with pip install "maybeset[redis]"') from None

from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.integrations.redis import RedisSeenSet

logger = logging.getLogger(__name__)

# This is scrapy-redis's default for SCHEDULER_DUPEFILTER_KEY.
_DEFAULT_KEY = "%(spider)s:dupefilter"
# As in scrapy-redis. Options in the URL take precedence.
_TIMEOUTS = {"socket_timeout": 30, "socket_connect_timeout": 30}
# A crawl that can filter nothing would follow its links in circles.
_MAX_FAILURES_IN_A_ROW = 20


def _connect(url: str) -> "redis.Redis | redis.RedisCluster":
    """Returns a client of the server at `url`, or of the cluster to which that server belongs."""
    client = redis.Redis.from_url(url, **_TIMEOUTS)
    try:
        client.cluster("INFO")
    except redis.ResponseError:
        return client
    client.close()
    return redis.RedisCluster.from_url(url, **_TIMEOUTS)


class SharedFingerprints:
    """A spider's RedisSeenSet, on the server that MAYBESET_REDIS_URL names."""

    def __init__(self, spider: Spider) -> None:
        self._crawler, settings = spider.crawler, spider.crawler.settings
        if not (url := settings.get("MAYBESET_REDIS_URL")):
            raise ValueError(
                "crawlers that share a queue must share their duplicate filter too; set "
                "MAYBESET_REDIS_URL, as a rule to the same as REDIS_URL"
            )
        if settings.get("MAYBESET_HISTORY"):
            raise ValueError(
                "MAYBESET_HISTORY is a folder for one crawler, and cannot be used with "
                "MAYBESET_REDIS_URL; SCHEDULER_PERSIST keeps the fingerprints between crawls"
            )
        if settings.get("SCHEDULER_PERSIST") is None:
            raise ValueError(
                "set SCHEDULER_PERSIST = True, or the first crawler to stop empties the queue and "
                "the duplicate filter for all the others; False is for a single crawler"
            )
        # The suffix keeps clear of a set that scrapy-redis's own filter may have left.
        key = settings.get("SCHEDULER_DUPEFILTER_KEY", _DEFAULT_KEY) % {"spider": spider.name}
        name, ttl = f"{key}:maybeset", settings.getfloat("MAYBESET_TTL") or None
        self._client = _connect(url)
        self._crawler.signals.connect(self.close, signals.engine_stopped)
        try:
            self._seen = RedisSeenSet(self._client, name, ttl=ttl)
        except (CorruptFileError, IncompatibleError):
            if not settings.getbool("SCHEDULER_FLUSH_ON_START"):
                raise
            RedisSeenSet.delete(self._client, name)
            self._seen = RedisSeenSet(self._client, name, ttl=ttl)
        self._failures_in_a_row = 0
        self._stopping = False

    def add(self, fingerprint: bytes) -> bool:
        """Returns True if the request is to be queued: it is new, or the server did not answer.

        Raises:
            CorruptFileError: The set has lost a part. The crawl is being stopped.
        """
        try:
            # Another link to a page must not renew its ttl, or the page might never be due again.
            is_known = self._seen.ttl is not None and fingerprint in self._seen
            is_new = not is_known and self._seen.add(fingerprint)
        except CorruptFileError as error:
            self._stop_crawl(f"{error}. To start over, run once with SCHEDULER_FLUSH_ON_START=1")
            raise
        except (redis.RedisError, redis.exceptions.RedisClusterException, MemoryError) as error:
            # The add may have happened, so nobody else might ever queue this request.
            logger.warning("A request was queued without a check for duplicates: %s", error)
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
                self._stop_crawl(f"the duplicate filter's server keeps failing: {error}")
            return True
        self._failures_in_a_row = 0
        return is_new

    def clear(self) -> None:
        self._seen.clear()

    def close(self) -> None:
        self._client.close()

    def _stop_crawl(self, cause: str) -> None:
        """Stops the crawl.

        Scrapy would only log the error, and end as if it had found every page.
        """
        if not self._stopping and (engine := self._crawler.engine):
            self._stopping = True
            logger.error("Stopping the crawl: %s", cause)
            deferred_from_coro(engine.close_spider_async(reason="dupefilter_failed"))
