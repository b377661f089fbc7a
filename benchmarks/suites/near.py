"""Near-duplicate removal.

Whole processes with default settings, from JSON Lines to JSON Lines. The rensa loop splits at
spaces, takes 128 permutations and verifies its candidates, on one core. rensa's batch pipeline,
rho, samples each document's words or 5-grams and flags all that have a match, the first included;
it is spared the exact repeats. datatrove runs its four MinHash stages once, on all cores; it has no
threshold, and its default bands stand beside 0.8.

Quality is measured against the exact Jaccard similarity of all pairs, over word 5-grams by
maybeset's rule for words and operators, which the peers do not share. Byte-exact repeats and
texts under 20 words are left out. A removal by maybeset is measured against the document that it
names, and a peer's against the most similar document that the peer kept. The batch pipeline keeps
no original, so there any document counts.
"""

import itertools
import json
import shutil
import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import harness, jaccard, jobs, states
from benchmarks.harness import Bench, Row, at_least, at_most

PEERS = Path(__file__).parent.parent / "peers"
PAGE_CHARACTERS = 2000
BATCHES = {"rensa batch on words": 1, "rensa batch on 5-grams": 5}
DATATROVE = ("datatrove==0.10.1", "orjson", "regex", "spacy", "tokenizers", "xxhash<4")


class Quality(NamedTuple):
    removed: int
    far_under: int
    """Removals more than 0.1 under the threshold."""
    close_percent: float
    left_percent: float


def quality(truth: jaccard.Truth, output: Path, threshold: float) -> Quality:
    numbers = {name: number for number, name in enumerate(truth.ids.tolist())}
    # Of equal texts a peer may keep any one, which then counts as the first.
    kept = np.zeros(len(numbers), bool)
    kept[truth.original[[numbers[str(record["id"])] for record in jaccard.records(output)]]] = True

    originals = np.ones_like(kept) if output.name in BATCHES else kept
    nearest = np.zeros(len(numbers))
    if (evidence := output.parent / ".maybeset" / output.name / "removed.log").exists():
        causes = np.full(len(numbers), -1)
        for removal in map(json.loads, evidence.read_bytes().splitlines()):
            causes[numbers[str(removal["id"])]] = numbers[str(removal["duplicate_of"]["id"])]
        named = (causes[truth.later] == truth.earlier) & kept[truth.earlier]
        nearest[truth.later[named]] = truth.jaccard[named]
    else:
        for one, other in (truth.later, truth.earlier), (truth.earlier, truth.later):
            np.maximum.at(nearest, one, truth.jaccard * originals[other])
    removals = nearest[truth.judged & ~kept]
    has_match = originals[truth.earlier] & (truth.jaccard >= threshold + 0.05)
    should_go = np.unique(truth.later[has_match])
    return Quality(
        len(removals),
        np.count_nonzero(removals < threshold - 0.1),
        100 * np.mean(removals >= threshold - 0.05),
        100 * np.mean(kept[should_go]),
    )


def quality_rows(bench: Bench, threshold: float, peers: list[str]) -> Iterator[Row]:
    truth = jaccard.truth(bench.corpus, bench.data)
    ours, *theirs = (quality(truth, bench.scratch / n, threshold) for n in ["ours", *peers])

    def row(work: str, form: str, target: str = "", met: bool | None = None) -> Row:
        beside = ", ".join(f"{n} {form.format(q)}" for n, q in zip(peers, theirs, strict=True))
        return Row(f"threshold {threshold}: {work}", form.format(ours), beside, "", target, met)

    low, close, high = (f"{threshold + step:g}" for step in (-0.1, -0.05, 0.05))
    yield row("removals", "{0.removed:,}")
    yield row(f"removals under {low}", "{0.far_under:,}", "0", ours.far_under == 0)
    met = ours.close_percent >= 99
    yield row(f"removals at {close} or above", "{0.close_percent:.2f}%", "≥ 99%", met)
    met = ours.left_percent <= 1
    yield row(f"left in despite a kept match at {high}", "{0.left_percent:.2f}%", "≤ 1%", met)


def fresh(bench: Bench, name: str) -> Path:
    shutil.rmtree(bench.scratch / name, ignore_errors=True)
    return bench.scratch / name


def maybeset(bench: Bench, *options: object) -> float:
    return jobs.ours(bench, "dedup", bench.corpus, "--mode", "near", *options)().seconds


def rensa(bench: Bench, threshold: float) -> float:
    arguments = bench.corpus, fresh(bench, "rensa loop"), threshold
    return harness.run_process([sys.executable, PEERS / "rensa_loop.py", *arguments]).seconds


def rensa_batch(bench: Bench, name: str) -> float:
    arguments = bench.corpus, fresh(bench, name), 0.8, BATCHES[name]
    return harness.run_process([sys.executable, PEERS / "rensa_batch.py", *arguments]).seconds


def datatrove(bench: Bench) -> float:
    python = harness.peer_python(bench, "datatrove", *DATATROVE)
    arguments = bench.corpus, fresh(bench, "datatrove"), fresh(bench, "datatrove-work")
    command = harness.offline([python, PEERS / "datatrove_minhash.py", *arguments])
    return harness.run_process(command).seconds


def state_row(bench: Bench, threshold: float, unit: str = "document") -> Row:
    maybeset(bench, "--threshold", threshold, "--state", state := fresh(bench, "state"))
    kept = jobs.last_report(bench)["kept"]
    size = states.size_bytes(state) - states.size_bytes(state / "ledger")
    work = f"threshold {threshold}: `--state` for each kept {unit}, without ids"
    return at_most(work, f"{size / 1e6:.1f} MB for {kept:,}", "", size / kept, 600, " bytes")


def in_pages(bench: Bench) -> Path:
    """Returns the corpus with each text cut into pages, as short as those of a web crawl."""
    (folder := bench.scratch / "pages").mkdir()
    numbers = itertools.count()
    for path in sorted(bench.corpus.iterdir()):
        with open(path) as lines, open(folder / path.name, "w") as file:
            for text in (json.loads(line)["text"] for line in lines):
                for start in range(0, len(text), PAGE_CHARACTERS):
                    page = {"id": next(numbers), "text": text[start : start + PAGE_CHARACTERS]}
                    print(json.dumps(page, ensure_ascii=False), file=file)
    return folder


def run(bench: Bench) -> Iterator[Row]:
    megabytes = jobs.size_bytes(bench.corpus) / 1e6
    contenders = {"maybeset": lambda: maybeset(bench), "rensa loop": lambda: rensa(bench, 0.8)}
    contenders |= {name: partial(rensa_batch, bench, name) for name in BATCHES}
    seconds = harness.interleave(contenders, 3) | {"datatrove": datatrove(bench)}
    speeds = {
        name: f"{taken:.3g} s, {megabytes / taken:.3g} MB/s" for name, taken in seconds.items()
    }
    targets = {"rensa loop": 6} | dict.fromkeys(BATCHES, 1) | {"datatrove": 50}
    for peer, target in targets.items():
        work, ratio = f"`--mode near`, {megabytes:.0f} MB", seconds[peer] / seconds["maybeset"]
        yield at_least(work, speeds["maybeset"], f"{peer} {speeds[peer]}", ratio, target)
    yield from quality_rows(bench, 0.8, list(targets))
    yield state_row(bench, 0.8)
    state = state_row(bench, 0.5)
    rensa(bench, 0.5)
    yield from quality_rows(bench, 0.5, ["rensa loop"])
    yield state
    paged = replace(bench, corpus=in_pages(bench))
    seconds = statistics.median(maybeset(paged) for _ in range(5))
    speed = f"{seconds:.3g} s, {jobs.size_bytes(paged.corpus) / 1e6 / seconds:.3g} MB/s"
    yield Row(f"`--mode near` on pages of {PAGE_CHARACTERS:,} characters", speed)
    yield state_row(paged, 0.8, "page")
