"""A feed that never shows a user the same reel twice, in a few bytes for each view.

A false positive passes over a reel that the user has not seen, one time in a thousand.
"""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import maybeset as ms


class Feed:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.shown = ms.load(path) if path.exists() else ms.ScalableBloomFilter(error_rate=0.001)

    def page(self, user: str, ranked: Iterable[int], size: int = 5) -> list[int]:
        """The best unseen reels. `add` tests and marks in one step, so racing requests differ."""
        return list(islice((reel for reel in ranked if self.shown.add((user, reel))), size))

    def save(self) -> None:
        """A restart forgets the pages since the last save."""
        self.shown.save(self.path)


def main() -> None:
    feed = Feed(Path(sys.argv[1] if sys.argv[1:] else "shown.mset"))
    for user in ("user-1", "user-2", "user-1"):
        print(user, feed.page(user, ranked=range(1_000_000)))
    feed.save()


if __name__ == "__main__":
    main()
