"""Every structure may be used from many threads."""

from functools import partial

import numpy as np
from support.racing import race

import maybeset as ms
from contract.each import each_kind, every_mutable, every_mutable_filter


@every_mutable
def test_racing_writers_lose_no_key(kind):
    structure, shares = kind.empty(20_000), np.arange(20_000).reshape(4, -1)

    def singly(keys):
        for key in keys.tolist():
            kind.add(structure, key)

    in_batches = partial(kind.update, structure) if kind.update else singly
    race(*map(partial, [singly, singly, in_batches, in_batches], shares))
    assert all(kind.answers(structure, range(20_000)))


@every_mutable_filter
def test_at_most_one_racing_add_of_a_key_is_new(kind):
    keys = np.arange(20_000)
    structure = kind.empty(4 * len(keys))
    answers = race(
        lambda: [structure.add(key) for key in range(len(keys))],
        lambda: structure.add_many(range(len(keys))),
        lambda: structure.add_many(keys),
        lambda: structure.add_many(keys),
    )
    winners = np.sum(answers, axis=0)
    assert winners.max() == 1 and winners.mean() > 0.98


@every_mutable_filter
def test_readers_and_snapshots_see_old_keys_beside_a_writer(kind):
    old = np.arange(70_000)
    structure = kind.holding(old, 270_000)

    def write():
        for keys in np.arange(70_000, 270_000).reshape(20, -1):
            structure.update(keys)
        return True

    def snapshot():
        return ms.from_bytes(structure.to_bytes(), **kind.options)

    assert all(
        race(
            write,
            lambda: all(key in structure for key in range(10_000)),
            lambda: all(structure.contains_many(old, threads=2).all() for _ in range(4)),
            lambda: all(take().contains_many(old).all() for take in (snapshot, structure.copy) * 2),
        )
    )


@each_kind(lambda kind: kind.deleting)
def test_racing_removes_lose_no_other_key(kind):
    kept, *passing = np.arange(15_000).reshape(3, -1)
    structure = kind.holding(kept, 15_000)

    def churn(keys):
        for _ in range(5):
            structure.update(keys)
            structure.remove_many(keys)
        return True

    def watch():
        return all(structure.contains_many(kept).all() for _ in range(20))

    assert all(race(watch, *(partial(churn, keys) for keys in passing)))
