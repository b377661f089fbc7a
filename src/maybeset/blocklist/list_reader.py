"""Reads lists into rules, and accounts for every line that gives none."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from maybeset.blocklist import rules
from maybeset.blocklist.canonical import BLANKS
from maybeset.blocklist.feeds import FeedTable, find_table, is_heading
from maybeset.blocklist.resolvers import ResolverList, is_resolver_line
from maybeset.blocklist.rules import Effect, Rule, UnsupportedRule
from maybeset.errors import InputError
from maybeset.records.contract import ReadOptions
from maybeset.records.formats.chunks import open_unpacked
from maybeset.records.formats.lines import Lines
from maybeset.records.formats.names import unread_opening
from maybeset.records.inputs import discover
from maybeset.storage.atomic import StrPath

Lists: TypeAlias = StrPath | Iterable[StrPath | Lines]

MAX_LINE_CHARACTERS = 1 << 22
MAX_SKIPPED_KEPT = 10_000
_HEAD_LINES = 60
_MARKUP = re.compile(r"<(?:[!?]|[a-z][a-z0-9]*[\s/>])", re.IGNORECASE)
_JSON = re.compile(r'\{|\[\s*["{]')


class Skipped(NamedTuple):
    file: str
    line: int
    text: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text!r}: {self.reason}"


@dataclass
class ListReport:
    """What the lists gave, and which of their lines were skipped."""

    entries: int = 0
    """The distinct entries that block."""
    exceptions: int = 0
    unusable: int = 0
    """Entries that are no URL, domain or address."""
    unsupported: int = 0
    """Rules that a blocklist cannot express, such as patterns."""
    unusable_lines: list[Skipped] = field(default_factory=list)
    """The first 10,000, like `unsupported_lines`."""
    unsupported_lines: list[Skipped] = field(default_factory=list)

    def skip(self, file: str, line: int, text: str, error: ValueError) -> None:
        if isinstance(error, UnsupportedRule):
            self.unsupported += 1
            kept = self.unsupported_lines
        else:
            self.unusable += 1
            kept = self.unusable_lines
        if len(kept) < MAX_SKIPPED_KEPT:
            kept.append(Skipped(file, line, text[:100], str(error)))


def find_lists(lists: Lists) -> list[Lines]:
    """The files that `lists` name. Those that this has found before are not looked for again."""
    options = ReadOptions(format="lines")  # Lists go by any suffix.
    found: list[Any] = []
    for given in [lists] if isinstance(lists, str | os.PathLike) else lists:
        found += [given] if isinstance(given, Lines) else discover([given], options)
    return found


def read_lists(lists: Lists, column: str | None, report: ListReport) -> Iterator[Rule]:
    """Raises InputError for a file that is no list, or that has only unusable lines."""
    for file in find_lists(lists):
        unusable, unsupported = report.unusable, report.unsupported
        found = _read_list(file, column, report)
        if first := next(found, None):
            yield first
            yield from found
        elif report.unusable > unusable and report.unsupported == unsupported:
            # Beside other lists, a failed download would otherwise pass unnoticed.
            example = "".join(f" ({line})" for line in report.unusable_lines[unusable:][:1])
            raise InputError(
                f"{file.name} holds no usable entry{example}; get it again, or leave it out"
            )


def _read_list(file: Lines, column: str | None, report: ListReport) -> Iterator[Rule]:
    path, lines = file.name, _lines(file)
    head = list(islice(lines, _HEAD_LINES))
    # Some lines of a page or of JSON would pass for entries.
    opening = "".join(head).lstrip(BLANKS)
    if _MARKUP.match(opening):
        raise InputError(f"{path} is a web page or XML, not a list; download the raw list")
    if _JSON.match(opening):
        raise InputError(f"{path} is JSON, not a list; get it as CSV or with one entry a line")
    is_csv = bool({".csv", ".tsv"} & set(map(str.lower, Path(path).suffixes)))
    table = find_table(path, head, column, is_csv)
    lines = chain(head, lines)
    if table is None:
        yield from read_lines(path, lines, report)
    else:
        yield from read_lines(path, head[: max(table.first_line - 1, 0)], report)
        yield from _read_rows(path, islice(lines, table.first_line, None), table, report)


def _lines(file: Lines) -> Iterator[str]:
    """Bytes that are not UTF-8 spoil only the entry that they are in."""
    with open_unpacked(file) as stream:
        if reason := unread_opening(stream.peek()):
            raise InputError(
                f"{file.name} {reason.partition(';')[0]}; unpack it, or save it as text"
            )
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
        while line := text.readline(MAX_LINE_CHARACTERS):
            if "\0" in line:
                raise InputError(f"{file.name} is not UTF-8 text; unpack it, or save it as UTF-8")
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{file.name} has a line of over {MAX_LINE_CHARACTERS:,} characters; "
                    "a list has one entry a line"
                )
            yield line


def read_lines(name: str, lines: Iterable[str], report: ListReport) -> Iterator[Rule]:
    """For every format but CSV. A resolver's exceptions come last, when its blocks are known."""
    adblock = started = False
    resolver = ResolverList()
    exceptions: list[tuple[int, str, Rule]] = []
    for number, line in enumerate(lines, 1):
        line = line.rstrip("\n")
        is_ordinary = rules.is_ordinary(line)
        if resolver.in_brackets or (not is_ordinary and is_resolver_line(line)):
            try:
                for rule in resolver.read(line):
                    if rule[0] is Effect.BLOCK:
                        yield rule
                    else:
                        exceptions.append((number, line, rule))
            except ValueError as error:
                report.skip(name, number, line, error)
            continue
        texts, is_hosts = ([line], False) if is_ordinary else rules.split_line(line)
        if not texts:
            adblock |= line.lstrip(BLANKS).lower().startswith(("[adblock", "[ublock", "[adguard"))
        for text in texts:
            if len(text) > 1 and text[0] == text[-1] == '"':
                text = text[1:-1].replace('""', '"').strip(BLANKS)
            try:
                yield rules.hosts_rule(text) if is_hosts else rules.rule(text, adblock=adblock)
                started = True
            except ValueError as error:
                if started or not is_heading(text):
                    report.skip(name, number, text, error)
    for number, line, rule in exceptions:
        try:
            resolver.check_exception(rule[1])
            yield rule
        except UnsupportedRule as error:
            report.skip(name, number, line, error)


def _read_rows(
    name: str, lines: Iterable[str], table: FeedTable, report: ListReport
) -> Iterator[Rule]:
    # Strictly, or an unclosed quote would swallow the rest of the file.
    rows = csv.reader(lines, delimiter=table.separator, skipinitialspace=True, strict=True)
    while True:
        number = table.first_line + rows.line_num + 1
        try:
            cells = [cell.strip(BLANKS) for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f"{name}:{number}: the row is not CSV ({error}); mend its quotes"
            ) from None
        if not any(cells) or cells[0].startswith("#"):
            continue
        try:
            if any(cells[table.width :]):
                raise ValueError(f"the row has {len(cells)} cells, not {table.width}")
            if not (text := "".join(cells[table.column : table.column + 1])):
                raise ValueError("the row has no entry")
            yield rules.rule(text)
        except ValueError as error:
            report.skip(name, number, table.separator.join(cells), error)
