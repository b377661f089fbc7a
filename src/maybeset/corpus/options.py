"""Finds the options of steps and runs, which are declared once, as the fields of their classes.

`dedup`, the commands, a pipeline's file and the calls for tables all take their options from here.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from maybeset.corpus.option_docs import Option, options_of
from maybeset.corpus.steps.step import Step, WholeRecordStep


def dedup_modes(*, whole_records: bool = False) -> dict[str, type[Step]]:
    """Returns the kinds of step that remove copies, by their modes; or only those that cut
    nothing."""
    from maybeset import steps

    usual = {
        k.mode: k for k in (steps.Exact, steps.Near, steps.Paragraph, steps.Ngram, steps.Substring)
    }
    return {
        mode: kind
        for mode, kind in (usual | Step.modes).items()
        if kind.finds_copies and (issubclass(kind, WholeRecordStep) or not whole_records)
    }


def merged_options(kinds: Iterable[type[Step]]) -> dict[str, Option]:
    """Returns the options that any of these steps has. Each description names the modes that it is
    for, unless it is for all, and their defaults."""
    kinds, by_name = list(kinds), dict[str, dict[Option, list[str]]]()
    for kind in kinds:
        for name, option in options_of(kind).items():
            by_name.setdefault(name, {}).setdefault(option, []).append(kind.mode)

    def described(option: Option, modes: list[str]) -> str:
        text = option.help + f" By default {option.default}." * bool(option.default)
        return (
            text
            if len(modes) == len(kinds)
            else f"In {', '.join(modes)}: {text[:1].lower()}{text[1:]}"
        )

    return {
        name: Option(next(iter(own)).type, None, " ".join(map(described, own, own.values())))
        for name, own in by_name.items()
    }


def make_step(mode: str, options: Mapping[str, Any], kinds: Mapping[str, type[Step]]) -> Step:
    """Makes the step of one of the `kinds`. An option that is None counts as not given, and so
    does one that is False, unless it is True by default.

    Raises ValueError for an option of another mode, or one out of range, and TypeError for one that
    no mode has.
    """
    if mode not in kinds:
        raise ValueError(f"mode must be one of {', '.join(kinds)}, not {mode!r}")
    switches = {name for name, own in options_of(kinds[mode]).items() if own.default is True}
    given = {
        name: value
        for name, value in options.items()
        if value is not None and (value is not False or name in switches)
    }
    if given.get("keep") == "first":
        del given["keep"]
    for name in options.keys() - options_of(kinds[mode]).keys():
        takers = [other for other, kind in Step.modes.items() if name in options_of(kind)]
        if not takers:
            close = get_close_matches(name, options_of(kinds[mode]), 1)
            raise TypeError(
                f"there is no option {name!r}" + "".join(f"; did you mean {c!r}?" for c in close)
            )
        if name in given:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} is not for mode {mode}, but for {', '.join(takers)}")
    return kinds[mode](**given)
