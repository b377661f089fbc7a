"""The modes of `dedup` as a step of somebody else's pipeline."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.in_memory import RESOURCE_OPTIONS, MemoryRun
from maybeset.corpus.option_docs import documenting
from maybeset.corpus.options import dedup_modes, make_step, merged_options
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import MaybesetError
from maybeset.records import fields, in_memory, text_columns
from maybeset.records.contract import ReadOptions, Records
from maybeset.records.renames import RenameCheck

_OPTIONS = merged_options(dedup_modes().values()) | RESOURCE_OPTIONS
del _OPTIONS["keep"], _OPTIONS["min_count"]

Result = TypeVar("Result")


def _release(opened: ExitStack, owner: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == owner:
        opened.close()


class Deduper:
    """Tells which texts to keep, or what to keep of them, by the rules of `maybeset dedup`.

    It remembers the texts of all its calls, and past `memory` keeps them in a temporary folder.
    The answers depend on the order of the texts alone. Threads may share it; processes may not.

    Example:
        >>> with Deduper(normalize="text") as deduper:
        ...     deduper.add_many(["A cat.", "a dog", "a cat"]).tolist()
        [True, True, False]
    """

    @documenting(_OPTIONS)
    def __init__(self, mode: str = "exact", **options: Any) -> None:
        """Starts with nothing seen but `against`, which may be paths or a table.

        Args:
            mode: As in `maybeset.dedup`. With `field`, the calls take records instead of texts.
            **options: Those of that mode's step, and `memory` and `workers`.

        Raises:
            ValueError: An option is out of range or not for this mode, or needs all texts at once.
        """
        resources = {name: options.pop(name) for name in RESOURCE_OPTIONS.keys() & options}
        step = make_step(mode, options, dedup_modes())
        if step.defers:
            raise ValueError(
                "a Deduper answers at once, and `keep` and `min_count` depend on later texts; "
                "call maybeset.duplicates or maybeset.dedup"
            )
        self._mode, self._reading = type(step), step.reading(ReadOptions())
        fields.check(self._reading)
        self._fields_unseen = set(step.field if fields.may_be_absent(self._reading) else ())
        self._renames = RenameCheck(self._reading.fields)
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._unusable: str | None = None
        with ExitStack() as opened:
            self._run = MemoryRun(step, opened, **resources)
            self._release = weakref.finalize(self, _release, opened.pop_all(), self._pid)

    def add_many(self, texts: Any) -> Mask:
        """Tells which texts to keep, in `exact` and `near`. Missing and empty ones always stay.

        Args:
            texts: An iterable of `str` or UTF-8 `bytes`, or a column of NumPy, Arrow, pandas or
                polars. With `field`, an iterable of dicts, or a table of Arrow, pandas or polars.

        Returns:
            An array with True for each text to keep.

        Raises:
            TypeError: Something is not text. None of the texts is then remembered.
            ValueError: A record cannot be read. None of the records is then remembered.
        """
        if self._mode.cutter:
            raise MaybesetError(f"mode {self._mode.mode} edits texts; call cut_many")
        masks = self._judge(texts, lambda _, verdict: ~verdict.removed)
        return np.concatenate([np.empty(0, np.bool_), *masks])

    def cut_many(self, texts: Any) -> list[str | None]:
        """Tells what to keep of each text, in `paragraph`, `ngram` and `substring`.

        Args:
            texts: As for `add_many`.

        Returns:
            What stays of each text, or None if it goes whole. A missing text comes back empty.

        Raises:
            UnicodeDecodeError: Some bytes are not UTF-8.
        """
        if not (cutter := self._mode.cutter):
            raise MaybesetError(f"mode {self._mode.mode} edits no text; call add_many")

        def remains(piece: Records, verdict: Verdict) -> list[str | None]:
            edited = np.unique(verdict.cuts[:, 0]).tolist()
            left = dict(zip(edited, cutter(piece.texts, verdict.cuts)[0], strict=True))
            return [
                None if removed else left.get(at, text).decode(errors="surrogatepass")
                for at, (text, removed) in enumerate(zip(piece.texts, verdict.removed, strict=True))
            ]

        return [text for part in self._judge(texts, remains) for text in part]

    def _judge(self, texts: Any, answer: Callable[[Records, Verdict], Result]) -> list[Result]:
        """The `answer` for each piece of the texts."""
        if os.getpid() != self._pid:
            raise MaybesetError("a Deduper serves one process; it uses all cores by itself")
        pieces: Iterable[Records]
        if self._reading.fields:
            pieces = list(in_memory.pieces(texts, self._reading))
            self._require_fields(pieces)
            with self._lock:
                pieces = list(in_memory.refuse_renames(self._renames, pieces))
        else:
            pieces = map(Records.of_texts, text_columns.pieces(texts))
        with self._lock:
            if self._unusable:
                raise MaybesetError(f"this Deduper {self._unusable}")
            # Going on after a failure would drop texts that the caller was never told to keep.
            self._unusable = "was interrupted in an earlier call; make a new one"
            answers = [answer(*judged) for judged in self._run.judge_records(pieces)]
            self._unusable = None
        return answers

    def _require_fields(self, pieces: list[Records]) -> None:
        """A record may lack one of several fields, but a misspelt one must not pass for empty."""
        self._fields_unseen.difference_update(*(piece.fields_found for piece in pieces))
        if pieces and self._fields_unseen:
            raise ValueError(
                f"no record has the field {fields.listing(sorted(self._fields_unseen))}"
            )

    def close(self) -> None:
        """Frees its memory and removes its folder."""
        with self._lock:
            self._unusable = "is closed"
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
