"""Have I seen this before? Filters, exact sets and corpus deduplication for billions of keys."""

from importlib import import_module
from typing import TYPE_CHECKING

from maybeset.errors import CorruptFileError, FilterFullError, IncompatibleError, MaybesetError
from maybeset.filters.bloom import BloomFilter
from maybeset.loading import from_bytes, load

if TYPE_CHECKING:
    from maybeset.filters.classic import ClassicBloomFilter as ClassicBloomFilter
    from maybeset.filters.scalable import ScalableBloomFilter as ScalableBloomFilter

__version__ = "0.1.0"

# These are imported on first use, so a program pays only for what it needs.
_MODULES = {
    "Blocklist": "blocklist.blocklist",
    "ClassicBloomFilter": "filters.classic",
    "CountMinSketch": "sketches.count_min",
    "CountingBloomFilter": "filters.counting",
    "CuckooFilter": "filters.cuckoo",
    "Deduper": "corpus.deduper",
    "FuseFilter": "filters.fuse",
    "Gate": "exact.gate",
    "RateLimiter": "sketches.rate_limiter",
    "ScalableBloomFilter": "filters.scalable",
    "SeenSet": "exact.seen_set",
    "TopK": "sketches.top_k",
    "WindowFilter": "filters.window",
    "decontaminate": "corpus.api",
    "dedup": "corpus.api",
    "plan": "planning",
}

__all__ = [
    "BloomFilter",
    "CorruptFileError",
    "FilterFullError",
    "IncompatibleError",
    "MaybesetError",
    "from_bytes",
    "load",
]

if not TYPE_CHECKING:
    __all__ += list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'maybeset' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"maybeset.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
