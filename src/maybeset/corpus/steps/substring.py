"""`substring`: a passage goes if earlier documents have every run of `min_words` words in it.

native/kernel/dedup/passages.hpp says how the runs are found, and passage_pieces.hpp and
passage_cuts.hpp how far a cut shrinks so that what stays reads whole.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import passages as native
from maybeset.core.arguments import one_of, positive_int
from maybeset.core.keys import Mask
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.exact import EXACT_SHARE, REFERENCE_SHARE, exact_stage
from maybeset.corpus.steps.step import Stage, Step, as_cutter_gives
from maybeset.corpus.verdicts import Case
from maybeset.errors import CorruptFileError
from maybeset.lsm.entries import Digests
from maybeset.records.contract import Purpose
from maybeset.records.texts import Bytes, Indexes, Texts
from maybeset.storage.append import CheckedFile, CheckedSize
from maybeset.storage.atomic import sync_folder
from maybeset.storage.manifest import typed

Boundary: TypeAlias = Literal["sentence", "word"]

MOST_WORDS = 1000

_COUNTS = np.dtype([("words", "u4"), ("anchors", "u4"), ("pieces", "u4")])
_ANCHOR = np.dtype([("at", "u4"), ("first", "u4"), ("end", "u4")])
_USE = np.dtype([("status", "u4"), ("digest", "u4")])
_PIECE = np.dtype("V20")
_WORD_BYTES = 8
# Input bytes for each word, and words for each anchor as a share of `min_words`, roughly.
_BYTES_A_WORD, _ANCHOR_SPACING = 8, 0.3


def cut_spans(texts: Texts, cuts: Indexes) -> tuple[Texts, Texts]:
    """A `Cutter`, for which a cut is `start << 32 | end`, in bytes of the text."""
    return as_cutter_gives(*native.cut_spans(texts, cuts))


@dataclass(frozen=True, kw_only=True)
class Substring(Step):
    """Removes exact copies, and cuts the passages that earlier documents have word for word.

    Args:
        min_words: Shorter runs of words are never cut.
        boundary: Cut whole sentences and lines, or exactly the run of words.
        code: Cut indented and fenced lines too.

    Raises:
        ValueError: An option is out of range.
    """

    mode = "substring"
    cutter = cut_spans
    cuts_spans = True
    min_words: int = 50
    boundary: Boundary = "sentence"
    code: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (min_words := positive_int("min_words", self.min_words)) > MOST_WORDS:
            raise ValueError(f"min_words must be at most {MOST_WORDS}, not {min_words}")
        one_of("boundary", self.boundary, Boundary)
        self._set(min_words=min_words)

    @property
    def purpose(self) -> Purpose:
        return Purpose.EDIT

    def open(self, stores: Stores) -> list[Stage[Any]]:
        exact, share, references = exact_stage(stores, EXACT_SHARE), 1 - EXACT_SHARE, None
        if stores.has_references:
            references = _OnFirstWorker(stores.temporary(), REFERENCE_SHARE, self)
            share -= REFERENCE_SHARE
        seen = _OnFirstWorker(stores, share, self)
        finder = PassageFinder(self.min_words, self.boundary, self.code, self.rules_version)
        return [exact, Stage(finder, seen.judge, learn=seen.remember, reference_set=references)]


class Passages(NamedTuple):
    """A batch's words and anchors. `Fingerprints` in passages.hpp describes the fields."""

    documents: npt.NDArray[Any]
    words: npt.NDArray[np.uint64]
    anchors: npt.NDArray[Any]
    keys: Digests
    pieces: npt.NDArray[Any]

    def only(self, chosen: Mask) -> Self:
        """The same batch, as if the other documents were empty."""
        if not self.documents["words"][~chosen].any():
            return self
        words, anchors, pieces = (np.repeat(chosen, self.documents[n]) for n in _COUNTS.names or ())
        documents = self.documents.copy()
        documents[~chosen] = 0
        keys = self.keys.compress(anchors, axis=0)
        return type(self)(
            documents, self.words[words], self.anchors[anchors], keys, self.pieces[pieces]
        )

    def anchor_places(self, start: int) -> Indexes:
        """Where the anchors stand among all stored words, if the batch's come from `start` on."""
        sizes = self.documents["words"].astype(np.int64)
        starts = start + np.cumsum(sizes) - sizes
        places: Indexes = np.repeat(starts, self.documents["anchors"]) + self.anchors["at"]
        return places


@dataclass(frozen=True)
class PassageFinder:
    min_words: int
    boundary: Boundary
    code: bool
    rules_version: int = RULES_VERSION

    def __call__(self, texts: Texts) -> Passages:
        documents, words, anchors, keys, pieces = native.fingerprint(
            texts, self.min_words, self.boundary == "sentence", self.code, self.rules_version
        )
        return Passages(
            np.frombuffer(documents, _COUNTS),
            np.frombuffer(words, np.uint64),
            np.frombuffer(anchors, _ANCHOR),
            np.frombuffer(keys, np.uint64).reshape(-1, 2),
            np.frombuffer(pieces, _PIECE),
        )


class _StoredWords:
    """The hashes of all words so far, in a file that only grows. A state commits it."""

    def __init__(self, folder: Path, snapshot: Snapshot | None) -> None:
        self.file = CheckedFile(
            folder / "hashes", typed(snapshot, CheckedSize, folder) if snapshot else None
        )

    def __len__(self) -> int:
        return self.file.size_bytes // _WORD_BYTES

    def extend(self, batches: Sequence[npt.NDArray[np.uint64]]) -> None:
        for words in batches:
            self.file.append(words)

    def prepare(self) -> Snapshot:
        sync_folder(self.file.path.parent)
        return dict(self.file.prepare())

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self.file.close()


class _Comparison(NamedTuple):
    """What the anchors tell of a batch's runs, and the digests of those left in doubt."""

    statuses: Bytes
    digests: Digests
    uses: npt.NDArray[Any]


class _OnFirstWorker:
    """Sends every case to worker 0, which alone holds the words. It is the step's judge, and a
    second one is its `ReferenceSet`."""

    def __init__(self, stores: Stores, share: float, step: Substring) -> None:
        self._peers, self._crew = stores.peers, stores.crew
        self._seen = None if self._peers.rank else _SeenRuns(stores.alone(), share, step)

    def _ask(
        self, method: Callable[..., list[Any]], cases: Sequence[Case[Passages]]
    ) -> Sequence[Any]:
        crew = self._crew.for_items(sum(len(case.fingerprints.words) for case in cases))
        batches = crew.map(lambda case: case.fingerprints.only(case.live), cases)
        return self._peers.on_first(batches, partial(method, self._seen))

    def judge(self, cases: Sequence[Case[Passages]]) -> None:
        for case, (emptied, cuts) in zip(cases, self._ask(_SeenRuns.add, cases), strict=True):
            case.verdict.cuts = cuts
            case.verdict.removed |= emptied
            case.verdict.similarities[emptied] = np.nan

    def remember(self, cases: Sequence[Case[Passages]]) -> None:
        self._ask(_SeenRuns.add, cases)

    def would_remove(self, cases: Sequence[Case[Passages]]) -> Sequence[Mask]:
        return self._ask(_SeenRuns.would_empty, cases)


class _SeenRuns:
    """Tells exactly which runs of words earlier documents have."""

    def __init__(self, stores: Stores, share: float, step: Substring) -> None:
        self._min_words = min_words = step.min_words
        self._keeps_scraps = step.boundary == "sentence" and not step.code
        self._rules_version, self._crew = step.rules_version, stores.crew
        expected = int(stores.input_bytes / _BYTES_A_WORD / max(_ANCHOR_SPACING * min_words, 1))
        self._words = stores.open("words", _StoredWords)
        self._writer = stores.stack.enter_context(ThreadPoolExecutor(1, "maybeset words"))
        self._anchors = stores.index("anchors", share / 2, expected, values=True)
        self._doubtful = stores.index("runs", share / 2, expected // 2, values=False)

    def add(self, batches: list[Passages]) -> list[tuple[Mask, Indexes]]:
        """Remembers the batches, and returns what `_decide` does for each."""
        crew = self._crew.for_items(sum(len(batch.words) for batch in batches))
        starts = np.cumsum([len(self._words), *(len(b.words) for b in batches)])[:-1].tolist()
        stored = self._writer.submit(self._words.extend, [batch.words for batch in batches])
        own_places = list(map(Passages.anchor_places, batches, starts))
        places = self._anchors.setdefault_batches([batch.keys for batch in batches], own_places)
        stored.result()
        compared = crew.map(self._compare, batches, starts, places)
        new = self._doubtful.add_batches([found.digests for found in compared])
        return crew.map(self._decide, batches, compared, [~own for own in new])

    def would_empty(self, batches: list[Passages]) -> list[Mask]:
        """Returns for each batch the documents of which nothing would stay. It remembers
        nothing."""
        emptied, start = [], len(self._words)
        for batch in batches:
            places = self._anchors.get_many(batch.keys)
            found = self._compare(
                batch, start, np.where(places < 0, batch.anchor_places(start), places)
            )
            emptied.append(
                self._decide(batch, found, self._doubtful.contains_many(found.digests))[0]
            )
        return emptied

    def _compare(self, batch: Passages, start: int, places: Indexes) -> _Comparison:
        """`places` are where the anchors first stood."""
        statuses, file = np.zeros(2 * len(batch.words), np.uint8), self._words.file
        of_batch = partial(native.compare_anchors, batch.documents, batch.words, batch.anchors)
        try:
            of_batch(
                places,
                file.fileno(),
                file.checks,
                start,
                self._min_words,
                self._rules_version,
                statuses,
            )
        except ValueError as error:
            raise CorruptFileError(f"{file.path} disagrees with the rest of its state") from error
        digests, uses = native.digest_doubtful(
            batch.documents, batch.words, statuses, self._min_words
        )
        return _Comparison(
            statuses, np.frombuffer(digests, np.uint64).reshape(-1, 2), np.frombuffer(uses, _USE)
        )

    def _decide(self, batch: Passages, found: _Comparison, seen: Mask) -> tuple[Mask, Indexes]:
        """Returns the documents of which nothing stays, and the cuts of the others. `seen` tells
        for each of the digests whether an earlier document has it."""
        found.statuses[found.uses["status"]] = seen[found.uses["digest"]]
        emptied = np.zeros(len(batch.documents), np.bool_)
        cuts = native.choose_cuts(
            batch.documents,
            batch.words,
            found.statuses,
            batch.pieces,
            self._min_words,
            self._keeps_scraps,
            emptied,
        )
        return emptied, np.frombuffer(cuts, np.int64).reshape(-1, 2)
