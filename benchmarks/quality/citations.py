"""`near` on the titles of bibliographic records whose duplicates are known.

The records and their groups are those of two literature searches, as CoLRev's bib-dedupe publishes
them. A removal is right if the record that the evidence names as its cause is of its group.
"""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maybeset as ms
from benchmarks.harness import Bench, Row

TARGETS: list[tuple[str, dict[str, Any], float]] = [
    ("by default", {}, 0.905),
    ("with `--ngram 2 --threshold 0.7`", {"ngram": 2, "threshold": 0.7}, 0.935),
]


def _read(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _score(bench: Bench, search: Path, options: dict[str, Any]) -> tuple[int, int, int]:
    """The right removals, all removals, and the records that repeat an earlier one."""
    groups = [row["merged_ids"].split(";") for row in _read(search / "merged_record_ids.csv")]
    group_of = {name: group[0] for group in groups for name in group}
    source, output = search / "records_pre_merged.csv", bench.scratch / "citations"
    labels = [group_of.get(row["ID"], row["ID"]) for row in _read(source)]
    ms.dedup(source, output, mode="near", field="title", **options)
    evidence = (output.parent / ".maybeset" / output.name / "removed.log").read_bytes().splitlines()
    right = sum(
        labels[removal["row"] - 1] == labels[removal["duplicate_of"]["row"] - 1]
        for removal in map(json.loads, evidence)
    )
    return right, len(evidence), len(labels) - len(set(labels))


def rows(bench: Bench, folder: Path) -> Iterator[Row]:
    searches = sorted(path for path in (folder / "citations").iterdir() if path.is_dir())
    for name, options, target in TARGETS:
        scores = [_score(bench, search, options) for search in searches]
        right, removed, known = map(sum, zip(*scores, strict=True))
        f1 = 2 * right / (removed + known)
        yield Row(
            f"`near` on citations' titles, {name}",
            f"{removed:,} removed, {right:,} rightly, of {known:,} known repeats",
            result=f"F1 {f1:.3f} for removals",
            target=f"≥ {target}",
            met=f1 >= target,
        )
