"""The inputs that suites share."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from maybeset.storage.atomic import atomic_write


def urls(numbers: Iterable[int]) -> list[str]:
    """A distinct URL of about 64 characters for each number."""
    return [f"https://www.site{n % 9973}.example.com/articles/{n}/a-short-title" for n in numbers]


def repeating(count: int, repeats: float, seed: int = 0) -> np.ndarray:
    """Shuffled numbers, of which that share repeats an earlier one."""
    random = np.random.default_rng(seed)
    distinct = round(count * (1 - repeats))
    again = random.integers(0, distinct, count - distinct)
    return random.permutation(np.concatenate([np.arange(distinct), again]))


def url_lines(folder: Path, count: int, repeats: float) -> Path:
    path = folder / f"urls-{count}-{repeats}.txt"
    if not path.exists():
        with atomic_write(path) as file:
            for numbers in np.array_split(repeating(count, repeats), 100):
                file.write("\n".join([*urls(numbers.tolist()), ""]).encode())
    return path


def synthetic_corpus(folder: Path) -> Path:
    """Zipf-distributed words with exact and edited copies, for want of a real corpus."""
    corpus = folder / "synthetic"
    if corpus.exists():
        return corpus
    random = np.random.default_rng(0)
    words = np.array([np.base_repr(n * 7919 + 50_000, 36).lower() for n in range(50_000)], object)

    def line() -> str:
        return " ".join(words[random.zipf(1.2, random.integers(3, 40)) % len(words)])

    draft = folder / "synthetic.part"
    draft.mkdir(exist_ok=True)
    documents: list[list[str]] = []
    for shard in range(16):
        with open(draft / f"shard-{shard:02}.jsonl", "w") as file:
            for _ in range(2300):
                if documents and random.random() < 0.5:
                    edits = random.choice([0, 0.03, 0.3])
                    original = documents[random.integers(len(documents))]
                    lines = [line() if random.random() < edits else old for old in original]
                else:
                    lines = [line() for _ in range(random.integers(5, 120))]
                documents.append(lines)
                print(json.dumps({"id": str(len(documents)), "text": "\n".join(lines)}), file=file)
    return draft.rename(corpus)
