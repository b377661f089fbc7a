"""Tables whose columns are unusual: pandas' range index, repeated names and Arrow's rarer types."""

import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import run, source_of

import maybeset as ms
from maybeset.integrations import parquet

CASES = Path(__file__).parents[1] / "cases"
TEXTS = ["a", "a", "b", "a", "c", "b"]
QUESTION = "How many tall trees stand in the northern forest beside the old river today?"


def save(frame, path):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        frame.to_parquet(path, row_group_size=2)
    else:
        frame.to_feather(path, chunksize=2)
    return path


def load(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_feather(path)


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(6, name="id"),
        pd.RangeIndex(100, 106),
        pd.RangeIndex(50, 38, -2, name="doc"),
        pd.RangeIndex(1, 7, name="text"),
    ],
)
def test_each_row_keeps_its_id(tmp_path, name, index):
    frame = pd.DataFrame({"text": TEXTS}, index)
    ms.dedup(save(frame, tmp_path / name), tmp_path / "out", count_field="copies")
    expected = frame.drop_duplicates().assign(copies=[3, 2, 1])
    pd.testing.assert_frame_equal(load(tmp_path / "out" / name), expected)


def test_the_default_index_gets_no_column(tmp_path):
    for name in "ab":
        save(pd.DataFrame({"text": TEXTS}), tmp_path / f"in/{name}.parquet")
    ms.dedup(tmp_path / "in", tmp_path / "out")
    assert pq.read_schema(tmp_path / "out/a.parquet").names == ["text"]


def test_the_slices_of_a_frame_keep_one_schema(tmp_path):
    frame = pd.DataFrame({"text": TEXTS})
    save(frame[:3], tmp_path / "in/0.parquet"), save(frame[3:], tmp_path / "in/1.parquet")
    ms.dedup(tmp_path / "in", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), frame.drop_duplicates())


def test_the_parts_of_a_large_file_keep_their_ids(tmp_path):
    frame = pd.DataFrame({"text": TEXTS}, pd.RangeIndex(10, 16, name="id"))
    source, joined = source_of(save(frame, tmp_path / "a.parquet")), io.BytesIO()
    results = [run(part, drop=[0]) for part in source.split(1)]
    assert [result.ids for result in results] == [[10, 11], [12, 13], [14, 15]]
    source.join((io.BytesIO(result.output) for result in results), joined)
    pd.testing.assert_frame_equal(pd.read_parquet(joined), frame[1::2])


def test_find_gives_and_searches_a_named_index(tmp_path):
    frame = pd.DataFrame({"text": TEXTS}, pd.RangeIndex(10, 16, name="id"))
    path = save(frame, tmp_path / "a.parquet")
    assert parquet.find(path, "text", ["b"]).to_pydict() == {"text": ["b", "b"], "id": [12, 15]}
    assert parquet.find(path, "id", [14, 99]).to_pylist() == [{"text": "c", "id": 14}]


def test_two_columns_of_one_name_are_refused():
    path = CASES / "two_text_columns.parquet"
    calls = [
        lambda: ms.dedup(path, dry_run=True),
        lambda: parquet.find(path, "text", ["a"]),
        lambda: ms.duplicates(pq.ParquetFile(path).read()),
    ]
    for call in calls:
        with pytest.raises((ms.InputError, ValueError), match="several columns are named 'text'"):
            call()


def test_a_whole_record_has_both_columns_of_one_name():
    table = pa.table([[QUESTION, "x"], ["y", QUESTION], [[1.5], [2.5]]], ["body", "body", "scores"])
    assert ms.contaminated(table, [QUESTION])["is_contaminated"].to_pylist() == [True, True]


def dictionary(entries):
    return pa.DictionaryArray.from_arrays(pa.array([0, 0, 1], pa.int8()), entries)


def in_lists(array):
    return pa.ListArray.from_arrays([0, 1, 2, 3], array)


def write_twice(path, column):
    table = pa.table({"odd": column, "id": column})
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table[:2]), file.write_table(table[2:])
    return path


UNION = pa.UnionArray.from_sparse(
    pa.array([0, 0, 1], pa.int8()), [pa.array(["1"] * 3), pa.array([1] * 3)]
)
INTERVALS = pa.array([(1, 2, 3), (1, 2, 3), (1, 2, 4)], pa.month_day_nano_interval())


@pytest.mark.parametrize(
    "column",
    [
        UNION,
        in_lists(UNION),
        INTERVALS,
        in_lists(INTERVALS),
        dictionary(pa.array(["a", None])),
        in_lists(dictionary(pa.array(["a", None]))),
        in_lists(dictionary(pa.array([1, 2], pa.timestamp("s")))),
    ],
    ids=lambda column: str(column.type),
)
def test_rare_types_are_compared_and_kept(tmp_path, column):
    ms.dedup(write_twice(tmp_path / "a.arrow", column), tmp_path / "out", field="odd")
    kept = pa.ipc.open_file(tmp_path / "out/a.arrow").read_all()["odd"]
    assert (kept.type, kept.to_pylist()) == (column.type, column.to_pylist()[::2])


@pytest.mark.parametrize(
    "column", [dictionary(dictionary(["a", "b"])), in_lists(dictionary([["a"], ["b"]]))]
)
def test_dictionaries_that_arrow_cannot_handle_are_refused_by_name(tmp_path, column):
    with pytest.raises(ms.InputError, match=r"a\.arrow.*the column 'odd'"):
        ms.dedup(write_twice(tmp_path / "a.arrow", column), tmp_path / "out", field="odd")
