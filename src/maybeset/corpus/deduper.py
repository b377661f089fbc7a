"""`exact` and `near` as a step of somebody else's pipeline."""

import os
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, Literal, Self

import numpy as np

from maybeset.arguments import thread_count
from maybeset.corpus.job import memory_budget
from maybeset.corpus.judging import AllFingerprints
from maybeset.corpus.modes.exact import Normalization
from maybeset.corpus.modes.registry import make_mode
from maybeset.corpus.passing import PassingJudges
from maybeset.errors import MaybesetError
from maybeset.execution.threads import ordered_groups
from maybeset.keys import Mask
from maybeset.records import fields, in_memory, text_columns
from maybeset.records.contract import ReadOptions


def _release(opened: ExitStack, owner: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == owner:
        opened.close()


class Deduper:
    """Tells which texts to keep, by the rules of `maybeset dedup`.

    It remembers the texts of all its calls, and past `memory` keeps them in a temporary folder.
    The answers depend on the order of the texts alone. `threshold` (0.8) and `ngram` (5) are for
    `near`, and `normalize` for `exact`. With `field`, one name or several as in `dedup`, it takes
    records instead of texts. Threads may share it; processes may not.
    """

    def __init__(
        self,
        mode: Literal["exact", "near"] = "exact",
        *,
        field: str | Iterable[str] = (),
        normalize: Normalization | None = None,
        threshold: float | None = None,
        ngram: int | None = None,
        memory: int | str = "1GB",
        workers: int | None = None,
    ) -> None:
        rule = make_mode(
            mode, whole_records=True, normalize=normalize, threshold=threshold, ngram=ngram
        )
        names = (field,) if isinstance(field, str) else tuple(field)
        self._reading = ReadOptions(rule.purpose, names)
        fields.check(self._reading)
        self._fields_unseen = set(names if fields.may_be_absent(self._reading) else ())
        self._workers = thread_count("workers", workers)
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._unusable: str | None = None
        with ExitStack() as opened:
            self._judges = PassingJudges(rule, memory_budget(memory), self._workers, opened)
            self._release = weakref.finalize(self, _release, opened.pop_all(), self._pid)

    def add_many(self, texts: Any) -> Mask:
        """True for each text to keep. Missing and empty ones are always kept.

        `texts` is an iterable of `str` or UTF-8 `bytes`, or a column of NumPy, Arrow, pandas or
        polars. If anything in it is not text, this raises TypeError and remembers none of it.
        With `field`, it is an iterable of dicts, or a table of Arrow, pandas or polars, and a
        record that cannot be read raises ValueError in the same way.
        """
        if os.getpid() != self._pid:
            raise MaybesetError("a Deduper serves one process; it uses all cores by itself")
        pieces: Iterable[in_memory.Piece]
        if self._reading.fields:
            pieces = list(in_memory.pieces(texts, self._reading))
            self._require_fields(pieces)
        else:
            pieces = map(in_memory.Piece.of_texts, text_columns.pieces(texts))
        with self._lock, ThreadPoolExecutor(self._workers, "maybeset") as pool:
            if self._unusable:
                raise MaybesetError(f"this Deduper {self._unusable}")
            # Going on after a failure would drop texts that the caller was never told to keep.
            self._unusable = "was interrupted in an earlier call; make a new one"
            with closing(
                ordered_groups(self._fingerprint, pieces, pool, 2 * self._workers)
            ) as ready:
                masks = [mask for group in ready for mask in self._judges.keeps(group)]
            self._unusable = None
        return np.concatenate([np.empty(0, np.bool_), *masks])

    def _require_fields(self, pieces: list[in_memory.Piece]) -> None:
        """A record may lack one of several fields, but a misspelt one must not pass for empty."""
        self._fields_unseen.difference_update(*(piece.fields_found for piece in pieces))
        if pieces and self._fields_unseen:
            raise ValueError(
                f"no record has the field {fields.listing(sorted(self._fields_unseen))}"
            )

    def _fingerprint(self, piece: in_memory.Piece) -> tuple[Mask, AllFingerprints]:
        return piece.live, self._judges.fingerprinter()(piece)

    def close(self) -> None:
        """Frees its memory and removes its folder."""
        with self._lock:
            self._unusable = "is closed"
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
