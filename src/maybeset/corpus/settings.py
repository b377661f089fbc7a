"""What a run is asked to do, checked once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from maybeset.arguments import positive_int, probability
from maybeset.records.contract import Purpose, ReadOptions, Source
from maybeset.storage.permissions import Access

Mode: TypeAlias = Literal["exact", "near", "paragraph", "ngram"]
OnError: TypeAlias = Literal["stop", "keep", "skip"]

MIN_MEMORY_BYTES = 1_000_000
MAX_NGRAM = 100
# Of near's rule, and of what it stores. A state keeps the version that it was made with.
NEAR_VERSION = 2

# The options that each mode takes, with their defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "exact": {"approximate": None},
    "near": {"threshold": 0.8, "ngram": 5, "near_version": NEAR_VERSION},
    "paragraph": {"min_words": 5, "code": False, "approximate": None},
    "ngram": {"threshold": 0.8, "ngram": 13, "min_words": 5, "code": False, "approximate": None},
    "decontaminate": {"min_overlap": 0.7, "ngram": 30},
}
_PURPOSES = {
    "exact": Purpose.COMPARE,
    "near": Purpose.PARTS,
    "paragraph": Purpose.EDIT,
    "ngram": Purpose.EDIT,
    "decontaminate": Purpose.WORDS,
}


def one_of(name: str, value: str, choices: Any) -> None:
    """`choices` is a Literal type."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def purpose_of(mode: str, near_version: int | None = None) -> Purpose:
    return Purpose.DIALOGUE if near_version == 1 else _PURPOSES[mode]


def make_rules(mode: str, reading: ReadOptions, **given: Any) -> dict[str, Any]:
    """Everything that decides which records stay, as JSON. A state refuses other rules."""
    options = dict(_DEFAULTS[mode])
    for name, value in given.items():
        if value is None or value is False:
            continue
        if name not in options:
            modes = [other for other in get_args(Mode) if name in _DEFAULTS[other]]
            raise ValueError(
                f"--{name.replace('_', '-')} is not for mode {mode}, but for {', '.join(modes)}"
            )
        options[name] = value
    if "min_overlap" in options:
        if not 0 <= options["min_overlap"] <= 1:
            raise ValueError(f"min_overlap must be from 0 to 1, not {options['min_overlap']}")
        options["min_overlap"] = float(options["min_overlap"])
        if not options["min_overlap"] and given.get("ngram") is None:
            options["ngram"] = 13  # As in the papers that use this rule.
    if "threshold" in options:
        lowest = 0.4 if mode == "near" else 0.01
        if not lowest <= options["threshold"] <= 1:
            raise ValueError(f"threshold must be from {lowest} to 1, not {options['threshold']}")
        options["threshold"] = float(options["threshold"])
    for name in options.keys() & {"ngram", "min_words"}:
        options[name] = positive_int(name, options[name])
    if options.get("ngram", 1) > MAX_NGRAM:
        raise ValueError(f"ngram must be at most {MAX_NGRAM}, not {options['ngram']}")
    if options.get("approximate") is not None:
        options["approximate"] = probability("approximate", options["approximate"])
    if reading.purpose is Purpose.EDIT and len(reading.fields) > 1:
        raise ValueError(f"mode {mode} edits one field, not {len(reading.fields)}")
    return {
        "mode": mode,
        "fields": list(reading.fields or ["text"]),
        "missing": sorted(set(reading.missing)),
        **options,
    }


class Progress(NamedTuple):
    done_bytes: int
    total_bytes: int | None
    """None when a pipe is among the inputs."""
    records: int
    removed: int
    resumed_files: int
    """Inputs that an interrupted run had finished."""


@dataclass(frozen=True)
class Job:
    rules: dict[str, Any]
    reading: ReadOptions
    sources: list[Source]
    references: list[Source]
    """Of `--against`: for decontamination, the benchmarks."""
    output: str | None
    evidence: str | None
    """As the user gave it; None for its place beside the output."""
    state: str | os.PathLike[str] | None
    dry_run: bool
    on_error: OnError
    memory_bytes: int
    workers: int
    progress: Callable[[Progress], None] | None
    access: Access
    """Who may enter the folders that were given as inputs."""

    @property
    def mode(self) -> str:
        return str(self.rules["mode"])

    @property
    def tracks_causes(self) -> bool:
        """Whether this run or a later one must know which document a removed one repeats."""
        wanted = bool(self.output or self.evidence) and not all(s.plain_lines for s in self.sources)
        wanted |= bool(self.references)  # To count their matches.
        possible = self.mode != "decontaminate" and self.rules.get("approximate") is None
        return possible and (wanted or self.state is not None)
