"""The modes of `dedup`, by name."""

from dataclasses import fields
from typing import Any

from maybeset.corpus.modes.exact import Exact
from maybeset.corpus.modes.mode import Mode
from maybeset.corpus.modes.near import Near
from maybeset.corpus.modes.repeated_lines import Ngram, Paragraph
from maybeset.corpus.modes.substring import Substring

MODES: dict[str, type[Mode]] = {
    mode.name: mode for mode in (Exact, Near, Paragraph, Ngram, Substring)
}


def make_mode(name: str, *, whole_records: bool = False, **options: object) -> Mode:
    """Options that are None or False count as not given. `whole_records` allows only the modes
    that edit nothing. Raises ValueError for an option of another mode, or one out of range."""
    allowed = {name: mode for name, mode in MODES.items() if not (whole_records and mode.cutter)}
    if name not in allowed:
        raise ValueError(f"mode must be one of {', '.join(allowed)}, not {name!r}")
    given: dict[str, Any] = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    for option in given:
        takers = [key for key, mode in MODES.items() if option in (f.name for f in fields(mode))]
        if name not in takers:
            raise ValueError(
                f"--{option.replace('_', '-')} is not for mode {name}, but for {', '.join(takers)}"
            )
    return allowed[name](**given)
