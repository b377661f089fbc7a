"""A large column goes into a large filter region by region, with the answers of one by one."""

import numpy as np
import pyarrow as pa
import pytest

import maybeset as ms


def in_small_batches(call, keys):
    return np.concatenate([call(keys[at : at + 50_000]) for at in range(0, len(keys), 50_000)])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("capacity", "error_rate", "secret"), [(15_000_000, 0.01, None), (4_000_000, 1e-9, b"s" * 16)]
)
def test_answers_and_bits_equal_those_of_small_batches(capacity, error_rate, secret, threads):
    keys = np.random.default_rng(0).integers(0, 250_000, 300_001)
    keys[1000:60_000] = 7
    large, small = (ms.BloomFilter(capacity, error_rate, secret=secret) for _ in range(2))
    assert np.array_equal(
        large.add_many(keys, threads=threads), in_small_batches(small.add_many, keys)
    )
    assert large.to_bytes() == small.to_bytes()
    asked = pa.array(np.arange(200_000, 500_000)).cast(pa.string())
    found = large.contains_many(asked, threads=threads)
    assert np.array_equal(found, in_small_batches(small.contains_many, asked))
    assert 0 < found.sum() < 50_100


def test_it_stops_at_the_same_key_when_full():
    keys, stops = np.arange(3_000_000), []
    for given in (keys, iter(keys.tolist())):
        seen = ms.BloomFilter(2_000_000, 1e-15)
        with pytest.raises(ms.FilterFullError) as full:
            seen.update(given)
        stops.append((full.value.consumed, seen.to_bytes()))
    assert seen.size_bytes > 16 << 20
    assert stops[0] == stops[1]
