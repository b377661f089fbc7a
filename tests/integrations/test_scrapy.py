import signal
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import maybeset as ms
from maybeset.integrations.scrapy import DupeFilter

PAGES = 200
EVERY_PAGE_ONCE = Counter(range(PAGES))
SPIDER = """
import sys
import scrapy
from scrapy.crawler import CrawlerProcess

class Site(scrapy.Spider):
    name = "site"
    start_urls = [sys.argv[1]]

    def parse(self, response):
        callback = (lambda page: self.parse(page)) if sys.argv[3] == "lambda" else self.parse
        yield from response.follow_all(css="a", callback=callback)

process = CrawlerProcess({
    "DUPEFILTER_CLASS": "maybeset.integrations.scrapy.DupeFilter",
    "JOBDIR": sys.argv[2],
    "CONCURRENT_REQUESTS": 4,
    "DOWNLOAD_DELAY": 0,
    "HTTPPROXY_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    "LOG_LEVEL": "WARNING",
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
})
process.crawl(Site)
process.start()
"""


class Page(BaseHTTPRequestHandler):
    """A tree: each page is reached through its parent alone, and links back up and to itself."""

    def do_GET(self):
        page = int(self.path[1:] or -1)
        linked = (
            [0] if page < 0 else [max(page - 1, 0) // 3, page, *range(3 * page + 1, 3 * page + 4)]
        )
        linked = [n for n in linked if n < PAGES]
        body = "".join(f'<a href="/{n}">a</a><a href="/{n}#end">b</a>' for n in linked).encode()
        self.server.note(page)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.fetched, self.lock = Counter(), threading.Lock()

    def note(self, page):
        with self.lock:
            self.fetched.update([page] if page >= 0 else [])
            self.pages_left -= 1
            if self.pages_left == 0 and self.stop:
                self.crawler.send_signal(self.stop)

    def handle_error(self, *_):
        """A killed crawler breaks its connections."""

    def crawl(self, job="", stop=None, callback="method"):
        """Gives the crawler's warnings. The signal `stop` comes after 50 pages."""
        url = f"http://127.0.0.1:{self.server_port}/"
        with self.lock:
            self.stop, self.pages_left = stop, 50
            command = [sys.executable, "-c", SPIDER, url, job, callback]
            self.crawler = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        try:
            log = self.crawler.communicate(timeout=120)[1]
        finally:
            self.crawler.kill()
        assert self.crawler.returncode == (-stop if stop == signal.SIGKILL else 0), log
        assert "ERROR" not in log
        return log


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        yield site
        site.shutdown()


def test_a_crawl_fetches_each_page_once(site):
    site.crawl()
    assert site.fetched == EVERY_PAGE_ONCE


def test_a_paused_crawl_goes_on_where_it_was(site, tmp_path):
    site.crawl(tmp_path, signal.SIGINT)
    assert len(site.fetched) < PAGES
    assert "starts over" not in site.crawl(tmp_path)
    assert site.fetched == EVERY_PAGE_ONCE


def test_after_a_pause_and_then_a_kill_every_page_is_reached(site, tmp_path):
    site.crawl(tmp_path, signal.SIGINT)
    site.crawl(tmp_path, signal.SIGKILL)
    assert len(site.fetched) < PAGES
    assert "starts over" in site.crawl(tmp_path)
    assert set(site.fetched) == set(range(PAGES))
    assert max(site.fetched.values()) == 2


def test_a_pause_that_drops_requests_which_cannot_be_saved_loses_no_page(site, tmp_path):
    site.crawl(tmp_path, signal.SIGINT, "lambda")
    assert "starts over" in site.crawl(tmp_path, callback="lambda")
    assert set(site.fetched) == set(range(PAGES))


def test_a_second_crawl_in_one_job_folder_is_refused_and_changes_nothing(tmp_path):
    running = DupeFilter(str(tmp_path))
    running.seen.add("mark")
    with pytest.raises(ms.MaybesetError, match="open in another SeenSet"):
        DupeFilter(str(tmp_path))
    running.close("shutdown")
    assert "mark" in DupeFilter(str(tmp_path)).seen


@pytest.mark.parametrize(
    ("extra", "package"), [("scrapy", "scrapy"), ("langchain", "langchain_core")]
)
def test_a_missing_extra_names_its_cure(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import maybeset.integrations.{extra}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith(f'pip install "maybeset[{extra}]"\n')
