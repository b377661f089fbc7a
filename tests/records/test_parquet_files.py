import datetime
import decimal
import io
import json
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import read, run, source_of

from maybeset.errors import InputError
from maybeset.records.contract import Purpose, Status


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def saved(table, **settings):
    sink = io.BytesIO()
    pq.write_table(pa.table(table), sink, **settings)
    return sink.getvalue()


def opened(content):
    return pq.ParquetFile(io.BytesIO(content))


def codecs(file):
    group = file.metadata.row_group(0)
    return [group.column(at).compression for at in range(group.num_columns)]


def test_schema_metadata_codecs_and_groups_are_kept(path):
    table = pa.table(
        {
            "id": range(6),
            "text": ["a", None, "", "é", "a", "b"],
            "tags": [["x"], [], None] * 2,
            "price": [decimal.Decimal("1.50")] * 6,
            "at": pa.array(range(6), pa.timestamp("ns", "UTC")),
            "view": pa.array("uvwxyz", pa.string_view()),
        }
    ).replace_schema_metadata({"owner": "me"})
    sink = io.BytesIO()
    chosen = {"id": "gzip", "text": "zstd", "tags.list.element": "brotli", "price": "lz4"}
    with pq.ParquetWriter(sink, table.schema, compression=chosen) as writer:
        writer.write_table(table, 3)
        writer.add_key_value_metadata({"late": "yes"})
    found = read(path, sink.getvalue(), drop={4})
    before, after = opened(sink.getvalue()), opened(found.output)
    assert found.values == [b"a", Status.EMPTY, Status.EMPTY, "é".encode(), b"a", b"b"]
    assert (found.ids, found.input_bytes) == ([0, 1, 2, 3, 4, 5], path.stat().st_size)
    assert after.read().equals(pa.concat_tables([before.read()[:4], before.read()[5:]]))
    assert after.schema.equals(before.schema)
    assert after.schema_arrow.equals(before.schema_arrow, check_metadata=True)
    assert after.metadata.metadata[b"late"] == b"yes"
    assert codecs(after) == codecs(before) and after.num_row_groups == 2
    assert opened(read(path, sink.getvalue(), drop=range(6)).output).metadata.num_rows == 0


def test_a_file_from_duckdb(path):
    columns = "uuid() id, 'a' as text, 1.5::decimal(9,2) d, [1] l, map{'k': 1} m, '{}'::json j"
    duckdb.sql(f"copy (select {columns} from range(3)) to '{path}'")
    before = duckdb.sql(f"from '{path}'")
    found = run(source_of(path), drop={0})
    copy = path.with_name("b.parquet")
    copy.write_bytes(found.output)
    after = duckdb.sql(f"from '{copy}'")
    assert (after.types, after.fetchall()) == (before.types, before.fetchall()[1:])


@pytest.mark.parametrize("moment", [datetime.datetime(9999, 12, 31), 1_000_000_001])
def test_spark_timestamps_keep_their_values(path, moment):
    unit = "ns" if isinstance(moment, int) else "us"
    table = pa.table({"text": ["a"], "at": pa.array([moment], pa.timestamp(unit))})
    output = read(
        path, saved(table, use_deprecated_int96_timestamps=True, store_schema=False)
    ).output
    assert opened(output).schema.column(1).physical_type == "INT96"
    assert pq.read_table(io.BytesIO(output), coerce_int96_timestamp_unit=unit).equals(table)


@pytest.mark.parametrize("purpose", Purpose)
@pytest.mark.parametrize(
    "field", ["text", "n", "x", "meta.body", "meta", "chat", "chat[].content", "no"]
)
def test_the_same_records_as_in_json(tmp_path, purpose, field):
    chat = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    records = [
        {"id": "é\n", "text": "a", "n": -7, "x": 0.1, "meta": {"body": "b"}, "chat": chat},
        {"id": None, "text": None, "n": None, "x": None, "meta": None, "chat": None},
        {"id": "c", "text": "", "n": 0, "x": 2.0, "meta": {"body": None}, "chat": []},
    ]
    table = read(
        tmp_path / "a.parquet", saved(pa.Table.from_pylist(records)), purpose, fields=(field,)
    )
    text = read(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)), purpose, fields=(field,))
    assert (table.values, table.texts) == (text.values, text.texts)
    assert (table.ids, table.problems) == (text.ids, text.problems)


@pytest.mark.parametrize(
    "kind",
    [
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.dictionary(pa.int32(), pa.string()),
    ],
)
def test_an_edit_keeps_the_type_and_the_neighbours(path, kind):
    bodies = pa.array(["a", "b", None, "d"]).cast(kind)
    meta = pa.StructArray.from_arrays(
        [pa.array(range(4)), bodies], ["n", "body"], mask=pa.array([False, False, True, False])
    )
    content = saved({"text": bodies, "meta": meta})
    for field in "text", "meta.body":
        found = read(path, content, Purpose.EDIT, fields=(field,), edits={1: b"new"}, drop={0})
        assert found.texts == [b"a", b"b", Status.EMPTY, b"d"]
        expected = opened(content).read().to_pylist()[1:]
        place = expected[0] if field == "text" else expected[0]["meta"]
        place[field.split(".")[-1]] = b"new" if kind == pa.binary() else "new"
        assert opened(found.output).read().to_pylist() == expected
        assert opened(found.output).schema_arrow == opened(content).schema_arrow


def test_types_that_json_lacks(path):
    name = uuid.UUID(int=5)
    content = saved(
        {
            "raw": [b"\xfe7", b"a"],
            "uuid": pa.array([name.bytes] * 2, pa.uuid()),
            "at": pa.array([[1], [2]], pa.list_(pa.timestamp("ns"))),
            "map": pa.array([[("k", "v")], [("k", "w")]], pa.map_(pa.string(), pa.string())),
            "bad": pa.array([b"\xff", b"ok"]).view(pa.string()),
        }
    )

    def of(field, purpose=Purpose.KEYS):
        return read(path, content, purpose, fields=(field,))

    assert of("raw").texts == [b"\xfe7", b"a"]
    assert of("raw").values[0] != b"\xfe7" and of("raw").values[1] == b"a"
    assert of("uuid").texts == [str(name).encode()] * 2
    assert len(set(of("at", Purpose.COMPARE).values)) == 2
    assert of("map.k").texts == [b"v", b"w"]
    assert "inside a map" in of("map.k", Purpose.EDIT).problems[1]
    assert of("bad").texts == [Status.BAD, b"ok"]


def test_every_string_of_a_row(path):
    content = saved({"q": ["why", None], "n": [1, 2], "choices": [["a", "b"], ["c"]]})
    assert read(path, content, Purpose.FIELDS).texts == [
        b"q\xfewhy\xffn\xfe1\xffchoices\xfea\xffchoices\xfeb",
        b"n\xfe2\xffchoices\xfec",
    ]


def test_a_row_group_comes_in_blocks_even_if_its_dictionary_hides_its_size(path):
    path.write_bytes(saved({"text": ["x" * 2000] * 10_000}))
    sizes = [len(block.parse().values.data) for block in source_of(path).blocks()]
    assert sum(sizes) == 20_000_000 and max(sizes) < 8_000_000


def test_parts_join_to_the_same_rows(path):
    whole = read(path, saved({"text": list(map(str, range(100)))}, row_group_size=10))
    source, sink = source_of(path), io.BytesIO()
    results = [run(part) for part in source.split(300)]
    source.join([io.BytesIO(result.output) for result in results], sink)
    assert 1 < len(results) < 10
    assert [value for result in results for value in result.values] == whole.values
    assert opened(sink.getvalue()).read() == opened(whole.output).read()


def test_damage_is_refused(path):
    content = saved({"text": list(map(str, range(999)))}, write_page_checksum=True)
    with pytest.raises(InputError, match=r"a\.parquet: cannot be read as Parquet"):
        read(path, content[:-9])
    with pytest.raises(InputError, match=r"a\.parquet, row 1 "):
        read(path, content[:500] + b"\xff\xfe" + content[502:])
