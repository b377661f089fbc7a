"""Stops an agent that repeats an action within an hour, or takes over ten actions a minute.

A false positive stops one new action in a million; a repeat never gets through.
"""

import json
from collections.abc import Callable

import maybeset as ms


class Guard:
    def __init__(self, clock: Callable[[], float] | None = None) -> None:
        self.tried = ms.WindowFilter(100_000, 1e-6, window=3600, clock=clock)
        self.pace = ms.RateLimiter(10, window=60, clock=clock)

    def review(self, agent: str, tool: str, arguments: dict[str, object]) -> str:
        action = (agent, tool, json.dumps(arguments, sort_keys=True))
        # In this order a repeat uses none of the rate, and what was too fast may be tried again.
        if action in self.tried:
            return "repeated"
        if not self.pace.allow(agent):
            return "too fast"
        return "allowed" if self.tried.add(action) else "repeated"


def main() -> None:
    guard = Guard()
    for page in [1, 1, *range(2, 12)]:
        print(f"search, page {page}:", guard.review("crawler", "search", {"page": page}))


if __name__ == "__main__":
    main()
