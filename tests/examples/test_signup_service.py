"""The FastAPI example under uvicorn's three workers, under load, while they are killed."""

import http.client
import itertools
import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from support.racing import race

EXAMPLES = Path(__file__).parents[2] / "examples"
HOST = "127.0.0.1"
LIMIT, WINDOW = 100, 60
# The filter grows at 65,536 keys, so sign-ups under load take it past that.
OLD_USERS = 65_490


@contextmanager
def service(folder):
    """Yields the port. The server and its workers are a process group of their own."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "signup_service:app", "--app-dir", EXAMPLES]
    command += ["--host", HOST, "--port", str(port), "--workers", "3", "--log-level", "warning"]
    server = subprocess.Popen(command, cwd=folder, start_new_session=True)
    try:
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def request(port, method, path, key=""):
    """The status, body and headers; a status of None if the worker died or none is up yet."""
    with closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
        try:
            connection.request(method, path, headers={"X-Api-Key": key})
            response = connection.getresponse()
            body = response.read()
            assert response.status < 500, body
            return response.status, json.loads(body), response.headers
        except (ConnectionError, http.client.HTTPException, json.JSONDecodeError):
            time.sleep(0.02)
            return None, None, None


def test_no_taken_name_is_free_and_no_key_passes_its_limit(tmp_path):
    with closing(sqlite3.connect(tmp_path / "users.db")) as db, db:
        db.execute("CREATE TABLE users (name TEXT PRIMARY KEY)")
        db.executemany("INSERT INTO users VALUES (?)", ([f"old-{n}"] for n in range(OLD_USERS)))
    taken, numbers, done = ["old-0"], itertools.count(), threading.Event()
    checked, greedy, passed = Counter(), Counter(), []

    def sign_up():
        while not done.is_set():
            name = f"new-{next(numbers)}"
            if request(port, "POST", f"/names/{name}", name)[0] == 201:
                taken.append(name)

    def check():
        choose = random.Random(0)
        while not done.is_set():
            number = next(numbers)
            old = f"old-{choose.randrange(OLD_USERS)}"
            for name, kind in (taken[-1], "taken"), (old, "taken"), (f"no-{number}", "absent"):
                status, body, _ = request(port, "GET", f"/names/{name}", str(number))
                if status:
                    checked[kind, body["free"]] += 1

    def call_too_often():
        while not done.is_set():
            start = time.monotonic()
            status, _, headers = request(port, "GET", "/names/cat", "greedy")
            greedy[status] += 1
            if status == 200:
                passed.append((start, time.monotonic()))
            elif status == 429:
                assert 0 <= int(headers["Retry-After"]) <= 1.07 * WINDOW + 1

    def kill_workers():
        """Four in turn, each once it has skipped look-ups, so that a new one must have joined."""
        killed, deadline = set(), time.monotonic() + 120
        while len(killed) < 4 or greedy[429] < 50 or len(taken) < 100:
            assert time.monotonic() < deadline and not done.is_set()
            status, stats, _ = request(port, "GET", "/stats")
            if status and stats["skipped"] >= 15 and len(killed) < 4:
                killed.add(stats["worker"])
                with suppress(ProcessLookupError):
                    os.kill(stats["worker"], signal.SIGKILL)
            time.sleep(0.05)

    def stopping_the_rest(job):
        try:
            job()
        finally:
            done.set()

    with service(tmp_path) as port:
        jobs = kill_workers, sign_up, check, check, call_too_often
        race(*(lambda job=job: stopping_the_rest(job) for job in jobs))

    assert checked.keys() == {("taken", False), ("absent", True)}
    assert all(
        end - start > WINDOW for (start, _), (_, end) in zip(passed, passed[LIMIT:], strict=False)
    )
    assert len(passed) >= LIMIT - greedy[None]
