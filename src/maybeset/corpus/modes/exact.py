"""`exact`: a record goes if an earlier one equals it."""

import hashlib

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.modes.seen import Digests, SetJudge, Store
from maybeset.keys import Mask
from maybeset.records.texts import Texts


def xxh3_secret(salt: bytes) -> bytes:
    """With XXH3's public secret, a page could be written to collide with somebody else's."""
    return hashlib.shake_128(salt).digest(192)


class ExactFingerprinter:
    def __init__(self, salt: bytes) -> None:
        self._secret = xxh3_secret(salt)

    def __call__(self, texts: Texts) -> Digests:
        digests = np.empty((len(texts), 2), np.uint64)
        native.digest(texts, self._secret, digests)
        return digests


class ExactJudge(SetJudge):
    def __init__(self, store: Store, *, causes: bool) -> None:
        """With `causes`, it remembers which document each digest came from."""
        self._first_holders = store.open_index(values=True) if causes else None
        super().__init__(store.open_set() if self._first_holders is None else self._first_holders)

    def judge(self, fingerprints: Digests, live: Mask, first: int, verdict: Verdict) -> None:
        chosen = slice(None) if live.all() else live
        if self._first_holders is None:
            verdict.removed[chosen] = ~self._seen.add_many(fingerprints[chosen])
            return
        numbers = np.arange(first, first + len(live))[chosen]
        holders = self._first_holders.setdefault_many(fingerprints[chosen], numbers)
        verdict.removed[chosen] = holders != numbers
        verdict.causes[verdict.removed & live] = holders[holders != numbers]

    def sure_to_remove(self, fingerprints: Digests) -> Mask:
        """Of a batch that is yet to be judged. Any thread may ask, at any time before that."""
        return self._seen.contains_many(fingerprints)

    def remember(self, fingerprints: Digests, live: Mask, first: int) -> None:
        self.judge(fingerprints, live, first, Verdict.keeping(len(live)))
