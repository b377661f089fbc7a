"""Inputs and a reference, whose matches and repeats are known in every mode."""

import random

from support.corpora import sentence, write_jsonl

# For each file: what goes, and how much of that the reference explains.
EXPECTED = {
    "exact": [(3, 2), (5, 1)],
    "near": [(4, 3), (5, 2)],
    "paragraph": [(5, 3), (5, 2)],
    "ngram": [(6, 4), (5, 3)],
}


def write_case(folder):
    """Gives the inputs' folder and the reference."""
    rng = random.Random(1)
    known, long, first, second, own, other = (sentence(rng, 100) for _ in range(6))
    reference = write_jsonl(folder / "reference.jsonl", [known, long, first, second])
    similar, joined, mixed = f"{long} more", f"{first}\n{second}", f"{own}\n{known}"
    (folder / "in").mkdir()
    write_jsonl(folder / "in/a.jsonl", [known, own, known, own, similar, joined, mixed])
    write_jsonl(folder / "in/b.jsonl", [known, similar, joined, mixed, other, other])
    return folder / "in", reference


def counts_of(report):
    assert report["in_reference"] == sum(file["in_reference"] for file in report["files"])
    return [(file["removed"], file["in_reference"]) for file in report["files"]]
