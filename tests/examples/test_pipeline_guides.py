"""The guides' pipelines leave the records that docs/pretraining.md and fine-tuning.md describe."""

import json
from pathlib import Path

from support.corpora import read_jsonl

import maybeset as ms

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, inputs, out):
    pipeline = ms.Pipeline.load(EXAMPLES / example / "pipeline.toml")
    pipeline.run(EXAMPLES / example / inputs, out, count_field="copies")
    return {record["id"]: record for path in out.glob("*.jsonl") for record in read_jsonl(path)}


def test_pretraining(tmp_path):
    kept = run("pretraining", "raw", tmp_path / "train")
    assert kept.keys() == {"00-3", "01-1", "01-3", "01-4", "01-5", "01-6"}
    assert "spring tide" in kept["01-1"]["text"] and "honeybee" in kept["01-5"]["text"]
    assert kept["00-3"]["text"].endswith("at stake.") and kept["01-3"]["text"].endswith("flavour.")


def test_fine_tuning(tmp_path):
    chats = run("fine-tuning", "mix", tmp_path / "clean")
    assert {id: chat["copies"] for id, chat in chats.items()} == {
        "s3": 1,
        "m2": 3,
        "m3": 1,
        "m4": 1,
    }
    alpaca = json.loads((tmp_path / "clean/1-alpaca.json").read_bytes())
    assert [record["copies"] for record in alpaca] == [2, 1, 2, 1]
