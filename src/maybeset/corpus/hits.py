"""Which benchmark items have been found: all that leaked.log and the report need to know."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypedDict

from maybeset.storage.manifest import Count

LEAKED = "leaked.log"


class Hit(TypedDict):
    """What the documents hold of one item."""

    documents: Count
    """How many hold it."""
    removed: Count
    """How many of those match no other item better."""
    overlap: float
    """The highest."""
    number: Count
    """Of the first of those documents, among all that were read."""
    first: dict[str, Any]
    """That document's file, row and id. A verdict has only its `index` in the batch here."""


Hits: TypeAlias = dict[str, Hit]
"""By the item's number. It can be stored as JSON."""


def named(hits: Hits, names_of: Callable[[list[int]], list[dict[str, Any]]]) -> Hits:
    """Returns a verdict's hits with their documents named, given what names records by index."""
    indexes = list({hit["first"]["index"] for hit in hits.values()})
    names = dict(zip(indexes, names_of(indexes), strict=True)) if indexes else {}
    return {item: {**hit, "first": names[hit["first"]["index"]]} for item, hit in hits.items()}


def document_name(file: bytes, row: int, id: bytes) -> dict[str, Any]:
    """Returns a document's name as the evidence has it, given its file and id as JSON."""
    return {"file": json.loads(file), "row": row} | ({"id": json.loads(id)} if id else {})


def merge(total: Hits, more: Mapping[str, Hit]) -> None:
    """Adds `more` to `total`. The result does not depend on how the documents were grouped."""
    for item, hit in more.items():
        if (old := total.get(item)) is None:
            total[item] = hit
            continue
        first = old if old["number"] <= hit["number"] else hit
        total[item] = {
            **first,
            "documents": old["documents"] + hit["documents"],
            "removed": old["removed"] + hit["removed"],
            "overlap": max(old["overlap"], hit["overlap"]),
        }
