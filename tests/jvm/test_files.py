"""A file is whole or refused, before memory is taken for what its header claims."""

import os
import struct
import tracemalloc

import pytest

import maybeset as ms
from jvm.cases import CASES, GUAVA, SPARK
from maybeset.integrations import jvm
from maybeset.integrations.guava import GuavaBloomFilter as Guava
from maybeset.integrations.spark import SparkBloomFilter as Spark

each_format = pytest.mark.parametrize("case", [c for c in CASES if c.key_type == "long"], ids=str)


@each_format
def test_a_saved_filter_loads_as_it_was(case, tmp_path):
    (seen := case.filled()).save(tmp_path / "filter")
    assert (tmp_path / "filter").read_bytes() == seen.to_bytes()
    assert case.kind.load(tmp_path / "filter", keys="long") == seen
    assert case.read(bytearray(seen.to_bytes())) == seen != case.empty()


def test_a_file_of_many_pieces(tmp_path):
    (seen := Guava(3_000_000, keys="long")).update(range(10_000))
    seen.save(tmp_path / "filter")
    assert Guava.load(tmp_path / "filter", keys="long") == seen


def test_a_pipe_is_read():
    seen, (read_end, write_end) = GUAVA[0].filled(), os.pipe()
    with open(write_end, "wb") as pipe:
        pipe.write(seen.to_bytes())
    with open(read_end, "rb"):
        assert Guava.load(f"/dev/fd/{read_end}", keys="text") == seen


@each_format
def test_every_cut_and_any_extra_byte_is_refused(case):
    whole = case.filled().to_bytes()
    for data in [*(whole[:length] for length in range(len(whole))), whole + b"\0", whole * 2]:
        with pytest.raises(ms.CorruptFileError, match=r"ends within the header|should have"):
            case.read(data)


@pytest.mark.parametrize(
    ("kind", "header", "reason"),
    [
        (Guava, struct.pack(">BBi", 1, 7, 2**31 - 1), "has 14 bytes and should have 17179869182"),
        (Guava, struct.pack(">BBi", 1, 7, 2**24), "should have"),
        (Guava, struct.pack(">BBi", 1, 7, -1), "claims -64 bits"),
        (Guava, struct.pack(">BBi", 1, 7, 0), "claims 0 bits"),
        (Guava, struct.pack(">BBi", 1, 0, 1), "claims 0 hashes"),
        (Guava, struct.pack(">BBi", 2, 7, 1), "strategy is 2"),
        (Guava, SPARK[0].header, "as Spark's files do"),
        (Spark, struct.pack(">iii", 1, 7, 2**31 - 1), "should have"),
        (Spark, struct.pack(">iiii", 2, 7, 0, -(2**31)), "claims -137438953472 bits"),
        (Spark, struct.pack(">iii", 1, -7, 1), "claims -7 hashes"),
        (Spark, struct.pack(">iii", 1, 65_536, 1), "claims 65536 hashes, not 1 to 65535"),
        (Spark, struct.pack(">iii", 3, 7, 1), "version is 3"),
        (Spark, GUAVA[-1].header, "version is"),
    ],
)
def test_a_lying_header_is_refused_before_any_allocation(
    kind, header, reason, tmp_path, monkeypatch
):
    (path := tmp_path / "lying.bin").write_bytes(header + bytes(8))
    monkeypatch.setattr(jvm, "allocate", pytest.fail)
    tracemalloc.start()
    try:
        with pytest.raises(ms.CorruptFileError, match=f"lying.bin is not what .* writes.*{reason}"):
            kind.load(path, keys="text")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [Guava, Spark])
def test_our_own_format_is_not_mistaken_for_theirs(kind):
    with pytest.raises(ms.CorruptFileError):
        kind.from_bytes(ms.BloomFilter(100).to_bytes(), keys="text")
    with pytest.raises(ms.CorruptFileError):
        ms.from_bytes(kind(100, keys="text").to_bytes())


@pytest.mark.parametrize(
    ("kind", "header"),
    [(Guava, struct.pack(">BBi", 1, 255, 20_000)), (Spark, struct.pack(">iii", 1, 65_535, 20_000))],
)
def test_the_most_hashes_work(kind, header):
    seen = kind.from_bytes(header + bytes(160_000), keys="long")
    assert seen.add(1) and seen.contains_many([1, 2]).tolist() == [True, False]
    assert seen.to_bytes().startswith(header)
