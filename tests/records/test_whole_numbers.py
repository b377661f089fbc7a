"""Ids that one file has as integers and another as floats."""

from pathlib import Path

import pandas as pd
import pytest
from support import cli

import maybeset as ms
from maybeset.records.texts import Texts
from maybeset.records.whole_numbers import float_among_keys

FLOATS = Path(__file__).parents[1] / "cases/ids_as_floats.csv"


def test_floats_in_csv_are_not_called_absent_or_stored(tmp_path):
    stored = ms.BloomFilter(1000)
    stored.update([1001, 1002])
    stored.save(path := tmp_path / "ids.mset")
    done = cli.run("check", path, "--absent", "-i", FLOATS, "--field", "id", status=2)
    assert not done.stdout and b"floats such as 1001.0" in done.stderr
    assert "Int64" in cli.error_of("add", path, FLOATS, "--field", "id", "--on-error", "skip")


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ("1001 1002 -3.0", "-3.0"),
        ("1.23457E+17 5", "1.23457E+17"),
        ("NA 1001.0 1002.0 nan 1003.0", "1001.0"),
        ("1001,0", "1001,0"),
        ("1.0 2.0 3.0 4.0 5.0 a b c d", None),
        ("1001 1002", None),
        ("1.0 1.5", None),
        ("1.0 secret", None),
        ("", None),
    ],
)
def test_only_a_column_of_whole_numbers_is_taken_for_ids(keys, found):
    assert float_among_keys(Texts.from_list(keys.encode().split())) == found


def save(path, ids):
    path.parent.mkdir(exist_ok=True)
    frame = pd.DataFrame({"id": ids, "text": "a"})
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_shards_that_disagree_are_refused(tmp_path, suffix):
    integers = save(tmp_path / f"in/a.{suffix}", [1001, 1002])
    floats = save(tmp_path / f"in/b.{suffix}", [None, 1001, 1003])
    for options in (
        {"inputs": tmp_path / "in", "field": "id"},
        {"inputs": tmp_path / "in", "field": ["text", "id"], "count_field": "copies"},
        {"inputs": floats, "field": "id", "against": integers},
    ):
        with pytest.raises(ms.InputError, match=r"'id' holds integers in .*a\..* floats in .*b\."):
            ms.dedup(output=tmp_path / "out", **options)
        assert not list(tmp_path.glob("out/*"))
    save(integers, [1001, None])
    assert ms.dedup(tmp_path / "in", tmp_path / "out", field="id")["removed"] == 1
