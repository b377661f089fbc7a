"""What a stored structure holds, and how much more it can take."""

from typing import Any

from maybeset.core.arguments import format_size
from maybeset.core.structure import Structure
from maybeset.filters.base import Filter, MutableFilter

_GROWING = ("scalable", "window")
_PARAMETER_NAMES = ("bits", "hashes", "window", "limit", "epsilon", "delta", "k", "total")
_BLOCKLIST_NAMES = ("date", "checksum", "base_checksum", "added_count", "withdrawn_count")


def describe(stored: Structure) -> dict[str, Any]:
    """Returns the facts that `maybeset info` shows.

    `room_left` is the number of keys that still fit at the promised rate, or before the filter next
    grows.
    """
    facts: dict[str, Any] = {"kind": stored._kind, "size_bytes": stored.size_bytes}
    capacity = getattr(stored, "capacity", None)
    if isinstance(stored, Filter):
        count, mutable = stored.estimated_count, isinstance(stored, MutableFilter)
        capacity = capacity if mutable else count
        facts |= {
            "capacity": capacity,
            "estimated_count": count,
            "fill": count / capacity if capacity else None,
            "room_left": None if capacity is None else max(capacity - count, 0),
            "grows": stored._kind in _GROWING,
            "error_rate": stored.error_rate,
            "estimated_error_rate": stored.estimated_error_rate,
        }
    elif capacity is not None:
        facts["capacity"] = capacity
    names = _PARAMETER_NAMES + _BLOCKLIST_NAMES
    facts |= {name: getattr(stored, name) for name in names if hasattr(stored, name)}
    return facts | {"secret": stored._layout.secret is not None}


def as_text(facts: dict[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        if name == "size_bytes":
            return format_size(value)
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return format(value, {"fill": ".1%", "estimated_error_rate": ".3g"}.get(name, ",.12g"))
        return f"{value:,}" if isinstance(value, int) else str(value)

    labels = {"size_bytes": "size", "estimated_error_rate": "present error rate"}
    return "\n".join(
        f"{labels.get(name, name.replace('_', ' ')):<20}{shown(name, value)}"
        for name, value in facts.items()
        if value is not None
    )


def summary(path: str, stored: Any) -> str:
    if isinstance(stored, Filter):
        held = f"distinct keys: about {stored.estimated_count:,}"
    else:
        held = f"total: {stored.total:,}"
    return f"{path}: {stored._kind}, {format_size(stored.size_bytes)}; {held}"
