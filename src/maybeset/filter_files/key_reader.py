"""Reads the keys of records, a batch at a time."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from maybeset.core.keys import Mask, NativeColumn
from maybeset.errors import InputError
from maybeset.execution.threads import ordered_map
from maybeset.records import whole_numbers
from maybeset.records.contract import Batch, Block, Source, Status
from maybeset.records.formats.csv.source import Delimited
from maybeset.records.texts import Texts

Result = TypeVar("Result")


class Parsed(NamedTuple):
    """A parsed batch of records, and the keys found in it."""

    batch: Batch
    readable: Mask
    """A mask of the records that are not bad, nor after a bad one that stops the run."""
    keyed: Mask
    """A mask of the readable records that have a key."""
    keys: Texts


def column(keys: Texts) -> NativeColumn:
    return NativeColumn.spans(keys.data, keys.starts, keys.ends)


def from_arguments(keys: Sequence[str]) -> Texts:
    """Returns keys from the command line as the bytes that the user typed, whatever the locale."""
    return Texts.from_list([os.fsencode(key) for key in keys])


@dataclass
class KeyReader:
    """Reads sources found with `Purpose.KEYS`, and counts their keys and skipped records."""

    sources: Sequence[Source]
    skips_bad: bool = False
    workers: int = 1
    keys: int = 0
    empty: int = 0
    skipped: int = 0
    first_skipped: str = ""

    def map(self, work: Callable[[Parsed], Result]) -> Iterator[Result]:
        """Runs `work` on threads, and gives its results in the order of the input."""
        for source in self.sources:
            yield from self.map_source(source, work)

    def map_source(
        self, source: Source, work: Callable[[Parsed], Result]
    ) -> Generator[Result, None, None]:
        has_untyped_cells = isinstance(source, Delimited)

        def run(block: Block) -> tuple[Parsed, Result]:
            parsed = self._parse(block)
            if has_untyped_cells and (key := whole_numbers.float_among_keys(parsed.keys)):
                raise InputError(
                    f"{source.name}: its keys are floats such as {key}, which no integer would "
                    f"match; {whole_numbers.CURE}, or, if they are text, give them as plain lines"
                )
            return parsed, work(parsed)

        lines = 0
        pool = ThreadPoolExecutor(self.workers)
        with pool, closing(ordered_map(run, source.blocks(), pool, self.workers + 1)) as results:
            for (batch, readable, _, keys), result in results:
                yield result
                self.keys += len(keys)
                self.empty += int(np.count_nonzero(readable)) - len(keys)
                if batch.problems:
                    _, line, reason = batch.problems[0]
                    self.report(source, lines + line, reason)
                    self.skipped += len(batch.problems)
                lines += batch.lines

    def report(self, source: Source, line: int, reason: str) -> None:
        """Raises InputError for a bad record or, if those are skipped, remembers the first."""
        problem = f"{source.name}, line {line}: {reason}"
        if not self.skips_bad:
            raise InputError(f"{problem} (--on-error skip passes over such records)")
        self.first_skipped = self.first_skipped or problem

    def _parse(self, block: Block) -> Parsed:
        batch = block.parse()
        readable = batch.status != Status.BAD.value
        if batch.problems and not self.skips_bad:
            readable[batch.problems[0].record :] = False
        keyed = readable & (batch.status == Status.OK.value)
        return Parsed(
            batch, readable, keyed, batch.texts if keyed.all() else batch.texts.take(keyed)
        )

    def skip_notes(self) -> list[str]:
        """Returns messages for the user about the records that gave no key."""
        notes = [f"records with an empty field, and so no key: {self.empty:,}"] * bool(self.empty)
        if self.skipped:
            notes.append(f"records skipped: {self.skipped:,}; the first is {self.first_skipped}")
        return notes
