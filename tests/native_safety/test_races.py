"""The threaded paths that the contract's tests miss, at sizes that suit ThreadSanitizer."""

from functools import partial

import numpy as np
from support.racing import race

import maybeset as ms


def test_threads_share_a_large_batch_beside_a_reader():
    seen, keys = ms.BloomFilter(15_000_000), np.arange(300_000)
    seen.add("cat")
    fresh, found = race(
        partial(seen.add_many, keys, threads=3), lambda: all("cat" in seen for _ in range(2000))
    )
    assert fresh.all() and found and seen.contains_many(keys, threads=3).all()


def test_threads_write_one_shared_file(tmp_path):
    path, shares = tmp_path / "seen.mset", np.arange(20_000).reshape(2, -1)
    with ms.BloomFilter.open(path, 20_000) as seen:
        race(*(partial(seen.update, keys) for keys in shares), seen.to_bytes)
    assert ms.load(path).contains_many(shares.ravel()).all()


def test_a_seen_set_spills_under_batches_single_keys_and_commits():
    keys = np.arange(20_000)
    with ms.SeenSet(memory="1MB") as seen:
        *answers, _, _ = race(
            lambda: seen.add_many(keys),
            lambda: seen.add_many(keys[::-1])[::-1],
            lambda: [seen.add(key) for key in range(len(keys))],
            lambda: seen.update(keys + len(keys)),
            lambda: [(seen.contains_many(keys), seen.commit()) for _ in range(3)],
        )
        assert (np.sum(answers, axis=0) == 1).all() and seen.stats.runs
