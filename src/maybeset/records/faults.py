"""The messages for records that the rules for fields cannot read."""

import enum
import json
from typing import NamedTuple

from maybeset.records import fields
from maybeset.records.contract import MOST_NESTING, MOST_VALUES, ReadOptions


class Cause(enum.IntEnum):
    """Why a record cannot be read. It must match `Unusable::Fault` in kernel/formats/value.hpp."""

    ABSENT = 0
    NO_LAYOUT = 1
    NOT_TURNS = 2
    NOT_STRING = 3
    NOT_KEY = 4
    TOO_DEEP = 5
    TOO_LARGE = 6


class Fault(NamedTuple):
    """Native code's description of a record that it cannot read.

    The *place* is the value at fault, or the one in which the search for a field ended.
    """

    cause: int
    path_index: int
    place_is_record: bool
    place_type: str
    place_key: str
    keys_in_place: list[str]


def reason(described: bytes, options: ReadOptions) -> str:
    """Returns the message for a `Fault`, given as a JSON array."""
    fault = Fault(*json.loads(described.decode(errors="replace")))
    path, kind = (fields.paths_of(options) or ("",))[fault.path_index], fault.place_type
    is_a = "is " + {"null": "", "object": "an ", "integer": "an "}.get(kind, "a ") + kind
    has = f"has {fields.listing(fault.keys_in_place) or 'no fields'}" if kind == "object" else is_a
    match Cause(fault.cause):
        case Cause.ABSENT:
            where = "the record" if fault.place_is_record else "where it leads, the record"
            cure = {
                "object": "; choose with --field",
                "list": "; write [] for its items, as in messages[].content",
            }.get(kind, "")
            hint = fields.auto_hint(fault.keys_in_place if fault.place_is_record else (), options)
            return f"{fields.NO_FIELD} {path!r}: {where} {has}{cure}{hint}"
        case Cause.NO_LAYOUT:
            return f"{fields.auto_rules(options).needs}; the record {has}"
        case Cause.NOT_TURNS:
            return (
                f"{fields.auto_rules(options).needs}; the record has {fault.place_key!r}, "
                "but not as a list of turns or the JSON of one"
            )
        case Cause.NOT_STRING:
            return (
                f"{path!r} {is_a}, and this mode edits a string; "
                "choose another --field, or --mode exact or near"
            )
        case Cause.NOT_KEY:
            return (
                f"{path!r} {is_a}, and a key is a string or an integer; "
                "choose another --field, or store it as a string"
            )
        case Cause.TOO_DEEP:
            return f"the record nests deeper than the limit of {MOST_NESTING} levels"
        case Cause.TOO_LARGE:
            return f"the compared fields hold more than the limit of {MOST_VALUES:,} values"
