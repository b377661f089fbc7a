"""Runs the command, and writes how much of its CPU time could overlap: sampled.py LIBRARY FILE ...

What could not is the main thread's time, any time with the GIL held, the longest call of each step
that the main thread waits for, and the time in the busiest shard of an index, which has a lock.
Time that is of several kinds counts several times.
"""

import ctypes
import sys
import time
from collections import Counter
from pathlib import Path

library, result = ctypes.PyDLL(sys.argv.pop(1)), Path(sys.argv.pop(1))
library.stop_sampling.restype = ctypes.c_double
unsampled = time.process_time()
library.start_sampling()

from maybeset.cli.main import main  # noqa: E402
from maybeset.execution.threads import Crew  # noqa: E402
from maybeset.lsm.index import DigestIndex  # noqa: E402

waited, in_shards = [], Counter[int]()
crew_map, apply = Crew.map, DigestIndex._apply


def timed_map(crew, function, *columns):
    def timed(*arguments):
        start = time.thread_time()
        try:
            return function(*arguments)
        finally:
            seconds.append(time.thread_time() - start)

    seconds = []
    results = crew_map(crew, timed if crew.size > 1 else function, *columns)
    if len(seconds) > 1:  # A single call is made by the caller itself.
        waited.append(max(seconds))
    return results


def timed_apply(index, *arguments):
    start = time.thread_time()
    try:
        return apply(index, *arguments)
    finally:
        in_shards[id(index)] += time.thread_time() - start


Crew.map, DigestIndex._apply = timed_map, timed_apply
try:
    main()
finally:
    overlapping = (time.process_time() - unsampled) * (1 - library.stop_sampling())
    result.write_text(str(overlapping - sum(waited) - max(in_shards.values(), default=0)))
