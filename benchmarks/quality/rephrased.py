"""What `--rephrased` finds of test items that a model rewrote, and what else it removes."""

import gzip
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maybeset as ms
from benchmarks import jobs
from benchmarks.harness import Bench, Row, interleave
from benchmarks.quality.leaks import cleaned

# Each benchmark, by the name of its file in rephrased/.
BENCHMARKS = {
    "gsm8k": "benchmarks/gsm8k_test.jsonl.gz",
    "humaneval_python": "benchmarks/HumanEval.jsonl.gz",
    "mmlu_abstract_algebra": "benchmarks/mmlu_abstract_algebra_test.csv",
    "mmlu_sociology": "benchmarks/mmlu_sociology_test.csv",
    "mmlu_high_school_us_history": "more_benchmarks/mmlu_high_school_us_history_test.csv",
}


def read_lines(path: Path) -> list[dict[str, Any]]:
    data = path.read_bytes()
    return list(
        map(json.loads, (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines())
    )


def rows(bench: Bench, folder: Path) -> Iterator[Row]:
    against = [folder / path for path in BENCHMARKS.values()]
    yield from found_rows(bench, folder, against)
    yield from further_rows(bench, folder, against)
    yield speed_row(bench, against)


def found_rows(bench: Bench, folder: Path, against: list[Path]) -> Iterator[Row]:
    rng, texts = (
        random.Random(0),
        (r["text"] for r in read_lines(min(bench.corpus.glob("*.jsonl")))),
    )
    pages = [text for text in texts if len(text) > 2000]

    def in_page(text: str) -> str:
        return f"{rng.choice(pages)[:4000]}\n\n{text}\n\n{rng.choice(pages)[:4000]}"

    for work, prefix, placed, target in (
        ("GSM8K", "gsm8k", str, 0.8),
        ("GSM8K inside long pages", "gsm8k", in_page, 0.7),
        ("MMLU", "mmlu", str, 0.4),
        ("HumanEval", "humaneval", str, 0.3),
    ):
        names = [name for name in BENCHMARKS if name.startswith(prefix)]
        for first, half in enumerate(("fitted half", "other half")):
            rewritten = [
                (placed(record["text"]), Path(BENCHMARKS[name]).name, record["item"])
                for name in names
                for record in read_lines(folder / f"rephrased/{name}.jsonl")[first::2]
            ]
            found, plain = (count_found(rewritten, against, option) for option in (True, False))
            yield Row(
                f"`--rephrased`: {work}, {half}",
                f"{found} of {len(rewritten)}",
                f"{plain} without it",
                f"{found / len(rewritten):.1%}",
                f"≥ {target:.0%}",
                found >= target * len(rewritten),
            )


def count_found(rewritten: list[tuple[str, str, int]], against: list[Path], rephrased: bool) -> int:
    """Counts the texts whose best match is the item that they were written from."""
    marked = ms.contaminated([text for text, _, _ in rewritten], against, rephrased=rephrased)
    return sum(
        row["is_contaminated"] and (Path(row["benchmark"]).name, row["item"]) == (file, item)
        for row, (_, file, item) in zip(marked.to_pylist(), rewritten, strict=True)
    )


def further_rows(bench: Bench, folder: Path, against: list[Path]) -> Iterator[Row]:
    options = read_lines(folder / "rephrased/innocent_mmlu_validation.jsonl.gz")
    validation = [{"text": f"{o['question']}\n{o['answer']}"} for o in options if o["is_correct"]]
    for work, source, most_share in (
        ("GSM8K's training set", folder / "benchmarks/gsm8k_train.jsonl.gz", 0.002),
        ("MMLU's validation split", validation, 0.002),
        ("the corpus", bench.corpus, None),
    ):
        plain, report = (cleaned(bench, source, against, rephrased=on) for on in (False, True))
        further, records = report["removed"] - plain["removed"], report["records"]
        yield Row(
            f"`--rephrased`: further removals from {work}",
            f"{further} of {records:,}",
            f"{plain['removed']} without it",
            f"{further / records:.2%}",
            f"≤ {most_share:.1%}" if most_share else "≤ 5 documents",
            further <= (most_share * records if most_share else 5),
        )


def speed_row(bench: Bench, against: list[Path]) -> Row:
    command = ["decontaminate", bench.corpus, "--workers=1", *(f"--against={p}" for p in against)]
    contenders = {
        "on": jobs.ours(bench, *command, "--rephrased"),
        "off": jobs.ours(bench, *command),
    }
    usages = interleave(contenders, 3)
    speed = jobs.size_bytes(bench.corpus) / 1e6 / usages["on"].seconds
    return Row(
        "`--rephrased` on the corpus, a whole process with one worker",
        jobs.shown(usages["on"]),
        f"{jobs.shown(usages['off'])} without it",
        f"{speed:.0f} MB/s",
        "≥ 50 MB/s",
        speed >= 50,
    )
