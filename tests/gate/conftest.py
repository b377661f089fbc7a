import threading
from contextlib import ExitStack

import pytest
from support import redis_server
from support.gates import GROWING, REDIS, STORED, Setting

from maybeset.gate import redis_tracker, refiller, rows


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(refiller, "_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(refiller, "_TICK_SECONDS", 0.002)
    monkeypatch.setattr(refiller, "_DEATH_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(rows, "_CHUNK_KEYS", 250)
    monkeypatch.setattr(redis_tracker, "_REST_SECONDS", 0.02)


@pytest.fixture(autouse=True)
def no_threads_left_over():
    """A gate's last log message must not reach the next test."""
    yield
    for thread in threading.enumerate():
        if thread.name == "maybeset gate":
            thread.join(1)


@pytest.fixture(scope="session")
def port():
    with redis_server.server() as port:
        yield port


@pytest.fixture
def client(port):
    with redis_server.client(port) as client:
        client.flushall()
        yield client


@pytest.fixture
def table():
    return dict.fromkeys(range(STORED), "row")


@pytest.fixture(params=["open", "file", REDIS, GROWING])
def shared(request, tmp_path, table):
    client = request.getfixturevalue("client") if "redis" in request.param else None
    with ExitStack() as stack:
        yield Setting(request.param, tmp_path / "gate.mset", client, table, stack)
