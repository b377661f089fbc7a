"""MAYBESET_HISTORY and MAYBESET_TTL. In the site's tree, page n links to 3n + 1 to 3n + 3."""

import time
from functools import partial
from signal import SIGINT, SIGKILL

import pytest
from support.crawling import START, serving

PAGES = 40
EVERYTHING = {START, *range(PAGES)}


@pytest.fixture
def site():
    with serving(PAGES) as site:
        yield site


@pytest.fixture
def crawl(site, tmp_path):
    return partial(site.crawl, MAYBESET_HISTORY=tmp_path / "history")


def children(*pages):
    return {3 * page + n for page in pages for n in (1, 2, 3)}


def test_only_the_start_and_what_failed_are_fetched_again(site, crawl):
    site.statuses = {5: 503, 30: 404, 1000: 500}
    site.redirects = {31: 1000, 32: 1001}
    crawl(bad_page=6, bad_item=7, fails=True, quirks="filtered start")
    assert site.latest == EVERYTHING - children(5, 6) | {1000, 1001}
    site.statuses = {30: 404}
    crawl(quirks="filtered start")
    assert site.latest == {START, 5, 6, 7, 30, 1000} | children(5, 6)
    crawl(index_page=0)
    assert site.latest == {START, 0, 30}


def test_a_start_url_that_redirects_is_followed_again(site, crawl):
    site.redirects = {START: 0}
    crawl()
    crawl()
    assert site.latest == {START, 0}


def test_pages_are_due_again_after_the_ttl_and_dead_links_are_dropped(site, crawl):
    site.statuses = {39: 404}
    crawl(MAYBESET_TTL=3600)
    crawl(MAYBESET_TTL="3600")
    assert site.latest == {START, 39}
    site.pages = 39
    time.sleep(0.1)
    crawl(MAYBESET_TTL=0.01, quirks="no seeds")  # The shorter `ttl` counts from here.
    crawl(MAYBESET_TTL=0.01)
    assert site.latest == EVERYTHING - {39}


@pytest.mark.parametrize("job", [False, True])
def test_a_crawl_that_is_stopped_or_killed_hides_no_page(site, crawl, tmp_path, job):
    crawl = partial(crawl, JOBDIR=tmp_path / "job" if job else "", CONCURRENT_REQUESTS=1)
    crawl(SIGINT)
    first = site.latest
    crawl(SIGKILL)
    crawl()
    assert len(first) < PAGES and site.latest == EVERYTHING - first | {START}


def test_a_crawl_whose_rest_or_whose_feed_cannot_be_saved_is_not_recorded(site, crawl, tmp_path):
    site.statuses = {39: 404}
    assert "/39 had no success, and cannot be saved" in crawl(quirks="lambda")
    feeds = {"/dev/full": {"format": "jsonlines"}}
    assert "a feed could not be stored" in crawl(FEEDS=feeds, fails=True)
    assert site.latest == EVERYTHING
    crawl()
    assert site.latest == EVERYTHING


def test_a_ttl_that_is_no_number_is_refused(site, crawl):
    assert "MAYBESET_TTL must be a number of seconds" in crawl(MAYBESET_TTL="1d", fails=True)
    assert not site.latest
