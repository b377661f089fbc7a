import os
import shutil
import sys

import duckdb
import polars as pl
import pytest
from support.offline import run_offline
from support.parquet import search, write

from maybeset.integrations import parquet
from maybeset.integrations.parquet.side_index import index_path, path_among_data

DATATROVE = """
import sys
from datatrove.pipeline.readers import ParquetReader
print(sum(1 for _ in ParquetReader(sys.argv[1])()))
"""


@pytest.mark.system
def test_other_readers_take_an_indexed_folder(tmp_path):
    for day in 1, 2:
        write(tmp_path / f"day={day}/a.parquet", {"id": [str(day)], "text": ["a"]})
    before = set(tmp_path.rglob("*"))
    parquet.index(tmp_path, "id")
    assert set(tmp_path.rglob("*")) == before
    assert search(tmp_path / "day=1", "id", [1])[1].indexed_files == 1
    assert len(pl.read_parquet(tmp_path)) == len(pl.read_parquet(f"{tmp_path}/**/*")) == 2
    assert len(duckdb.sql(f"from read_parquet('{tmp_path}/*/*')")) == 2
    done = run_offline([sys.executable, "-c", DATATROVE, tmp_path])
    assert done.stdout == "2\n", done.stderr


def test_an_index_among_the_data_is_found_and_then_moved(tmp_path):
    write(tmp_path / "a.parquet", {"id": [7]})
    parquet.index(tmp_path, "id")
    old = path_among_data(str(tmp_path), "id")
    assert os.path.basename(old) == ".maybeset-id-d2a44dfe8653ba83.mset"
    shutil.move(index_path(str(tmp_path), "id", None), old)
    assert search(tmp_path, "id", [7])[1].indexed_files == 1
    assert parquet.index(tmp_path, "id").unchanged == 1
    assert os.listdir(tmp_path) == ["a.parquet"]
    assert search(tmp_path, "id", [7])[1].indexed_files == 1
