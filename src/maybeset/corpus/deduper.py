"""`exact` and `near` as a step of somebody else's pipeline."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from maybeset.arguments import format_size, size_bytes, thread_count
from maybeset.corpus.modes.base import Fingerprinter, Judge, Verdict
from maybeset.corpus.modes.exact import ExactFingerprinter, ExactJudge
from maybeset.corpus.modes.near import NearFingerprinter, NearJudge
from maybeset.corpus.modes.seen import Store
from maybeset.corpus.settings import MIN_MEMORY_BYTES, make_rules, one_of, purpose_of
from maybeset.errors import MaybesetError
from maybeset.execution.threads import ordered_map
from maybeset.keys import Mask
from maybeset.records import fields, in_memory, text_columns
from maybeset.records.contract import ReadOptions
from maybeset.storage.memory import affordable

Mode: TypeAlias = Literal["exact", "near"]


def _release(opened: ExitStack, owner: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == owner:
        opened.close()


class Deduper:
    """Tells which texts to keep, by the rules of `maybeset dedup`.

    It remembers the texts of all its calls, and past `memory` keeps them in a temporary folder.
    The answers depend on the order of the texts alone. `threshold` (0.8) and `ngram` (5) are for
    `near`. With `field`, one name or several as in `dedup`, it takes records instead of texts.
    Threads may share it; processes may not.
    """

    def __init__(
        self,
        mode: Mode = "exact",
        *,
        field: str | Iterable[str] = (),
        threshold: float | None = None,
        ngram: int | None = None,
        memory: int | str = "1GB",
        workers: int | None = None,
    ) -> None:
        one_of("mode", mode, Mode)
        names = (field,) if isinstance(field, str) else tuple(field)
        self._reading = ReadOptions(purpose_of(mode), names)
        fields.check(self._reading)
        self._fields_unseen = set(names if fields.may_be_absent(self._reading) else ())
        rules = make_rules(mode, self._reading, threshold=threshold, ngram=ngram)
        memory_bytes = size_bytes("memory", memory)
        if memory_bytes < MIN_MEMORY_BYTES:
            least, given = format_size(MIN_MEMORY_BYTES), format_size(memory_bytes)
            raise ValueError(f"memory must be at least {least}, not {given}")
        self._workers = thread_count("workers", workers)
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._count = 0
        self._unusable: str | None = None
        self._fingerprinters: list[Fingerprinter[Any]] = [ExactFingerprinter(os.urandom(16))]
        with ExitStack() as opened:
            folder = Path(tempfile.mkdtemp(prefix="maybeset-"))
            opened.callback(shutil.rmtree, folder, ignore_errors=True)
            memory_bytes = affordable(memory_bytes)
            exact_bytes = memory_bytes // 8 if mode == "near" else memory_bytes
            exact = ExactJudge(Store(folder / "exact", exact_bytes, durable=False), causes=False)
            self._judges: list[Judge[Any]] = [opened.enter_context(closing(exact))]
            if mode == "near":
                threshold, near_bytes = rules["threshold"], memory_bytes - exact_bytes
                near = NearJudge(folder / "near", near_bytes, threshold=threshold, durable=False)
                self._judges.append(opened.enter_context(closing(near)))
                self._fingerprinters.append(NearFingerprinter(threshold, rules["ngram"]))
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
            with closing(ordered_map(self._fingerprint, pieces, pool, 2 * self._workers)) as ready:
                masks = [self._judge(*piece) for piece in ready]
            self._unusable = None
        return np.concatenate([np.empty(0, np.bool_), *masks])

    def _require_fields(self, pieces: list[in_memory.Piece]) -> None:
        """A record may lack one of several fields, but a misspelt one must not pass for empty."""
        self._fields_unseen.difference_update(*(piece.fields_found for piece in pieces))
        if pieces and self._fields_unseen:
            raise ValueError(
                f"no record has the field {fields.listing(sorted(self._fields_unseen))}"
            )

    def _fingerprint(self, piece: in_memory.Piece) -> tuple[Mask, list[Any]]:
        exact, *near = self._fingerprinters
        return piece.live, [exact(piece.values), *(step(piece.texts) for step in near)]

    def _judge(self, has_text: Mask, fingerprints: list[Any]) -> Mask:
        verdict = Verdict.keeping(len(has_text))
        for judge, its_own in zip(self._judges, fingerprints, strict=True):
            judge.judge(its_own, has_text & ~verdict.removed, self._count, verdict)
        self._count += len(has_text)
        return ~verdict.removed

    def close(self) -> None:
        """Frees its memory and removes its folder."""
        with self._lock:
            self._unusable = "is closed"
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
