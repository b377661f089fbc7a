"""Breaks a dedup run at each step of writing in turn, and checks what is left and the rerun.

Run it on a small file system of its own: crashes.py FOLDER FAULT OPTIONS. It prints the number of
broken runs. Each is a fork, so nothing is imported twice.
"""

import errno
import gc
import itertools
import json
import os
import shutil
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import maybeset as ms
from maybeset.corpus import job
from maybeset.corpus.run import driver, file_tasks, launch
from maybeset.corpus.state import digest_filter
from maybeset.lsm import shards
from maybeset.steps import Decontaminate, Exact, Near, Paragraph
from support.corpora import documents, results, texts_in, write_jsonl, write_shards

GOLDEN = Path(__file__).resolve().parents[1] / "golden/states"


def fill_disk():
    with suppress(OSError), open("run/ballast", "wb", buffering=0) as ballast:
        while ballast.write(bytes(1 << 16)):
            pass


def changes_disk(event, arguments):
    if event == "open":
        path, _, flags = arguments
        return flags & os.O_CREAT and not (flags & os.O_APPEND and os.path.exists(path))
    if event == "os.mkdir":
        return not os.path.exists(arguments[0])
    return event in ("os.rename", "os.remove")


FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "interrupt": lambda: os.kill(os.getpid(), signal.SIGINT),
    "fill": fill_disk,
}
UNBROKEN, STOPPED, UNHARMED = 0, 10, 11


def break_at(step, fault, run):
    """Ends the process. Only writes need room, so only they are steps for a full disk."""
    steps, write = itertools.count(), os.write

    def take_step():
        if next(steps) == step:
            FAULTS[fault]()

    def audit(event, arguments):
        if (fault != "fill" or event == "open") and changes_disk(event, arguments):
            take_step()

    def counted_write(fd, data):
        take_step()
        return write(fd, data)

    os.write = counted_write
    sys.addaudithook(audit)
    signal.alarm(60)
    try:
        run()
    except KeyboardInterrupt:
        os._exit(STOPPED)
    except OSError as error:
        if error.errno != errno.ENOSPC or "run/" not in str(error.filename):
            raise
        os._exit(STOPPED)
    os._exit(UNHARMED if next(steps) > step else UNBROKEN)


def remembered():
    inputs = json.loads(Path("run/state/state.json").read_text())["parts"]["ledger"]["inputs"]
    return [(entry["name"], entry["first"], entry["records"]) for entry in inputs]


def outcome(options):
    files = results(Path("run/out"))
    if "approximate" in options:  # Given again, an input costs no new mistakes.
        files = {name: data for name, data in files.items() if "report" not in name}
    return files


def main(fault, options):
    driver.CHECKPOINT_RATIO = job.MIN_MEMORY_BYTES = 0
    is_sharded, file_tasks._TASK_FILES = options.pop("sharded", False), 1
    launch.streams = lambda job: not is_sharded
    signal.signal(signal.SIGINT, signal.default_int_handler)
    digest_filter.SHARDS = 2  # More would only repeat the same steps.
    options.setdefault("memory", "1MB")
    texts = documents(4, options.pop("documents", 60))
    third = len(texts) // 3
    write_jsonl("earlier.jsonl", texts[:third])
    write_shards(Path("in"), texts[third:], 2)
    os.mkdir("run")
    steps = ()
    if options.pop("pipeline", False):
        write_jsonl("evals.jsonl", texts[5::20])
        checking = Decontaminate(against="evals.jsonl")
        steps = Exact(keep="longest"), checking, Paragraph(), Near(threshold=0.5)
    dedup = ms.Pipeline(steps).run if steps else ms.dedup
    state = options.pop("state", None) and "run/state"
    if stored := options.pop("stored", None):
        # Its index is whole, and splits as soon as it is opened.
        shutil.unpack_archive(GOLDEN / f"{stored}.tar.gz", state, filter="data")
        shards.SPLIT_DIGESTS, shards.SPLIT_MEMORY_BYTES = 1, 0
        write_shards(Path("in"), documents(5, 14)[6:], 2)
    elif state:
        dedup("earlier.jsonl", "earlier", state=state, **options)
    earlier_entries = len(remembered()) if state else 0
    shutil.copytree("run", "start")
    resumed = set()

    def run():
        def note(now):
            resumed.add(now.resumed_files)

        return dedup("in", "run/out", state=state, progress=note, **options)

    assert run()["removed"] and texts_in(Path("run/out"))
    gc.freeze()
    whole, inputs = outcome(options), state and remembered()
    spills, broken = (
        len(set(Path("run").rglob("*.run"))) - len(set(Path("start").rglob("*.run"))),
        0,
    )
    split = len(list(Path("run").glob("state/exact/shard-*")))
    for step in itertools.count():
        shutil.rmtree("run")
        shutil.copytree("start", "run")
        # The last run's reader thread may still be on its way out, with nothing left to do.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            break_at(step, fault, run)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (UNBROKEN, UNHARMED, -signal.SIGKILL if fault == "kill" else STOPPED), step
        broken += code not in (UNBROKEN, UNHARMED)
        Path("run/ballast").unlink(missing_ok=True)

        left = outcome(options)
        delivered = {name for name in left if not name.startswith("evidence/.maybeset-work/")}
        assert all(left[name] == whole[name] for name in delivered), step
        if Path("run/.maybeset/out/report.json").exists():
            assert delivered == whole.keys(), step
        if state:
            known = remembered()
            assert known and known == inputs[: len(known)], step
            assert {Path(name).name for name, *_ in known[earlier_entries:]} <= delivered, step
        run()
        assert outcome(options) == whole, step
        assert not state or remembered() == inputs, step
        if code == UNBROKEN:
            break
    print(
        json.dumps({"broken": broken, "resumed": max(resumed), "spills": spills, "shards": split})
    )


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main(sys.argv[2], json.loads(sys.argv[3]))
