"""A Bloom filter that many machines share through a stock Redis or Valkey server, or a cluster."""

try:
    from maybeset.integrations.redis.filter import RedisBloomFilter
except ModuleNotFoundError as error:
    if error.name != "redis":
        raise
    raise ImportError(
        'this needs redis-py; install it with pip install "maybeset[redis]"'
    ) from None

__all__ = ["RedisBloomFilter"]
