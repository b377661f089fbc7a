"""Many kinds of call at once. Without the GIL, they truly overlap."""

import gc
import pickle
import subprocess
import sys
import sysconfig
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from support.processes import in_child
from support.racing import race

import maybeset as ms
from contract.each import every_kind, every_mutable

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
ROUNDS = 10 if FREE_THREADED else 1
OLD = [*range(100), *(f"é{n}" for n in range(100)), ("a", 1), uuid.UUID(int=7)]


def test_no_import_turns_the_gil_on(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    code = """
import importlib, pkgutil, sys, maybeset, maybeset._native as native, maybeset.cli.main
import pyarrow.compute, pyarrow.fs, pyarrow.parquet
for module in pkgutil.iter_modules(native.__path__):
    importlib.import_module(f"maybeset._native.{module.name}")
for name in maybeset.__all__:
    getattr(maybeset, name)
print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""
    output = subprocess.check_output(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", code], text=True
    )
    assert output.strip() == str(not FREE_THREADED)


@every_kind
@pytest.mark.parametrize("turn", range(ROUNDS))
def test_every_call_at_once_loses_no_key(kind, turn):
    structure = kind.holding(OLD, 9000)
    shares = np.arange(1000, 9000).reshape(4, -1)

    def singly(keys):
        for key in keys.tolist():
            kind.add(structure, key)

    def look(view):
        for _ in range(3):
            assert all(kind.answers(view(structure), OLD))

    def meddle():
        assert type(structure).__name__ in repr(structure) and structure == structure
        gc.collect(0)

    writers = [
        partial(singly, shares[0]),
        partial(singly, shares[1]),
        partial(kind.update, structure, shares[2]),
        partial(kind.update, structure, list(map(str, shares[3]))),
    ]
    views = [lambda same: same, type(structure).copy, lambda s: pickle.loads(pickle.dumps(s))]
    race(*(writers if kind.mutable else []), *(partial(look, view) for view in views), meddle)
    assert not kind.mutable or all(kind.answers(structure, shares.ravel().tolist()))


@every_mutable
def test_clearing_beside_readers_and_writers_leaves_it_sound(kind):
    """Some kinds free their memory when cleared."""
    structure = kind.empty(4000)

    def repeat(call, *arguments):
        for _ in range(5 * ROUNDS):
            with suppress(ms.FilterFullError):
                call(*arguments)

    race(
        partial(repeat, structure.clear),
        partial(repeat, kind.update, structure, np.arange(3000)),
        partial(repeat, kind.update, structure, OLD),
        partial(repeat, kind.answers, structure, OLD),
    )
    structure.clear()
    kind.update(structure, OLD)
    assert structure == kind.holding(OLD, 4000)


def test_a_list_that_another_thread_changes_is_read_safely():
    keys, seen = [f"key {n}" for n in range(3000)], ms.BloomFilter(3000)
    seen.update(keys)

    def churn():
        for _ in range(10 * ROUNDS):
            del keys[100:]
            keys.extend(f"key {n}" for n in range(100, 3000))
        return True

    def read():
        return all(seen.contains_many(keys).all() for _ in range(50 * ROUNDS))

    assert all(race(churn, read, read))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_beside_single_adds_inherits_no_lock():
    seen = ms.ScalableBloomFilter(initial_capacity=1 << 20)
    keys = range(20_000 * ROUNDS)
    with ThreadPoolExecutor(2) as pool:
        adding = [pool.submit(list, map(seen.add, keys)) for _ in range(2)]
        for _ in range(ROUNDS):
            in_child(lambda: seen.add("child"))
    assert np.sum([job.result() for job in adding], axis=0).max() == 1
    assert seen.contains_many(keys).all()
