"""Reads list files into rules, and reports every line that gives none."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from maybeset.blocklist.adblock import BADFILTER, ListDirectives, ListSyntax, syntax_shown_by
from maybeset.blocklist.canonical import BLANKS
from maybeset.blocklist.expressions import ListEntry, Shape
from maybeset.blocklist.feeds import FeedTable, find_table, is_column_name
from maybeset.blocklist.line_parser import is_simple_url, parse_rule, parse_simple_url, split_line
from maybeset.blocklist.list_report import ListReport
from maybeset.blocklist.resolvers import ResolverList, is_resolver_line
from maybeset.blocklist.rules import Effect, Rule, UnsupportedRule, parse_hosts_name
from maybeset.errors import InputError
from maybeset.records.contract import ReadOptions
from maybeset.records.formats.lines import Lines
from maybeset.records.formats.names import unread_opening
from maybeset.records.formats.text.chunks import open_unpacked
from maybeset.records.inputs import discover
from maybeset.storage.atomic import StrPath

Lists: TypeAlias = StrPath | Iterable[StrPath | Lines]
# A rule, with the number and the text of its line.
_RuleOnLine: TypeAlias = tuple[Rule, int, str]

MAX_LINE_CHARACTERS = 1 << 22
_SAMPLED_LINES = 60
_MARKUP = re.compile(r"<(?:[!?]|[a-z][a-z0-9]*[\s/>])", re.IGNORECASE)
_JSON = re.compile(r'\{|\[\s*["{]')


def find_lists(lists: Lists) -> list[Lines]:
    """Returns the files that paths, folders, globs and URLs name. It also takes its own result."""
    options = ReadOptions(format="lines")  # A list may have any suffix.
    found: list[Any] = []
    for given in [lists] if isinstance(lists, str | os.PathLike) else lists:
        found += [given] if isinstance(given, Lines) else discover([given], options)
    return found


def read_rules(
    lists: Lists, column: str | None, report: ListReport, lines: Iterable[str] = ()
) -> Iterator[Rule]:
    """Yields the rules of the files in `lists` and of `lines`, and reports the skipped lines.

    Adblock rules come last, because a `$badfilter` rule in any of the lists may switch one off.
    Raises InputError for a file that is no list, or that has only unusable lines.
    """
    sources = [(file.name, _read_checked(file, column, report)) for file in find_lists(lists)]
    sources.append(("entries", _read_lines("entries", lines, report)))
    # Grouped so that each waiting rule takes only the memory of its key.
    waiting: dict[tuple[Effect, Shape, frozenset[str]], set[str]] = defaultdict(set)
    badfilters: dict[tuple[Effect, ListEntry, frozenset[str]], tuple[str, int, str]] = {}
    for name, found in sources:
        for rule, number, text in found:
            effect, entry, options = rule
            if options is None:
                yield rule
            elif BADFILTER in options:
                badfilters[effect, entry, options - {BADFILTER}] = name, number, text
            else:
                waiting[effect, entry.shape, options].add(entry.key)
    for (effect, entry, options), place in badfilters.items():
        if entry.key in (keys := waiting[effect, entry.shape, options]):
            keys.remove(entry.key)
            report.disabled += 1
        else:
            report.skip(*place, UnsupportedRule("these lists lack the rule that it switches off"))
    for (effect, shape, options), keys in waiting.items():
        yield from (Rule(effect, ListEntry(key, shape), options) for key in sorted(keys))


def _read_checked(file: Lines, column: str | None, report: ListReport) -> Iterator[_RuleOnLine]:
    """Reads one file, and raises InputError if it has only unusable lines."""
    unusable, unsupported = report.unusable, report.unsupported
    found = _read_file(file, column, report)
    if first := next(found, None):
        yield first
        yield from found
    elif report.unusable > unusable and report.unsupported == unsupported:
        # Beside other lists, a failed download would otherwise pass unnoticed.
        example = "".join(f" ({line})" for line in report.unusable_lines[unusable:][:1])
        raise InputError(
            f"{file.name} holds no usable entry{example}; get it again, or leave it out"
        )


def _read_file(file: Lines, column: str | None, report: ListReport) -> Iterator[_RuleOnLine]:
    """Reads one file as a CSV feed or line by line, as its first lines suggest."""
    path, lines = file.name, _decoded_lines(file)
    head = list(islice(lines, _SAMPLED_LINES))
    # Some lines of a web page or of JSON would pass for entries.
    opening = "".join(head).lstrip(BLANKS)
    if _MARKUP.match(opening):
        raise InputError(f"{path} is a web page or XML, not a list; download the raw list")
    if _JSON.match(opening):
        raise InputError(f"{path} is JSON, not a list; get it as CSV or with one entry a line")
    is_csv = bool({".csv", ".tsv"} & set(map(str.lower, Path(path).suffixes)))
    table = find_table(path, head, column, is_csv)
    lines = chain(head, lines)
    if table is None:
        yield from _read_lines(path, lines, report)
    else:
        yield from _read_lines(path, head[: max(table.first_line - 1, 0)], report)
        yield from _read_csv_rows(path, islice(lines, table.first_line, None), table, report)


def _decoded_lines(file: Lines) -> Iterator[str]:
    """Yields a file's lines. Bytes that are not UTF-8 make only their own line unusable."""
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


def _read_lines(name: str, lines: Iterable[str], report: ListReport) -> Iterator[_RuleOnLine]:
    """Reads a list in any format but CSV."""
    syntax, directives, resolver = ListSyntax.PLAIN, ListDirectives(), ResolverList()
    has_rules, takes_simple_urls = False, True
    # A resolver's exceptions can be checked only when all its blocked names are known.
    resolver_exceptions: list[_RuleOnLine] = []
    for number, line in enumerate(lines, 1):
        line = line.rstrip("\n")
        try:
            if takes_simple_urls and not resolver.in_brackets and is_simple_url(line):
                yield parse_simple_url(line), number, line
                has_rules = True
                continue
            if resolver.in_brackets or (line[:1] != "|" and is_resolver_line(line)):
                for rule in resolver.read(line):
                    if rule.effect is Effect.BLOCK:
                        yield rule, number, line
                    else:
                        resolver_exceptions.append((rule, number, line))
                continue
            line = line.strip(BLANKS)
            syntax = max(syntax, syntax_shown_by(line))
            if line.startswith("!#"):
                directives.read(line)
            takes_simple_urls = syntax is not ListSyntax.ADBLOCK and not directives.false_conditions
            texts, is_hosts_line = split_line(line, syntax)
        except ValueError as error:
            report.skip(name, number, line, error)
            continue
        for text in texts:
            try:
                if directives.false_conditions:
                    raise UnsupportedRule("its !#if is for another browser or ad blocker")
                rule = parse_hosts_name(text) if is_hosts_line else parse_rule(text, syntax)
                yield rule, number, text
                has_rules = True
            except ValueError as error:
                if has_rules or not is_column_name(text):
                    report.skip(name, number, text, error)
    for rule, number, line in resolver_exceptions:
        try:
            resolver.check_exception(rule.entry)
            yield rule, number, line
        except UnsupportedRule as error:
            report.skip(name, number, line, error)


def _read_csv_rows(
    name: str, lines: Iterable[str], table: FeedTable, report: ListReport
) -> Iterator[_RuleOnLine]:
    # Without `strict`, an unclosed quote would take the rest of the file for one cell.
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
            yield parse_rule(text), number, text
        except ValueError as error:
            report.skip(name, number, table.separator.join(cells), error)
