"""Each type, from each writer, by each way of skipping, gives DuckDB's rows."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support.parquet import duckdb_rows, search, sql, write

from maybeset.integrations import parquet

# Four row groups whose ranges overlap, so that statistics rule none out.
NUMBERS = [n for group in range(4) for n in range(group, 100, 4)]
START = dt.datetime(1969, 11, 1)


def as_uuid(n):
    return uuid.UUID(int=n * 0x028F5C28F5C28F5C28F5C28F5C28F5C2)


def moment(n):
    return START + dt.timedelta(days=n, seconds=n)


def text(n):
    return f"né {n:02}"


def price(n):
    return Decimal(n - 70) / 4


HASHED = [
    *((kind, lambda n: n - 70) for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64())),
    (pa.uint8(), lambda n: 100 + n),
    (pa.uint32(), lambda n: 2**31 - 30 + n),
    (pa.uint64(), lambda n: 2**63 - 30 + n),
    *((kind, text) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.dictionary(pa.int8(), pa.string()), text),
    (pa.string(), lambda n: f"{n:02}" + "x" * 5000),
    (pa.binary(), lambda n: f"k{n:02}".encode()),
    (pa.binary(3), lambda n: f"k{n:02}".encode()),
    (pa.uuid(), as_uuid),
    (pa.date32(), lambda n: moment(n).date()),
    *((pa.timestamp(unit), moment) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("us", "UTC"), lambda n: moment(n).replace(tzinfo=dt.UTC)),
    (pa.time32("ms"), lambda n: moment(n).time()),
    (pa.time64("us"), lambda n: moment(n).time()),
    (pa.decimal128(7, 2), price),
    (pa.decimal128(30, 3), price),
]


def column(kind, value):
    return {"k": pa.array(map(value, NUMBERS), kind), "n": NUMBERS}


def spelled(value):
    return value.decode() if isinstance(value, bytes) else str(value)


@pytest.mark.parametrize("skipping", ["own filter", "index"])
@pytest.mark.parametrize(("kind", "value"), HASHED, ids=[str(kind) for kind, _ in HASHED])
def test_pyarrow_files(tmp_path, kind, value, skipping):
    filtered = "k" if skipping == "own filter" else None
    write(tmp_path / "a.parquet", column(kind, value), filtered, row_group_size=25)
    if skipping == "index":
        parquet.index(tmp_path, "k")
    key = spelled(value(50))
    rows, counts = search(tmp_path, "k", [key])
    assert [{"n": row["n"]} for row in rows] == duckdb_rows(tmp_path, f"k = '{key}'", "n")
    assert (rows[0]["n"], counts.read_row_groups, counts.row_groups) == (50, 1, 4)
    for n in (0, 3, 29, 96, 99):
        assert parquet.find(tmp_path, "k", [spelled(value(n))])["n"].to_pylist() == [n]


@pytest.mark.parametrize(
    ("kind", "value", "options"),
    [
        (pa.float32(), lambda n: n / 10, {}),
        (pa.float64(), lambda n: n / 10, {}),
        (pa.date64(), lambda n: moment(n).date(), {}),
        (pa.timestamp("ns"), moment, {"use_deprecated_int96_timestamps": True}),
        (pa.timestamp("us"), moment, {"coerce_timestamps": "ms"}),
        (pa.decimal128(7, 2), price, {"store_decimal_as_integer": True}),
        (pa.decimal128(17, 2), price, {"store_decimal_as_integer": True}),
        (pa.decimal256(50, 2), price, {}),
        (pa.duration("ms"), int, {}),
        (pa.json_(), str, {}),
        (pa.uint32(), lambda n: 2**31 - 30 + n, {"version": "1.0"}),
        (pa.int64(), int, {"write_statistics": False}),
    ],
)
def test_rarer_types_and_encodings_lose_no_row(tmp_path, kind, value, options):
    write(tmp_path / "a.parquet", column(kind, value), "k", row_group_size=25, **options)
    for _ in ("before indexing", "after"):
        for n in (0, 29, 51, 99):
            assert parquet.find(tmp_path, "k", [str(value(n))])["n"].to_pylist() == [n]
        parquet.index(tmp_path, "k")


@pytest.mark.parametrize(
    "expression",
    [
        *(f"(v - 70)::{kind}" for kind in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")),
        "(v + 150)::UTINYINT",
        "(v + 2147483600)::UINTEGER",
        "v::UBIGINT + 9223372036854775800::UBIGINT",
        "'user ' || v",
        "md5(v::TEXT)::UUID",
        "DATE '1969-11-01' + v::INTEGER",
        *(
            f"(TIMESTAMP '1969-11-01' + to_days(v::INTEGER))::{kind}"
            for kind in ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")
        ),
        *(f"((v - 70) / 4)::DECIMAL({digits}, 2)" for digits in (4, 9, 18, 30)),
    ],
)
def test_duckdb_files(tmp_path, expression):
    values = "SELECT i AS n, i % 25 * 4 + i // 2048 AS v FROM range(8192) t(i)"
    path = tmp_path / "a.parquet"
    sql(f"COPY (SELECT n, {expression} AS k FROM ({values})) TO '{path}' (ROW_GROUP_SIZE 2048)")
    filtered = sql(
        "SELECT count(bloom_filter_offset) FROM parquet_metadata(?) WHERE path_in_schema = 'k'",
        str(path),
    )[0][0]
    for indexed in (False, True):
        for n in (0, 2060, 8191):
            key = duckdb_rows(tmp_path, f"n = {n}", "k::TEXT AS k")[0]["k"]
            rows, counts = search(tmp_path, "k", [key])
            assert [{"n": row["n"]} for row in rows] == duckdb_rows(tmp_path, f"k = '{key}'", "n")
            assert counts.read_row_groups == 1 or not (filtered or indexed)
        parquet.index(tmp_path, "k")


def test_zeros_nans_booleans_and_nulls(tmp_path):
    floats = [0.0, -0.0, float("nan"), -float("nan"), None]
    flags = [True, False, None, True, False]
    write(tmp_path / "a.parquet", {"f": floats, "b": flags, "z": pa.nulls(5), "n": range(5)}, "f")
    for _ in ("before indexing", "after"):
        for name, key, expected in [("f", 0, [0, 1]), ("f", "nan", [2, 3]), ("b", "true", [0, 3])]:
            assert parquet.find(tmp_path, name, [key])["n"].to_pylist() == expected
        assert not parquet.find(tmp_path, "z", [""])
        for name in "fbz":
            parquet.index(tmp_path, name)


def test_keys_follow_the_one_rule(tmp_path):
    write(tmp_path / "a.parquet", {"i": pa.array([7, -1, None], pa.int8()), "s": ["7", "07", ""]})

    def found(name, keys):
        return parquet.find(tmp_path, name, keys)[name].to_pylist()

    for _ in ("before indexing", "after"):
        for keys in ([7], ["7", b"7"], np.array([7]), pa.array(["7"]), iter([7]), {np.int8(7)}):
            assert found("i", keys) == [7]
        assert found("i", ["07", "+7", "7.5", "x", 255, 263, 10**30]) == []
        assert found("i", ["7.0"]) == [7]
        assert found("s", [7]) == ["7"]
        assert found("s", ["07", ""]) == ["07", ""]
        assert found("s", []) == []
        parquet.index(tmp_path, "i")
        parquet.index(tmp_path, "s")
    for keys in ("7", [7.0], [None], [True], [(7, 8)]):
        with pytest.raises(TypeError):
            found("i", keys)


def test_a_key_finer_than_the_column_matches_nothing(tmp_path):
    stamps = pa.array([dt.datetime(2024, 5, 31)], pa.timestamp("ms"))
    write(tmp_path / "a.parquet", {"t": stamps, "d": [Decimal("1.50")]})
    assert len(parquet.find(tmp_path, "t", ["2024-05-31T00:00:00.000000"])) == 1
    assert len(parquet.find(tmp_path, "t", ["2024-05-31T00:00:00.000001"])) == 0
    assert len(parquet.find(tmp_path, "d", ["1.5000"])) == 1
    assert len(parquet.find(tmp_path, "d", ["1.501", "1e30", "1e999999999", "nan"])) == 0
    with pytest.raises(ValueError, match=r"'01/02/2024' is no value of 't'.*like 2024-05-31T"):
        parquet.find(tmp_path, "t", ["01/02/2024"])
