"""A server confirms matches, and is told only four bytes of each hash."""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import pytest

import maybeset as ms
from maybeset import Blocklist

SERVER = Path(__file__).parents[2] / "examples/blocklist_server.py"


def hash_of(entry):
    return sha256(entry.encode()).hexdigest()


def prefix_of(entry):
    return hash_of(entry)[:8]


@contextmanager
def example_server(*lists):
    """Yields its origin on loopback, and a list that gets the requested paths once it has ended."""
    command, requests = [sys.executable, SERVER, *lists, "--port", "0"], []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0], requests
        finally:
            server.terminate()
        requests += re.findall(r'"GET (\S+)', server.stderr.read())


def get(origin, path):
    with closing(http.client.HTTPConnection(origin.removeprefix("http://"))) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def test_with_the_example_server_a_small_file_answers_as_the_full_list(tmp_path):
    listed = [f"e{n}.example/login?id={n}" for n in range(20)] + ["é@mail.example"]
    clean = [f"bank.example/reset?token={n}" for n in range(100)]
    (feed := tmp_path / "feed.txt").write_text("\n".join(listed), "utf-8")
    with example_server(feed) as (origin, requests):
        confirm = Blocklist.confirm_by_prefix(lambda p: json.loads(get(origin, f"/hashes/{p}")[1]))
        small = Blocklist.build(feed, 0.9, confirm=confirm)
        assert small.contains_many(listed).all() and not small.contains_many(clean).any()
        refused = ["/hashes/abc", f"/hashes/{hash_of(listed[0])}", "/pyproject.toml"]
        assert [get(origin, path)[0] for path in refused] == [400, 400, 404]
    assert len(listed) + 5 < len(requests) < len(listed) + 60
    assert set(requests[:-3]) <= {f"/hashes/{prefix_of(entry)}" for entry in listed + clean}


def test_entries_that_share_a_prefix_are_told_apart(tmp_path):
    first_with_prefix = {}
    for name in (f"e{n}.example" for n in range(1 << 20)):
        if (twin := first_with_prefix.setdefault(prefix_of(name), name)) != name:
            break
    (tmp_path / "one").write_text(f"{name}\n{name}\na.example")
    (tmp_path / "two").write_text(twin)
    both = Blocklist.read_hashes([tmp_path / "one", tmp_path / "two"])
    assert both.starting_with(prefix_of(name)) == sorted([hash_of(name), hash_of(twin)])
    assert both.starting_with("00000000") == both.starting_with("ffffffff") == []
    confirm = Blocklist.confirm_by_prefix(Blocklist.read_hashes(tmp_path / "one").starting_with)
    assert confirm(name) and not confirm(twin)


BAD_REPLIES = ["", "Bad gateway", {}, {"error": 1}, [7], [hash_of("evil.example").upper()]]


@pytest.mark.parametrize("reply", [None, *BAD_REPLIES])
def test_a_bad_reply_clears_nothing(reply):
    confirm = Blocklist.confirm_by_prefix(lambda prefix: reply)
    with pytest.raises(ValueError, match="not a list of SHA-256 hashes"):
        Blocklist.build(entries=["evil.example"], confirm=confirm).match("evil.example")


def test_a_server_does_not_start_with_an_empty_list(tmp_path):
    (tmp_path / "feed.txt").write_text("# nothing")
    with pytest.raises(ms.InputError, match="no usable entry"):
        Blocklist.read_hashes(tmp_path / "feed.txt")
