import gzip
import json
import os
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import COMMAND, error_of, run
from support.keys import lines

import maybeset as ms
from maybeset.core.keys import hash_many
from maybeset.filter_files.building import DistinctCounter, FilterOptions, fill
from maybeset.filter_files.editing import merge_into

SECRET = b"a secret of sixteen bytes"


@pytest.mark.parametrize(
    "kind", ["bloom", "scalable", "classic", "counting", "cuckoo", "fuse", "window --window 600"]
)
def test_it_sizes_any_kind_from_a_pipe_with_repeats(kind, tmp_path):
    path, count = tmp_path / "f.mset", 100_000
    done = run("build", "-o", path, "--kind", *kind.split(), stdin=lines(range(count)) * 3)
    built = ms.load(path)
    assert built._kind == kind.split()[0] and getattr(built, "capacity", count) == count
    assert built.contains_many(np.arange(count)).all()
    assert built.contains_many(np.arange(count, 3 * count)).mean() < 0.011
    assert done.stdout == b"" and os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("kind", ["bloom", "fuse"])
def test_no_keys_make_an_empty_filter(kind, tmp_path):
    run("build", "-o", tmp_path / "f.mset", "--kind", kind)
    assert ms.load(tmp_path / "f.mset").estimated_count == 0


def test_every_format_gives_the_filter_of_a_python_loop(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv").write_bytes('\ufeffn,user\r\n1,"é,"\r\n2,007\r\n3,NA\r\n'.encode())
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(b'{"user": 7}\n{"user": "a\\nb"}\n'))
    pq.write_table(pa.table({"user": [-1, None]}), folder / "c.parquet")
    done = run("build", folder, "--field", "user", "-o", tmp_path / "f", "--error-rate", "1e-6")
    expected = ms.BloomFilter(1000, 1e-6)
    expected.update(["é,", "007", "NA", 7, "a\nb", -1])
    assert ms.load(tmp_path / "f") == expected and b"no key: 1" in done.stderr


def test_a_bad_record_stops_it_or_is_counted(tmp_path):
    (source := tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": 1.5}\n{"text": "b"}\n')
    (path := tmp_path / "f.mset").write_text("old")
    assert "a.jsonl, line 2" in error_of("build", source, "-o", path)
    assert path.read_text() == "old"
    assert b"skipped: 1" in run("build", source, "-o", path, "--on-error", "skip").stderr
    assert ms.load(path).contains_many(["a", "b", "1.5"]).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o keys.txt", "one of the inputs"),
        ("-o no/f", "no/f: No such"),
        ("-o f --capacity 100", "more keys than --capacity 100"),
        ("-o f --kind window", "--window"),
        ("-o f --kind fuse --capacity 1e6", "leave out --capacity"),
        ("-o f --secret-file /dev/zero", "too long"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(arguments, message, tmp_path):
    (tmp_path / "keys.txt").write_bytes(keys := lines(range(2000)))
    assert message in error_of("build", "keys.txt", *arguments.split(), cwd=tmp_path)
    assert os.listdir(tmp_path) == ["keys.txt"] and (tmp_path / "keys.txt").read_bytes() == keys


def test_redirected_input_is_not_replaced(tmp_path):
    (path := tmp_path / "keys.txt").write_text("cat\n")
    with open(path) as keys:
        assert subprocess.run([*COMMAND, "build", "-o", path], stdin=keys).returncode == 2
    assert path.read_text() == "cat\n"


def test_a_secret_comes_from_a_file_or_the_environment(tmp_path):
    path = tmp_path / "f.mset"
    (tmp_path / "secret").write_bytes(SECRET + b"\n")
    run("build", "-o", path, "--secret-file", tmp_path / "secret", stdin=b"cat\n7\n")
    assert ms.load(path, secret=SECRET).contains_many(["cat", 7]).all()
    environment = {**os.environ, "MAYBESET_SECRET": SECRET.decode()}
    assert run("check", path, stdin=b"cat\ndog\n", env=environment).stdout == b"cat\n"
    assert json.loads(run("info", path, "--json", env=environment).stdout)["secret"] is True
    assert "secret" in error_of("check", path, "cat")


def test_parts_are_counted_built_and_merged_into_the_filter_of_the_whole():
    keys = np.random.default_rng(0).permutation(2_000_000) // 2
    parts = [hash_many(part, None) for part in np.array_split(keys, 3)]
    whole, merged = DistinctCounter(), DistinctCounter()
    for hashes in parts:
        whole.take(hashes)
        (counter := DistinctCounter()).take(hashes)
        merged.merge(counter)
    assert 1_000_000 <= merged.capacity == whole.capacity < 1_020_000
    first, *others = (fill(FilterOptions().empty(merged.capacity), [hashes]) for hashes in parts)
    for other in others:
        merge_into(first, other)
    expected = ms.BloomFilter(merged.capacity)
    expected.update(keys)
    assert first == expected
