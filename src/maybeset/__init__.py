"""Have I seen this before? Filters, exact sets and corpus deduplication for billions of keys."""

from importlib import import_module
from typing import TYPE_CHECKING

from maybeset.core.loading import from_bytes, load
from maybeset.errors import (
    CorruptFileError,
    FilterFullError,
    IncompatibleError,
    InputError,
    MaybesetError,
)
from maybeset.filters.bloom import BloomFilter

if TYPE_CHECKING:
    from maybeset.blocklist.blocklist import Blocklist
    from maybeset.blocklist.update import BlocklistUpdate
    from maybeset.corpus.api import decontaminate, dedup
    from maybeset.corpus.deduper import Deduper
    from maybeset.corpus.frames import contaminated, duplicates
    from maybeset.corpus.pipeline import Pipeline
    from maybeset.corpus.state.checking import check_state
    from maybeset.corpus.state.undo import list_runs, undo_runs
    from maybeset.filters.classic import ClassicBloomFilter
    from maybeset.filters.counting import CountingBloomFilter
    from maybeset.filters.cuckoo import CuckooFilter
    from maybeset.filters.fuse import FuseFilter
    from maybeset.filters.scalable import ScalableBloomFilter
    from maybeset.filters.window import WindowFilter
    from maybeset.gate import Gate
    from maybeset.lsm.seen_set import SeenSet
    from maybeset.planning import plan
    from maybeset.sketches.count_min import CountMinSketch
    from maybeset.sketches.rate_limiter import RateLimiter
    from maybeset.sketches.top_k import TopK

__version__ = "0.3.0"

# These are imported on first use, so a program pays only for what it needs.
_MODULES = {
    "Blocklist": "blocklist.blocklist",
    "BlocklistUpdate": "blocklist.update",
    "ClassicBloomFilter": "filters.classic",
    "CountMinSketch": "sketches.count_min",
    "CountingBloomFilter": "filters.counting",
    "CuckooFilter": "filters.cuckoo",
    "Deduper": "corpus.deduper",
    "FuseFilter": "filters.fuse",
    "Gate": "gate",
    "Pipeline": "corpus.pipeline",
    "RateLimiter": "sketches.rate_limiter",
    "ScalableBloomFilter": "filters.scalable",
    "SeenSet": "lsm.seen_set",
    "TopK": "sketches.top_k",
    "WindowFilter": "filters.window",
    "contaminated": "corpus.frames",
    "decontaminate": "corpus.api",
    "dedup": "corpus.api",
    "duplicates": "corpus.frames",
    "list_runs": "corpus.state.undo",
    "plan": "planning",
    "check_state": "corpus.state.checking",
    "undo_runs": "corpus.state.undo",
}

__all__ = [
    "Blocklist",
    "BlocklistUpdate",
    "BloomFilter",
    "ClassicBloomFilter",
    "CorruptFileError",
    "CountMinSketch",
    "CountingBloomFilter",
    "CuckooFilter",
    "Deduper",
    "FilterFullError",
    "FuseFilter",
    "Gate",
    "IncompatibleError",
    "InputError",
    "MaybesetError",
    "Pipeline",
    "RateLimiter",
    "ScalableBloomFilter",
    "SeenSet",
    "TopK",
    "WindowFilter",
    "check_state",
    "contaminated",
    "decontaminate",
    "dedup",
    "duplicates",
    "from_bytes",
    "list_runs",
    "load",
    "plan",
    "undo_runs",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'maybeset' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"maybeset.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
