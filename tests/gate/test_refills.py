"""When and where a gate reads its store's keys."""

import asyncio
import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
from support.gates import keeps_asking, misses_nothing, skips, wait_until
from support.processes import forked

import maybeset as ms
from maybeset.gate import refiller
from maybeset.gate.fill_record import FillRecord
from maybeset.storage import shared as shared_files


class Keys:
    """A `keys` function that counts its calls, and can be held up."""

    def __init__(self, table):
        self.table, self.threads, self.may_go_on = table, [], threading.Event()
        self.may_go_on.set()

    def __call__(self):
        self.threads.append(threading.current_thread())
        assert self.may_go_on.wait(30)
        return list(self.table)


def change_record(gate, **fields):
    gate._tracker.write_record(gate._tracker.read_record()._replace(**fields))


@pytest.mark.parametrize(
    ("age", "duration", "refills"), [(50, 0.1, 0), (70, 0.1, 1), (900, 10, 0), (1100, 10, 1)]
)
def test_opening_refills_unless_the_last_fill_was_recent(shared, table, age, duration, refills):
    running, keys = shared.gate(), Keys(table)
    change_record(running, finished_at=time.time() - age, duration_seconds=duration)
    table["migrated"] = "row"
    assert skips(shared.gate(keys)) and skips(shared.gate(keys)) and len(keys.threads) == refills
    assert bool(running.get("migrated")) == bool(refills)


def test_opening_with_another_key_function_refills(shared, table):
    table["Cat"] = "row"
    shared.gate(key=lambda key: str(key))
    gate = shared.gate(key=lambda key: str(key).lower())
    assert gate.get("Cat") and skips(gate)


def test_during_the_refill_on_opening_old_gates_skip_and_new_ones_ask(shared, table):
    running, keys = shared.gate(), Keys(table)
    change_record(running, finished_at=time.time() - 1000, duration_seconds=0.1)
    table["migrated"] = "row"
    keys.may_go_on.clear()
    first = shared.gate(keys, refill="background")
    wait_until(lambda: keys.threads)
    second = shared.gate(keys)
    assert skips(running) and keeps_asking(first) and second.get("migrated")
    keys.may_go_on.set()
    wait_until(lambda: skips(first) and skips(second))
    assert running.get("migrated") and len(keys.threads) == 1


def test_a_failed_refill_on_opening_is_logged_if_a_fill_has_worked_before(shared, table, caplog):
    change_record(shared.gate(), finished_at=1.0)
    gate = shared.gate(lambda: 1 / 0)
    assert "ZeroDivisionError" in caplog.text and not skips(gate) and misses_nothing(gate, table)


def test_background_refills_never_run_on_the_callers_thread(shared, table):
    gate = shared.gate(keys := Keys(table), refill="background")
    wait_until(lambda: skips(gate))
    shared.lose_keys()
    assert misses_nothing(gate, table)
    wait_until(lambda: skips(gate))
    assert len(keys.threads) == 2 and threading.current_thread() not in keys.threads


def test_a_background_fill_of_asynchronous_keys_waits_for_the_event_loop(table, caplog):
    async def keys():
        return table

    async def serve():
        async with asyncio.timeout(30):
            while not gate.stats.skipped:
                assert await gate.aget_many([7, "absent"]) == ["row", None]
                await asyncio.sleep(0.005)

    gate = ms.Gate(table.get, keys=keys, refill="background")
    asyncio.run(serve())
    assert not caplog.text


def test_closing_ends_a_background_fill_and_is_no_death(shared, table, caplog):
    (keys := Keys(table)).may_go_on.clear()
    gate = shared.gate(keys, refill="background")
    wait_until(lambda: keys.threads)
    gate.close()
    keys.may_go_on.set()
    keys.threads[0].join(30)
    assert skips(shared.gate()) and not caplog.text


def test_an_orderly_exit_during_a_background_fill_is_no_death(tmp_path, table, caplog):
    program = """if True:
        import itertools, threading, maybeset as ms
        began = threading.Event()
        keys = lambda: began.set() or itertools.count()
        gate = ms.Gate.open("g", {}.get, keys, refill="background")
        began.wait()
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    with ms.Gate.open(tmp_path / "g", table.get, table.keys) as gate:
        assert skips(gate) and not caplog.text


def test_a_manual_gate_reads_keys_only_when_told(shared, table):
    gate = shared.gate(keys := Keys(table), refill="manual")
    for done in range(2):
        assert misses_nothing(gate, table) and keeps_asking(gate) and len(keys.threads) == done
        gate.refill()
        assert skips(gate) and misses_nothing(gate, table)
        shared.lose_keys()


def test_refill_every_is_shared_by_the_gates(shared, table, monkeypatch):
    keys = Keys(table)
    gates = [shared.gate(keys, refill_every=1000) for _ in range(3)]
    table["past"] = "row"
    assert not any(gate.get("past") for gate in gates) and len(keys.threads) == 1
    wall, steady = time.time, time.monotonic
    monkeypatch.setattr(time, "time", lambda: wall() + 1001)
    for module in refiller, ms.gate.lookups:
        monkeypatch.setattr(module, "monotonic", lambda: steady() + 1001)
    assert all(gate.get("past") and skips(gate) for gate in gates) and len(keys.threads) == 2


def test_a_gate_whose_periodic_refill_is_overdue_asks_the_store(table):
    gate = ms.Gate(table.get, keys=(keys := Keys(table)), refill="background", refill_every=0.1)
    wait_until(lambda: skips(gate))
    keys.may_go_on.clear()
    table["past"] = "row"
    time.sleep(0.25)
    assert gate.get("past") and not skips(gate)
    keys.may_go_on.set()
    wait_until(lambda: skips(gate))


def test_after_a_fill_that_died_all_gates_wait_longer_each_time(shared, table, monkeypatch, caplog):
    monkeypatch.setattr(refiller, "_DEATH_PAUSE_SECONDS", 100)
    keys = Keys(table)
    for pause in 100, 600:
        with forked(lambda: shared.gate(lambda: os.kill(os.getpid(), signal.SIGKILL))) as child:
            child.join(30)
        shared.end_lease()
        with shared.gate(keys) as first, shared.gate(keys) as second:
            assert keeps_asking(first) and not skips(second) and misses_nothing(second, table)
            assert not keys.threads and caplog.text.count(f"again for {pause} seconds") == 1
            change_record(first, paused_at=time.time() - pause)
    gate = shared.gate(keys)
    assert skips(gate) and gate._tracker.read_record().pause_seconds == 0


@pytest.mark.parametrize(
    "damage", [b"", b"[]", b"\xff", b"[" * 9999, FillRecord(finished_at=float("nan")).to_bytes()]
)
def test_a_damaged_record_of_fills_costs_one_refill(tmp_path, table, damage):
    keys = Keys(table)
    with ms.Gate.open(tmp_path / "gate", table.get, keys):
        (tmp_path / ".gate.fills").write_bytes(damage)
        for _ in range(2):
            with ms.Gate.open(tmp_path / "gate", table.get, keys) as gate:
                assert skips(gate) and len(keys.threads) == 2


@pytest.mark.parametrize("step", ["create", "_announce_writer"])
def test_opening_survives_the_deletion_of_its_file(tmp_path, table, monkeypatch, step):
    path, real, deletions = tmp_path / "shared", getattr(shared_files, step), []

    def then_delete(*arguments):
        real(*arguments)
        if deletions and deletions.pop():
            path.unlink()

    monkeypatch.setattr(shared_files, step, then_delete)
    deletions += [True] * 3
    with ms.Gate.open(path, table.get, keys=table.keys) as gate:
        assert not deletions and skips(gate) and misses_nothing(gate, table)
    path.unlink()
    deletions += [True] * 3
    with ms.RateLimiter.open(path, 1, window=60) as limiter:
        assert not deletions and limiter.allow("cat") and not limiter.allow("cat")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"refill": "later"}, ValueError, "inline, background, manual"),
        ({"refill": "manual", "refill_every": 5}, ValueError, "does not go with"),
        ({"refill_every": 0}, ValueError, "above 0"),
        ({"audit": -1}, ValueError, "at least 1"),
        ({"audit": True}, TypeError, "an integer"),
        ({"key": "name"}, TypeError, "key must be a function"),
    ],
)
def test_bad_options_are_refused_before_a_file_is_made(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        ms.Gate.open(tmp_path / "gate", {}.get, keys=list, **options)
    assert not os.listdir(tmp_path)


APP = """
import os, time
import maybeset as ms
from maybeset.gate import refiller

refiller._PAUSE_SECONDS, refiller._DEATH_PAUSE_SECONDS = 0.02, 600

def keys():
    with open("fills", "a") as fills:
        fills.write("x")
    while os.path.exists("slow"):
        time.sleep(0.01)
    return ["cat"]

gate = ms.Gate.open("gate.mset", {"cat": 1}.get, keys=keys, refill=os.environ["REFILL"])

def app(environ, respond):
    respond("200 OK", [])
    before = gate.stats.skipped
    return [f"{gate.get('cat')} {gate.get('dog')} {gate.stats.skipped > before}".encode()]
"""


@contextmanager
def gunicorn(folder, refill):
    """Yields a function that sends a request to one worker, whose timeout is a second."""
    (folder / "service.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "gunicorn", "service:app", "-b", f"fd://{fd}", "-t", "1"]
        environment = {**os.environ, "REFILL": refill, "HOME": str(folder)}
        environment.pop("XDG_RUNTIME_DIR", None)
        server = subprocess.Popen(
            command, cwd=folder, env=environment, pass_fds=[fd], start_new_session=True
        )

    def request():
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/")
            with suppress(ConnectionError):
                return connection.getresponse().read().decode()

    try:
        yield request
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def start_slow_refill(folder, request):
    wait_until(lambda: request() == "1 None True")
    (folder / "slow").touch()
    (folder / "gate.mset").unlink()
    wait_until(lambda: (request(), (folder / "fills").read_text() == "xx")[1])


def test_a_refill_that_outlasts_gunicorns_timeout_costs_one_worker(tmp_path):
    with gunicorn(tmp_path, "inline") as request:
        start_slow_refill(tmp_path, request)
        for _ in range(5):
            assert request() == "1 None False"
            time.sleep(0.05)
    assert (tmp_path / "fills").read_text() == "xx"


def test_in_the_background_it_costs_none_and_ends(tmp_path):
    with gunicorn(tmp_path, "background") as request:
        start_slow_refill(tmp_path, request)
        time.sleep(2.2)  # The master looks for timeouts once a second.
        assert request() == "1 None False"
        (tmp_path / "slow").unlink()
        wait_until(lambda: request() == "1 None True")
    assert (tmp_path / "fills").read_text() == "xx"
