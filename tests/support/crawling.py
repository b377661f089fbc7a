"""A site on loopback, and a real Scrapy process that crawls it."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scrapy.settings import default_settings

_COMPONENTS = default_settings.EXTENSIONS_BASE, default_settings.DOWNLOADER_MIDDLEWARES_BASE
SPIDER = """
import json, os, sys
import scrapy
from scrapy.crawler import CrawlerProcess
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.exporters import JsonLinesItemExporter
from scrapy.spiders import SitemapSpider

server, settings = sys.argv[1], json.loads(sys.argv[2])
quirks = settings.pop("quirks", "")
# The test's server is the proxy for every request, so URLs do not depend on its port.
url = "http://site.invalid/"

class Proxy:
    def process_request(self, request):
        request.meta["proxy"] = server

class UnfinishedExporter(JsonLinesItemExporter):
    def finish_exporting(self):
        raise OSError("no footer")

def among(name, page):
    return page in settings.get(name, [])

def number(response):
    return int(response.url.rpartition("/")[2] or -1)

class Pipeline:
    def open_spider(self):
        if "launch raises" in quirks:
            raise ConnectionError("no database")
        if "launch dies" in quirks:
            os._exit(3)

    def process_item(self, item):
        if item["page"] == settings.get("bad_item"):
            raise ValueError("bad item")
        if among("dropped", item["page"]):
            raise DropItem("unwanted")
        return item

    def close_spider(self):
        if "pipeline fails to close" in quirks:
            raise ConnectionError("no commit")

class Site(scrapy.Spider):
    name = "site"

    async def start(self):
        if "seeds once" in quirks:
            if self.state.get("seeded"):
                return
            self.state["seeded"] = True
        if "no seeds" not in quirks:
            yield scrapy.Request(url, dont_filter="filtered start" not in quirks)

    def parse(self, response):
        page = number(response)
        if page == settings.get("bad_page"):
            raise ValueError("bad page")
        if among("retried", page):
            yield get_retry_request(response.request, spider=self)
            return
        if not among("itemless", page):
            yield {"page": page}
        if among("unexportable", page):
            yield {"page": page, "value": object()}
        if among("closing", page):
            raise CloseSpider("banned")
        if among("posting", page):
            yield scrapy.Request(url + "2000", method="POST")
        meta = response.meta if "copies meta" in quirks else None
        errback = self.report if "errback" in quirks else None
        callback = (lambda page: self.parse(page)) if "lambda" in quirks else self.parse
        for request in response.follow_all(css="a", callback=callback, errback=errback, meta=meta):
            if request.url == url + str(settings.get("index_page")):
                request.meta["maybeset_refetch"] = True
            yield request

    def report(self, failure):
        yield {"page": None, "failed": failure.request.url}

    def closed(self, reason):
        if "spider fails to close" in quirks:
            raise OSError("no upload")

class Sitemaps(SitemapSpider):
    name = "sitemaps"
    sitemap_urls = [url + "-2"]

    def parse(self, response):
        yield {"page": number(response)}

process = CrawlerProcess({
    "DUPEFILTER_CLASS": "maybeset.integrations.scrapy.DupeFilter",
    "ITEM_PIPELINES": {Pipeline: 1},
    "DOWNLOADER_MIDDLEWARES": {Proxy: 1},
    "FEED_EXPORTERS": {"unfinished": UnfinishedExporter},
    "CONCURRENT_REQUESTS": 4,
    "DOWNLOAD_DELAY": 0,
    "HTTPPROXY_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    "LOG_LEVEL": "WARNING",
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    **settings,
})
spider = Sitemaps if "sitemaps" in quirks else Site
process.crawl(spider).addErrback(lambda failure: failure.printTraceback(sys.stderr))
process.start()
"""
START, SITEMAP_INDEX, SITEMAP = -1, -2, -3
FORM = 2000

# Importing Scrapy takes far longer than these crawls, so they are forked from one that has.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["maybeset.integrations.scrapy"]
    + [path.rpartition(".")[0] for base in _COMPONENTS for path in base]
    + ["scrapy.core.downloader.handlers.http11"]
)


def _run_spider(log_path, *arguments):
    os.dup2(os.open(log_path, os.O_WRONLY), 2)
    sys.argv[1:] = arguments
    exec(SPIDER, {"__name__": "spider"})


def sitemap(page, pages):
    root, tag, listed = (
        ("urlset", "url", range(pages))
        if page == SITEMAP
        else ("sitemapindex", "sitemap", [SITEMAP])
    )
    entries = "".join(f"<{tag}><loc>http://site.invalid/{n}</loc></{tag}>" for n in listed)
    return f"<{root}>{entries}</{root}>".encode()


class Page(BaseHTTPRequestHandler):
    """A tree: each page is reached through its parent alone, and links back up and to itself."""

    def do_GET(self):
        site, page = self.server, int(self.path.rpartition("/")[2] or START)
        linked = (
            [0] if page < 0 else [max(page - 1, 0) // 3, page, *range(3 * page + 1, 3 * page + 4)]
        )
        linked = [n for n in linked if n < site.pages and n not in site.unlinked]
        linked = linked if page < site.pages else []
        body = "".join(f'<a href="/{n}">a</a><a href="/{n}#end">b</a>' for n in linked).encode()
        content_type = "text/html"
        if page in (SITEMAP_INDEX, SITEMAP):
            body, content_type = sitemap(page, site.pages), "application/xml"
        site.note(page)
        self.send_response(302 if page in site.redirects else site.statuses.get(page, 200))
        self.send_header("Location", f"/{site.redirects.get(page)}")
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """`fetched` counts the numbered pages over all crawls; `latest` has all of the last crawl."""

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), Page)
        self.pages, self.statuses, self.redirects, self.unlinked = pages, {}, {}, set()
        self.fetched, self.lock = Counter(), threading.Lock()

    def note(self, page):
        with self.lock:
            self.fetched.update([page] if page >= 0 else [])
            self.latest.add(page)
            self.pages_left -= 1
            if self.pages_left == 0 and self.stop:
                os.kill(self.crawler.pid, self.stop)

    def handle_error(self, *_):
        """A killed crawler breaks its connections."""

    def crawl(self, stop=None, *, fails=False, **settings):
        """Gives the crawler's warnings. The signal `stop` comes after a quarter of the pages."""
        url = f"http://127.0.0.1:{self.server_port}/"
        with tempfile.NamedTemporaryFile("r") as file:
            with self.lock:
                self.stop, self.pages_left, self.latest = stop, self.pages // 4, set()
                arguments = file.name, url, json.dumps(settings, default=str)
                self.crawler = crawler = _processes.Process(target=_run_spider, args=arguments)
                crawler.start()
            try:
                crawler.join(120)
            finally:
                crawler.kill()
            log = file.read()
        if not fails:
            assert crawler.exitcode == (-stop if stop == signal.SIGKILL else 0), log
            assert "ERROR" not in log, log
        return log


@contextmanager
def serving(pages):
    with Site(pages) as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        try:
            yield site
        finally:
            site.shutdown()
