"""What goes into a Parquet file comes out of `dedup` and `find` with the same type and value."""

import base64
import datetime

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest
from support import cli
from support.reading import read, run, source_of

import maybeset as ms
from maybeset.integrations import parquet
from maybeset.records.formats.parquet import logical_types

FAR = datetime.datetime(9999, 12, 31)
SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def meanings(path):
    root = logical_types.written_schema(path.read_bytes())
    return [(leaf.name, leaf.meaning) for leaf in root.leaves()]


def deduplicated(path):
    ms.dedup(path, path.parent / "out")
    return path.parent / "out" / path.name


def found(path, output="found.parquet"):
    cli.run("find", path, "-c", "text", "-k", "0", "-k", "1", "-o", path.with_name(output))
    return path.with_name(output)


def retyped(path, change):
    content = path.read_bytes()
    columns = logical_types.written_schema(content).children
    change(columns)
    path.write_bytes(logical_types.with_columns(content, columns))


def every_command(path):
    return [
        lambda: deduplicated(path),
        lambda: parquet.find(path, "text", ["a"]),
        lambda: parquet.index(path, "text"),
    ]


def test_every_type_of_duckdb(tmp_path):
    path = tmp_path / "a.parquet"
    values = [
        *("{'a': n}::variant", "n::varchar::variant", "to_months(n::int)"),
        *(
            "[to_days(n::int)]",
            "{'a': to_days(1), 'b': '12:00:00+02'::timetz}",
            "'12:00:00+02'::timetz",
        ),
        *("map{'k': to_days(2)}", "'POINT(1 2)'::geometry", "'12:00'::time", "n::utinyint"),
        *("1.5::decimal(30,2)", "1.5::decimal(4,2)", "1.5::decimal(12,2)", "uuid()", "'{}'::json"),
        *("now()", "'2020-01-01'::timestamp_ms", "'2020-01-01'::timestamp_ns", "current_date"),
    ]
    columns = ", ".join(f"{value} c{at}" for at, value in enumerate(values))
    duckdb.sql(
        f"copy (select (n % 2)::varchar as text, {columns} from range(3) t(n)) to '{path}' "
        "(geoparquet_version 'none')"
    )

    def described(file):
        texts = duckdb.sql(f"select columns(*)::varchar from '{file}' limit 2").fetchall()
        return list(map(str, duckdb.sql(f"from '{file}'").types)), texts

    assert {"VARIANT", "INTERVAL", "GEOMETRY", "TIME WITH TIME ZONE"} <= set(described(path)[0])
    output = deduplicated(path)
    assert pq.read_metadata(output).num_rows == 2
    assert described(output) == described(found(path)) == described(path)
    interval = [name for name, _ in meanings(path)].index("c2")
    assert not pq.read_metadata(output).row_group(0).column(interval).is_stats_set


@pytest.mark.parametrize("meaning", [{6: 4, 10: b"\x4c\0\0"}, {6: 20, 10: b"\xdc\0\0"}, {6: 4}])
def test_enum_and_bson(tmp_path, meaning):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["0"], "x": [[b"a"]]}), path, store_schema=False)
    retyped(path, lambda columns: columns[1].leaves()[0].fields.update(meaning))
    assert meanings(deduplicated(path)) == meanings(found(path)) == meanings(path)


def test_a_type_that_cannot_be_kept_is_refused_before_any_work(tmp_path):
    (inputs := tmp_path / "in").mkdir()
    table = pa.table({"text": ["0"], "x": pa.array([None], pa.int64())})
    for name in "ab":
        pq.write_table(table, inputs / f"{name}.parquet", store_schema=False)
    # The type of a column with only nulls, which pyarrow stores in no other way than as INT32.
    retyped(inputs / "b.parquet", lambda columns: columns[1].fields.update({10: b"\xbc\0\0"}))
    with pytest.raises(ms.InputError, match=r"b\.parquet: .*'x' would not keep its type"):
        ms.dedup(inputs, tmp_path / "out", state=tmp_path / "state")
    assert list(tmp_path.iterdir()) == [inputs]
    assert ms.dedup(inputs, dry_run=True)["removed"] == 1


def test_find_refuses_to_mix_types_that_arrow_cannot_tell_apart(tmp_path):
    for name, kind in ("a", "timetz"), ("b", "time"):
        duckdb.sql(f"copy (select 1 id, '12:00'::{kind} x) to '{tmp_path}/{name}.parquet'")
    output = tmp_path / "found.parquet"
    assert "'x' would not keep" in cli.error_of("find", tmp_path, "-c", "id", "-k", 1, "-o", output)
    assert not output.exists()


def test_int96_beside_other_timestamps(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"text": ["a", "a"], "old": [FAR] * 2, "new": [[5]] * 2}), path, **SPARK
    )
    local_micros = {10: b"\x8c\x12\x1c\x2c\0\0\0\0"}
    retyped(path, lambda columns: columns[2].leaves()[0].fields.update(local_micros))
    output = deduplicated(path)
    assert pq.ParquetFile(output).schema.equals(pq.ParquetFile(path).schema)
    assert pq.read_table(output, coerce_int96_timestamp_unit="us").to_pylist() == [
        {"text": "a", "old": FAR, "new": [datetime.datetime(1970, 1, 1, 0, 0, 0, 5)]}
    ]


@pytest.mark.parametrize("indexed", [False, True])
def test_find_keeps_int96_dates(tmp_path, indexed):
    near = datetime.datetime(2024, 5, 31)
    for name, moment in ("a", near), ("b", FAR):
        table = pa.table({"id": [1], "at": [moment], "all": [[None, moment]]})
        pq.write_table(table, tmp_path / f"{name}.parquet", **SPARK)
    for column in ["id", "at"] * indexed:
        parquet.index(tmp_path, column)
    assert parquet.find(tmp_path, "id", [1])["at"].to_pylist() == [near, FAR]
    assert parquet.find(tmp_path, "at", ["9999-12-31"]).to_pylist() == [
        {"id": 1, "at": FAR, "all": [None, FAR]}
    ]
    assert not parquet.find(tmp_path, "at", ["1816-03-29T05:56:08.066277376"])


def test_int96_that_no_unit_holds_is_refused(tmp_path):
    path, fine = tmp_path / "a.parquet", pa.array([1], pa.timestamp("ns"))
    pq.write_table(pa.table({"text": ["a"], "far": [FAR], "fine": fine}), path, **SPARK)
    with pytest.raises(ms.InputError, match=r"column far .* column fine"):
        deduplicated(path)


def test_legacy_lz4(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"text": ["a" * 99, "b", "b"]})
    pq.write_table(table, path, compression="lz4")
    raw, legacy = b"\x04text\x15\x0e", b"\x04text\x15\x0a"  # The column's path, then its codec.
    assert raw in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(raw, legacy))
    assert pq.read_table(deduplicated(path)) == table[:2]
    assert len(parquet.find(path, "text", ["b"])) == 2


class Keys(encryption.KmsClient):
    def wrap_key(self, key, name):
        return base64.b64encode(key)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_file_is_an_error(tmp_path, plaintext_footer):
    path = tmp_path / "a.parquet"
    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": ["text"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    pq.write_table(pa.table({"text": ["a"]}), path, encryption_properties=properties)
    for command in every_command(path):
        with pytest.raises(ms.InputError, match=r"a\.parquet.*it is encrypted"):
            command()


def test_an_empty_file_is_an_error(tmp_path):
    (path := tmp_path / "a.parquet").touch()
    for command in every_command(path):
        with pytest.raises(ms.InputError, match=r"a\.parquet.* empty"):
            command()


def test_page_checksums_are_verified_and_kept(tmp_path):
    path, table = tmp_path / "a.parquet", pa.table({"text": ["a", "middle", "z"]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(run(source_of(path)).output.replace(b"middle", b"muddle"))
    for command in every_command(path):
        with pytest.raises(ms.InputError, match="CRC"):
            command()


def test_removed_text_does_not_stay_in_a_dictionary(tmp_path):
    path = tmp_path / "a.parquet"
    table = pa.table({"text": pa.array(["a", "secret", "z"]).dictionary_encode()})
    pq.write_table(table, path, compression="none")
    output = read(path, path.read_bytes(), drop={1}).output
    assert b"secret" not in output
    assert pq.read_table(pa.BufferReader(output))["text"].to_pylist() == ["a", "z"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"store_schema": False},
        {"version": "1.0", "coerce_timestamps": "us", "allow_truncated_timestamps": True},
        {"use_compliant_nested_type": False, "store_decimal_as_integer": True},
        {"coerce_timestamps": "ms", "allow_truncated_timestamps": True},
        {"use_deprecated_int96_timestamps": True},
        "polars",
    ],
    ids=str,
)
def test_every_type_of_arrow(tmp_path, settings):
    numbers = pa.array([0, 1, 0], pa.int32())
    kinds = [pa.uint8(), pa.uint32(), pa.uint64(), pa.float16(), pa.date32(), pa.time32("s")]
    kinds += [pa.decimal128(12, 2), pa.decimal128(30, 2), pa.bool_()]
    columns = [numbers.cast(kind) for kind in kinds]
    kinds = [
        pa.time64("ns"),
        pa.duration("ms"),
        pa.timestamp("s", "Asia/Tokyo"),
        pa.timestamp("ns"),
    ]
    columns += [numbers.cast(pa.int64()).cast(kind) for kind in kinds]
    columns += [pa.nulls(3), numbers.dictionary_encode(), pa.array([0] * 3, pa.date64())]
    for kind in pa.list_(pa.int8(), 1), pa.large_list(pa.timestamp("us", "UTC")):
        columns.append(pa.array([[1]] * 3, kind))
    columns.append(
        pa.array([[("k", {"a.b": 1})]] * 3, pa.map_(pa.string(), pa.struct({"a.b": "i1"})))
    )
    table = pa.table({"text": list("010")} | {f"c.{at}": c for at, c in enumerate(columns)})
    path = tmp_path / "a.parquet"
    if settings == "polars":
        pl.from_arrow(table).write_parquet(path)
    else:
        pq.write_table(table, path, **settings)
    before, after = pq.ParquetFile(path), pq.ParquetFile(deduplicated(path))
    assert after.schema_arrow.equals(before.schema_arrow, check_metadata=True)
    assert after.read().to_pylist() == before.read()[:2].to_pylist()
    assert pl.read_parquet(tmp_path / "out").equals(pl.read_parquet(path)[:2])
    assert pq.read_table(found(path)).to_pylist() == before.read().to_pylist()
