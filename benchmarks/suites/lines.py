"""Paragraphs, n-grams and decontamination.

Whole processes on the corpus, with their peak anonymous memory; the median of 3. dolma 1.2.1 runs
two processes with a Bloom filter sized for the corpus at a loose 1e-3, and only marks spans;
maybeset writes the edited corpus and its evidence. The benchmark for decontamination has 100,000
items of a 40-word question and a 10-word answer; one in a hundred is taken from the corpus.
"""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import copies, jobs
from benchmarks.harness import (
    Bench,
    Row,
    Usage,
    at_least,
    at_most,
    interleave,
    offline,
    peer_python,
    run_process,
)


def dolma(bench: Bench, bytes_a_key: int, **paragraphs: object) -> Callable[[], Usage]:
    # Without the last two pins, pip searches for a quarter of an hour.
    python = peer_python(bench, "dolma", "dolma==1.2.1", "s3fs==2023.6.0", "boto3==1.28.17")
    home = bench.scratch / "dolma"
    config = {
        "documents": [f"{home}/documents/*"],
        "dedupe": {
            "name": "seen",
            "skip_empty": True,
            "paragraphs": {"attribute_name": "seen", **paragraphs},
        },
        "bloom_filter": {
            "file": f"{home}/filter",
            "read_only": False,
            "estimated_doc_count": jobs.size_bytes(bench.corpus) // bytes_a_key,
            "desired_false_positive_rate": 1e-3,
        },
        "processes": 2,
    }

    def contender() -> Usage:
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(bench.corpus, home / "documents")
        (home / "config.json").write_text(json.dumps(config))
        usage = run_process(
            offline([python.with_name("dolma"), "-c", home / "config.json", "dedupe"])
        )
        assert jobs.size_bytes(home / "attributes/seen") > 0
        return usage

    return contender


def benchmark_items(bench: Bench) -> Path:
    path = bench.data / f"{bench.corpus.name}-items.jsonl"
    if not path.exists():
        rng, cipher = random.Random(0), copies.ciphered(13)
        lines = (
            line
            for shard in sorted(bench.corpus.iterdir())
            for line in shard.read_bytes().splitlines()
        )
        texts = (json.loads(line)["text"].split() for line in lines)
        passages = [words[at : at + 50] for words in texts for at in range(0, len(words) - 50, 150)]
        items = []
        for number, words in enumerate(rng.sample(passages, 100_000)):
            question, answer = " ".join(words[:40]), " ".join(words[40:])
            if number % 100:
                question, answer = cipher(question), cipher(answer)
            items.append(json.dumps({"id": number, "question": question, "answer": answer}) + "\n")
        path.write_text("".join(items))
    return path


def run(bench: Bench) -> Iterator[Row]:
    def ours(*options: object) -> Callable[[], Usage]:
        return jobs.ours(bench, "dedup", bench.corpus, "--mode", *options)

    def row(work: str, name: str, peer: str, target: float) -> Row:
        ratio = used[peer].seconds / used[name].seconds
        return at_least(
            work, jobs.shown(used[name]), f"{peer} {used[peer].seconds:.3g} s", ratio, target
        )

    loop = jobs.peer(bench, "loop_paragraphs", bench.corpus)
    used = interleave(
        {"ours": ours("paragraph"), "a `set` loop": loop, "dolma": dolma(bench, 128)}, 3
    )
    yield row("`paragraph`", "ours", "a `set` loop", 2)
    yield row("`paragraph`", "ours", "dolma", 3)

    used = interleave(
        {
            "confirmed": ours("ngram"),
            "approximate": ours("ngram", "--approximate", 1e-6),
            "spilling": ours("ngram", "--memory", "64MB"),
            "dolma": dolma(bench, 20, by_ngram={"ngram_length": 13, "overlap_threshold": 0.8}),
        },
        3,
    )
    yield row("`ngram`", "confirmed", "dolma", 4)
    yield row("`ngram --approximate 1e-6`", "approximate", "dolma", 4)
    yield row("`ngram --memory 64MB`", "spilling", "dolma", 1.5)

    clean = jobs.ours(bench, "decontaminate", bench.corpus, "--against", benchmark_items(bench))
    used = interleave({"near": ours("near"), "ours": clean}, 3)
    assert jobs.last_report(bench)["removed"] >= 500
    ratio, near = used["ours"].seconds / used["near"].seconds, f"`near` {jobs.shown(used['near'])}"
    yield at_most(
        "`decontaminate`, 100,000 items", jobs.shown(used["ours"]), near, ratio, 2, "x the time"
    )
