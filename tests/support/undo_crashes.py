"""Kills `undo_runs` at each step of writing in turn, and checks what is left.

undo_crashes.py FOLDER OPTIONS prints, for each kill, the number of runs that the state then had.
"""

import itertools
import json
import os
import shutil
import signal
import sys
import warnings
from pathlib import Path

import maybeset as ms
from maybeset.corpus import job
from maybeset.corpus.state import digest_filter, history
from support.corpora import documents, texts_in, write_jsonl
from support.crashes import UNBROKEN, break_at


def main(options):
    job.MIN_MEMORY_BYTES = 0
    digest_filter.SHARDS = 2  # More would only repeat the same steps.
    os.fsync = lambda fd: None  # A kill loses nothing that was written.
    if options.pop("pruned", False):
        history.point_at = lambda folder, parts: None
    runs, texts = options.pop("runs", 1), documents(4, 240)
    days = [write_jsonl(f"{n}.jsonl", texts[n * 80 : n * 80 + 80]) for n in range(3)]

    def run(day):
        ms.dedup(day, day.stem, state="state", memory="200kB", workers=1, **options)
        return texts_in(Path(day.stem))

    outputs, left = list(map(run, days)), []
    shutil.copytree("state", "start")
    for step in itertools.count():
        shutil.rmtree("state")
        shutil.copytree("start", "state")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            break_at(step, "kill", lambda: ms.undo_runs("state", runs))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == UNBROKEN:
            break
        assert code == -signal.SIGKILL, step
        left.append(len(ms.list_runs("state")))
        if left[-1] == len(days):
            assert run(days[-1]) == outputs[-1], step
            ms.undo_runs("state", runs)
        assert list(map(run, days)) == outputs, step
    print(json.dumps(left))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main(json.loads(sys.argv[2]))
