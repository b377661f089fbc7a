"""`--keep`, `--annotate` and `--count-field`, checked once."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from maybeset.corpus.modes.mode import Mode
from maybeset.records import auto
from maybeset.records.contract import AddedField

ANNOTATIONS = (
    AddedField("is_duplicate", bool),
    AddedField("cluster_id", int),
    AddedField("cluster_size", int),
)
# Every format can hold such a name as it is.
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,127}")


class Preference(NamedTuple):
    """Which of a document's copies stays, where that is not the first."""

    field: str | None
    """What ranks a record. None means the length of its text."""
    highest: bool

    @classmethod
    def parse(cls, keep: str) -> Self | None:
        if keep in ("first", "longest"):
            return cls(None, True) if keep == "longest" else None
        end, _, field = str(keep).partition(":")
        if end not in ("max", "min") or not field:
            raise ValueError(f"keep must be first, longest, max:FIELD or min:FIELD, not {keep!r}")
        return cls(field, end == "max")


@dataclass(frozen=True)
class Curation:
    keep: str = "first"
    annotate: bool = False
    count_field: str | None = None

    @property
    def preference(self) -> Preference | None:
        return Preference.parse(self.keep)

    @property
    def adds_fields(self) -> bool:
        return self.annotate or self.count_field is not None

    @property
    def needs_survey(self) -> bool:
        """Whether all inputs must be judged before any is written."""
        return self.adds_fields or self.preference is not None

    @property
    def added(self) -> tuple[AddedField, ...]:
        """The fields to write, in the order of `Clusters.columns`."""
        counts = (AddedField(self.count_field, int, replaces=True),) if self.count_field else ()
        return (*(ANNOTATIONS if self.annotate else ()), *counts)

    @property
    def extras(self) -> tuple[str, ...]:
        """The fields to read besides those that are compared."""
        ranking = self.preference and self.preference.field
        return tuple(dict.fromkeys(filter(None, (ranking, *(field.name for field in self.added)))))

    def settings(self) -> dict[str, Any]:
        """Those that were given, for the report."""
        return {
            name: value for name, value in vars(self).items() if value != getattr(Curation, name)
        }

    def check(self, mode: Mode, fields: tuple[str, ...], *, has_state: bool) -> None:
        """Raises ValueError, with the reason, for what cannot be done together."""
        option = "--annotate" if self.annotate else "--count-field"
        if self.preference and type(mode).cutter:
            raise ValueError(
                f"--keep chooses among whole records, and mode {mode.name} cuts parts of them; "
                "run --mode exact or near with --keep first"
            )
        if self.keep == "longest" and mode.rules().get("normalize") == "url":
            raise ValueError(
                "--keep longest measures the compared field, and so would keep the longest URL, "
                "not the longest page; use --keep max:FIELD with a field that holds its length"
            )
        if self.annotate and type(mode).cutter:
            raise ValueError(
                f"--annotate leaves every text as it is, and mode {mode.name} edits texts; "
                "use --dry-run to see what it would cut"
            )
        if self.adds_fields and not mode.names_causes:
            raise ValueError(f"{option} must know each copy's original, and --approximate does not")
        if mode.looks_ahead and has_state:
            raise ValueError(
                f"{mode.looks_ahead} cannot be used with --state: later runs would change what "
                "this one should have cut; give all the inputs to one run, or use --against"
            )
        if self.adds_fields and has_state:
            raise ValueError(
                f"{option} cannot be used with --state: later runs would change the counts that "
                "this one has written; give all the inputs to one run, or use --against"
            )
        if self.count_field is not None and not _PLAIN_NAME.fullmatch(self.count_field):
            raise ValueError(
                "--count-field takes a name of letters, digits, - and _ that starts with a letter "
                f"or _, not {self.count_field!r}"
            )
        compared = auto.RULES.keys if fields == (auto.NAME,) else fields or ("text",)
        paths = [*compared, "id", *(field.name for field in self.added)]
        # `meta.body` is within `meta`, and a table's header matches in any case.
        names = [re.split(r"\.|\[", path)[0].casefold() for path in paths]
        for field in self.added:
            if names.count(field.name.casefold()) > 1:
                raise ValueError(f"{field.name!r} is in use, and cannot be written as a new field")
