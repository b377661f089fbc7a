import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from support import redis_server
from support.racing import race

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments, **options):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def imported(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_the_cache_admits_on_the_second_request_to_any_worker(tmp_path):
    fetched, make = [], imported("cdn_cache.py")["Cache"]
    cache, other = (
        make(lambda url: fetched.append(url) or b"body", 2, tmp_path / "requested.mset")
        for _ in range(2)
    )
    assert {cache.get(url) for url in "aabcdea"} == {b"body"}
    assert fetched == list("aabcde") and list(cache.objects) == ["a"]
    assert other.get("b") == other.get("f") and list(other.objects) == ["b"]


def test_the_picky_cache_hits_more_and_writes_far_less():
    hits, writes, picky_hits, picky_writes = map(int, re.findall(r"\d+", output_of("cdn_cache.py")))
    assert picky_hits > hits and picky_writes < writes / 4


@pytest.mark.system
def test_the_feed_never_repeats_a_reel_across_workers():
    with redis_server.server() as port:
        feeds = [imported("reel_feed.py")["Feed"](redis_server.client(port)) for _ in range(4)]

        def browse(feed):
            return [reel for _ in range(20) for reel in feed.page("user", range(2000), 10)]

        shown = [reel for reels in race(*[partial(browse, f) for f in feeds]) for reel in reels]
        assert len(shown) == len(set(shown)) == 800 and max(shown) < 808
        assert feeds[0].page("another user", range(3)) == [0, 1, 2]


@pytest.mark.system
def test_the_feed_goes_on_where_its_last_run_ended():
    with redis_server.server() as port:
        url = f"redis://{redis_server.HOST}:{port}"
        first, second = (output_of("reel_feed.py", url).splitlines() for _ in range(2))
    assert first[1:] == ["user-2 [0, 1, 2, 3, 4]", "user-1 [5, 6, 7, 8, 9]"]
    assert second[0] == "user-1 [10, 11, 12, 13, 14]"


def test_the_guard_stops_repeats_and_bursts_for_a_while():
    verdicts = [line.split(": ")[1] for line in output_of("agent_guard.py").splitlines()]
    assert verdicts == ["allowed", "repeated", *["allowed"] * 9, "too fast"]

    now = 0
    review = imported("agent_guard.py")["Guard"](clock=lambda: now).review
    assert [review("a", "get", {"n": n, "m": 0}) for n in range(11)][-1] == "too fast"
    assert review("b", "get", {"n": 0, "m": 0}) == "allowed"
    now = 3599
    assert review("a", "get", {"n": 10, "m": 0}) == "allowed"
    assert review("a", "get", {"m": 0, "n": 0}) == "repeated"
    now = 4501
    assert review("a", "get", {"n": 0, "m": 0}) == "allowed"
