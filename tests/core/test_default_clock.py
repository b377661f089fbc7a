"""The default clock of WindowFilter and RateLimiter, when the system's is set back or forward."""

import pickle
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import maybeset as ms

WINDOW = 0.2
HOUR = 3600


@pytest.fixture
def step(monkeypatch):
    """Sets the system's clock, as Python sees it."""

    def by(seconds):
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + seconds)

    return by


@pytest.fixture(params=["WindowFilter", "RateLimiter"])
def make(request):
    kind = getattr(ms, request.param)
    return lambda *path, window: (kind.open if path else kind)(*path, 1, window=window)


def is_first(structure, key="cat"):
    return structure.allow(key) if isinstance(structure, ms.RateLimiter) else structure.add(key)


def reloaded(structure):
    return ms.from_bytes(structure.to_bytes())


def test_time_goes_on_after_a_step_back(make, step):
    running = make(window=WINDOW)
    assert is_first(running)
    saved_before = running.to_bytes()
    step(-HOUR)
    loaded, saved_after = ms.from_bytes(saved_before), running.to_bytes()
    time.sleep(1.3 * WINDOW)
    assert is_first(running) and is_first(loaded)
    assert is_first(ms.from_bytes(saved_after)), "the time between save and load counts"


@pytest.mark.parametrize("seconds", [-HOUR, HOUR])
def test_a_step_makes_nothing_expire(make, step, seconds):
    running = make(window=60)
    assert is_first(running)
    step(seconds)
    copies = running.copy(), reloaded(reloaded(running)), pickle.loads(pickle.dumps(running))
    assert all(copy == running for copy in copies)
    assert not any(map(is_first, [running, *copies]))


def test_the_time_between_save_and_load_counts(make, step):
    running = make(window=60)
    assert is_first(running)
    saved = running.to_bytes()
    step(50)
    assert not is_first(ms.from_bytes(saved))
    step(25)
    assert is_first(ms.from_bytes(saved))


def test_a_worker_that_starts_after_a_step_forward_keeps_the_others_time(make, step, tmp_path):
    with make(tmp_path / "f", window=60) as old:
        assert is_first(old)
        step(HOUR)
        with make(tmp_path / "f", window=60) as new:
            assert not is_first(new)


def test_a_file_that_is_opened_after_a_step_back_does_not_stall(make, step, tmp_path):
    with make(tmp_path / "f", window=WINDOW) as old:
        assert is_first(old)
    step(-HOUR)
    with make(tmp_path / "f", window=WINDOW) as new:
        time.sleep(1.3 * WINDOW)
        assert is_first(new)


# Prints whether "cat" is new and adds "dog", in a time namespace, and keeps the file open.
IN_NAMESPACE = """
import ctypes, os, sys, time
import maybeset as ms

kind, path, how, seconds = sys.argv[1:]
structure = getattr(ms, kind).open(path, 1, window=60)
is_first = getattr(structure, "allow", None) or structure.add
if how == "fork":
    is_first("before the fork")
    assert ctypes.CDLL(None).unshare(0x80) == 0  # CLONE_NEWTIME
    with open("/proc/self/timens_offsets", "w") as offsets:
        offsets.write(f"boottime {seconds} 0")
    if os.fork():
        sys.exit(os.wait()[1])
    time.sleep(0.02)  # A window filter reads the clock once in each tick of the kernel.
print(is_first("cat"), is_first("dog"), flush=True)
sys.stdin.read()
"""


@pytest.mark.system
@pytest.mark.parametrize(("how", "opens_first"), [("exec", False), ("exec", True), ("fork", False)])
def test_a_process_in_another_time_namespace_keeps_the_same_time(make, tmp_path, how, opens_first):
    path, kind = tmp_path / "f", type(make(window=60)).__name__
    # The process that opens the file second is the one whose clock is ahead.
    seconds = str(-int(time.monotonic() / 2) if opens_first else HOUR)
    namespace = ["-T", "--fork", f"--boottime={seconds}"] if how == "exec" else []
    command = ["unshare", "-r", *namespace, sys.executable, "-c", IN_NAMESPACE]
    with ExitStack() as stack:
        if not opens_first:
            assert is_first(stack.enter_context(make(path, window=60)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        other = stack.enter_context(subprocess.Popen([*command, kind, path, how, seconds], **pipes))
        assert other.stdout.readline() == f"{opens_first} True\n"
        with make(path, window=60) as here:
            assert not is_first(here, "cat") and not is_first(here, "dog")
    assert other.returncode == 0
