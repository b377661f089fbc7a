"""`WindowFilter.open` and `RateLimiter.open`: files that grow, among processes that are killed."""

import itertools
import os
import pickle
import random
import signal
import time
from functools import partial

import numpy as np
import pytest
from contract.kind import SECRET
from support.containers import is_sealed
from support.moving_clock import MovingClock
from support.processes import FORK, forked, in_child, run_together

import maybeset as ms

WINDOW = 60


class Window:
    """`first` is True for a key's first call in a window, as it is for a limit of one."""

    @staticmethod
    def open(path, **options):
        return ms.WindowFilter.open(path, 100, 1e-12, window=WINDOW, **options)

    first, first_many = ms.WindowFilter.add, ms.WindowFilter.add_many


class Limiter:
    @staticmethod
    def open(path, **options):
        return ms.RateLimiter.open(path, 1, window=WINDOW, capacity=100, **options)

    first, first_many = ms.RateLimiter.allow, ms.RateLimiter.allow_many


@pytest.fixture(params=[Window, Limiter])
def kind(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shared.mset"


def shared_array(count, code):
    return np.frombuffer(FORK.RawArray(code, count), code)


def test_each_key_is_first_in_one_process_while_the_file_grows(kind, path):
    keys = np.arange(30_000)
    wins = shared_array(3 * len(keys), "b").reshape(3, -1)

    def call(row):
        with kind.open(path) as shared:
            wins[row, :3000] = [kind.first(shared, key) for key in range(3000)]
            wins[row, 3000:] = kind.first_many(shared, keys[3000:] if row else range(3000, 30_000))

    run_together(*(partial(call, row) for row in range(3)))
    assert (wins.sum(axis=0) == 1).all()
    assert is_sealed(path) and os.listdir(path.parent) == [path.name]
    assert not kind.first_many(ms.load(path), keys).any()


def test_idle_handles_forks_and_pickles_follow_the_file_as_it_grows(kind, path):
    with kind.open(path, secret=SECRET) as idle, kind.open(path, secret=SECRET) as copied:
        with pickle.loads(pickle.dumps(idle)) as busy:
            kind.first_many(busy, np.arange(5000))
        in_child(lambda: kind.first(idle, "from the child"))
        assert not kind.first_many(copied.copy(), [4999, "from the child"]).any()
        assert not kind.first(idle, 4999)
        copied.clear()
        assert kind.first(idle, 4999)
    assert is_sealed(path)


def test_look_ups_see_what_another_handle_added_after_growing(path):
    with Window.open(path) as one, Window.open(path) as two, Window.open(path) as three:
        one.update(range(5000))
        assert 4999 in two and three.contains_many(np.arange(5000)).all()
    with Limiter.open(f"{path}2") as one, Limiter.open(f"{path}2") as two:
        one.allow_many(range(5000))
        assert 59 < two.retry_after(4999) < 60.01


def test_a_look_up_never_misses_a_key_that_another_process_is_moving(path):
    with ms.WindowFilter.open(path, 2000, window=WINDOW) as shared:
        shared.update(kept := np.arange(3000))
        with forked(lambda: shared.update(itertools.count(3000))):
            assert all(shared.contains_many(kept).all() for _ in range(300))


def test_other_parameters_and_missing_ones_are_refused(path):
    with pytest.raises(FileNotFoundError, match="give window"):
        ms.RateLimiter.open(path, 5)
    with pytest.raises(TypeError, match="clock"):
        Limiter.open(path, clock=5.0)
    assert not path.exists()
    Limiter.open(path).close()
    stored = path.read_bytes()
    with pytest.raises(ms.IncompatibleError, match="limit 1, not 5"):
        ms.RateLimiter.open(path, 5)
    with pytest.raises(ms.IncompatibleError, match="not a window"):
        Window.open(path)
    with ms.RateLimiter.open(path) as limiter:
        assert (limiter.limit, limiter.window) == (1, WINDOW)
    assert path.read_bytes() == stored


def test_a_file_that_is_not_a_successor_is_not_followed(kind, path):
    with kind.open(path) as shared:
        shared.save(other := path.with_name("other"))
        other.rename(path)
        for keys in [7], np.arange(5000):
            with pytest.raises(ms.MaybesetError, match="was replaced"):
                kind.first_many(shared, keys)


@pytest.mark.parametrize("renamed", [False, True])
def test_a_process_that_is_killed_while_it_grows_the_file_loses_nothing(kind, path, renamed):
    def grow():
        def die(draft, target, replace=os.replace):
            if renamed:
                replace(draft, target)
            os.kill(os.getpid(), signal.SIGKILL)

        os.replace = die
        kind.first_many(shared, range(50, 5000))

    with kind.open(path) as shared:
        kind.first_many(shared, range(50))
        with forked(grow) as child:
            child.join(30)
            assert child.exitcode == -signal.SIGKILL
        assert not kind.first_many(shared, range(100)).any()
        assert kind.first_many(shared, range(5000, 9000)).all()
    assert is_sealed(path)


def kill_at_work(work, progress, rounds, after_each):
    pauses = random.Random(0)
    for _ in range(rounds):
        before = progress[0]
        with forked(work) as child:
            # Past its first steps, which are mostly page faults.
            while progress[0] < before + 4 and child.is_alive():
                time.sleep(0.0002)
            time.sleep(pauses.random() / 1000)
            assert child.is_alive()
        after_each()


def test_kills_in_the_middle_of_adds_lose_no_key_and_keep_none_for_ever(path):
    batches, size = shared_array(1, "q"), 2000
    # Five batches are a window, so the filter sweeps at each, and is crowded enough to move keys.
    shared = ms.WindowFilter.open(
        path, 7 * size // 2 + 10, 1e-9, window=5, clock=lambda: batches[0]
    )

    def keys(first_batch, end_batch):
        return np.arange(max(first_batch, 0) * size, max(end_batch, 0) * size)

    def add():
        while True:
            shared.update(keys(batches[0], batches[0] + 1))
            batches[0] += 1

    def check():
        shared.add(-1)
        done = batches[0]
        assert shared.contains_many(keys(done - 5, done)).all()
        assert not shared.contains_many(keys(done - 20, done - 7)).any()
        held = shared.contains_many(keys(done - 7, done + 1)).sum() + 1
        assert shared.estimated_count == held

    with shared:
        kill_at_work(add, batches, 40, check)


def test_a_window_filter_whose_counts_a_crash_left_behind_still_forgets(path):
    def crash():
        shared = Window.open(path, clock=clock)
        shared.update(range(50))
        shared._layout.sections[1].fill(0)  # As if this page had not reached the disk.
        os._exit(0)

    clock = MovingClock()
    in_child(crash)
    with Window.open(path, clock=clock) as shared:
        assert shared.add("cat") and shared.estimated_count == 51
        clock.now += 2 * WINDOW
        assert shared.add("dog") and not shared.contains_many(range(50)).any()


@pytest.mark.parametrize("limit", [16, 40])
def test_kills_in_the_middle_of_calls_let_no_key_past_its_limit(path, limit):
    steps, keys = shared_array(1, "q"), np.arange(2000)
    allowed = shared_array(4000 * len(keys), "b").reshape(4000, -1)
    # Each step is a new part of the window, so that every allowed call shifts its key's history.
    shared = ms.RateLimiter.open(path, limit, window=10, clock=lambda: steps[0])

    def call():
        while steps[0] < len(allowed) - 1:
            allowed[steps[0]] += shared.allow_many(keys, cost=4)
            steps[0] += 1
        signal.pause()

    with shared:
        kill_at_work(call, steps, 20, lambda: None)
        totals = allowed[: steps[0] + 1].cumsum(axis=0)
        assert (totals[11:] - totals[:-11]).max() == limit // 4
        steps[0] += 11
        assert shared.allow_many(keys, cost=limit).all()


def test_a_clock_of_the_users_serves_every_handle(kind, path):
    clock = MovingClock()
    with kind.open(path, clock=clock) as one, kind.open(path, clock=clock) as two:
        assert kind.first(one, "cat") and not kind.first(two, "cat")
        clock.now += 1.25 * WINDOW
        assert kind.first(two, "cat")
