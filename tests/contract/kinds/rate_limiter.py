import maybeset as ms
from contract.kind import Kind

KIND = Kind(
    "rate-limiter",
    lambda capacity, **options: ms.RateLimiter(1, 60, capacity, **options),
    clocked=True,
    is_filter=False,
    approximate=False,  # Its tags are too long for a test to find two keys that share one.
    answers=lambda limiter, keys: (~limiter.copy().allow_many(keys)).tolist(),
    add=lambda limiter, key: limiter.allow(key),
    update=lambda limiter, keys: limiter.allow_many(keys),
)
