import maybeset as ms
from contract.kind import Kind
from maybeset._native.core import encode_key


def answers(top, keys):
    counts = {encode_key(key): count for key, count, _ in top.top()}
    return [counts.get(encode_key(key), 0) for key in keys]


KIND = Kind(
    "top-k",
    lambda capacity, **options: ms.TopK(capacity, counters=2 * capacity, **options),
    is_filter=False,
    approximate=False,
    answers=answers,
)
