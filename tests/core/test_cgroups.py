"""Default workers and memory under Kubernetes, Slurm, Docker and systemd."""

import os
import threading

import pytest
from support import cgroups
from support.corpora import write_jsonl

import maybeset as ms
from maybeset.core.arguments import thread_count
from maybeset.storage import memory, system

GIB = 1 << 30
V1_UNLIMITED = 9223372036854771712
POD, JOB = "kubepods.slice/pod:1.slice", "slurm/uid_7/job_9"


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    """64 cores and 256 GiB."""
    real = os.sysconf
    pages = 256 * GIB // real("SC_PAGE_SIZE")
    monkeypatch.setattr(os, "sysconf", lambda key: pages if key == "SC_PHYS_PAGES" else real(key))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(system, "LINUX_FORMS", True)


TREES = {
    "a container's own view": ("0::/", {"v2/cpu.max": "400000 100000", "v2/memory.max": GIB}, 4, 1),
    "a pod above the container": (
        f"0::/{POD}/app",
        {
            "v2/kubepods.slice/memory.max": 200 * GIB,
            f"v2/{POD}/cpu.max": "250000 100000",
            f"v2/{POD}/memory.max": 2 * GIB,
            f"v2/{POD}/app/cpu.max": "max 100000",
            f"v2/{POD}/app/memory.max": "max",
            f"v2/{POD}/other/memory.max": GIB,
        },
        3,
        2,
    ),
    "a child below its parent's limit": (
        "0::/a/b",
        {"v2/a/cpu.max": "800000 100000", "v2/a/b/cpu.max": "5000 50000"},
        1,
        256,
    ),
    "a Slurm job in version 1": (
        f"5:cpuset:/x\n4:memory:/{JOB}/step_0\n3:cpu,cpuacct:/{JOB}/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            f"memory/{JOB}/memory.limit_in_bytes": 8 * GIB,
            f"memory/{JOB}/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            f"cpu/{JOB}/cpu.cfs_quota_us": 300000,
            f"cpu/{JOB}/cpu.cfs_period_us": 50000,
            f"cpu/{JOB}/step_0/cpu.cfs_quota_us": -1,
            f"cpu/{JOB}/step_0/cpu.cfs_period_us": 100000,
        },
        6,
        8,
    ),
    "a parent out of sight": (
        "4:memory:/",
        {"memory/memory.stat": f"cache 0\nhierarchical_memory_limit {3 * GIB}\nrss 1"},
        64,
        3,
    ),
    "more than the machine has": (
        "0::/",
        {"v2/cpu.max": "9900000 100000", "v2/memory.max": 999 * GIB},
        64,
        256,
    ),
    "a group outside the mount": ("0::/../other", {"v2/memory.max": GIB}, 64, 256),
    "no groups": ("", {}, 64, 256),
}


@pytest.mark.parametrize(("membership", "files", "cores", "gib"), TREES.values(), ids=TREES)
def test_the_lowest_limit_counts(tmp_path, monkeypatch, membership, files, cores, gib):
    cgroups.enter(monkeypatch, tmp_path, membership, files)
    assert (thread_count("workers", None), thread_count("workers", 80)) == (cores, 80)
    assert memory.affordable(1 << 50) == gib * GIB * 3 // 4 - (256 << 20)
    memory.require_fit(gib * GIB)
    with pytest.raises(MemoryError):
        memory.require_fit(gib * GIB + 1)


def test_a_mount_of_the_containers_part_of_the_tree(tmp_path, monkeypatch):
    files = {"memory/memory.limit_in_bytes": 4 * GIB, "memory/job/memory.limit_in_bytes": GIB}
    cgroups.enter(monkeypatch, tmp_path, "4:memory:/docker/f00/job", files, "/docker/f00")
    assert system.memory_bytes() == GIB


def test_throttling_lowers_the_budget_and_refuses_nothing(tmp_path, monkeypatch):
    cgroups.enter(monkeypatch, tmp_path, "0::/unit", {"v2/unit/memory.high": GIB})
    assert memory.affordable(8 * GIB) == GIB // 2
    memory.require_fit(8 * GIB)


def test_a_run_starts_no_more_threads_than_its_quota_calls_for(tmp_path, monkeypatch):
    for number in range(40):
        write_jsonl(tmp_path / f"in/{number}.jsonl", ["a", str(number)])
    cgroups.enter(monkeypatch, tmp_path, "0::/", {"v2/cpu.max": "200000 100000"})
    before, counts = threading.active_count(), []
    ms.dedup(
        tmp_path / "in",
        tmp_path / "out",
        progress=lambda _: counts.append(threading.active_count()),
    )
    assert max(counts) - before <= 8
