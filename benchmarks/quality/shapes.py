"""Decontamination against nested benchmarks and reference solutions, and what it must leave."""

import gzip
import json
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Row
from benchmarks.quality.leaks import cleaned, share_row


def json_lines(path: Path) -> list[Any]:
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def xquad_rows(bench: Bench, path: Path, language: str) -> Iterator[Row]:
    articles = json.loads(gzip.decompress(path.read_bytes()))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    planted = [
        {"text": f"Quiz of the day. {qa['question']} {qa['answers'][0]['text']}. Write to us."}
        for paragraph in paragraphs
        for qa in paragraph["qas"]
    ]
    found = cleaned(bench, planted, path)["removed"]
    yield share_row(
        f"XQuAD as it ships, {language}: question and answer", found, len(planted), 0.98
    )

    # The passages are left out of the items, so that only questions can remove them.
    passages = [{"text": paragraph["context"]} for paragraph in paragraphs]
    report = cleaned(bench, passages, path, against_field=["question", "answers"])
    own = [{qa["id"] for qa in paragraph["qas"]} for paragraph in paragraphs]
    removals = map(json.loads, Path(report["evidence"], "removed.log").read_bytes().splitlines())
    wrong = sum(r["duplicate_of"]["id"] not in own[r["row"] - 1] for r in removals)
    work = f"XQuAD's {language} passages, against other passages' questions"
    yield Row(work, f"{wrong} of {len(passages)} removed", "", "", "none", not wrong)


def standard_library() -> list[dict[str, str]]:
    root = Path(sysconfig.get_path("stdlib"))
    paths = (path for path in sorted(root.rglob("*.py")) if "site-packages" not in path.parts)
    return [{"text": path.read_text(errors="replace")} for path in paths]


def rows(bench: Bench, folder: Path) -> Iterator[Row]:
    more = folder / "more_benchmarks"
    yield from xquad_rows(bench, more / "xquad.en.json.gz", "English")
    yield from xquad_rows(bench, more / "xquad.th.json.gz", "Thai")
    for name, path, field, target in (
        ("MBPP", more / "mbpp.jsonl.gz", "code", 0.95),
        ("HumanEval", folder / "benchmarks/HumanEval.jsonl.gz", "canonical_solution", 0.8),
    ):
        solutions = [{"text": record[field]} for record in json_lines(path)]
        found = cleaned(bench, solutions, path)["removed"]
        yield share_row(f"{name}'s solutions alone", found, len(solutions), target)

    files = [*(folder / "benchmarks").iterdir(), *more.iterdir()]
    tests = sorted(path for path in files if "train" not in path.name)
    for name, source in (
        ("Python's standard library", standard_library()),
        ("The corpus", bench.corpus),
    ):
        report = cleaned(bench, source, tests)
        removed = f"{report['removed']} of {report['records']:,} removed"
        work = f"{name} against all {len(tests)} benchmarks"
        yield Row(work, removed, "", "", "none", not report["removed"])
