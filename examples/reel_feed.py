"""A feed that never shows a user the same reel twice, whichever worker serves the request.

    python reel_feed.py redis://localhost:6379

Each user has a filter in Redis, of a few bytes for each view. A false positive passes over a reel
that the user has not seen, one time in a hundred at most.
"""

import argparse
from collections.abc import Iterable
from itertools import compress, islice

import redis

from maybeset.integrations.redis import RedisFilterMap

CANDIDATES_AT_ONCE = 500
# A user who stays away this long starts afresh.
IDLE_SECONDS = 90 * 24 * 3600


class Feed:
    """Each worker makes its own. All that they share is in Redis."""

    def __init__(self, client: redis.Redis) -> None:
        self.shown = RedisFilterMap(client, "shown", error_rate=0.01, ttl=IDLE_SECONDS)

    def page(self, user: str, ranked: Iterable[int], size: int = 5) -> list[int]:
        """The best reels that the user has not been shown, as a rule in two round trips."""
        shown, ranked = self.shown[user], iter(ranked)
        page: list[int] = []
        while len(page) < size and (candidates := list(islice(ranked, CANDIDATES_AT_ONCE))):
            unseen = compress(candidates, ~shown.contains_many(candidates))
            # A racing request may take the same reels. Only one of the two adds is told "new".
            while chosen := list(islice(unseen, size - len(page))):
                page += compress(chosen, shown.add_many(chosen))
        return page


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints three pages of a feed.")
    parser.add_argument("redis_url")
    feed = Feed(redis.Redis.from_url(parser.parse_args().redis_url))
    for user in ("user-1", "user-2", "user-1"):
        print(user, feed.page(user, ranked=range(1_000_000)))


if __name__ == "__main__":
    main()
