"""Opening an index reads little, and damage that it has not read never gives a wrong answer."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.cli import error_of, run
from support.keys import urls
from support.moving_clock import MovingClock

import maybeset as ms
from maybeset.core.keys import hash_many
from maybeset.lsm import index_files, tree
from maybeset.lsm.index import ABSENT, DigestIndex
from maybeset.storage.blocks import BLOCK_BYTES

GOLDEN = Path(__file__).parents[1] / "golden"
DIGESTS = hash_many(np.arange(400_000), None)


def with_each_block_zeroed(path):
    """Zeros are the worst damage, since they look like empty slots and an empty filter."""
    whole = path.read_bytes()
    for start in range(0, len(whole), BLOCK_BYTES // 2):
        end = min(start + BLOCK_BYTES // 2, len(whole))
        if any(whole[start:end]):
            path.write_bytes(whole[:start] + bytes(end - start) + whole[end:])
            yield
    path.write_bytes(whole)


@pytest.mark.parametrize("short_keys", [False, True])
def test_a_damaged_block_is_an_error_only_for_the_keys_that_need_it(tmp_path, short_keys):
    options = {"values": True, "short_keys": short_keys}
    keys = DIGESTS[:6000, : 2 - short_keys]
    with closing(DigestIndex(tmp_path, 1_000_000, **options)) as index:
        index.insert_many(keys[:5000], np.arange(5000))
        index.flush(0)
        snapshot = index.prepare()
    answered = refused = 0
    for _ in with_each_block_zeroed(next(tmp_path.glob("*.run"))):
        with pytest.raises(ms.CorruptFileError, match=r"\.run"):
            index_files.verify(tmp_path, snapshot)
        for chosen in *np.arange(0, 6000, 400)[:, None], np.arange(6000):
            try:
                found = DigestIndex(tmp_path, 50_000, snapshot=snapshot, **options).get_many(
                    keys[chosen]
                )
            except ms.CorruptFileError:
                refused += 1
            else:
                assert np.array_equal(found, np.where(chosen < 5000, chosen, ABSENT))
                answered += 1
    assert answered > refused > 0


@pytest.mark.parametrize("ttl", [None, 3600])
def test_single_keys_and_merges_notice_damage_too(tmp_path, ttl):
    with ms.SeenSet(tmp_path, "100kB", ttl=ttl) as seen:
        seen.update(range(4000))
    (path,) = tmp_path.glob("*.run")
    for _ in with_each_block_zeroed(path):
        with pytest.raises(ms.CorruptFileError), ms.SeenSet(tmp_path, read_only=True) as seen:
            assert all(key in seen for key in range(4000))
            seen.check()
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    with pytest.raises(ms.CorruptFileError), ms.SeenSet(tmp_path, "100kB", ttl=ttl) as seen:
        seen.update(range(4000, 40_000))


def test_a_few_look_ups_read_a_few_blocks_and_many_load_the_filter(tmp_path):
    with closing(DigestIndex(tmp_path, 50_000_000)) as index:
        index.add_many(DIGESTS)
        index.flush()
        snapshot = index.prepare()
    index = DigestIndex(tmp_path, 50_000_000, snapshot=snapshot)
    (only,) = index._runs
    assert snapshot["log"] is None and only.checks.passed_blocks == 0
    assert index.contains_many(DIGESTS[:5]).all()
    assert only.checks.passed_blocks <= 11 and not only.has_loaded_filter
    for start in range(0, 10_000, 500):
        assert index.contains_many(DIGESTS[start : start + 500]).all()
    assert only.has_loaded_filter and not only.checks.blocks


@pytest.mark.parametrize("ttl", [None, 3600])
def test_closing_a_set_leaves_no_large_log(tmp_path, ttl):
    for count, logs in (1000, 1), (100_000, 0), (101_000, 1):
        with ms.SeenSet(tmp_path, ttl=ttl) as seen:
            seen.update(np.arange(count))
            seen.commit()
        assert len(list(tmp_path.glob("*.log"))) == logs
    with ms.SeenSet(tmp_path) as seen:
        assert len(seen) == 101_000 and seen.contains_many(np.arange(101_000)).all()


def test_memory_goes_to_the_filters_first(tmp_path):
    index, tables = DigestIndex(tmp_path, memory := 900_000, durable=False), []
    for piece in np.array_split(DIGESTS, 40):
        index.add_many(piece)
        assert all(run.has_loaded_filter for run in index._runs)
        tables.append(index._table.sections[1].nbytes)
        assert tables[-1] + sum(run.filter_bytes for run in index._runs) < memory
    assert tables[0] > 0.74 * memory and tables[-1] < 0.3 * memory


@pytest.mark.parametrize("name", ["seen-set", "seen-set-2"])
def test_a_large_set_of_an_older_format_is_converted_when_it_is_closed(tmp_path, monkeypatch, name):
    folder, clock = shutil.copytree(GOLDEN / name, tmp_path / "set"), MovingClock(1060)
    with ms.SeenSet(folder, clock=clock) as seen:
        answers = seen.contains_many(urls(0, 2000))
    assert json.loads((folder / "seen-set.json").read_text())["version"] < 3
    monkeypatch.setattr(tree.Tree._flush, "__defaults__", (1000,))
    ms.SeenSet(folder, clock=clock).close()
    assert [path.read_bytes()[-72:-64] for path in folder.glob("*.run")] == [b"MSETRUN3"]
    with ms.SeenSet(folder, clock=clock) as seen:
        assert np.array_equal(seen.contains_many(urls(0, 2000)), answers)


def test_the_golden_set_of_version_3_opens(tmp_path):
    """URLs 0 to 999 have no marks, and got a `ttl` of 100 at time 1000. At 1050, 900 to 1699 were
    added, and the first 50 discarded."""
    folder = shutil.copytree(GOLDEN / "seen-set-3", tmp_path / "set")
    for now, first in (1060, 50), (1130, 900), (1180, 1700):
        with ms.SeenSet(folder, clock=MovingClock(now)) as seen:
            seen.check()
            assert np.flatnonzero(seen.contains_many(urls(0, 2000))).tolist() == [
                *range(first, 1700)
            ]


def test_the_command_checks_a_set(tmp_path):
    folder = shutil.copytree(GOLDEN / "seen-set-3", tmp_path / "set")
    assert b"No damage" in run("state", "check", folder).stderr
    path = min(folder.glob("*.run"))
    path.write_bytes(bytes(200) + path.read_bytes()[200:])
    assert path.name in error_of("state", "check", folder)
