"""`maybeset plan --mode`, beside the states that real runs leave."""

import json
import random

import pytest
from support import cli

import maybeset as ms
from maybeset.corpus import sizing

DOCUMENTS = 4000


@pytest.mark.parametrize("mode", ["near", "paragraph", "ngram", "substring"])
def test_the_disk_is_that_of_a_state_or_a_little_more(tmp_path, mode):
    rng = random.Random(0)

    def line():
        return " ".join(f"{n:05x}" for n in rng.choices(range(1 << 20), k=17))

    texts = ["\n".join(line() for _ in range(10)) for _ in range(DOCUMENTS)]
    if mode == "ngram":  # Only in long lines does nearly every word begin an n-gram.
        texts = [text.replace("\n", " ") for text in texts]
    records = ({"id": f"{at:038}", "text": text} for at, text in enumerate(texts))
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", mode=mode, state=tmp_path / "s", memory="1MB")
    stored = sum(path.stat().st_size for path in tmp_path.glob("s/*/**/*") if path.is_file())
    assert 0.8 < stored / sizing.index_size(mode, DOCUMENTS, sum(map(len, texts))).disk_bytes < 1.1


def planned(*arguments):
    return json.loads(cli.run("plan", *arguments, "--json").stdout)


def test_the_nodes_hold_the_disk_and_the_memory():
    for memory, disk in (10**11, 10**15), (10**13, 10**12):
        sizes = "--node-memory", str(memory), "--node-disk", str(disk)
        plan = planned("25e9", "--mode", "near", *sizes)
        needed = max(plan["memory_bytes"] / memory, plan["disk_bytes"] / disk)
        assert 1 < plan["nodes"] / needed < 1.5
    assert planned("1e9", "--mode", "substring", "--text-size", "5TB")["nodes"] is None


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("--mode ngram", "give --text-size"),
        ("--text-size 1TB", "give --mode"),
        ("--mode near --error-rate 0.1", "no options of filters"),
    ],
)
def test_what_is_missing_or_too_much(arguments, cure):
    assert cure in cli.error_of("plan", "1e9", *arguments.split())
