"""What a step is: the contract between a rule for removing records and the code that runs it."""

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from maybeset.core.arguments import names_given, positive_int
from maybeset.core.keys import Mask
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.verdicts import Case, Fingerprints, Verdict
from maybeset.errors import IncompatibleError
from maybeset.execution.peers import Array
from maybeset.records.contract import AddedField, Column, Purpose, ReadOptions, Source
from maybeset.records.texts import Indexes, Texts

MOST_NGRAM = 100

Cutter: TypeAlias = Callable[[Texts, Indexes], tuple[Texts, Texts]]
"""Given a batch's texts and a verdict's cuts, returns for each record that has any: what is left of
its text, and a JSON array that lists the cuts. Raises ValueError if they do not fit the texts."""
Judge: TypeAlias = Callable[[Sequence[Case[Fingerprints]]], object]
"""Fills in the verdicts, and remembers the documents in what it has opened from its `Stores`.

It is collective: on a cluster every worker calls it in each round, with its own cases or with none.
The result does not depend on how records are grouped into cases, or cases into calls.
"""
Verdicts: TypeAlias = Callable[[int, int], Verdict]
"""Returns the verdict on a case, given its first number and its count of records. It is asked once
for each case, in order."""


class ReferenceSet(Protocol[Fingerprints]):
    """The references by themselves, to tell which removals without a cause they explain. Both
    methods are collective."""

    def remember(self, cases: Sequence[Case[Fingerprints]]) -> None: ...

    def would_remove(self, cases: Sequence[Case[Fingerprints]]) -> Sequence[Mask]:
        """Returns for each case the live records that the references alone remove."""


class Stage(NamedTuple, Generic[Fingerprints]):
    """One rule of a step. A record that one stage removes is not live for the next."""

    fingerprint: Callable[[Texts], Fingerprints]
    """A pure function of a batch, which any thread may call. For `keep` its result must be a column
    or a named tuple of columns, each an array or a `Texts` with one item for each record."""
    judge: Judge[Fingerprints]
    reads_values: bool = False
    """`fingerprint` is given `Batch.values`, and not `Batch.texts`."""
    learn: Judge[Fingerprints] | None = None
    """Remembers all live records of references, if `judge` would not."""
    sure_to_remove: Callable[[Fingerprints], Mask] | None = None
    """Returns the records that `judge` is sure to remove, so that later stages need not fingerprint
    them. Any thread may ask it about a batch yet to be judged."""
    group: Callable[[Fingerprints], Array] | None = None
    """Returns an integer for each record that all its copies share, so that `keep` can be shared
    out among the workers."""
    reference_set: ReferenceSet[Fingerprints] | None = None
    conclude: Callable[[], Verdicts] | None = None
    """Gives the final verdicts, once all records have been judged. It is collective, and only the
    last stage of a step that `looks_ahead` needs it."""


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """A rule for what to remove. Its fields are its options, and are checked when it is made.

    A subclass describes each of its options under `Args:` in its docstring. The commands take their
    options and their help from there.

    Args:
        field: The field or column to compare, such as `meta.body`, or several. `auto` finds chats
            or text. By default `text`.
        against: Files whose matches go too. They are not written.
        against_field: The fields of `against`, if they have other names than those of the inputs.
    """

    mode: ClassVar[str]
    """Its name in `--mode`, in a pipeline's file and in a state."""
    cutter: ClassVar[Cutter | None] = None
    """Set if it edits the records that it keeps. It is a plain function, so ask the class for
    it."""
    cuts_spans: ClassVar[bool] = False
    """Whether its cuts start and end anywhere, and so are not counted as lines."""
    finds_copies: ClassVar[bool] = True
    """False if it judges each record by itself, and keeps no index."""
    annotations: ClassVar[tuple[AddedField, ...]] = ()
    """The fields that `annotate` writes, if they are not those of clusters."""
    unrecorded: ClassVar[Mapping[str, Any]] = {}
    """The values that some options had before states recorded them."""
    modes: ClassVar[dict[str, type["Step"]]] = {}
    """Every kind of step that has been defined, by its `mode`."""

    field: str | Iterable[str] = ()
    against: Any = ()
    against_field: str | Iterable[str] = ()
    rules_version: int = dataclasses.field(default=RULES_VERSION, init=False, repr=False)
    """The version of the comparison rules. A state keeps the one that it was made with."""

    def __init_subclass__(cls) -> None:
        if "mode" in vars(cls):
            Step.modes[cls.mode] = cls

    def __post_init__(self) -> None:
        self._set(field=names_given(self.field), against_field=names_given(self.against_field))
        self._set(against=repeatable(self.against))

    def _set(self, **checked: object) -> None:
        """For `__post_init__`, to store an option in its usual type."""
        vars(self).update(checked)

    def _with(self, **changes: object) -> Self:
        """Returns a copy with other values, also of the fields that are not options."""
        (changed := copy.copy(self))._set(**changes)
        return changed

    @property
    @abstractmethod
    def purpose(self) -> Purpose:
        """What it needs of a record's fields."""

    @abstractmethod
    def open(self, stores: Stores) -> list[Stage[Any]]:
        """Returns its stages, in order. Each worker calls it once."""

    @property
    def names_causes(self) -> bool:
        """Whether it can tell which earlier document a removed one repeats."""
        return True

    @property
    def looks_ahead(self) -> str | None:
        """The option, if any, by which a verdict depends on later documents too."""
        return None

    @property
    def preference(self) -> "Preference | None":
        """Which of a document's copies stays, if that is not the first."""
        return None

    @property
    def defers(self) -> bool:
        """Whether its verdicts come only once it has seen all the inputs."""
        return bool(self.looks_ahead or self.preference)

    @property
    def compared_words(self) -> int:
        """The length of the runs of words by which report.html shows what two texts share."""
        return 5

    def reading(self, common: ReadOptions) -> ReadOptions:
        """Returns how it reads the inputs, given what all steps of the run have in common."""
        ranked = self.preference and self.preference.field
        return replace(
            common,
            purpose=self.purpose,
            fields=tuple(self.field),
            extras=tuple(dict.fromkeys(filter(None, (ranked, *common.extras)))),
            old_field_rules=self.rules_version < RULES_VERSION,
        )

    def reference_reading(self, common: ReadOptions) -> ReadOptions:
        """As `reading`, for the files of `against`."""
        fields = tuple(self.against_field or self.field)
        return replace(self.reading(common), fields=fields, extras=(), added=())

    def with_references(self, references: Sequence[Source], threads: int) -> Self:
        """A step that does not find copies reads its references here, before the run."""
        return self

    def rules(self) -> dict[str, Any]:
        """Returns the options that a state must keep, as JSON."""
        free = {"field", "against", "against_field", "keep"}
        names = (option.name for option in dataclasses.fields(self) if option.compare)
        values = {name: getattr(self, name) for name in names if name not in free}
        # A tuple would differ from the list that is read back from the state.
        return {name: list(own) if isinstance(own, tuple) else own for name, own in values.items()}

    def continuing(self, stored_rules: Mapping[str, Any]) -> Self:
        """Returns this step as it must be to go on with a state that has those rules."""
        version = stored_rules.get("rules_version")
        if version not in range(1, RULES_VERSION + 1):
            raise IncompatibleError(
                f"the state has rules_version {version}, and this maybeset reads 1 to "
                f"{RULES_VERSION}; upgrade it"
            )
        return self._with(rules_version=version)

    def annotate(self, verdict: Verdict) -> list[Column]:
        """Returns a column for each of its `annotations`, from one batch's verdict alone."""
        return []


class Preference(NamedTuple):
    """An order among a document's copies, of which the first stays."""

    field: str | None
    """What ranks a record. None means the length of its text."""
    highest: bool


@dataclass(frozen=True, kw_only=True)
class WholeRecordStep(Step):
    """A step that removes whole copies, and so can choose which of them stays.

    Args:
        keep: Which copy stays: `first`, `longest`, `max:FIELD` or `min:FIELD`.
    """

    keep: str = "first"

    def __post_init__(self) -> None:
        super().__post_init__()
        end, _, field = str(self.keep).partition(":")
        if self.keep not in ("first", "longest") and (end not in ("max", "min") or not field):
            raise ValueError(
                f"keep must be first, longest, max:FIELD or min:FIELD, not {self.keep!r}"
            )

    @property
    def preference(self) -> Preference | None:
        end, _, field = self.keep.partition(":")
        return None if end == "first" else Preference(field or None, end != "min")


def repeatable(against: Any) -> Any:
    """Makes a list of an iterator, such as `Path.glob` returns, so that it can be looked at and
    used again. A stream of Arrow batches is a table, and stays as it is."""
    is_iterator = isinstance(against, Iterator) and not hasattr(against, "__arrow_c_stream__")
    return list(against) if is_iterator else against


def as_cutter_gives(
    kept: bytes, kept_offsets: bytes, listed: bytes, listed_offsets: bytes
) -> tuple[Texts, Texts]:
    """Makes a `Cutter`'s result from the joined items and the offsets that native code returns."""
    return (
        Texts.from_offsets(kept, np.frombuffer(kept_offsets, np.int64)),
        Texts.from_offsets(listed, np.frombuffer(listed_offsets, np.int64)),
    )


def checked_ngram(ngram: int) -> int:
    if (ngram := positive_int("ngram", ngram)) > MOST_NGRAM:
        raise ValueError(f"ngram must be at most {MOST_NGRAM}, not {ngram}")
    return ngram


def checked_share(name: str, share: float, lowest: float) -> float:
    if not lowest <= share <= 1:
        raise ValueError(f"{name} must be from {lowest} to 1, not {share}")
    return float(share)
