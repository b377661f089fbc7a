import subprocess
import sys
import time
from collections import Counter
from signal import SIGINT, SIGKILL

import pytest
from scrapy import Request
from scrapy.dupefilters import RFPDupeFilter
from support.crawling import serving

import maybeset as ms
from maybeset.integrations.scrapy import DupeFilter

PAGES = 100
EVERY_PAGE_ONCE = Counter(range(PAGES))
STOCK = {"DUPEFILTER_CLASS": "scrapy.dupefilters.RFPDupeFilter"}


@pytest.fixture
def site():
    with serving(PAGES) as site:
        yield site


def test_a_crawl_fetches_each_page_once(site):
    site.crawl()
    assert site.fetched == EVERY_PAGE_ONCE


def test_a_paused_crawl_goes_on_where_it_was_also_after_launches_that_fail(site, tmp_path):
    site.crawl(SIGINT, JOBDIR=tmp_path, quirks="seeds once")
    assert len(site.fetched) < PAGES
    state = (tmp_path / "spider.state").read_bytes()
    assert "no database" in site.crawl(JOBDIR=tmp_path, quirks="launch raises", fails=True)
    site.crawl(JOBDIR=tmp_path, quirks="launch dies", fails=True)
    assert site.crawler.exitcode == 3 and (tmp_path / "spider.state").read_bytes() == state
    assert "starts over" not in site.crawl(JOBDIR=tmp_path, quirks="seeds once")
    assert site.fetched == EVERY_PAGE_ONCE


def test_after_a_pause_and_then_a_kill_every_page_is_reached_or_it_says_so(site, tmp_path):
    for stop in SIGINT, SIGKILL:
        site.crawl(stop, JOBDIR=tmp_path, quirks="seeds once")
    assert len(site.fetched) < PAGES
    assert "starts over" in site.crawl(SIGKILL, JOBDIR=tmp_path, quirks="seeds once")
    assert site.latest and (tmp_path / "spider.state.stale").exists()
    log = site.crawl(JOBDIR=tmp_path, quirks="no seeds", fails=True)
    assert "ERROR: The crawl" in log and "gave no start request" in log
    assert "starts over" in site.crawl(JOBDIR=tmp_path, quirks="seeds once")
    assert site.latest >= set(range(PAGES))


def test_a_pause_that_drops_requests_which_cannot_be_saved_loses_no_page(site, tmp_path):
    site.crawl(SIGINT, JOBDIR=tmp_path, quirks="lambda")
    assert "starts over" in site.crawl(JOBDIR=tmp_path, quirks="lambda")
    assert set(site.fetched) == set(range(PAGES))


def test_a_job_that_was_paused_under_the_stock_filter_goes_on(site, tmp_path):
    site.crawl(SIGINT, JOBDIR=tmp_path, **STOCK)
    assert len(site.fetched) < PAGES
    site.crawl(JOBDIR=tmp_path)
    assert site.fetched == EVERY_PAGE_ONCE


def test_a_job_that_was_killed_under_the_stock_filter_starts_over(site, tmp_path):
    site.crawl(SIGINT, JOBDIR=tmp_path, **STOCK)
    time.sleep(0.6)  # Any real launch takes longer than these do.
    site.crawl(SIGKILL, JOBDIR=tmp_path, **STOCK)
    assert "starts over" in site.crawl(JOBDIR=tmp_path)
    assert site.latest >= set(range(PAGES))


@pytest.mark.parametrize("as_lines", [False, True])
def test_stock_marks_are_taken_over_in_either_format_but_for_a_cut_one(tmp_path, as_lines):
    requests = [Request(f"http://a.example/{n}") for n in range(5)]
    stock, path = RFPDupeFilter(str(tmp_path)), tmp_path / "requests.seen"
    assert not any(map(stock.request_seen, requests))
    stock.close("shutdown")
    if as_lines:
        path.write_text("".join(f"{stock.request_fingerprint(each)}\r\n" for each in requests))
    path.write_bytes(path.read_bytes()[:-5])
    assert list(map(DupeFilter(str(tmp_path)).request_seen, requests)) == [True] * 4 + [False]


def test_a_second_crawl_in_one_job_folder_is_refused_and_changes_nothing(tmp_path):
    running = DupeFilter(str(tmp_path))
    running.request_seen(Request("http://a.example"))
    with pytest.raises(ms.MaybesetError, match="open in another SeenSet"):
        DupeFilter(str(tmp_path))
    running.close("shutdown")
    assert DupeFilter(str(tmp_path)).request_seen(Request("http://a.example"))


@pytest.mark.parametrize(
    ("extra", "package"), [("scrapy", "scrapy"), ("langchain", "langchain_core")]
)
def test_a_missing_extra_names_its_cure(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import maybeset.integrations.{extra}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith(f'pip install "maybeset[{extra}]"\n')


@pytest.mark.filterwarnings("ignore:Overriding RFPDupeFilter")
def test_a_subclass_may_choose_the_fingerprint():
    class ByPath(DupeFilter):
        def request_fingerprint(self, request):
            return request.url.partition("?")[0].encode().hex()

    requests = [Request(f"http://a.example/page?{query}") for query in "ab"]
    assert list(map(DupeFilter().request_seen, requests)) == [False, False]
    assert list(map(ByPath().request_seen, requests)) == [False, True]
