"""Small files that expand hugely are read a little at a time, or refused."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import maybeset as ms
from maybeset.integrations import parquet
from maybeset.integrations.parquet import side_index
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet import page_headers
from maybeset.records.formats.parquet.reader import ParquetReader

MIB = 1 << 20
DELTA = {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}
EVERY_COMMAND = """
import sys, pyarrow as pa, maybeset as ms
from maybeset.integrations import parquet
path = sys.argv[1]
assert parquet.find(path, "id", [7])["id"].to_pylist() == [7]
assert not parquet.find(path, "text", ["b"])
parquet.index(path, "text")
ms.dedup(path, path + ".out", workers=1)
print(pa.default_memory_pool().max_memory())
"""


@pytest.mark.parametrize(
    "settings", [DELTA, {"dictionary_pagesize_limit": 2 * MIB}], ids=["delta", "dictionary"]
)
def test_values_that_copy_one_another(tmp_path, settings):
    path = tmp_path / "a.parquet"
    text = pa.chunked_array([pa.array(["a" * MIB])] * 400)
    table = pa.table({"id": range(400), "text": text})
    pq.write_table(table, path, write_statistics=False, data_page_size=1 << 30, **settings)
    assert path.stat().st_size < MIB
    peak_bytes = int(subprocess.check_output([sys.executable, "-c", EVERY_COMMAND, path]))
    assert peak_bytes < 200 * MIB
    assert pq.read_metadata(f"{path}.out/a.parquet").num_rows == 1


def test_a_footer_that_understates_its_pages(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"text": ["a" * MIB] * 130, "id": range(130)})
    pq.write_table(table, path, compression="zstd", use_dictionary=False, data_page_size=1 << 30)
    metadata, content = pq.read_metadata(path), path.read_bytes()
    start = len(content) - 8 - metadata.serialized_size
    group, footer = metadata.row_group(0), content[start:]
    for size in group.column(0).total_uncompressed_size, group.total_byte_size:
        varint = bytes(2 * size >> 7 * n & 0x7F | 0x80 * (n < 4) for n in range(5))
        footer = footer.replace(varint, b"\x82\x80\x80\x80\0")
    path.write_bytes(content[:start] + footer)
    assert pq.read_metadata(path).row_group(0).column(0).total_uncompressed_size == 1
    for command in (
        lambda: ms.dedup(path, tmp_path / "out"),
        lambda: parquet.index(path, "text"),
        lambda: parquet.find(path, "id", [7]),
    ):
        with pytest.raises(ms.InputError, match=r"column text .*500 to 1"):
            command()


@given(
    st.lists(st.none() | st.text("ab", max_size=9), min_size=1, max_size=300),
    st.sampled_from(["1.0", "2.0"]),
    st.sampled_from(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
)
def test_the_longest_shared_prefix(texts, version, codec):
    sink, table = pa.BufferOutputStream(), pa.table({"text": pa.array(texts, pa.string())})
    pq.write_table(table, sink, compression=codec, data_page_version=version, **DELTA)
    reader = ParquetReader(Ranges(pa.BufferReader(sink.getvalue())))
    (page,) = page_headers.pages(reader.stored, reader.footer.row_group(0).chunks[0])
    present = [text for text in texts if text is not None]
    shared = [n for a, b in pairwise(present) for n in range(len(a) + 1) if b.startswith(a[:n])]
    assert page_headers.longest_copy(reader.stored, page, reader.leaves[0]) == max([0, *shared])


def test_an_index_of_values_that_are_not_held_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(side_index, "_MOST_HELD_BYTES", 1000)
    ids = np.arange(0, 4_000_000, 2)
    pq.write_table(pa.table({"id": ids}), tmp_path / "a.parquet", len(ids))
    parquet.index(tmp_path, "id")
    for key in 0, 3_999_998:
        assert parquet.find(tmp_path, "id", [key, 1])["id"].to_pylist() == [key]


def test_one_huge_list_among_many_rows(tmp_path):
    offsets = np.r_[0, np.full(9999, 20_000_000)].astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, pa.nulls(20_000_000, pa.int8()))
    pq.write_table(pa.table({"id": range(9999), "list": lists}), tmp_path / "a.parquet")
    with pytest.raises(ms.InputError, match="a row is longer"):
        parquet.find(tmp_path, "id", [7])


@given(
    st.lists(st.lists(st.integers(1, 20), max_size=3), min_size=1), st.sampled_from(["1.0", "2.0"])
)
def test_the_longest_row(rows, version):
    lists = pa.array([[[0] * n for n in row] for row in rows], pa.list_(pa.list_(pa.int8())))
    sink, small_pages = pa.BufferOutputStream(), {"data_page_size": 1, "write_batch_size": 25}
    table = pa.table({"a": lists})
    pq.write_table(table, sink, use_dictionary=False, data_page_version=version, **small_pages)
    reader = ParquetReader(Ranges(pa.BufferReader(sink.getvalue())))
    pages = page_headers.pages(reader.stored, reader.footer.row_group(0).chunks[0])
    longest = page_headers.longest_row(reader.stored, pages, reader.leaves[0])
    assert longest == max(1, *map(sum, rows))


@given(
    st.lists(st.none() | st.text("ab", max_size=3), min_size=1, max_size=300),
    st.sampled_from(["1.0", "2.0"]),
)
def test_the_uses_of_an_entry_are_never_understated(texts, version):
    sink, table = pa.BufferOutputStream(), pa.table({"text": pa.array([*texts, "c"])})
    pq.write_table(table, sink, data_page_version=version)
    reader = ParquetReader(Ranges(pa.BufferReader(sink.getvalue())))
    held, *data = page_headers.pages(reader.stored, reader.footer.row_group(0).chunks[0])
    uses = page_headers.most_uses(reader.stored, data, held.values, reader.leaves[0])
    most = max([1, *(texts.count(text) for text in texts if text is not None)])
    assert most <= uses <= most + 7 * (None in texts)  # Padding may be taken for indexes.


@pytest.mark.parametrize(("copies", "reads"), [(2, 1), (100, 74)])
def test_a_dictionary_of_documents_is_read_at_once_unless_it_expands(copies, reads):
    texts = ["a" * MIB] * copies + [f"{number:2000}" for number in range(1000)]
    pq.write_table(
        pa.table({"text": texts}), sink := pa.BufferOutputStream(), write_batch_size=9999
    )
    reader = ParquetReader(Ranges(pa.BufferReader(sink.getvalue())))
    assert len(list(reader.batches(0, None, 8 * MIB))) == reads
