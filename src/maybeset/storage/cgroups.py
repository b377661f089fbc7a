"""The limits that Linux's control groups set for this process, in version 1 and 2.

Kubernetes, Slurm and systemd often set a limit on a group above the process's own, so every group
up to the root counts, and the lowest limit wins. Where there are no groups, limits are infinite.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple


class Limits(NamedTuple):
    cores: float
    memory_bytes: float
    """The memory past which the process is killed."""
    unthrottled_bytes: float
    """The memory past which the process is throttled."""


def read_limits(process: str) -> Limits:
    """Reads the limits of the process whose folder in /proc is `process`."""
    cores = memory = unthrottled = math.inf
    for controller, group in _groups(process):
        if controller == "cpu":
            cores = min(cores, _cores(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        elif controller == "memory":
            # `hierarchical_memory_limit` covers the parent groups, which a container cannot see.
            inherited = re.search(r"hierarchical_memory_limit (\d+)", _text(group, "memory.stat"))
            own = _text(group, "memory.limit_in_bytes")
            memory = min(memory, _limit(own), _limit(inherited[1] if inherited else ""))
        else:
            cores = min(cores, _cores(group, "cpu.max"))
            memory = min(memory, _limit(_text(group, "memory.max")))
            unthrottled = min(unthrottled, _limit(_text(group, "memory.high")))
    return Limits(cores, memory, min(memory, unthrottled))


def _groups(process: str) -> Iterator[tuple[str, str]]:
    """Yields (controller, folder) for each group of the process.

    In version 2 the controller is "".
    """
    own = {
        controller: path
        for names, path in re.findall(r"(?m)^\d+:(.*?):(.*)$", _text(process, "cgroup"))
        for controller in {*names.split(",")} & {"", "cpu", "memory"}
    }
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S* (\S+)$"
    for root, mount_point, version_2, options in re.findall(mounts, _text(process, "mountinfo")):
        for controller in own.keys() & ([""] if version_2 else options.split(",")):
            # A mount may show only a part of the tree, and the process may be outside that part.
            path, top = own[controller].rstrip("/") + "/", _unescaped(root).rstrip("/") + "/"
            if path.startswith(top) and ".." not in (below := path[len(top) :].split("/")):
                for depth in range(len(below)):
                    yield controller, os.path.join(_unescaped(mount_point), *below[:depth])


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _text(folder: str, name: str) -> str:
    with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read()).strip()
    return ""


def _limit(text: str) -> float:
    """Parses a limit. A file that sets none holds `max` or -1, which gives infinity."""
    return int(text) if text.isdecimal() else math.inf


def _cores(group: str, *names: str) -> float:
    quota, _, period = " ".join(_text(group, name) for name in names).partition(" ")
    return _limit(quota) / int(period) if period.isdecimal() else math.inf
