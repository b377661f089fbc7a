"""An index of 64-bit keys, whose runs are packed."""

import json
import shutil
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from maybeset.core.keys import hash_many
from maybeset.lsm import index_files, shards
from maybeset.lsm.entries import scattered
from maybeset.lsm.index import ABSENT, DigestIndex
from maybeset.lsm.shards import ShardedIndex

GOLDEN = Path(__file__).parents[1] / "golden/index-3"
SHORT = {"values": True, "short_keys": True}
TOP = 2**64 - 1


def keys_of(numbers):
    return hash_many(np.asarray(numbers, np.int64), None)[:, :1].copy()


def stored(folder, snapshot):
    pieces = index_files.stored_entries(folder, snapshot)
    return {k: v for ks, vs in pieces for k, v in zip(ks[:, 0].tolist(), vs.tolist(), strict=True)}


KEYS = {
    "uniform": keys_of(range(40_000)),
    "consecutive": np.arange(1, 3000, dtype=np.uint64)[:, None],
    "at both ends": np.array([[k] for n in range(1, 700) for k in (n, TOP - n + 1)], np.uint64),
    "equal low bits": keys_of(range(9000)) >> 24 << 24,
}
VALUES = {
    "small": lambda count: np.arange(count) // 24 * 256,
    "equal": lambda count: np.full(count, 7),
    "any": lambda count: keys_of(range(-count, 0))[:, 0].view(np.int64) >> 1 & ~1,
}


@pytest.mark.parametrize("memory", [16_000, 300_000])
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("keys", KEYS)
def test_every_bit_of_a_key_and_its_value_is_kept(tmp_path, keys, values, memory):
    keys = KEYS[keys][: memory // 4]
    values = VALUES[values](len(keys))
    model = dict(zip(keys[:, 0].tolist(), values.tolist(), strict=True))
    with closing(DigestIndex(tmp_path, memory, **SHORT)) as index:
        index.insert_many(keys[::2], values[::2])
        assert np.array_equal(index.setdefault_many(keys[::2], values[::2] + 1), values[::2])
        assert np.array_equal(index.setdefault_many(keys, values), values)
        index.flush(0)
        snapshot = json.loads(json.dumps(index.prepare()))
    assert snapshot["log"] is None and stored(tmp_path, snapshot) == model
    asked = np.concatenate([keys, *(keys[::5] ^ np.uint64(1 << bit) for bit in (0, 5, 31, 63))])
    with closing(DigestIndex(tmp_path, memory, snapshot=snapshot, **SHORT)) as index:
        assert index.get_many(asked).tolist() == [
            model.get(k, ABSENT) for k in asked[:, 0].tolist()
        ]
        assert len(index) == len(model)


def test_an_entry_takes_under_nine_bytes_and_its_filter_under_two(tmp_path):
    count = 300_000
    with closing(DigestIndex(tmp_path, 50_000_000, **SHORT)) as index:
        index.insert_many(keys_of(range(count)), VALUES["small"](count))
        index.flush()
        (run,) = index._runs
        assert (run.size_bytes - run.filter_bytes) / count < 9 and run.filter_bytes / count < 2


def test_shards_split_and_prune_like_a_dict(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SPLIT_DIGESTS", 20_000)
    monkeypatch.setattr(shards, "SPLIT_MEMORY_BYTES", 0)
    keys, values = KEYS["uniform"], np.arange(40_000)
    with closing(ShardedIndex(tmp_path, 600_000, **SHORT)) as index:
        for piece in np.array_split(values, 5):
            index.insert_batches([keys[piece[:9]], keys[piece[9:]]], [piece[:9], piece[9:]])
        assert np.array_equal(index.get_many(keys), values)
        snapshot = index.prepare()
    assert len(snapshot["shards"]) == shards.SHARDS
    fewer = index_files.pruned(tmp_path, snapshot, lambda own: own < 25_000, 100_000)
    assert len(stored(tmp_path, snapshot)) == len(keys)
    with closing(ShardedIndex(tmp_path, 600_000, snapshot=fewer, **SHORT)) as index:
        assert np.array_equal(index.get_many(keys), np.where(values < 25_000, values, ABSENT))


@pytest.mark.parametrize("count", [0, 1, 2, 10, 1000, 4096])
def test_the_scattered_order_has_each_number_once_and_spreads_them(count):
    order = np.concatenate([np.empty(0, int), *scattered(count, 7)])
    assert sorted(order) == list(range(count))
    if count >= 1000:
        assert np.diff(np.sort(order[:100])).max() < count / 25


def build_golden(folder):
    with closing(DigestIndex(folder, 1_000_000, **SHORT)) as index:
        index.insert_many(keys_of(range(1500)), VALUES["small"](1500))
        index.flush(0)
        index.insert_many(keys_of(range(1500, 1510)), np.full(10, 1 << 20))
        return index.prepare()


def test_the_golden_index_opens_and_is_what_would_be_written_now(tmp_path):
    snapshot = json.loads((GOLDEN / "snapshot.json").read_text())
    assert build_golden(tmp_path / "new") == snapshot
    folder = shutil.copytree(GOLDEN, tmp_path / "copy")
    with closing(DigestIndex(folder, 100_000, snapshot=snapshot, **SHORT)) as index:
        expected = [*VALUES["small"](1500), *[1 << 20] * 10, ABSENT]
        assert index.get_many(keys_of(range(1511))).tolist() == expected


def test_the_golden_run_reads_as_the_documentation_says():
    data, found = next(GOLDEN.glob("*.run")).read_bytes(), {}
    magic, _, entry_type, _, count, _, size, regions, lines = struct.unpack("<8s8Q", data[-72:])
    assert (magic, entry_type) == (b"MSETRUN3", 2)
    first_keys = struct.unpack_from(f"<{size // 4096}Q", data, size + 64 * regions * lines)
    for start, first_key in zip(range(0, size, 4096), first_keys, strict=True):
        key, value, entries, *fields = struct.unpack_from("<2QI4B", data, start)
        assert key == first_key
        bits = int.from_bytes(data[start + 24 : start + 4096], "little")
        for _ in range(entries):
            numbers = []
            for width, shift in fields[:2], fields[2:]:
                bits, number = divmod(bits, 1 << width)
                numbers.append(number << shift)
            found[key - numbers[0]] = value ^ numbers[1]
    keys = keys_of(range(count))[:, 0].tolist()
    assert found == dict(zip(keys, VALUES["small"](1500).tolist(), strict=True))
