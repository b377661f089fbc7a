"""Under a memory cap, small jobs run, and inputs past a limit are refused."""

import functools
import gzip
import os
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cgroups, cli
from support.corpora import contents, documents, texts_in, write_jsonl

import maybeset as ms

MIB = 1 << 20


@functools.cache
def reserved(kind):
    """What Python and NumPy reserve untouched: from 90 MB to over 1 GB, by their versions."""
    code = "import numpy; print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", code], text=True)
    name = "VmData:" if kind == resource.RLIMIT_DATA else "VmSize:"
    return 1024 * int(status.partition(name)[2].split()[0])


def capped(room_bytes, kind=resource.RLIMIT_DATA):
    size_bytes = reserved(kind) + room_bytes
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size_bytes, size_bytes))}


def refusal(path):
    out = path.parent / "out"
    message = cli.error_of("dedup", path, "-o", out, "--workers", 2, **capped(810 * MIB))
    assert path.name in message and not contents(out)
    return message


@pytest.mark.parametrize(
    ("kind", "size_bytes"), [(resource.RLIMIT_DATA, 110 * MIB), (resource.RLIMIT_AS, 470 * MIB)]
)
def test_the_default_budget_gives_way_to_a_ulimit(tmp_path, kind, size_bytes):
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "b", "a"])
    cli.run("dedup", path, "-o", tmp_path / "out", "--mode", "near", **capped(size_bytes, kind))
    assert texts_in(tmp_path / "out") == ["a", "b"]


def test_threads_reserve_little_under_a_ulimit(tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / f"in/{number}.jsonl", documents(number, 200))
    ms.dedup(tmp_path / "in", tmp_path / "free", mode="near")
    arguments = "dedup", tmp_path / "in", "-o", tmp_path / "out", "--mode", "near", "--workers", 8
    cli.run(*arguments, **capped(250 * MIB, resource.RLIMIT_AS))
    assert texts_in(tmp_path / "out") == texts_in(tmp_path / "free")


def test_too_many_workers_for_the_memory_are_named(tmp_path):
    for number in range(3):
        write_jsonl(tmp_path / f"in/{number}.jsonl", ["a"])

    def no_room_for_threads():
        resource.setrlimit(resource.RLIMIT_STACK, (400 * MIB, 400 * MIB))
        resource.setrlimit(resource.RLIMIT_DATA, (600 * MIB, 600 * MIB))

    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    message = cli.error_of("dedup", tmp_path / "in", preexec_fn=no_room_for_threads, env=one_thread)
    assert "out of memory" in message and "--workers" in message


@pytest.mark.parametrize("mode", ["exact", "near", "ngram"])
def test_the_default_budget_gives_way_to_a_container(tmp_path, monkeypatch, mode):
    path = write_jsonl(tmp_path / "in.jsonl", documents(1, 50))
    expected = ms.dedup(path, tmp_path / "out", mode=mode)
    cgroups.enter(monkeypatch, tmp_path, "0::/job", {"v2/job/memory.max": 128 * MIB})
    assert ms.dedup(path, tmp_path / "out", mode=mode) == expected
    with ms.Deduper() as deduper:
        assert deduper.add_many(["a", "a"]).tolist() == [True, False]


def test_a_record_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "long.jsonl", "wb") as file:
        file.write(b'{"text": "a"}\n{"text": "')
        file.truncate(8 << 30)
    assert "line 2: a record is longer than the limit of 128 MiB" in refusal(
        tmp_path / "long.jsonl"
    )


def test_deep_nesting_is_refused(tmp_path):
    (tmp_path / "deep.jsonl").write_text('{"text": ' + "[" * 2_000_000 + "]" * 2_000_000 + "}\n")
    assert "128 levels" in refusal(tmp_path / "deep.jsonl")


@pytest.mark.parametrize(
    ("name", "pack"),
    [("bomb.jsonl.gz", gzip.compress), ("bomb.jsonl.zst", lambda data: pa.compress(data, "zstd"))],
)
def test_an_archive_of_one_endless_record_is_refused(tmp_path, name, pack):
    (tmp_path / name).write_bytes(bytes(pack(b'{"text": "')) + bytes(pack(b"a" * MIB)) * 8000)
    assert "longer than the limit of 128 MiB" in refusal(tmp_path / name)


@pytest.mark.parametrize(("codec", "cause"), [("zstd", "500 to 1"), ("snappy", "a row is longer")])
def test_a_parquet_bomb_is_refused(tmp_path, codec, cause):
    table = pa.table({"text": ["a" * 129 * MIB]})
    pq.write_table(
        table,
        tmp_path / "bomb.parquet",
        compression=codec,
        use_dictionary=False,
        write_statistics=False,
    )
    assert cause in refusal(tmp_path / "bomb.parquet")


@pytest.mark.parametrize("nested", [False, True])
def test_a_dictionary_is_expanded_a_little_at_a_time(tmp_path, nested):
    long = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["a" * MIB])
    other = pa.StructArray.from_arrays([long], ["page"]) if nested else long
    table = pa.table({"text": ["a"] * 1000, "other": other})
    pq.write_table(table, tmp_path / "in.parquet", store_schema=False, write_statistics=False)
    arguments = "dedup", tmp_path / "in.parquet", "-o", tmp_path / "out", "--workers", 2
    cli.run(*arguments, **capped(810 * MIB))
    assert pq.read_metadata(tmp_path / "out/in.parquet").num_rows == 1
