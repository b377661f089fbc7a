"""Which fields a reader takes from a record, given its options.

What their values mean is in native/kernel/formats/fields.hpp, which `formats/nested.py` calls.
`formats/picking.py` is a fast path for strings, integers and nulls.
"""

from collections.abc import Collection, Iterable

from maybeset.records import auto
from maybeset.records.contract import MOST_NAME_BYTES, Purpose, ReadOptions
from maybeset.records.decoded import UnusableError as UnusableError
from maybeset.records.decoded import canonical as canonical

DEFAULT_FIELD = "text"
MOST_FIELDS = 63
NO_FIELD = "no field"
"""The start of the reason that is given for a record which lacks its only field."""

# UTF-8 has neither byte, so no string can pass for another type or for several fields.
NOT_A_STRING = b"\xfe"
BETWEEN_FIELDS = b"\xff"

_AUTO_PURPOSES = (Purpose.COMPARE, Purpose.WORDS, Purpose.PARTS)


def auto_rules(options: ReadOptions) -> auto.Rules:
    """Returns the layouts of `--field auto`, and the names of the fields that refer to a file."""
    return auto.RULES_OF_0_2 if options.old_field_rules else auto.RULES


def reference_paths(options: ReadOptions) -> list[bool]:
    """Tells for each named field whether it refers to a file, and must not be compared as words."""
    references = auto_rules(options).references if options.purpose is Purpose.PARTS else ()
    return [path.removesuffix("[]").rpartition(".")[2] in references for path in options.fields]


def is_auto(options: ReadOptions) -> bool:
    """Returns whether `--field auto` is in effect.

    Beside other fields, or when keys or a benchmark's items are read, `auto` is an ordinary name.
    """
    return options.fields == (auto.NAME,) and options.purpose in _AUTO_PURPOSES


def auto_hint(names: Collection[str], options: ReadOptions) -> str:
    """Returns a hint to use `--field auto`, if that would read a record with these fields."""
    helps = (
        not options.fields and options.purpose in _AUTO_PURPOSES and auto_rules(options).fits(names)
    )
    return "; --field auto would compare its conversation" if helps else ""


def paths_of(options: ReadOptions) -> tuple[str, ...]:
    """Returns the paths of the fields to read. None at all means the whole record."""
    if options.purpose is Purpose.WHOLE:
        return ()
    if is_auto(options):
        return auto_rules(options).keys
    return options.fields or (() if options.purpose is Purpose.FIELDS else (DEFAULT_FIELD,))


def may_be_absent(options: ReadOptions) -> bool:
    """Returns whether a field that a record lacks counts as empty. Otherwise the record is BAD."""
    count = 1 if is_auto(options) else len(paths_of(options))
    return count > 1 or (count == 1 and options.checks_all and not options.fields)


def check(options: ReadOptions) -> None:
    count = len(options.fields)
    if count > MOST_FIELDS:
        raise ValueError(f"at most {MOST_FIELDS} fields can be given, not {count}")
    if count + len(options.extras) > MOST_FIELDS:
        most = MOST_FIELDS - len(options.extras)
        raise ValueError(f"with these options, at most {most} fields can be given, not {count}")
    if count and options.whole_files:
        raise ValueError("whole files have no fields; leave out --field or --whole-files")
    if count > 1 and options.purpose is Purpose.KEYS:
        raise ValueError(f"a key comes from one field, not {count}")
    if count > 1 and options.purpose is Purpose.EDIT:
        raise ValueError(f"this mode edits one field, not {count}; give --field once")
    if options.fields == (auto.NAME,) and options.purpose is Purpose.EDIT:
        raise ValueError(
            "this mode edits one string, and --field auto may choose a chat, which has several; "
            "name the field, or pass --mode exact or near"
        )


def listing(names: Iterable[str]) -> str:
    """Formats names from a file for a one-line message, shortening long names and long lists."""
    every = list(names)
    shown = ", ".join(repr(name[:40]) for name in every[:20])
    return shown + (f" and {len(every) - 20} more" if len(every) > 20 else "")


def label(name: str) -> bytes:
    """Returns the prefix of each value of that name, for Purpose.FIELDS."""
    return name.encode("utf-8", "surrogatepass")[-MOST_NAME_BYTES:] + NOT_A_STRING
