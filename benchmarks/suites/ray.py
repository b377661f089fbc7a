"""Ray.

All nodes are processes on the same cores, so this shows costs and no speed-up. Ray's start is not
counted, and it has loopback alone. For the speeds, both engines run in one process in turn, on one
node; the median of 3, after one run of each. The costs are of `near` with a `--state`, on four
distinct copies of the corpus in pages of 2,000 characters. The driver's CPU time is that of all its
threads, Ray's included, and what it receives is the pickled size of the workers' answers. Traffic
is all that passes loopback during the run. A node's share is the size of the state's files that it
owns. Memory is a process's peak anonymous memory, sampled every 10 ms, in `ngram` with `--memory
100MB`; it leaves out Ray's object store.
"""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import maybeset
from benchmarks import copies, jobs
from benchmarks.harness import (
    Bench,
    Row,
    anonymous_bytes,
    at_least,
    at_most,
    interleave,
    offline,
    timed,
)
from maybeset.core.arguments import format_size

MODES = "exact", "near", "paragraph", "ngram"


def _pages(bench: Bench, source: Path) -> Path:
    folder = bench.data / f"{source.name}-pages"
    if not folder.exists():
        (draft := bench.scratch / "pages").mkdir()
        for path in source.iterdir():
            texts = (json.loads(line)["text"] for line in path.read_bytes().splitlines())
            pages = (text[at : at + 2000] for text in texts for at in range(0, len(text), 2000))
            records = ({"id": f"{path.stem}-{n}", "text": page} for n, page in enumerate(pages))
            lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            (draft / path.name).write_text("".join(lines))
        draft.rename(folder)
    return folder


def _cost_rows(nodes: str, found: dict[str, float]) -> Iterator[Row]:
    work = f"`near` on {nodes} of 1 core, for each of {found['documents']:,} documents"
    cpu, main = found["cpu"] * 1e6, found["main_thread"] * 1e6
    yield at_most(f"{work}: the driver's CPU", "", "", cpu, 5, " µs")
    yield at_most(f"on {nodes}: the driver's main thread", "", "", main, 1.5, " µs")
    yield at_most(f"on {nodes}: the driver receives", "", "", found["received"], 10, " bytes")
    yield at_most(f"on {nodes}: traffic", "", "", found["traffic"] / 1e3, 2, " kB")
    yield Row(f"on {nodes}: all processes' CPU", "", "", f"{found['all_cpu'] * 1e6:.3g} µs")
    if found["imbalance"]:
        off = found["imbalance"] * 100
        yield at_most(f"on {nodes}: a node's share differs from equal by", "", "", off, 10, "%")


def run(bench: Bench) -> Iterator[Row]:
    def measured(what: str, source: Path) -> dict:
        command = offline([sys.executable, "-m", __name__, what, source, bench.scratch])
        # These keep a cluster's processes from asking where they run, and from reporting.
        (bench.scratch / "ray_bootstrap_config.yaml").write_text("{}")
        quiet = {"HOME": str(bench.scratch), "RAY_USAGE_STATS_ENABLED": "0"}
        quiet |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ADDRESS": "local"}
        printed = subprocess.check_output(list(map(str, command)), env=os.environ | quiet)
        return json.loads(printed.splitlines()[-1])

    larger = copies.distinct_copies(bench, 4)
    for mode in MODES:
        source = larger if mode == "exact" else bench.corpus
        found, size_bytes = measured(mode, source), jobs.size_bytes(source)
        yield at_least(
            f"`{mode}`, {format_size(size_bytes)} of JSON Lines",
            f"{found['ray']:.3g} s",
            f"the local engine {found['local']:.3g} s",
            found["local"] / found["ray"],
            0.5,
        )
    for nodes, found in measured("costs", _pages(bench, larger)).items():
        yield from _cost_rows(nodes, found)
    small, large = (measured("memory", source) for source in (bench.corpus, larger))
    for name in "a worker", "the driver":
        yield at_most(
            f"memory of {name}, on 4 times the files",
            format_size(large[name]),
            f"on the corpus {format_size(small[name])}",
            large[name] / small[name],
            1.25,
            "x the memory",
        )


def _speeds(mode: str, source: str, scratch: str) -> dict[str, float]:
    def dedup(engine: str) -> float:
        shutil.rmtree(out := Path(scratch, engine), ignore_errors=True)
        os.sync()
        return timed(lambda: maybeset.dedup(source, out, mode=mode, engine=engine))

    contenders = {engine: partial(dedup, engine) for engine in ("local", "ray")}
    interleave(contenders, 1)
    seconds = interleave(contenders, 3)
    assert len({jobs.size_bytes(Path(scratch, engine)) for engine in contenders}) == 1
    return seconds


def _imbalance(state: Path, nodes: int) -> float:
    """A shard or a log belongs to the node whose rank is its number modulo the nodes."""
    shares = [0] * nodes
    for path in filter(Path.is_file, state.glob("*/**/*")):
        number = re.search(r"(?:shard-|\.)(\d+)$", path.parent.name)
        shares[int(number[1]) % nodes if number else 0] += path.stat().st_size
    return max(abs(share * nodes / sum(shares) - 1) for share in shares)


def _costs_of_a_run(source: str, folder: Path, nodes: int) -> dict[str, float]:
    import psutil  # Ray brings it.

    from maybeset.execution.ray_team import RayTeam

    answers, call_each = [], RayTeam.call_each

    def keeping(*arguments: Any) -> Any:
        answers.append(call_each(*arguments))
        return answers[-1]

    def counters() -> dict[str, float]:
        family = psutil.Process().children(recursive=True)
        return {
            "all_cpu": time.process_time() + sum(sum(own.cpu_times()[:2]) for own in family),
            "traffic": psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
        }

    shutil.rmtree(folder, ignore_errors=True)
    options = {"mode": "near", "engine": "ray", "state": folder / "state"}
    before = counters() | {"cpu": time.process_time(), "main_thread": time.thread_time()}
    with patch.object(RayTeam, "call_each", keeping):
        documents = maybeset.dedup(source, folder / "out", **options)["records"]
    after = {"cpu": time.process_time(), "main_thread": time.thread_time()} | counters()
    return {name: (after[name] - before[name]) / documents for name in after} | {
        "received": sum(len(pickle.dumps(answer, 5)) for answer in answers) / documents,
        "imbalance": _imbalance(folder / "state", nodes),
        "documents": documents,
    }


def _costs(source: str, scratch: str) -> dict[str, dict[str, float]]:
    import ray
    from ray.cluster_utils import Cluster

    node, costs = {"num_cpus": 1, "object_store_memory": 1 << 30}, {}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    ray.init(cluster.address, log_to_driver=False)
    try:
        for nodes in 1, 2, 4:
            while len(cluster.worker_nodes) + 1 < nodes:
                cluster.add_node(**node)
            cluster.wait_for_nodes()
            # This starts the new nodes' workers.
            maybeset.dedup(min(Path(source).iterdir()), mode="near", dry_run=True, engine="ray")
            name = f"{nodes} node" + "s" * (nodes > 1)
            costs[name] = _costs_of_a_run(source, Path(scratch, "costs"), nodes)
    finally:
        ray.shutdown()
        cluster.shutdown()
    return costs


def _memory(source: str, scratch: str) -> dict[str, int]:
    import psutil  # Ray brings it.

    shutil.rmtree(out := Path(scratch, "ray"), ignore_errors=True)
    worker = driver = 0
    options = {"mode": "ngram", "memory": "100MB", "engine": "ray"}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(maybeset.dedup, source, out, **options)
        while wait([running], 0.01).not_done:
            driver = max(driver, anonymous_bytes(os.getpid()))
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.name().startswith("ray::_Actor"):
                        worker = max(worker, anonymous_bytes(process.pid))
    running.result()
    return {"a worker": worker, "the driver": driver}


if __name__ == "__main__":
    from maybeset.execution import ray_session

    what, *places = sys.argv[1:]
    if what == "costs":
        print(json.dumps(_costs(*places)))
    else:
        with ray_session.connected(None, None):
            print(json.dumps(_memory(*places) if what == "memory" else _speeds(what, *places)))
