"""What decontamination finds of public benchmarks' items, and what it leaves of other text."""

import csv
import gzip
import json
import random
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import maybeset as ms
from benchmarks.harness import Bench, Row

IDIOMS = [
    "def is_prime(n):\n    if n < 2:\n        return False\n    for k in range(2, n - 1):\n"
    "        if n % k == 0:\n            return False\n    return True",
    "def is_prime(n):\n    if n <= 1:\n        return False\n"
    "    for i in range(2, int(n ** 0.5) + 1):\n        if n % i == 0:\n"
    "            return False\n    return True",
    "def is_prime(n):\n    if n < 2:\n        return False\n    for i in range(2, n):\n"
    "        if n % i == 0:\n            return False\n    return True",
    "def gcd(a, b):\n    while b:\n        a, b = b, a % b\n    return a",
    "def greatest_common_divisor(a: int, b: int) -> int:\n    while b:\n"
    "        a, b = b, a % b\n    return a",
    "def fib(n):\n    if n == 0:\n        return 0\n    if n == 1:\n        return 1\n"
    "    return fib(n - 1) + fib(n - 2)",
]


class Item(NamedTuple):
    question: str
    options: list[str]
    answer: str

    def asked(self, label: Callable[[int], str]) -> str:
        return "\n".join([self.question, *(f"{label(i)} {o}" for i, o in enumerate(self.options))])


def read_items(path: Path) -> list[Item]:
    """With plain parsers, so that a fault of maybeset's readers shows as a miss."""
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            return [Item(row[0], row[1:-1], row[-1]) for row in csv.reader(file)]
    if path.suffix == ".json":
        return [
            Item(e["input"], [], e["target"]) for e in json.loads(path.read_bytes())["examples"]
        ]
    records = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return [
        Item(r.get("question") or r["prompt"], [], r.get("answer") or r["canonical_solution"])
        for r in records
    ]


def prompts(item: Item) -> list[dict[str, Any]]:
    """With labelled options, after worked examples, and as a chat."""
    examples = "Q: Which is heavier, a ton or a tonne?\nA: A tonne.\n\nQ: Is ice wet?\nA: No.\n\n"
    turns = {
        "system": "You are a helpful assistant.",
        "user": item.asked(lambda i: f"({'abcdefghij'[i]})"),
        "assistant": f"The answer is {item.answer}",
    }
    return [
        {"text": f"{item.asked(lambda i: f'{chr(65 + i)}.')}\nAnswer: {item.answer}"},
        {"text": f"{examples}Q: {textwrap.fill(item.asked(lambda i: f'{i + 1})'), 60)}\nA:"},
        {"messages": [{"role": role, "content": said} for role, said in turns.items()]},
    ]


def cleaned(bench: Bench, source: Path | list[Any], against: Any, **options: Any) -> Any:
    if isinstance(source, list):
        lines = "".join(json.dumps(record) + "\n" for record in source)
        (source := bench.scratch / "documents.jsonl").write_text(lines)
    shutil.rmtree(bench.scratch / "cleaned", ignore_errors=True)
    return ms.decontaminate(source, bench.scratch / "cleaned", against=against, **options)


def share_row(work: str, found: int, of: int, target: float) -> Row:
    met = found >= target * of
    return Row(work, f"{found:,} of {of:,}", "", f"{found / of:.1%}", f"≥ {target:.1%}", met)


def rows(bench: Bench, folder: Path) -> Iterator[Row]:
    training, test = (folder / f"benchmarks/gsm8k_{split}.jsonl.gz" for split in ("train", "test"))
    files = sorted(set((folder / "benchmarks").iterdir()) - {training})
    for path in files:
        documents = [prompt for item in read_items(path) for prompt in prompts(item)]
        report = cleaned(bench, documents, path)
        name = path.name.partition(".")[0]
        row = share_row(f"`{name}` in three prompts", report["removed"], len(documents), 0.995)
        silent = report["kept"] - 3 * report["benchmarks"][0]["too_short"]
        yield row._replace(met=bool(row.met) and silent <= 0)

    rng, questions = random.Random(0), [item.question for item in read_items(test)]

    def reworded(text: str) -> str:
        return " ".join("banana" if i % 12 == 11 else word for i, word in enumerate(text.split()))

    def renumbered(text: str) -> str:
        return re.sub(r"\d+", lambda old: str(int(old[0]) + rng.randint(1, 99)), text)

    for how, change in (("every 12th word changed", reworded), ("other numbers", renumbered)):
        report = cleaned(bench, [{"text": change(text)} for text in questions], test)
        yield share_row(f"GSM8K's test questions, {how}", report["removed"], len(questions), 0.97)

    report = cleaned(bench, training, test)
    removed = f"{report['removed']} of {report['records']:,} removed"
    yield Row("GSM8K's training set against its test set", removed)

    for work, source in (
        ("The corpus against all those benchmarks", bench.corpus),
        ("Textbook prime loops, gcd and Fibonacci against them", [{"text": t} for t in IDIOMS]),
    ):
        report = cleaned(bench, source, files)
        removed = f"{report['removed']} of {report['records']:,} removed"
        yield Row(work, removed, "", "", "none", not report["removed"])
