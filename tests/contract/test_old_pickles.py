"""Pickles name modules and methods, so a move or a new name could orphan those of 0.1.0."""

import pickle
from pathlib import Path

import maybeset as ms

# 0.1.0 pickled one of each kind, which had been given "cat", "dog" and "cat".
GOLDEN = Path(__file__).parent.parent / "golden/version-1.pickle"
SHARED = (
    b"c__builtin__\ngetattr\n(cmaybeset.filters.bloom\nBloomFilter\nV_join\ntR"
    b"(V%b\nN(dVcapacity\nI100\nsVerror_rate\nF0.01\nstR."
)


def test_every_kind_loads_with_its_keys():
    *filters, sketch, top, limiter, blocklist = pickle.loads(GOLDEN.read_bytes())
    assert len({type(each) for each in filters}) == 7
    for each in filters:
        assert each.contains_many(["cat", "dog", "eel"]).tolist() == [True, True, False]
    assert sketch.count("cat") == 2 and top.top()[0][:2] == ("cat", 2)
    assert not limiter.allow("cat") and limiter.allow("dog")
    assert "http://evil.example/x" in blocklist and "http://good.example/" not in blocklist


def test_a_shared_filter_joins_its_file(tmp_path):
    with ms.BloomFilter.open(tmp_path / "a.mset", 100) as first:
        with pickle.loads(SHARED % bytes(tmp_path / "a.mset")) as second:
            second.add("cat")
        assert "cat" in first
