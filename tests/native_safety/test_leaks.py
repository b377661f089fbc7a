"""No native function or method leaks a reference or memory, when it succeeds or when it fails."""

import copy
import gc
import sys
import time
import tracemalloc
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import BuiltinFunctionType

import numpy as np
import pytest
from support.processes import in_child

import maybeset as ms
from native_safety import tour

ROUNDS = 8
# Below what leaking the smallest object in each round would take.
MOST_BYTES = 16 * ROUNDS
WRONG = [object(), np.zeros(0, np.uint8), -1]
# One is no use without the other, so a test of their own has them.
PAIRED = {"_hold", "_let_go"}
# The caches keep attributes' names. From 3.14 the older call warns, and warnings take memory.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def entry_points():
    """Each one's module or type, and its name."""
    for source in (Path(__file__).parents[2] / "native/modules").iterdir():
        module = import_module(f"maybeset._native.{source.stem}")
        for name, value in list(vars(module).items()):
            if isinstance(value, BuiltinFunctionType):
                yield module, name
            elif isinstance(value, type) and not name.startswith("_"):
                names = {name for name in vars(value) if not name.startswith("__")} - PAIRED
                yield from ((value, name) for name in names | {"__contains__"} & set(vars(value)))


def fresh(argument):
    """A copy, so that a call changes nothing, and what it keeps shows as memory."""
    try:
        return copy.deepcopy(argument)
    except TypeError:
        return argument


def leaks(call, watched):
    """What a call allocates once, or another thread does meanwhile, is gone at the next try."""

    def measure(rounds):
        for _ in range(rounds):
            call()
        gc.collect()
        clear_caches()
        return tracemalloc.get_traced_memory()[0]

    def counts():
        return np.array(list(map(sys.getrefcount, watched))).tobytes()

    gc.freeze()
    tracemalloc.start()
    try:
        for _ in range(4):
            measure(1)
            before, size_bytes = counts(), measure(0)
            if measure(ROUNDS) - size_bytes < MOST_BYTES and counts() == before:
                return False
            time.sleep(0.5)  # The run's other threads finish what they can without this one.
        return True
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def faults_of(function, own, arguments):
    """Repeats a call as it is, with too many arguments, and with each one wrong."""
    variants = [arguments, (*arguments, None, None)]
    for at in range(len(arguments)):
        variants += [(*arguments[:at], wrong, *arguments[at + 1 :]) for wrong in WRONG]

    def call_each():
        for variant in variants:
            with suppress(Exception):
                function(*own, *map(fresh, variant))

    shared = [value for value in (*arguments, *WRONG) if not isinstance(value, int | str | None)]
    return leaks(call_each, [*own, *shared])


# NumPy 2.0 warns about an empty array as a flag, and pytest would keep each warning.
@pytest.mark.filterwarnings("ignore:The truth value of an empty array")
def test_no_entry_point_leaks(tmp_path):
    waiting, leaking, busy = set(), [], []

    def watch(owner, name):
        label, native = f"{owner.__name__}.{name}", getattr(owner, name)
        own = int(isinstance(owner, type))

        def watched(*arguments):
            if label in waiting and not busy:
                waiting.remove(label), busy.append(label)
                if faults_of(native, arguments[:own], arguments[own:]):
                    leaking.append(label)
                busy.clear()
            return native(*arguments)

        waiting.add(label)
        return native, watched

    def run():
        for name in ms.__all__:
            getattr(ms, name)
        for owner, name in entry_points():
            _replace(owner, name, *watch(owner, name))
        for part in tour.structures, tour.corpora, tour.tables, tour.stored_blocks, tour.the_rest:
            part(tmp_path)
        assert not leaking, " ".join(leaking)
        assert not waiting, f"the tour must reach {waiting}"

    in_child(run, seconds=300)


def _replace(owner, name, native, watched):
    """Subclasses declare their methods again, and modules import functions by name."""
    if isinstance(owner, type):
        if type(vars(owner).get(name)) is type(native):
            setattr(owner, name, watched)
        for subclass in owner.__subclasses__():
            _replace(subclass, name, native, watched)
        return
    for module in [module for key, module in sys.modules.items() if key.startswith("maybeset")]:
        vars(module).update({key: watched for key, old in vars(module).items() if old is native})


def test_a_hold_does_not_leak(tmp_path):
    (seen := ms.BloomFilter(10)).save(tmp_path / "seen.mset")
    mapped = ms.load(tmp_path / "seen.mset", mmap=True)

    def hold():
        seen.clear()
        with pytest.raises(ValueError, match="read-only"):
            mapped.clear()

    assert not leaks(hold, [seen, mapped, seen._layout])


def test_a_leak_would_be_noticed():
    kept = [None] * 1000
    assert leaks(lambda: kept.insert(0, kept.pop() or object()), [])
    assert leaks(lambda: kept.insert(0, kept.pop() or WRONG), [WRONG])
