"""A blocklist in JavaScript.

`js/maybeset.js` on the million entries of the blocklist suite, in Node and in headless Chromium.
The peer is a `Set` of the list's lines. Loading starts from the file's bytes in memory, in a new
process, and includes verifying. Memory is what stays on the heap and in buffers. The checks are
50,000 URLs, of which 1% are listed. Ours start from the URL's text. The `Set` is spared parsing:
it gets the canonical host suffixes and paths ready, and only joins and looks up the same
expressions. For "the look-ups alone" those are joined and hashed beforehand too. Each figure is the
median of three processes. The update is that suite's larger one.
"""

import gzip
import json
import shutil
import statistics
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks.harness import Bench, Row, at_least, at_most
from benchmarks.suites.blocklist import ENTRIES, entry, update_for
from maybeset import Blocklist
from maybeset.blocklist import canonical, expressions
from tests.support import javascript

MODULE = Path(__file__).parents[2] / "js/maybeset.js"
CHECKS, REPEATS = 50_000, 3
FORMS = {
    "a tidy": "https://{}/articles/2024/a-title?page=2",
    "an untidy": "HTTPS://{}:8443/articles/2024/a%2Dtitle?page=2#top",
}
ENGINES = {"Node": lambda root: nullcontext(javascript.Node(root)), "Chromium": javascript.chromium}


def parts(blocklist: Blocklist, url: str) -> dict[str, list[str]]:
    """The suffixes and endings whose product is the keys that a check of `url` tries."""
    keys = expressions.candidate_keys(blocklist._shapes, canonical.parse(url))
    split = [key.partition("/") for key in keys]
    suffixes = list(dict.fromkeys(suffix for suffix, _, _ in split))
    endings = list(dict.fromkeys(slash + path for _, slash, path in split))
    assert len(suffixes) * len(endings) == len(keys)
    return {"suffixes": suffixes, "endings": endings}


def write_inputs(folder: Path) -> int:
    """Returns the number of expressions in a check."""
    shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
    for name in (MODULE.name, "package.json"):
        shutil.copy(MODULE.with_name(name), folder)
    (folder / "list.txt").write_text("\n".join(map(entry, range(ENTRIES))))
    blocklist = Blocklist.build(folder / "list.txt")
    blocklist.save(folder / "list.mset")
    update_for(folder / "list.mset", 5000).save(folder / "update.mset")
    hosts = [f"www.{'other' if n % 100 else 'listed'}{14 * n + 1}.example" for n in range(CHECKS)]
    urls = {name: list(map(form.format, hosts)) for name, form in FORMS.items()}
    split = [parts(blocklist, url) for url in urls["a tidy"]]
    (folder / "checks.json").write_text(json.dumps({"urls": urls, "parts": split}))
    return len(split[0]["suffixes"]) * len(split[0]["endings"])


def measure(engine: str, folder: Path) -> dict[str, float]:
    runs = []
    for _ in range(REPEATS):
        with ENGINES[engine](folder) as running:
            runs.append(running.call("browser.mjs", "measure", {"listed": CHECKS // 100}))
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def run(bench: Bench) -> Iterator[Row]:
    size = len(gzip.compress(MODULE.read_bytes())) / 1e3
    yield at_most("the module, gzipped with its comments", f"{size:.3g} kB", "", size, 13, " kB")
    count = write_inputs(bench.scratch)
    for engine in ENGINES:
        took = measure(engine, bench.scratch)
        ours, peer = 1e3 * took["load"], 1e3 * took["set load"]
        yield at_least(
            f"{engine}: loading", f"{ours:.3g} ms", f"`Set` {peer:.0f} ms", peer / ours, 5
        )
        ours, peer = took["bytes"] / 1e6, took["set bytes"] / 1e6
        sizes = f"{ours:.3g} MB", f"`Set` {peer:.3g} MB"
        yield at_most(f"{engine}: memory", *sizes, ours / peer, 0.1, "x the memory")
        for form in FORMS:
            ours, peer = 1e6 * took[form], 1e6 * took["set check"]
            work = f"{engine}: checking {form} URL ({count} expressions)"
            yield at_most(
                work, f"{ours:.3g} µs", f"`Set` {peer:.3g} µs", ours / peer, 5, "x the time"
            )
            with_update = 1e6 * took[f"{form}, updated"]
            work = f"{engine}: the same with an update"
            times = f"{with_update:.3g} µs", f"without {ours:.3g} µs"
            yield at_most(work, *times, with_update / ours, 1.3, "x the time")
        ours, peer = 1e6 * took["a tidy"], 1e6 * took["set look-ups"]
        work = f"{engine}: a tidy URL, beside the look-ups alone"
        yield at_most(work, f"{ours:.3g} µs", f"`Set` {peer:.3g} µs", ours / peer, 5, "x the time")
