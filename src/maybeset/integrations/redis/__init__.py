"""Filters and sets that many machines share through a stock Redis or Valkey server, or a cluster.

What each does is written once, as generators that yield commands and are sent the replies
(`steps.py`). The public classes, blocking or asyncio, only carry those to the server.
"""

from maybeset.integrations.redis.blocking import (
    RedisBloomFilter,
    RedisScalableBloomFilter,
    RedisWindowFilter,
)
from maybeset.integrations.redis.filter_map import RedisFilterMap
from maybeset.integrations.redis.shared_set import RedisSeenSet

__all__ = [
    "RedisBloomFilter",
    "RedisFilterMap",
    "RedisScalableBloomFilter",
    "RedisSeenSet",
    "RedisWindowFilter",
]
