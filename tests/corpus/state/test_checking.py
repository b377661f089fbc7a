"""A run checks the blocks of a state that it reads, and `check_state` all of them."""

import json
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.corpora import sentence, write_jsonl

import maybeset as ms
from maybeset.core.keys import hash_many
from maybeset.corpus.state import stored_filter
from maybeset.corpus.state.stored_filter import ShardFilter
from maybeset.lsm import shards
from maybeset.storage import append
from maybeset.storage.append import CheckedFile

GOLDEN = Path(__file__).parents[2] / "golden/states"
MODES = {
    "exact": {},
    "near": {"mode": "near"},
    "substring": {"mode": "substring", "min_words": 10},
    "approximate": {"mode": "ngram", "approximate": 0.001},
}


def contents(folder):
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


@pytest.mark.parametrize("mode", MODES)
def test_damage_is_found_by_a_check_and_never_changes_a_result(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(shards, "MOST_OPENING_BYTES", 0)
    rng, state = random.Random(0), tmp_path / "state"
    texts = [sentence(rng, 30) for _ in range(900)]
    first = write_jsonl(tmp_path / "a.jsonl", texts + texts[:500])
    second = write_jsonl(tmp_path / "b.jsonl", [texts[5], f"{texts[700]} more", "new words"])

    def result():
        work = tmp_path / "work"
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(state, work / "state")
        ms.dedup([first, second], work / "out", state=work / "state", workers=1, **MODES[mode])
        return contents(work / "out"), (work / ".maybeset/out/removed.log").read_bytes()

    ms.dedup(first, tmp_path / "out", state=state, workers=1, **MODES[mode])
    expected, before = result(), contents(state)
    ms.check_state(state)
    assert contents(state) == before
    paths = [p for p, data in before.items() if data and p.parent.name[:6] != "shard-"]
    for path in paths + list(state.glob("lines/shard-00/*")):
        whole = before[path]
        for at in {len(whole) // 3, len(whole) - 1}:
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
            with pytest.raises(ms.CorruptFileError):
                ms.check_state(state)
        path.write_bytes(bytes(len(whole) // 2) + whole[len(whole) // 2 :])
        try:
            assert result() == expected
        except ms.CorruptFileError as error:
            assert path.name.removesuffix("-checksums") in str(error)
        if path.name != "state.json":
            path.unlink()
            with pytest.raises(ms.CorruptFileError):
                ms.check_state(state)
        path.write_bytes(whole)


@pytest.mark.parametrize("archive", sorted(GOLDEN.glob("*.tar.gz")), ids=lambda path: path.name)
def test_every_golden_state_passes(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    manifest = min(tmp_path.rglob("state.json"))
    ms.check_state(manifest.parent)
    files = [path for path in manifest.parent.glob("*/**/*") if path.is_file()]
    largest = max(files, key=lambda path: path.stat().st_size)
    largest.write_bytes(bytes(40) + largest.read_bytes()[40:])
    with pytest.raises(ms.CorruptFileError):
        ms.check_state(manifest.parent)


def test_a_folder_without_a_state_is_refused(tmp_path):
    with pytest.raises(ms.MaybesetError, match="holds no state"):
        ms.check_state(tmp_path)


def test_a_growing_file_checks_only_what_is_asked_for(tmp_path):
    rng, path, snapshots = random.Random(0), tmp_path / "file", [None]
    for size in 100, 3996, 0, 1, 20_000, 4095:
        with closing(CheckedFile(path, snapshots[-1])) as file:
            file.append(rng.randbytes(size))
            snapshots.append(json.loads(json.dumps(file.prepare())))
            file.append(rng.randbytes(5000))
            assert [file.snapshot_at(own["bytes"]) for own in snapshots[1:]] == snapshots[1:]
        append.verify(path, snapshots[-1])
    whole = path.read_bytes()
    path.write_bytes(whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:])
    with closing(CheckedFile(path, snapshots[-1])) as file:
        file.check([0, 12_288], [8192, 10**6])
        with pytest.raises(ms.CorruptFileError, match="at byte 8192"):
            file.check(8191, 8193)


@pytest.mark.parametrize("error_rate", [0.3, 0.01, 1e-6])
def test_a_filter_that_is_read_in_part_answers_like_one_in_memory(
    tmp_path, monkeypatch, error_rate
):
    monkeypatch.setattr(stored_filter, "MOST_CHANGES", 60)
    digests, rng = hash_many(np.arange(500_000), None), np.random.default_rng(0)
    model = ms.ScalableBloomFilter(error_rate=error_rate, initial_capacity=100_000)
    model.update(digests[:250_000].view("V16").ravel())
    ShardFilter(model.copy()).save(tmp_path / "0.mset")
    added, links = digests[:10], 0
    for generation in range(14):
        shard = ShardFilter.open(tmp_path / f"{generation}.mset", has_changes=True)
        assert not len(shard.add_many(digests[:0]))
        asked = np.concatenate([added[-8:], digests[rng.integers(0, len(digests), 8)]])
        assert np.array_equal(
            shard.contains_many(asked), model.contains_many(asked.view("V16")[:, 0])
        )
        added = digests[rng.integers(0, len(digests), 10)]
        assert np.array_equal(shard.add_many(added), model.add_many(added.view("V16")[:, 0]))
        shard.save(path := tmp_path / f"{generation + 1}.mset")
        links += path.stat().st_nlink > 1
    assert 5 < links < 14
    (shard := ShardFilter.open(path, has_changes=True)).check()
    assert shard.filter == model and shard.filter.estimated_count == model.estimated_count
