"""Writes made-up records to standard output, much faster than `dedup` reads them.

`python -m benchmarks.crawl KIND FIRST COUNT` gives the records from number FIRST on. KIND is:

- `pages`: 2.5 kB of random words. Every tenth is an earlier page with another ending.
- `lines`: the same, in lines of 80 bytes.
- `copies`: each is a random one of the pages before FIRST, with another ending.
- `keys`: 16 random characters.
"""

import sys

import numpy as np

# A page is made of this many pieces of 8 bytes, which are one word or two.
PIECES, CHANGED_PIECES, BATCH = 312, 6, 256


def vocabulary() -> np.ndarray:
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (1 << 16, 8), np.uint8)
    letters[:, 7] = letters[random.random(len(letters)) < 0.3, 3] = ord(" ")
    return letters.view(np.uint64).ravel()


def scrambled(numbers: np.ndarray) -> np.ndarray:
    numbers = numbers * np.uint32(0x9E3779B1)
    numbers ^= numbers >> 15
    numbers *= np.uint32(0x85EBCA6B)
    numbers ^= numbers >> 13
    numbers *= np.uint32(0xC2B2AE35)
    return numbers


def records(words: np.ndarray, kind: str, first: int, numbers: np.ndarray) -> np.ndarray:
    width = 2 if kind == "keys" else PIECES
    steps, sources = np.arange(width, dtype=np.uint32), numbers
    if kind != "keys":
        is_copy = (numbers % 10 == 9) | (kind == "copies")
        earlier = scrambled(numbers) % np.maximum(first if kind == "copies" else numbers, 1)
        sources = np.where(is_copy, earlier - (earlier % 10 == 9), numbers).astype(np.uint32)
    places = sources[:, None] * np.uint32(width) + steps
    places[:, -CHANGED_PIECES:] = numbers[:, None] * np.uint32(width) + steps[-CHANGED_PIECES:]
    rows = np.empty((len(numbers), width + 3), np.uint64)
    rows[:, [0, 1, -1]] = np.frombuffer(b'{"text":       ""     }\n', "u8")
    if kind == "keys":
        digits = np.frombuffer(scrambled(places).tobytes().hex().encode(), np.uint64)
        rows[:, 2:-1] = digits.reshape(-1, width)
    else:
        rows[:, 2:-1] = words.take(scrambled(places) >> 16)
    if kind == "lines":
        rows[:, 11:-1:10] = np.frombuffer(rb"end.\nIt", "u8")[0]
    return rows


def main(kind: str, first: int, count: int) -> None:
    words, step = vocabulary(), BATCH * (PIECES if kind == "keys" else 1)
    for start in range(first, first + count, step):
        numbers = np.arange(start, min(start + step, first + count), dtype=np.uint32)
        sys.stdout.buffer.write(records(words, kind, first, numbers).data)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
