"""Stale indexes, damaged indexes and lying headers cost time, never a row."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet import search, write

from maybeset._native import core
from maybeset._native.parquet import read_thrift
from maybeset.errors import InputError
from maybeset.integrations import parquet
from maybeset.integrations.parquet.side_index import SideIndex, index_path
from maybeset.integrations.parquet.values import TypedKeys
from maybeset.storage import container, files

EVEN = list(range(0, 200, 2))
GOLDEN = Path(__file__).parents[2] / "golden/parquet-index.mset"


def found(paths, key, **options):
    return parquet.find(paths, "id", [key], **options)["id"].to_pylist()


def side_index(folder):
    return Path(index_path(str(folder), "id", None))


def test_new_changed_and_removed_files(tmp_path):
    for name, key in zip("abc", (1, 2, 3), strict=True):
        write(tmp_path / f"{name}.parquet", {"id": [key]})
    assert parquet.index(tmp_path, "id").indexed == 3
    before = os.stat(tmp_path / "a.parquet")
    write(tmp_path / "a.parquet", {"id": [4]})
    os.utime(tmp_path / "a.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.path.getsize(tmp_path / "a.parquet") == before.st_size
    (tmp_path / "b.parquet").unlink()
    write(tmp_path / "d.parquet", {"id": [5]})
    rows, counts = search(tmp_path, "id", range(9))
    assert ([row["id"] for row in rows], counts.indexed_files) == ([4, 3, 5], 1)

    report = parquet.index(tmp_path, "id")
    assert (report.indexed, report.unchanged) == (2, 1)
    rows, counts = search(tmp_path, "id", [3])
    assert (rows, counts.indexed_files, counts.read_row_groups) == ([{"id": 3}], 3, 1)


def test_indexing_one_file_keeps_the_others(tmp_path):
    for name in "ab":
        parquet.index(write(tmp_path / f"{name}.parquet", {"id": EVEN}), "id")
    counts = search(tmp_path, "id", [7])[1]
    assert (counts.indexed_files, counts.read_row_groups) == (2, 0)


def test_an_index_elsewhere_tells_folders_apart(tmp_path):
    data, elsewhere = tmp_path / "data", tmp_path / "indexes"
    for key in (1, 2):
        write(data / f"{key}/a.parquet", {"id": [key]})
    parquet.index(data, "id", index_dir=elsewhere)
    rows, counts = search(data, "id", [2], index_dir=elsewhere)
    assert (rows, counts.indexed_files) == ([{"id": 2}], 2)
    assert not list(data.rglob("*.mset"))


def test_damage_anywhere_in_an_index(tmp_path):
    write(tmp_path / "a.parquet", {"id": EVEN})
    parquet.index(tmp_path, "id")
    path = side_index(tmp_path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 32):
        for damaged in (whole[:at], whole[:at] + bytes(len(whole) - at), flipped(whole, at)):
            path.write_bytes(damaged)
            assert [found(tmp_path, key) for key in (2, 100)] == [[2], [100]]
    assert parquet.index(tmp_path, "id").indexed == 1
    assert path.read_bytes() == whole


def flipped(data, at):
    return data[:at] + bytes(byte ^ 0xFF for byte in data[at : at + 32]) + data[at + 32 :]


@pytest.mark.parametrize("field", ["start", "regions", "region_blocks", "block_words", "probes"])
@pytest.mark.parametrize("value", [0, -1, 2**40, 2**64 - 8, "x"])
def test_a_catalog_that_lies_under_valid_checksums(tmp_path, field, value):
    write(tmp_path / "a.parquet", {"id": EVEN})
    parquet.index(tmp_path, "id")
    kind, params, (catalog, filters), _ = files.read(side_index(tmp_path))
    listed = json.loads(catalog.tobytes())
    listed["files"]["a.parquet"][3][0][field] = value
    catalog = container.as_section(json.dumps(listed).encode())
    params["catalog_checksum"] = core.checksum([catalog])
    pieces = container.serialize(container.Contents(kind, params, (catalog, filters)))
    side_index(tmp_path).write_bytes(b"".join(pieces))
    assert found(tmp_path, 100) == [100]


def test_the_error_rate_is_near_what_was_asked(tmp_path):
    write(tmp_path / "a.parquet", {"id": np.arange(0, 400_000, 2)}, row_group_size=5000)
    parquet.index(tmp_path, "id", error_rate=0.01)
    in_vain = sum(search(tmp_path, "id", [key])[1].read_row_groups for key in range(1, 400, 2))
    assert 30 < in_vain < 115  # At most 80 are expected of 8,000 probes, give or take 9.


def test_the_golden_index_still_answers(tmp_path):
    """It covers `id` of golden.parquet: 0 to 99, then 100 to 199."""
    index = SideIndex.open(shutil.copy(GOLDEN, tmp_path), "id", verify=True)
    for key in range(300):
        hashes = TypedKeys([b"%d" % key], pa.int64(), "id").hashes
        expected = [key // 100] if key < 200 else []
        assert index.candidates(index.entries["golden.parquet"], hashes) == expected


@pytest.fixture(params=["with a length", "without"])
def filtered(request, tmp_path):
    """A file with a Bloom filter, its bytes, and the filter's offset and length."""
    path = write(tmp_path / "a.parquet", {"id": EVEN}, "id")
    chunk = pq.read_metadata(path).row_group(0).column(0)
    offset, length, data = chunk.bloom_filter_offset, chunk.bloom_filter_length, path.read_bytes()
    if request.param == "without":
        # The length follows the offset as field 15. Under an unknown id, it is ignored.
        field = b"\x16" + varint(2 * offset) + b"\x15" + varint(2 * length)
        assert data.count(field) == 1
        data = data.replace(field, b"\x16" + varint(2 * offset) + b"\xf5" + varint(2 * length))
        path.write_bytes(data)
        assert pq.read_metadata(path).row_group(0).column(0).bloom_filter_length is None
    assert search(path, "id", [7])[1].read_row_groups == 0
    return path, data, offset, length


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def assert_all_found(path):
    assert [found(path, key) for key in EVEN[1::16]] == [[key] for key in EVEN[1::16]]


def test_a_header_with_any_bit_flipped(filtered):
    path, data, offset, _ = filtered
    for bit in range(8 * 16):
        damaged = bytearray(data)
        damaged[offset + bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        assert found(path, 100) == [100]
        assert search(path, "id", [7])[1].read_row_groups == 1


@pytest.mark.parametrize("size", [0, 32, 33, 256, 4096, 2**31 - 32, -32])
def test_a_header_that_lies_about_the_size(filtered, size):
    path, data, offset, _ = filtered
    zigzag = 2 * size if size >= 0 else -2 * size - 1
    header = b"\x15" + varint(zigzag) + b"\x1c\x1c\x00\x00" * 3 + b"\x00"
    path.write_bytes(data[:offset] + header + data[offset + len(header) :])
    assert_all_found(path)


def test_a_blank_filter(filtered):
    path, data, offset, length = filtered
    path.write_bytes(data[: offset + 16] + bytes(length - 16) + data[offset + length :])
    assert_all_found(path)


def test_a_damaged_footer_gives_rows_or_an_error_and_never_aborts(tmp_path):
    path = write(tmp_path / "a.parquet", {"id": EVEN}, "id", store_schema=False)
    data, outcomes = path.read_bytes(), []
    for at in range(len(data) - 8 - pq.read_metadata(path).serialized_size, len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        try:
            outcomes.append(found(path, 100))
        except InputError:
            outcomes.append("refused")
    assert outcomes.count([100]) > 50 and outcomes.count("refused") > 20


@pytest.mark.parametrize(
    "data", [b"", b"\x1c" * 1000, b"\x19\xf1" + b"\xff" * 9 + b"\x01", b"\x18\x7f", b"\x1f\x00"]
)
def test_malformed_thrift_is_refused(data):
    for wanted in (None, {}):
        with pytest.raises(ValueError, match="Thrift"):
            read_thrift(data, wanted)
