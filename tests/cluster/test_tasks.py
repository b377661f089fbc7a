"""Filters that are built on Ray, and Ray Data."""

import os

import numpy as np
import pyarrow as pa
import pytest
import ray
from support.corpora import (
    write_jsonl,
)
from support.near import families

import maybeset as ms
from maybeset.filter_files import building, on_ray
from maybeset.filter_files.key_reader import KeyReader
from maybeset.integrations.ray import drop_duplicates
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.inputs import discover


def reader_of(path, **options):
    return KeyReader(discover([path], ReadOptions(Purpose.KEYS)), **options)


@pytest.mark.parametrize("kind", ["bloom", "classic", "counting", "cuckoo"])
def test_a_filter_built_in_parts_answers_as_one_built_whole(tmp_path, kind):
    keys = [f"key {n}" for n in range(20_000)]
    (tmp_path / "keys.txt").write_text("\n".join(keys))
    recipe, path = (
        building.FilterOptions(kind, secret=b"0123456789abcdef"),
        str(tmp_path / "f.mset"),
    )
    whole = building.build_file(path, recipe, reader_of(tmp_path / "keys.txt"))
    on_ray.build_file(path, recipe, reader_of(tmp_path / "keys.txt"), None, 3)
    merged, others = ms.load(path, secret=recipe.secret), np.arange(20_000)
    assert merged.contains_many(keys).all()
    assert (merged.contains_many(others) == whole.contains_many(others)).all()


def test_a_build_tells_the_line_of_a_bad_key_and_a_full_filter(tmp_path):
    path, target = write_jsonl(tmp_path / "in.jsonl", [*range(900), 1.5]), str(tmp_path / "f")
    with pytest.raises(ms.MaybesetError, match="line 901: "):
        on_ray.build_file(target, building.FilterOptions(), reader_of(path), None, None)
    reader = reader_of(path, skips_bad=True)
    with pytest.raises(ms.FilterFullError, match="--capacity"):
        on_ray.build_file(target, building.FilterOptions(capacity=100), reader, None, None)
    assert not os.path.exists(target)
    on_ray.build_file(
        target, building.FilterOptions(), reader := reader_of(path, skips_bad=True), None, 2
    )
    assert (reader.keys, reader.skipped) == (900, 1) and "line 901" in reader.first_skipped


def test_a_dataset_loses_what_a_deduper_would_drop():
    texts = [*families(10), None, "", None, "", *families(10)[:9]]
    table = pa.table({"text": texts, "n": range(len(texts)), "few": np.arange(len(texts)) % 7})
    dataset = ray.data.from_arrow([table.slice(at, 20) for at in range(0, len(texts) + 20, 20)])

    def kept(*arguments, **options):
        blocks = drop_duplicates(dataset, *arguments, **options).to_arrow_refs()
        return pa.concat_tables(ray.get(blocks))["n"].to_pylist()

    for mode in "exact", "near":
        with ms.Deduper(mode) as deduper:
            assert kept("text", mode=mode) == np.flatnonzero(deduper.add_many(texts)).tolist()
    assert kept("few") == list(range(7))
    with pytest.raises(ValueError, match="no column 'body'"):
        kept("body")


def test_a_dataset_keeps_the_chosen_copy_of_each_address():
    urls = ["https://a.example/", "https://b.example/", "https://A.example"]
    table = pa.table({"url": urls, "day": [1, 1, 2]})
    dataset = ray.data.from_arrow([table[:2], table[2:]])
    blocks = drop_duplicates(dataset, "url", normalize="url", keep="max:day").to_arrow_refs()
    assert pa.concat_tables(ray.get(blocks)) == table[1:]
