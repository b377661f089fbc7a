"""Near-duplicate removal as a loop over rensa: CORPUS OUT THRESHOLD."""

import sys
from pathlib import Path

import orjson
from rensa import RMinHash, RMinHashLSH

PERMUTATIONS = 128


def main(corpus: Path, output: Path, threshold: float) -> None:
    index = RMinHashLSH(threshold, PERMUTATIONS, 16 if threshold > 0.7 else 32)
    kept: list[RMinHash] = []
    output.mkdir()
    for path in sorted(corpus.glob("*.jsonl")):
        with open(path, "rb") as lines, open(output / path.name, "wb") as out:
            for line in lines:
                words = orjson.loads(line)["text"].lower().split()
                grams = zip(words, words[1:], words[2:], words[3:], words[4:], strict=False)
                signature = RMinHash(PERMUTATIONS, 1)
                signature.update(list(map(" ".join, grams)) or [" ".join(words)])
                if all(signature.jaccard(kept[n]) < threshold for n in index.query(signature)):
                    index.insert(len(kept), signature)
                    kept.append(signature)
                    out.write(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
