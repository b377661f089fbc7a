"""Real crawlers share a queue through scrapy-redis, and their filter in Redis."""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest
from support import redis_server
from support.crawling import serving
from support.racing import race

from maybeset.integrations.redis import RedisSeenSet

pytestmark = pytest.mark.system

PAGES = 60
NAME = "site:dupefilter:maybeset"


def url(port):
    return f"redis://{redis_server.HOST}:{port}"


@pytest.fixture
def site():
    with serving(PAGES) as site:
        yield site


@pytest.fixture
def port():
    with redis_server.server() as port:
        yield port


@pytest.fixture
def crawl(site, port):
    scheduler = {"SCHEDULER": "scrapy_redis.scheduler.Scheduler", "SCHEDULER_PERSIST": True}
    return partial(site.crawl, **scheduler, REDIS_URL=url(port), MAYBESET_REDIS_URL=url(port))


@pytest.mark.parametrize("clustered", [False, True])
def test_two_crawlers_fetch_each_page_once(site, crawl, tmp_path, clustered):
    with ExitStack() as stack:
        if clustered:
            node = stack.enter_context(redis_server.cluster())[0]
            crawl = partial(crawl, MAYBESET_REDIS_URL=url(node))
        # A crawler that finds the queue empty ends, so the queue is filled first.
        crawl(CLOSESPIDER_PAGECOUNT=8)
        feeds = [tmp_path / f"{n}.jsonl" for n in range(2)]
        slowly = partial(crawl, quirks="no seeds", DOWNLOAD_DELAY=0.04)
        race(*(partial(slowly, FEEDS={str(feed): {"format": "jsonl"}}) for feed in feeds))
    assert site.fetched == Counter(range(PAGES)) and all(feed.read_text() for feed in feeds)


def test_the_filter_is_emptied_with_the_queue(site, crawl, port):
    crawl(SCHEDULER_PERSIST=False)
    assert len(RedisSeenSet(redis_server.client(port), NAME, create=False)) == 0
    crawl()
    crawl()
    assert site.fetched == Counter(2 * list(range(PAGES)))


def test_pages_are_due_again_after_the_ttl(site, crawl):
    site.pages = 1
    crawl(MAYBESET_TTL=0.5)
    time.sleep(0.6)
    crawl(MAYBESET_TTL=0.5)
    assert site.fetched[0] >= 2


def test_a_lost_part_stops_the_crawl_until_it_starts_over(site, crawl, port):
    note = site.note

    def evict_at_page_2(page):
        if page == 2:
            redis_server.client(port).delete(*(f"{NAME}:part:{n}" for n in range(4)))
        note(page)

    site.note = evict_at_page_2
    log = crawl(fails=True, LOG_LEVEL="INFO")
    assert "Stopping the crawl" in log and "closed (dupefilter_failed)" in log
    assert set(site.fetched.values()) == {1}
    site.note = note
    assert "evicted" in crawl(fails=True) and not site.latest
    site.fetched.clear()
    crawl(SCHEDULER_FLUSH_ON_START=True)
    assert site.fetched == Counter(range(PAGES))


def test_a_full_server_loses_no_page(site, crawl):
    with redis_server.server() as other, redis_server.client(other) as client:
        RedisSeenSet(client, NAME)
        client.config_set("maxmemory", 1)
        log = crawl(fails=True, MAYBESET_REDIS_URL=url(other))
        assert "without a check" in log and "keeps failing" in log
        client.config_set("maxmemory", 0)
        crawl(MAYBESET_REDIS_URL=url(other), quirks="no seeds")
    assert set(site.fetched) == set(range(PAGES))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"MAYBESET_REDIS_URL": ""}, "set MAYBESET_REDIS_URL"),
        ({"SCHEDULER": "scrapy.core.scheduler.Scheduler"}, "needs SCHEDULER"),
        ({"MAYBESET_HISTORY": "history"}, "folder for one crawler"),
        ({"SCHEDULER_PERSIST": None}, "first crawler to stop"),
    ],
)
def test_settings_that_do_not_go_together_are_explained(site, crawl, settings, advice):
    assert advice in crawl(fails=True, **settings) and not site.fetched
