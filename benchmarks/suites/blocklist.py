"""Blocklists.

A list of a million entries at the default rate of 1e-9 for each check: half are domains of two to
eight labels, half are pages, folders and queries up to eight segments deep, so that a check needs
as many probes as a mixed real feed does. The checks are 100,000 URLs, of which 1% are listed.
Untidy ones have capitals, a port, an escape and a fragment; international ones go through
ada-url. The peer is what one would write
without maybeset: `urllib.parse.urlsplit`, then Safe Browsing's 30 expressions looked up in a `set`
of the lines; it undoes no disguise but case and port. An update withdraws entries at even steps
through the list, and adds as many of the same mix.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness import Bench, Row, at_most, interleave, timed
from maybeset import Blocklist, BlocklistUpdate

ENTRIES, CHECKS = 1_000_000, 100_000


def entry(number: int) -> str:
    host = "www." * (number // 2 % 7) + f"listed{number}.example"
    if number % 2:
        return host
    ending = ("", "login.php", f"view?id={number}")[number // 2 % 3]
    return f"{host}/{'folder/' * (1 + number // 42 % 8)}{ending}"


def update_for(base: Path, changes: int) -> BlocklistUpdate:
    """Adds `changes` entries to the list and withdraws as many, but none that a check looks for."""
    step = ENTRIES // changes
    numbers = (n for n in range(ENTRIES + changes) if n % step or n >= ENTRIES)
    old = map(entry, range(ENTRIES))
    update = Blocklist.build_update(base, entries=map(entry, numbers), base_entries=old)
    assert update.added_count == update.withdrawn_count == changes
    return update


def in_set(listed: set[str], url: str) -> bool:
    parts = urlsplit(url)
    labels, segments = (parts.hostname or "").split("."), parts.path.split("/")[:-1]
    starts = {0, *range(max(len(labels) - 5, 0), len(labels) - 1)}
    paths = [f"{parts.path}?{parts.query}", parts.path, ""]
    paths += ["/".join(segments[:depth]) + "/" for depth in range(2, min(len(segments), 4) + 1)]
    hosts = (".".join(labels[start:]) for start in starts)
    return any(host + path in listed for host in hosts for path in paths)


def run(bench: Bench) -> Iterator[Row]:
    lines = set(map(entry, range(ENTRIES)))
    source, saved = bench.scratch / "list.txt", bench.scratch / "list.mset"
    source.write_text("".join(f"{entry(number)}\n" for number in range(ENTRIES)))
    seconds = timed(lambda: Blocklist.build(source).save(saved))
    blocklist = Blocklist.load(saved)
    assert blocklist.estimated_count == ENTRIES

    size = saved.stat().st_size / 1e6
    set_size = (sys.getsizeof(lines) + sum(map(sys.getsizeof, lines))) / 1e6
    yield at_most(
        "a million entries", f"{size:.3g} MB", f"`set` {set_size:.3g} MB", size, 5.5, " MB"
    )
    yield Row("building it from text", f"{seconds:.3g} s")
    yield Row("loading it", f"{1e3 * timed(lambda: Blocklist.load(saved)):.3g} ms")

    for changes, target in (200, 4), (5000, 50):
        start = time.perf_counter()
        update = update_for(saved, changes)
        seconds, size = time.perf_counter() - start, len(update.to_bytes()) / 1e3
        work = f"an update that adds {changes:,} and withdraws {changes:,}"
        yield at_most(work, f"{size:.3g} kB", "", size, target, " kB")
    yield Row("building that update from both lists", f"{seconds:.3g} s")
    updated = Blocklist.load(saved, update=update)

    hosts = [f"www.{'other' if n % 100 else 'listed'}{14 * n + 1}.example" for n in range(CHECKS)]
    for name, form in [
        ("a tidy", "https://{}/articles/2024/a-title?page=2"),
        ("an untidy", "HTTPS://{}:8443/articles/2024/a%20title?page=2#top"),
        ("an international", "https://bücher.{}/articles/2024/a-title?page=2"),
    ]:
        urls = list(map(form.format, hosts))
        assert all(each.contains_many(urls[:10_000]).sum() == 100 for each in (blocklist, updated))
        took = interleave(
            {
                "ours": lambda urls=urls: timed(lambda: blocklist.contains_many(urls)),
                "updated": lambda urls=urls: timed(lambda: updated.contains_many(urls)),
                "set": lambda urls=urls: timed(lambda: [in_set(lines, url) for url in urls]),
            },
            3,
        )
        ours, with_update, peer = (1e6 * seconds / CHECKS for seconds in took.values())
        speed = f"{peer / ours:.3g}x the speed"
        yield Row(f"checking {name} URL", f"{ours:.3g} µs", f"`set` {peer:.3g} µs", speed)
        times = f"{with_update:.3g} µs", f"without {ours:.3g} µs"
        yield at_most("the same with that update", *times, with_update / ours, 1.3, "x the time")
