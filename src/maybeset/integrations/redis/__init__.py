"""Filters that many machines share through a stock Redis or Valkey server, or a cluster.

What a filter does is written once, as generators that yield commands and are sent the replies
(`steps.py`). The classes in `blocking.py` and `asyncio.py` only carry those to the server.
"""

from maybeset.integrations.redis.blocking import (
    RedisBloomFilter,
    RedisScalableBloomFilter,
    RedisWindowFilter,
)

__all__ = ["RedisBloomFilter", "RedisScalableBloomFilter", "RedisWindowFilter"]
