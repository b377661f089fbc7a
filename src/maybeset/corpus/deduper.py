"""The modes of `dedup` as a step of somebody else's pipeline."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, Self, TypeVar

import numpy as np

from maybeset.arguments import names_given, thread_count
from maybeset.corpus.job import memory_budget
from maybeset.corpus.judging import AllFingerprints
from maybeset.corpus.modes import ModeName
from maybeset.corpus.modes.exact import Normalization
from maybeset.corpus.modes.registry import make_mode
from maybeset.corpus.modes.substring import Boundary
from maybeset.corpus.passing import PassingJudges
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import MaybesetError
from maybeset.execution.threads import ordered_groups
from maybeset.keys import Mask
from maybeset.records import fields, in_memory, text_columns
from maybeset.records.contract import ReadOptions, Records
from maybeset.records.renames import RenameCheck

Result = TypeVar("Result")


def _release(opened: ExitStack, owner: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == owner:
        opened.close()


class Deduper:
    """Tells which texts to keep, or what to keep of them, by the rules of `maybeset dedup`.

    It remembers the texts of all its calls, and past `memory` keeps them in a temporary folder.
    The answers depend on the order of the texts alone. The options are those of `dedup`. With
    `field`, one name or several, it takes records instead of texts. Threads may share it;
    processes may not.
    """

    def __init__(
        self,
        mode: ModeName = "exact",
        *,
        field: str | Iterable[str] = (),
        normalize: Normalization | None = None,
        threshold: float | None = None,
        ngram: int | None = None,
        min_words: int | None = None,
        boundary: Boundary | None = None,
        code: bool = False,
        memory: int | str = "1GB",
        workers: int | None = None,
    ) -> None:
        rule = make_mode(
            mode,
            normalize=normalize,
            threshold=threshold,
            ngram=ngram,
            min_words=min_words,
            boundary=boundary,
            code=code,
        )
        self._mode = type(rule)
        names = names_given(field)
        self._reading = ReadOptions(rule.purpose, names)
        fields.check(self._reading)
        self._fields_unseen = set(names if fields.may_be_absent(self._reading) else ())
        self._renames = RenameCheck(names)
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
        if self._mode.cutter:
            raise MaybesetError(f"mode {self._mode.name} edits texts; call cut_many")
        masks = self._judge(texts, lambda _, verdict: ~verdict.removed)
        return np.concatenate([np.empty(0, np.bool_), *masks])

    def cut_many(self, texts: Any) -> list[str | None]:
        """What stays of each text in `paragraph`, `ngram` or `substring`, or None if it goes whole.

        It takes what `add_many` does. A missing text comes back empty, and bytes that are not
        UTF-8 raise UnicodeDecodeError.
        """
        if not (cutter := self._mode.cutter):
            raise MaybesetError(f"mode {self._mode.name} edits no text; call add_many")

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
        with self._lock, ThreadPoolExecutor(self._workers, "maybeset") as pool:
            if self._unusable:
                raise MaybesetError(f"this Deduper {self._unusable}")
            # Going on after a failure would drop texts that the caller was never told to keep.
            self._unusable = "was interrupted in an earlier call; make a new one"
            with closing(
                ordered_groups(self._fingerprint, pieces, pool, 2 * self._workers)
            ) as ready:
                answers: list[Result] = []
                for group in ready:
                    verdicts = self._judges.verdicts([(p.live, found) for p, found in group])
                    answers += map(answer, (piece for piece, _ in group), verdicts)
            self._unusable = None
        return answers

    def _require_fields(self, pieces: list[Records]) -> None:
        """A record may lack one of several fields, but a misspelt one must not pass for empty."""
        self._fields_unseen.difference_update(*(piece.fields_found for piece in pieces))
        if pieces and self._fields_unseen:
            raise ValueError(
                f"no record has the field {fields.listing(sorted(self._fields_unseen))}"
            )

    def _fingerprint(self, piece: Records) -> tuple[Records, AllFingerprints]:
        return piece, self._judges.fingerprinter()(piece)

    def close(self) -> None:
        """Frees its memory and removes its folder."""
        with self._lock:
            self._unusable = "is closed"
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
