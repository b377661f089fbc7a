"""Checks, from their INFO, whether the servers have memory for a filter."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from maybeset.core.arguments import format_size
from maybeset.integrations.redis.steps import Command, Steps

# Only this many of a filter's strings are checked, as a sample of the rest.
_SAMPLED_STRINGS = 64
# Left free for the server's buffers, without which it would refuse every client's writes.
_BUFFER_BYTES = 1 << 20


def reports(keys: Sequence[str]) -> Steps[list[dict[str, str]]]:
    """Returns the INFO of the node that holds each key, or an empty dict if the node refuses it."""
    replies = yield [Command(key, ("INFO",), may_fail=True) for key in keys]
    texts = (
        reply.decode(errors="replace") if isinstance(reply, bytes) else "" for reply in replies
    )
    return [dict(line.partition(":")[::2] for line in text.splitlines()) for text in texts]


def _allocated_bytes(string_bytes: int) -> int:
    """Rounds a string's size up as jemalloc does, which has four sizes to each doubling."""
    step = 1 << max(string_bytes.bit_length() - 3, 0)
    return (string_bytes // step + 1) * step


def _free_bytes(report: dict[str, str]) -> float:
    ceiling = int(report.get("maxmemory", 0)) or int(report.get("total_system_memory", 0)) or inf
    policy = report.get("maxmemory_policy", "")
    expiring = any(",expires=0," not in text for text in report.values() if ",expires=" in text)
    makes_room = policy.startswith("allkeys") or (policy.startswith("volatile") and expiring)
    # A server that evicts is always full, and makes room by dropping other keys.
    used = 0 if makes_room else int(report.get("used_memory", 0))
    return max(ceiling - used - _BUFFER_BYTES, 0)


def require_room(name: str, keys: Sequence[str], sizes: Sequence[int]) -> Steps[None]:
    """Raises MemoryError unless strings of these sizes fit beside what their nodes hold."""
    sampled = yield from reports(keys[:_SAMPLED_STRINGS])
    scale = sum(sizes) / sum(sizes[:_SAMPLED_STRINGS])
    needed: Counter[str | None] = Counter()
    for report, size in zip(sampled, sizes, strict=False):
        needed[report.get("run_id")] += int(scale * _allocated_bytes(size))
    for report in sampled:
        if (wanted := needed[report.get("run_id")]) > (free := _free_bytes(report)):
            raise MemoryError(
                f"the filter {name!r} needs {format_size(wanted)} more on a server, and Redis has "
                f"{format_size(free)} free there; raise its maxmemory"
            )


def raise_if_out_of_memory(name: str, error: Exception) -> None:
    """Turns the server's refusal of a write into a MemoryError, if memory was the cause."""
    if "maxmemory" in str(error):
        raise MemoryError(
            f"Redis has no memory left for the filter {name!r}; raise its maxmemory"
        ) from error
