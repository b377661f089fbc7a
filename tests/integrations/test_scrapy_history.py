"""MAYBESET_HISTORY and MAYBESET_TTL. In the site's tree, page n links to 3n + 1 to 3n + 3."""

import shutil
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from signal import SIGINT, SIGKILL

import pytest
from support.crawling import FORM, SITEMAP, SITEMAP_INDEX, START, serving

GOLDEN = Path(__file__).parents[1] / "golden"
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
    assert site.latest == {START, 5, 6, 7, 30, 31, 32, 1000} | children(5, 6)
    crawl(index_page=0)
    assert site.latest == {START, 0, 30, 31, 32}


def test_a_start_url_that_redirects_is_followed_again(site, crawl):
    site.redirects = {START: 0}
    crawl()
    site.fetched.clear()
    crawl()
    assert site.latest == {START, 0}
    assert site.fetched == {0: 1}, "the link from page 0 to itself gave an item, so it is skipped"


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
    assert "/39 gave no item, and cannot be saved" in crawl(quirks="lambda")
    feeds = {"/dev/full": {"format": "jsonlines"}}
    assert "a feed could not be stored" in crawl(FEEDS=feeds, fails=True)
    assert site.latest == EVERYTHING
    crawl()
    assert site.latest == EVERYTHING


def test_a_ttl_that_is_no_number_is_refused(site, crawl):
    assert "MAYBESET_TTL must be a number of seconds" in crawl(MAYBESET_TTL="1d", fails=True)
    assert not site.latest


def test_a_page_that_gave_no_item_is_fetched_until_it_does(site, crawl, tmp_path):
    """Pages 4 to 12 are linked only from pages that the later crawls skip."""
    site.redirects = {4: 1000, 5: 1000, 6: 1001}  # A ban page that gives an item, and a login page.
    site.statuses = {7: 403}  # Its errback gives an item.
    troubles = {"itemless": [1001, 11], "retried": [8], "unexportable": [9], "dropped": [10]}
    feeds = {str(tmp_path / "items.jsonl"): {"format": "jsonlines"}}
    for _ in range(3):
        log = crawl(**troubles, FEEDS=feeds, quirks="errback", fails=True)
        assert "Gave up retrying" in log and "not JSON serializable" in log
        assert site.latest >= set(range(4, 12))
    site.redirects, site.statuses = {}, {}
    crawl()
    assert site.latest - {1001} == {START, *range(4, 12)} | children(4, 5, 6, 7, 8)
    crawl()
    assert site.latest == {START}


def test_a_callback_that_closes_the_spider_after_an_item_loses_no_link(site, crawl):
    crawl(closing=[1])
    first = site.latest
    crawl()
    assert site.latest == EVERYTHING - first | {START, 1}


@pytest.mark.parametrize(
    ("quirks", "feed", "format", "reason"),
    [
        ("pipeline fails to close", "items", "json", "pipeline failed in close_spider"),
        ("spider fails to close", "items", "json", "failed as the spider closed"),
        ("", "items", "unfinished", "a feed could not be stored"),
        ("", "items", "misspelt", "a feed could not be opened"),
        ("", "%(missing)s", "json", "a feed could not be opened"),
    ],
)
def test_a_crawl_whose_items_may_be_lost_is_not_recorded(
    site, crawl, tmp_path, quirks, feed, format, reason
):
    site.pages = 4
    feeds = {str(tmp_path / feed): {"format": format}}
    assert reason in crawl(quirks=quirks, FEEDS=feeds, fails=True)
    crawl()
    assert site.latest == {START, 0, 1, 2, 3}


def test_a_feed_in_batches_is_recorded(site, crawl, tmp_path):
    crawl(FEEDS={str(tmp_path / "%(batch_id)d"): {"format": "json", "batch_item_count": 7}})
    crawl()
    assert site.latest == {START}


def test_index_pages_need_no_marking_even_behind_a_skipped_page(site, crawl):
    site.pages = 13
    crawl(itemless=[0, 4])
    site.pages = 16
    crawl(itemless=[0, 4])
    assert site.latest == {START, 0, 4} | children(4)


def test_a_page_marked_for_refetching_is_reached_behind_a_skipped_page(site, crawl):
    site.pages = 4
    for _ in range(2):
        crawl(index_page=2)
    assert site.latest == {START, 2}


def test_sitemaps_are_read_again_and_new_pages_found(site, crawl):
    site.pages = 5
    crawl(quirks="sitemaps")
    site.pages = 7
    crawl(quirks="sitemaps")
    assert site.latest == {SITEMAP_INDEX, SITEMAP, 5, 6}


def test_copied_meta_does_not_turn_the_history_off(site, crawl):
    crawl = partial(crawl, quirks="copies meta", index_page=0)
    site.statuses = {5: 404}
    crawl()
    site.statuses = {}
    crawl()
    assert site.latest == {START, 0, 5} | children(5)


def test_what_an_index_stops_linking_to_is_not_repeated_for_ever(site, crawl):
    """Page 1 is an index, 2 is empty and 3 redirects. An empty answer gets one more try."""
    site.pages, site.redirects = 4, {3: 1000}
    crawl = partial(crawl, itemless=[0, 1, FORM], retried=[2], RETRY_TIMES=0, fails=True)
    crawl(posting=[0])
    assert site.latest == {START, *range(4), 1000, FORM}
    site.unlinked = {1, 2, 3}
    crawl()
    assert site.latest == {START, 0, 2, 3}
    crawl()
    assert site.latest == {START, 0}


def test_a_spider_without_items_is_told_what_to_do(site, crawl):
    site.pages = 4
    for _ in range(2):
        assert "yield an item for each" in crawl(itemless=[START, 0, 1, 2, 3], quirks="lambda")
        assert site.latest == {START, 0, 1, 2, 3}


@pytest.mark.parametrize("name", ["scrapy-history", "scrapy-history-2"])
def test_stored_histories_open(site, crawl, tmp_path, name):
    """In each, page 5 had a 404, and the sitemap listed five pages. 0.2.0 wrote the first."""
    shutil.copytree(GOLDEN / name, tmp_path / "history")
    crawl()
    assert site.latest == {START, 5} | children(5)
    site.pages = 7
    crawl(quirks="sitemaps")
    assert site.latest == {SITEMAP_INDEX, SITEMAP, 5, 6}


def test_a_history_from_a_later_release_is_refused(site, crawl, tmp_path):
    shutil.copytree(GOLDEN / "scrapy-history-2", tmp_path / "history")
    with closing(sqlite3.connect(tmp_path / "history/site/unfinished.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "written by a later release" in crawl(fails=True)
    assert not site.latest
