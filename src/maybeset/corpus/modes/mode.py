"""The contract between a mode and the engines that run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset.arguments import positive_int
from maybeset.corpus.hits import Hits
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.totals import Report
from maybeset.corpus.verdicts import Case, Fingerprints, Verdict
from maybeset.errors import IncompatibleError
from maybeset.keys import Mask
from maybeset.records.contract import AddedField, Column, Purpose
from maybeset.records.texts import Indexes, Texts

MOST_NGRAM = 100

Fingerprints_contra = TypeVar("Fingerprints_contra", contravariant=True)

Cutter: TypeAlias = Callable[[Texts, Indexes], tuple[Texts, Texts]]
"""Given a batch's texts and a verdict's cuts, returns for each record that has any: what is left of
its text, and a JSON array that lists the cuts. Raises ValueError if they do not fit the texts."""


class Judge(Protocol[Fingerprints]):
    """Remembers the documents so far, in what it has opened from its `Stores`."""

    def judge(self, cases: Sequence[Case[Fingerprints]]) -> None:
        """Fills in the verdicts. Cases come in order, and references before all others. The result
        does not depend on how records are grouped into cases, or cases into calls."""


class ReferenceSet(Protocol[Fingerprints_contra]):
    """The references by themselves, for removals whose causes cannot tell what explains them."""

    def remember(self, fingerprints: Fingerprints_contra, live: Mask) -> None: ...

    def would_remove(self, fingerprints: Fingerprints_contra, chosen: Mask) -> Mask:
        """For each record, whether it is `chosen`, and the references alone remove it."""


class Ragged(NamedTuple):
    """An array that has any number of rows for each record."""

    rows: npt.NDArray[Any]
    counts: npt.NDArray[Any]


class Columns(Protocol[Fingerprints]):
    """Takes fingerprints apart, so that records can be stored, and judged in another order."""

    def split(self, fingerprints: Fingerprints) -> list[Ragged]:
        """Always the same number of arrays."""

    def join(self, columns: Iterator[npt.NDArray[Any]]) -> Fingerprints:
        """From the rows that some records have in each array. It takes as many as `split` gives."""


class Stage(NamedTuple, Generic[Fingerprints]):
    """One rule of a mode. A record that one stage removes is not live for the next."""

    fingerprinter: Callable[[Texts], Fingerprints]
    """A pure function that can be pickled and releases the GIL, so it may run anywhere."""
    judge: Judge[Fingerprints]
    reads_values: bool = False
    """It is given `Batch.values`, not `Batch.texts`."""
    sure_to_remove: Callable[[Fingerprints], Mask] | None = None
    """Spares later stages their work. Any thread may ask it about a batch yet to be judged."""
    reference_set: ReferenceSet[Fingerprints] | None = None
    columns: Columns[Fingerprints] | None = None
    """Every stage of a mode that edits nothing has them."""
    conclude: Callable[[], Iterator[tuple[int, Verdict]]] | None = None
    """The last stage of a mode that `looks_ahead` has it. Once all is judged, it gives each batch's
    first number and final verdict, in order, but for the references."""


@dataclass(frozen=True)
class Mode(ABC):
    """A rule for what to remove. Its fields are its options, and are checked when it is made."""

    name: ClassVar[str]
    cutter: ClassVar[Cutter | None] = None
    """Set if it edits the records that it keeps."""
    cuts_spans: ClassVar[bool] = False
    """Its cuts start and end anywhere, and are not counted as lines."""
    learns_references: ClassVar[bool] = True
    """The engine passes the files of `--against` to its judges, ahead of the inputs."""
    vouches_for_folder: ClassVar[bool] = False
    """Users take all that is in its output folder for checked, so nothing else may be there."""
    annotations: ClassVar[tuple[AddedField, ...]] = ()
    """If it has any, `--annotate` writes these fields, whose values `annotate` gives."""
    unrecorded: ClassVar[Mapping[str, Any]] = {}
    """The values that some options had before states recorded them."""
    rules_version: int = field(default=RULES_VERSION, kw_only=True)
    """The version of the comparison rules. A state keeps the one that it was made with."""

    @property
    @abstractmethod
    def purpose(self) -> Purpose:
        """What it needs of a record's fields."""

    @property
    @abstractmethod
    def names_causes(self) -> bool:
        """Whether it can tell which earlier document a removed one repeats."""

    @abstractmethod
    def open(self, stores: Stores) -> list[Stage[Any]]:
        """Its stages, in order."""

    @property
    def looks_ahead(self) -> str | None:
        """The option, if any, by which a verdict depends on later documents too."""
        return None

    @property
    def compared_words(self) -> int:
        """The length of the runs of words by which report.html shows what two texts share."""
        return 5

    def rules(self) -> dict[str, Any]:
        """Its name and options as JSON, for the report and the state."""
        options = (option.name for option in fields(self) if option.compare)
        return {"mode": self.name, **{name: getattr(self, name) for name in options}}

    def continuing(self, stored_rules: Mapping[str, Any]) -> Self:
        """This mode as it must be to go on with a state that has those rules."""
        version = stored_rules["rules_version"]
        if version not in range(1, RULES_VERSION + 1):
            raise IncompatibleError(
                f"the state has rules_version {version}, and this maybeset reads 1 to "
                f"{RULES_VERSION}; upgrade it"
            )
        return replace(self, rules_version=version)

    def annotate(self, verdict: Verdict) -> list[Column]:
        """Returns a column for each of `annotations`, from one batch's verdict alone."""
        return []

    def report_on(self, hits: Hits, report: Report) -> Report:
        """Returns the report with what only this mode knows. `hits` are all verdicts', merged."""
        return report

    def logs(self, hits: Hits) -> dict[str, bytes]:
        """Returns the content of its own files of evidence, by their names."""
        return {}

    def _set(self, **checked: object) -> None:
        """For `__post_init__`, to store an option in its usual type."""
        vars(self).update(checked)


def as_cutter_gives(
    kept: bytes, kept_offsets: bytes, listed: bytes, listed_offsets: bytes
) -> tuple[Texts, Texts]:
    """A `Cutter`'s result, from the joined items and the offsets that native code returns."""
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
