"""Draws the README's chart from the tables in docs/performance.md."""

import math
import re
from collections.abc import Iterator
from html import escape

# The work and the peer as shown, and the suite and a pattern that pick one row of the tables.
HEADLINES = [
    (
        "Bloom filter add, from a Python loop",
        "abloom (savable)",
        "bloom",
        r"`add`, 1M.*serializable",
    ),
    (
        "Bloom filter update, list of URLs",
        "abloom (savable)",
        "bloom",
        r"`update\(list\).*serializable",
    ),
    (
        "Bloom filter update, NumPy integers",
        "abloom (savable)",
        "bloom",
        r"`update`, 1M NumPy.*serializable",
    ),
    ("SeenSet, 20M URLs", "Python set", "seen_set", r"\| set "),
    ("SeenSet in 64 MB", "SQLite", "seen_set", r"SQLite"),
    ("Exact dedup, 20M URL lines", "DuckDB", "exact", r"20M URL lines"),
    ("Exact dedup, JSON Lines", "polars or orjson", "exact", r"JSON Lines"),
    ("Exact dedup, .jsonl.gz shards", "polars", "shards", r"`exact`, `.jsonl.gz`"),
    ("Exact dedup, .jsonl.zst shards", "polars", "shards", r"`exact`, `.jsonl.zst`"),
    ("Exact dedup, Parquet shards", "polars", "shards", r"`exact`, Parquet"),
    ("Near-duplicates", "rensa loop", "near", r"rensa loop"),
    ("Near-duplicates", "rensa batch on 5-grams", "near", r"rensa batch on 5-grams"),
    ("Near-duplicates", "rensa batch on words", "near", r"rensa batch on words"),
    ("Near-duplicates", "datatrove", "near", r"datatrove"),
    ("Repeated paragraphs", "dolma", "lines", r"`paragraph`.*dolma"),
    ("Repeated 13-grams", "dolma", "lines", r"`ngram` .*dolma"),
]
_LEFT, _DECADE, _ROW, _TOP = 420, 130, 26, 44


def ratio_in(page: str, suite: str, pattern: str) -> float:
    section = page.partition(f"<!-- {suite} -->")[2].partition(f"<!-- /{suite} -->")[0]
    row = re.search(rf"(?m)^\|.*{pattern}.*\| ([\d.]+)x the speed", section)
    if not row:
        raise LookupError(f"the suite {suite} has no row that matches {pattern}")
    return float(row[1])


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'


def _parts(page: str) -> Iterator[str]:
    bottom = _TOP + _ROW * len(HEADLINES)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {bottom + 30}" width="820" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield '<text x="12" y="24" font-size="15" font-weight="bold">Times as fast as the peer</text>'
    for decade in range(3):
        x = _LEFT + decade * _DECADE
        yield f'<path d="M{x} {_TOP}V{bottom}" stroke="#ccc"/>'
        yield f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{10**decade}x</text>'
    for index, (work, peer, suite, pattern) in enumerate(HEADLINES):
        ratio, y = ratio_in(page, suite, pattern), _TOP + index * _ROW
        end = _LEFT + _DECADE * math.log10(ratio)
        yield _text(12, y + 17, work)
        yield _text(_LEFT - 10, y + 17, peer, 'text-anchor="end" fill="#666"')
        yield f'<path d="M{_LEFT} {y + 13}H{end:.1f}" stroke="#0072b2" stroke-width="16"/>'
        yield _text(max(end, _LEFT) + 6, y + 17, f"{ratio:g}x", 'font-weight="bold"')
    yield "</svg>\n"


def draw(page: str) -> str:
    return "\n".join(_parts(page))
