"""Near-duplicates by rensa's batch pipeline, rho: CORPUS OUT THRESHOLD WORDS_IN_A_TOKEN.

rensa flags every document that has a match, the first included, and this writes the others. Exact
repeats are dropped beforehand, which spares rensa their tokens.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import orjson
from rensa import RMinHash, RMinHashLSH
from xxhash import xxh3_128_digest

PERMUTATIONS = 128


def main(corpus: Path, output: Path, threshold: float, width: int) -> None:
    distinct: dict[bytes, bytes] = {}

    def token_lists() -> Iterator[list[str]]:
        for path in sorted(corpus.glob("*.jsonl")):
            with open(path, "rb", 1 << 20) as lines:
                for line in lines:
                    text = orjson.loads(line)["text"]
                    if distinct.setdefault(xxh3_128_digest(text.encode()), line) is line:
                        words = text.lower().split()
                        if width == 1:
                            yield words
                        else:
                            grams = zip(*(words[at:] for at in range(width)), strict=False)
                            yield list(map(" ".join, grams)) or [" ".join(words)]

    matrix = RMinHash.digest_matrix_from_token_sets_rho(token_lists(), PERMUTATIONS, 1)
    # At 0.8 these are the bands of rensa's own benchmark.
    index = RMinHashLSH(threshold, PERMUTATIONS, 8 if threshold > 0.7 else 32)
    flags = index.query_duplicate_flags_matrix_one_shot(matrix)
    output.mkdir()
    with open(output / "all.jsonl", "wb", 1 << 20) as out:
        out.writelines(
            line for line, flag in zip(distinct.values(), flags, strict=True) if not flag
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
