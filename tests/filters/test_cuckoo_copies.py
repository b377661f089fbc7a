"""What repeated keys cost a cuckoo filter, and that it gives the memory back."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import maybeset as ms

KEYS = np.arange(50_000)
GOLDEN = Path(__file__).parent.parent / "golden"


@pytest.mark.parametrize("rate", [0.3, 0.01, 1e-6, 1e-15])
@pytest.mark.parametrize("copies", [2, 3, 20])
def test_copies_of_every_key_cost_little_and_not_for_good(rate, copies):
    multiset = ms.CuckooFilter(len(KEYS), rate)
    multiset.update(KEYS)
    once = multiset.size_bytes
    multiset.update(np.tile(KEYS, copies - 1))
    assert multiset.size_bytes <= (2.1 if rate > 1e-15 or copies < 16 else 8) * once
    multiset = pickle.loads(pickle.dumps(multiset))
    multiset.remove_many(np.tile(KEYS, copies - 1))
    assert multiset.contains_many(KEYS).all() and multiset.size_bytes <= 1.15 * once
    multiset.remove_many(KEYS)
    assert multiset == ms.CuckooFilter(len(KEYS), rate)


def test_single_removals_shrink_it_too():
    multiset = ms.CuckooFilter(5000, 1e-6)
    empty = multiset.size_bytes
    multiset.update(np.tile(KEYS[:5000], 2))
    assert multiset.size_bytes > empty and multiset != ms.CuckooFilter(5000, 1e-6)
    for key in range(5000):
        multiset.remove(key)
    assert multiset.size_bytes == empty and multiset.contains_many(KEYS[:5000]).all()


def test_uneven_copies_stay_exact_through_every_change_of_form():
    rng, keys = np.random.default_rng(0), KEYS[:3000]
    multiset, held, sizes = ms.CuckooFilter(3000, 1e-9), np.zeros(3000, int), set()
    for share, most in (
        (0.01, 3),
        (1, 3),
        (0.5, 40),
        (0.001, 70_000),
        (0.005, 2),
        (0.3, 300),
        (0, 1),
    ):
        wanted = rng.integers(0, most + 1, 3000) * (rng.random(3000) < share)
        other = ms.CuckooFilter(3000, 1e-9)
        other.update(rng.permutation(np.repeat(keys, np.maximum(wanted - held, 0))))
        multiset |= other
        multiset.remove_many(rng.permutation(np.repeat(keys, np.maximum(held - wanted, 0))))
        held = wanted
        assert (multiset.contains_many(keys) == (held > 0)).all()
        sizes.add(multiset.size_bytes)
    assert len(sizes) > 3 and multiset == ms.CuckooFilter(3000, 1e-9)


@pytest.mark.parametrize("name", ["cuckoo-side-table.mset", "cuckoo-counters.mset"])
def test_golden_files_with_copies(name):
    """The first is from 0.1.0, which kept all further copies in the side table."""
    keys, path = np.repeat(KEYS[:100], KEYS[:100] % 20 + 1), GOLDEN / name
    built = ms.CuckooFilter(100, 1e-6)
    built.update(keys)
    if "counters" in name:
        if os.environ.get("MAYBESET_WRITE_GOLDEN") and not path.exists():
            built.save(path)
        assert built.to_bytes() == path.read_bytes()
    loaded = ms.load(path)
    loaded.remove_many(keys)
    assert loaded == ms.CuckooFilter(100, 1e-6)
