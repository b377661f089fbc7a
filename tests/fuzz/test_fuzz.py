"""Damaged input works or is refused with a MaybesetError. It never crashes, hangs or fills memory.

A case is a seed. Each target tries those from FUZZ_FIRST on: FUZZ_CASES of them, or as many as take
FUZZ_SECONDS of processor time.
"""

import faulthandler
import itertools
import mmap
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
from support.processes import FORK, forked

import maybeset as ms
from fuzz import (
    escapes,
    folders,
    jvm_files,
    nested_fields,
    pipeline_files,
    redis_values,
    rephrasings,
    structures,
    texts,
)

TARGETS = structures.TARGETS | folders.TARGETS | texts.TARGETS | jvm_files.TARGETS
TARGETS |= nested_fields.TARGETS | redis_values.TARGETS | rephrasings.TARGETS
TARGETS |= escapes.TARGETS | pipeline_files.TARGETS
FIRST = int(os.environ.get("FUZZ_FIRST") or 0)
CASES = int(os.environ.get("FUZZ_CASES") or 0)
SECONDS = float(os.environ.get("FUZZ_SECONDS") or 0)
ORDINARY_CASES = 25
# For one case: seconds of the processor and of the clock. For a target: more resident memory.
MOST_BUSY_SECONDS, MOST_SECONDS, MOST_BYTES = 10, 300, 1 << 30


def cases():
    if SECONDS and not CASES:
        end = time.process_time() + SECONDS
        return itertools.takewhile(lambda _: time.process_time() < end, itertools.count(FIRST))
    return range(FIRST, FIRST + (CASES or ORDINARY_CASES))


def try_cases(name, folder, current):
    faulthandler.register(signal.SIGPROF, sys.__stderr__, chain=True)
    attempt, tried, refused, faults = TARGETS[name](folder), 0, 0, {}
    for tried, case in enumerate(cases(), 1):  # noqa: B007
        current.value = case
        signal.setitimer(signal.ITIMER_PROF, MOST_BUSY_SECONDS)
        signal.alarm(MOST_SECONDS)
        try:
            attempt(random.Random(case))
        except ms.MaybesetError:
            refused += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.setdefault(place[:2], f"case {case}: {traceback.format_exc(-3)}")
    print(f"{name}: {tried} cases from {FIRST}, {refused} refused", *faults.values(), sep="\n")
    current.value = -1
    assert not faults


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    current, most_bytes = FORK.RawValue("q", -1), resident_bytes("self") + MOST_BYTES
    # In memory, where a commit waits for no disk.
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        forked(lambda: try_cases(name, Path(folder), current)) as child,
    ):
        while child.exitcode is None:
            taken = resident_bytes(child.pid) + sum(_sizes(folder))
            assert taken < most_bytes, f"case {current.value} fills memory or the disk"
            child.join(0.1)
    assert current.value < 0, f"case {current.value} crashed or hung: status {child.exitcode}"
    assert child.exitcode == 0, "see the captured output"


def _sizes(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                yield os.path.getsize(Path(parent, name))
