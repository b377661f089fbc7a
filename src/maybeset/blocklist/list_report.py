"""Counts what the lists gave, and records the lines that gave nothing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from maybeset.blocklist.rules import UnsupportedRule

MAX_SKIPPED_KEPT = 10_000


class SkippedLine(NamedTuple):
    """A line of a list that gave no rule: its file, number from 1, first 100 characters and why."""

    file: str
    line: int
    text: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text!r}: {self.reason}"


@dataclass
class ListReport:
    """Says how many entries the lists gave, and which of their lines were skipped."""

    entries: int = 0
    """The number of distinct entries that block."""
    exceptions: int = 0
    """The number of distinct entries that unblock."""
    disabled: int = 0
    """The number of Adblock rules that a `$badfilter` rule switched off."""
    unusable: int = 0
    """The number of lines that hold no valid URL, domain or mail address."""
    unsupported: int = 0
    """The number of valid rules that a blocklist cannot store, such as patterns."""
    unusable_lines: list[SkippedLine] = field(default_factory=list)
    """The first 10,000 unusable lines."""
    unsupported_lines: list[SkippedLine] = field(default_factory=list)
    """The first 10,000 unsupported rules."""

    def skip(self, file: str, line: int, text: str, error: ValueError) -> None:
        """Records a line as unsupported or as unusable, by the error that parsing it raised."""
        if isinstance(error, UnsupportedRule):
            self.unsupported += 1
            kept = self.unsupported_lines
        else:
            self.unusable += 1
            kept = self.unusable_lines
        if len(kept) < MAX_SKIPPED_KEPT:
            kept.append(SkippedLine(file, line, text[:100], str(error)))

    def sort_lines(self) -> None:
        """Orders each file's unsupported rules by line. Some are found only after the last line."""
        files = dict.fromkeys(skipped.file for skipped in self.unsupported_lines)
        position = {file: index for index, file in enumerate(files)}
        self.unsupported_lines.sort(key=lambda skipped: (position[skipped.file], skipped.line))
