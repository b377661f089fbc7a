"""A step from outside the package, written as docs/architecture.md says, and what it must do."""

import random
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
import pytest

from maybeset.corpus.steps.exact import Digester, xxh3_secret
from maybeset.corpus.steps.step import Stage, Step, WholeRecordStep
from maybeset.records.contract import Purpose
from maybeset.records.texts import Texts
from support.pipelines import records_in, save


@pytest.fixture
def per_host():
    """The step's class. It is local, so Ray sends its code along, as it does a script's."""

    @dataclass(frozen=True, kw_only=True)
    class PerHost(WholeRecordStep):
        """Keeps only a few records for each host.

        Args:
            most: How many records of a host stay.
            ignore_www: Take `www.a.example` for `a.example`.
            prefixes: More beginnings of a host to ignore.
        """

        mode = "per-host"
        purpose = Purpose.WORDS
        most: int = 1
        ignore_www: bool = True
        prefixes: tuple[str, ...] = ()

        def open(self, stores):
            digest = Digester(xxh3_secret(stores.salt))
            holders = stores.index("hosts", 1, 0, values=True)

            def host_of(url):
                host = urlsplit(url.decode()).hostname or ""
                for prefix in ("www.",) * self.ignore_www + self.prefixes:
                    host = host.removeprefix(prefix)
                return host

            def fingerprint(urls):
                """A host has `most` slots. A record gets the digest of each."""
                slots = [f"{n} {host_of(url)}".encode() for url in urls for n in range(self.most)]
                return digest(Texts.from_list(slots)).reshape(len(urls), self.most, 2)

            def judge(cases):
                """A record takes its host's first free slot, and goes if there is none."""
                waiting = [np.flatnonzero(case.live) for case in cases]
                for slot in range(self.most):
                    pairs = list(zip(cases, waiting, strict=True))
                    found = holders.setdefault_batches(
                        [case.fingerprints[own, slot] for case, own in pairs],
                        [case.numbers[own] for case, own in pairs],
                    )
                    waiting = []
                    for (case, own), numbers in zip(pairs, found, strict=True):
                        is_taken = numbers != case.numbers[own]
                        waiting.append(own[is_taken])
                        if slot == self.most - 1:
                            case.verdict.removed[own[is_taken]] = True
                            case.verdict.causes[own[is_taken]] = numbers[is_taken]

            return [Stage(fingerprint, judge)]

    yield PerHost
    del Step.modes[PerHost.mode]


def crawl(folder, seed, count=120):
    """Saves pages of 40 hosts in three formats, and returns them. Their scores all differ."""
    rng = random.Random(seed)
    pages = [
        {
            "id": f"{seed}-{at}",
            "url": f"https://{rng.choice(['', 'www.'])}h{rng.randrange(40)}.example/{at}",
            "text": f"the text of page {rng.randrange(count)}",
            "score": score,
        }
        for at, score in enumerate(rng.sample(range(1000), count))
    ]
    for at, suffix in enumerate(["jsonl", "csv", "parquet"]):
        save(folder / f"{at}.{suffix}", pages[at * count // 3 : (at + 1) * count // 3])
    return pages


def survivors(pages, most, *, best=False, earlier=()):
    """What the step must leave of the pages, after it has seen the `earlier` ones."""
    seen, kept = Counter(), []
    for page in *earlier, *sorted(pages, key=lambda page: -page["score"] * best):
        seen[host := urlsplit(page["url"]).hostname.removeprefix("www.")] += 1
        kept += [page] * (seen[host] <= most)
    return [page for page in pages if page in kept]


def ids(pages):
    return [page["id"] for page in pages]


def ids_in(folder):
    return [page["id"] for pages in records_in(folder).values() for page in pages]
