"""Folders of files that differ."""

import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import error_of, run
from support.parquet import duckdb_rows, search, write

from maybeset.errors import InputError
from maybeset.integrations import parquet


def assert_as_duckdb(folder, column, keys, condition):
    expected = duckdb_rows(folder, condition)
    assert expected
    unindexed = parquet.find(folder, column, keys)
    parquet.index(folder, column)
    assert unindexed.to_pylist() == expected
    assert parquet.find(folder, column, keys) == unindexed


def test_columns_that_come_go_move_and_widen(tmp_path):
    write(tmp_path / "a.parquet", {"id": pa.array([1, 7], pa.int8()), "old": ["a", "b"]})
    write(tmp_path / "b.parquet", {"new": [[1], [2]], "ID": [2**40, 7]}, "ID")
    write(tmp_path / "c.parquet", {"other": [7]})
    write(tmp_path / "d.parquet", {"id": pa.array([], pa.int64())})
    assert_as_duckdb(tmp_path, "id", [7, 2**40], f"id IN (7, {2**40})")


def test_columns_that_differ_only_in_case_keep_their_own_values(tmp_path):
    write(tmp_path / "a.parquet", {"id": [7], "x": [1], "X": [10]})
    write(tmp_path / "b.parquet", {"id": [7], "X": [20], "x": [2]})
    write(tmp_path / "c.parquet", {"ID": [7], "X": [30]}, "ID")
    expected = {"id": [7, 7, 7], "x": [1, 2, None], "X": [10, 20, 30]}
    assert parquet.find(tmp_path, "id", [7]).to_pydict() == expected


def test_integers_in_one_file_and_text_in_another(tmp_path):
    write(tmp_path / "a.parquet", {"id": [7, 8]})
    write(tmp_path / "b.parquet", {"id": ["7", "07", "x"]})
    write(tmp_path / "c.parquet", {"id": pa.array(["7"]).dictionary_encode()})
    assert_as_duckdb(tmp_path, "id", [7, "x"], "id IN ('7', 'x')")


def test_uuids_in_one_file_and_text_in_another(tmp_path):
    key = uuid.UUID(int=2**127 + 10)
    write(tmp_path / "a.parquet", {"id": pa.array([key], pa.uuid())})
    write(tmp_path / "b.parquet", {"id": [str(key)]})
    assert parquet.find(tmp_path, "id", [key])["id"].to_pylist() == [str(key)] * 2


def test_signed_and_unsigned_keep_their_values(tmp_path):
    write(tmp_path / "a.parquet", {"id": [-1]})
    write(tmp_path / "b.parquet", {"id": pa.array([2**64 - 1], pa.uint64())})
    assert parquet.find(tmp_path, "id", [-1]).to_pylist() == [{"id": -1}]
    assert parquet.find(tmp_path, "id", [-1, 2**64 - 1])["id"].to_pylist() == [-1, 2**64 - 1]


def test_a_field_of_a_struct(tmp_path):
    users = [{"tags": [1], "id": 7}, None, {"tags": [], "id": 8}]
    write(tmp_path / "a.parquet", {"list": [[1], [], None], "user": users, "n": range(3)})
    assert_as_duckdb(tmp_path, "user.id", [8], '"user".id = 8')
    assert_as_duckdb(tmp_path, "n", [0, 1], "n < 2")
    with pytest.raises(InputError, match="'list' holds list"):
        parquet.find(tmp_path, "list", [1])


def test_partition_folders_are_columns(tmp_path):
    for shop, day in [(1, "2024-05-30"), (1, "2024-05-31"), (22, "2024-05-31")]:
        write(tmp_path / f"day={day}/shop={shop}/to=a%20b/0.parquet", {"id": [shop, 7]})
    assert_as_duckdb(tmp_path, "id", [7], "id = 7")
    assert search(tmp_path, "shop", [22])[0] == duckdb_rows(tmp_path, "shop = 22")
    assert search(tmp_path, "day", ["2024-05-30"])[1].read_row_groups == 1


def test_what_a_folder_or_glob_covers(tmp_path):
    names = ["000000_0", "a.parquet", "sub/b.PARQUET", "_temporary/c.parquet", "_metadata", ".d.pq"]
    for name in names:
        write(tmp_path / name, {"id": [7], "name": [name]})
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("about")
    (tmp_path / "sub/up").symlink_to(tmp_path)
    for paths in (tmp_path, f"{tmp_path}/*", [tmp_path, f"{tmp_path}/./a.parquet"]):
        assert parquet.find(paths, "id", [7])["name"].to_pylist() == names[:3]


def test_statistics_skip_row_groups_of_a_sorted_column(tmp_path):
    write(tmp_path / "a.parquet", {"id": range(1000)}, row_group_size=100)
    rows, counts = search(tmp_path, "id", [-5, 199, 200, 5000])
    assert (rows, counts.read_row_groups) == ([{"id": 199}, {"id": 200}], 2)


def test_commands(tmp_path):
    stamps = pa.array([1, 2], pa.timestamp("ns"))
    columns = {"id": [7, 8], "at": stamps, "raw": [b"\xff", None], "f": [float("inf"), 0.5]}
    data = write(tmp_path / "data/a.parquet", {**columns, "d": [Decimal("0E-8"), None]}).parent
    assert b"1 indexed, 0 unchanged" in run("index", data, "--column", "id").stderr
    found = run("find", data, "--column", "id", "--key", "7")
    at = "1970-01-01 00:00:00.000000001"
    row = {"id": 7, "at": at, "raw": "/w==", "f": "inf", "d": "0.00000000"}
    assert json.loads(found.stdout) == row
    assert found.stderr == b"rows: 1; row groups read: 1 of 1; files indexed: 1 of 1\n"
    assert run("find", data, "-c", "id", "-k", "9", status=1).stdout == b""
    out = tmp_path / "out.parquet"
    run("find", data, "-c", "id", "-o", out, stdin=b"\xef\xbb\xbf7\r\n\r\n8\r\n")
    assert pq.read_table(out)["id"].to_pylist() == [7, 8]
    assert "is one of the files" in error_of("find", out, "-c", "id", "-k", "7", "-o", out)
    assert "choose one of: id, at, raw" in error_of("find", data, "-c", "di", "-k", "7")


def test_errors_name_cause_and_cure(tmp_path):
    path = write(tmp_path / "a.parquet", {"id": [7]})
    with pytest.raises(InputError, match="no file has a column 'di'; choose one of: id"):
        parquet.index(tmp_path, "di")
    with pytest.raises(InputError, match=r"nowhere: No such file.*; check the path"):
        parquet.find([path, tmp_path / "nowhere"], "id", [7])
    (tmp_path / "b.parquet").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"b.parquet cannot be read as Parquet.*leave it out"):
        parquet.find(tmp_path, "id", [7])


@pytest.mark.parametrize("kind", [int, str])
def test_very_many_keys(tmp_path, kind):
    ids = [None, *map(kind, range(0, 90_000, 7))]
    write(tmp_path / "a.parquet", {"id": ids}, "id", row_group_size=5000)
    assert_as_duckdb(tmp_path, "id", range(0, 90_000, 5), "id::INTEGER % 5 = 0")
