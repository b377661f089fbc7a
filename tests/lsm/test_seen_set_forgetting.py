"""`discard` and `ttl`: what the model cannot show."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.keys import urls
from support.moving_clock import MovingClock
from support.racing import race

import maybeset as ms
from maybeset.lsm.tree import Operation

TINY = "20kB"
GOLDEN = Path(__file__).parents[1] / "golden"


def on_disk(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def version(folder):
    return json.loads((folder / "seen-set.json").read_text())["version"]


@pytest.mark.parametrize("memory", [TINY, "16MB"])
def test_the_space_of_discarded_keys_comes_back(tmp_path, memory):
    keys = np.arange(20_000)
    with ms.SeenSet(tmp_path, memory) as seen:
        seen.update(keys)
        seen.commit()
        assert seen.discard_many(keys[2000:]).all()
        seen.commit()
        assert on_disk(tmp_path) < 1.5 * 21 * 2000
        assert seen.discard_many(keys).sum() == 2000
    assert on_disk(tmp_path) < 10_000


@pytest.mark.parametrize("memory", [TINY, "16MB"])
@pytest.mark.parametrize("new_keys", [0, 100])
@pytest.mark.parametrize("commits", [True, False])
def test_steady_traffic_takes_steady_space(memory, new_keys, commits):
    """A lifetime is 40 steps, each with 100 keys, of which some are new and the others recur."""
    clock, recurring = MovingClock(), np.arange(40 * (100 - new_keys)).reshape(40, -1)
    seen = ms.SeenSet(memory=memory, ttl=40, clock=clock)
    for step in range(400):
        seen.update(np.r_[recurring[step % 40], -1 - step * new_keys - np.arange(new_keys)])
        if commits and step % 23 == 0:
            seen.commit()
        assert on_disk(seen._place.path) < 3 * 20 * 4000
        clock.now += 1
    assert 4000 <= len(seen) <= 5000


def test_marks_are_used_again_without_bringing_keys_back():
    clock = MovingClock()
    seen = ms.SeenSet(memory=TINY, ttl=8, clock=clock)
    for step in range(700):
        assert seen.add(step)
        held = np.flatnonzero(seen.contains_many(np.arange(700)))
        assert held.tolist() == list(range(max(step - 8, 0), step + 1))
        clock.now += 1


def test_a_clock_that_steps_back_forgets_nothing_early_and_revives_nothing():
    clock = MovingClock(1000)
    seen = ms.SeenSet(ttl=100, clock=clock)
    seen.add("old")
    clock.now = 1200
    assert "old" not in seen
    clock.now = 1001
    assert seen.add("new") and "old" not in seen
    clock.now = 0
    assert seen.add("early")
    clock.now = 1101
    assert "new" in seen and len(seen) == 2


def test_a_folder_keeps_its_ttl_until_it_gets_another(tmp_path):
    clock = MovingClock(0)

    def held(now, ttl=None, add=()):
        clock.now = now
        with ms.SeenSet(tmp_path, TINY, ttl=ttl, clock=clock) as seen:
            seen.update(list(add))
            return seen.ttl, "".join(key for key in "abc" if key in seen)

    assert held(0, 100, "a") == (100, "a")
    assert held(90, add="b") == (100, "ab")
    assert held(130, 1000) == (1000, "b")
    assert held(1000, add="c") == (1000, "bc")
    assert held(1001, 10) == (10, "c")
    assert held(1002, math.inf) == held(9999) == (None, "c")
    assert held(9999, 10) == held(10_009) == (10, "c")
    assert held(10_012) == (10, "")
    assert held(20_000, add="a") == (10, "a")
    assert held(20_005, add="b")[1] == held(20_005, math.inf)[1] == held(30_000, 10)[1] == "ab"


def test_racing_threads_discard_and_add_each_key_once():
    keys = np.arange(12_000)
    with ms.SeenSet(memory="100kB") as seen:
        seen.update(keys)
        for one, many in (seen.discard, seen.discard_many), (seen.add, seen.add_many):
            *answers, _ = race(
                lambda one=one: list(map(one, keys.tolist())),
                lambda many=many: many(keys),
                lambda many=many: many(keys[::-1])[::-1],
                lambda: [seen.commit() for _ in range(3)],
            )
            assert (np.sum(answers, axis=0) == 1).all()
        assert len(seen) == len(keys)


def test_digests_that_share_their_first_word_stay_apart_through_merges():
    rng, seen = np.random.default_rng(0), ms.SeenSet(memory=TINY)
    digests = rng.integers(1, 2**64, (6000, 2), np.uint64)
    digests[:, 0] = np.tile(digests[:2000, 0], 3)
    held = np.zeros(6000, bool)
    for step in range(40):
        chosen, adding = rng.choice(6000, 900, replace=False), step % 3 < 2
        absent = seen._apply_now(digests[chosen], Operation.ADD if adding else Operation.DISCARD)
        assert np.array_equal(~absent, held[chosen])
        held[chosen] = adding
    assert len(seen) == held.sum()


def test_a_bad_key_stops_a_batch_of_discards_and_says_how_far_it_came():
    seen = ms.SeenSet()
    seen.update(["a", "b"])
    with pytest.raises(TypeError, match="at position 2") as caught:
        seen.discard_many(["a", "x", None, "b"])
    assert (caught.value.consumed, caught.value.answers.tolist()) == (2, [True, False])
    assert seen.discard_many([None, "b"], skip_nulls=True).tolist() == [False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"ttl": 0},
        {"ttl": "1h"},
        {"ttl": math.nan},
        {"clock": 5},
        {"ttl": 1, "clock": lambda: math.nan},
    ],
)
def test_a_wrong_ttl_or_clock_is_refused_and_leaves_the_folder_free(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=r"(ttl|clock) must"):
        ms.SeenSet(tmp_path, **options)
    assert ms.SeenSet(tmp_path).ttl is None


def test_a_version_1_set_stays_so_until_it_changes(tmp_path):
    folder, clock = shutil.copytree(GOLDEN / "seen-set", tmp_path / "set"), MovingClock()
    with ms.SeenSet(folder) as seen:
        assert not seen.discard("absent") and not seen.discard_many(["absent"]).any()
        seen.commit()
    assert version(folder) == 1
    with ms.SeenSet(folder) as seen:
        seen.add("cat")
        seen.commit()
        assert seen.discard("cat")
        seen.rollback()
        assert seen.discard_many(urls(0, 600)[::6]).all()
    assert version(folder) == 3
    with ms.SeenSet(folder, ttl=100, clock=clock) as seen:
        clock.now += 100
        assert seen.contains_many(urls(0, 600)).tolist() == [n % 6 > 0 for n in range(600)]
        assert not seen.add("cat")
        clock.now += 25
        assert len(seen) == 1 and "cat" in seen


def test_the_golden_set_of_version_2_opens(tmp_path):
    """URLs 0 to 999 have no marks, and got a `ttl` of 100 at time 1000. At 1050, 900 to 1699 were
    added, and the first 50 discarded."""
    folder = shutil.copytree(GOLDEN / "seen-set-2", tmp_path / "set")
    for now, first in (1060, 50), (1130, 900), (1180, 1700):
        with ms.SeenSet(folder, clock=MovingClock(now)) as seen:
            assert np.flatnonzero(seen.contains_many(urls(0, 2000))).tolist() == [
                *range(first, 1700)
            ]
