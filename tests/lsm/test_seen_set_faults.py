import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.moving_clock import MovingClock

import maybeset as ms
from maybeset._native import core

TINY, STEP, COMMITS = "20kB", 450, 14
# A kill comes before each call that orders the files, and every seventh of the many that fill them.
ORDERING, FILLING = (
    {"fsync", "flush", "replace", "unlink", "mkdir"},
    {"open", "write", "writelines"},
)


def fill(folder, told):
    with ms.SeenSet(folder, TINY) as seen:
        for start in range(0, STEP * COMMITS, STEP):
            seen.update(np.arange(start, start + STEP))
            if start % (2 * STEP):
                seen.commit()
                os.write(told, b".")


def fill_until_killed(folder, step, fill=fill):
    """Gives the commits that returned, and whether SIGKILL came at that step of writing."""
    steps, fillings = itertools.count(), itertools.count()

    def watch(frame, event, function):
        name = event == "c_call" and function.__name__
        if (name in ORDERING or (name in FILLING and next(fillings) % 7 == 0)) and next(
            steps
        ) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    heard, told = os.pipe()
    if not (child := os.fork()):
        try:
            sys.setprofile(watch)
            fill(folder, told)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(told)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    with open(heard, "rb") as pipe:
        return len(pipe.read()), code != 0


@pytest.fixture
def in_memory():
    """A kill loses no written page, so waiting for a disk would prove nothing more."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_of_writing_leaves_a_whole_commit(in_memory):
    for step in itertools.count():
        folder = in_memory / "set"
        commits, killed = fill_until_killed(folder, step)
        with ms.SeenSet(folder, TINY) as seen:
            assert len(seen) in (2 * STEP * commits, 2 * STEP * (commits + 1))
            keys = np.arange(STEP * COMMITS)
            assert np.array_equal(seen.contains_many(keys), keys < len(seen))
        assert not list(folder.glob(".*"))
        shutil.rmtree(folder)
        if not killed:
            break
    assert step >= 200


# Each is one commit: the seconds that have passed, the keys added, and the keys discarded. The set
# gains marks in the second, and a `ttl` before the fourth.
TTL = 100
ROUNDS = [
    (0, range(900), []),
    (0, [], range(100)),
    (0, range(900, 1700), range(100, 1200)),
    (60, range(1600, 2400), [1200]),
    (130, range(50), []),
]


def forget(folder, told):
    clock = MovingClock(0)
    for ttl, rounds in (None, ROUNDS[:3]), (TTL, ROUNDS[3:]):
        with ms.SeenSet(folder, TINY, ttl=ttl, clock=clock) as seen:
            for clock.now, added, discarded in rounds:
                seen.update(added)
                seen.discard_many(discarded)
                seen.commit()
                os.write(told, b".")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_while_discarding_expiring_or_compacting_leaves_a_whole_commit(in_memory):
    held, states = {}, [set()]
    for now, added, discarded in ROUNDS:
        held |= dict.fromkeys(added, now)
        held = {key: at for key, at in held.items() if key not in discarded and now - at < TTL}
        states.append(set(held))
    reached = set()
    for step in itertools.count():
        folder = in_memory / "set"
        commits, killed = fill_until_killed(folder, step, forget)
        with ms.SeenSet(folder, TINY, clock=MovingClock(0)) as seen:
            found = set(np.flatnonzero(seen.contains_many(np.arange(3000))))
            assert found in states[commits : commits + 2] and len(seen) == len(found)
            assert sum(f.stat().st_size for f in folder.glob("*.run")) <= seen.stats.disk_bytes
        reached.add(states.index(found))
        shutil.rmtree(folder)
        if not killed:
            break
    assert len(reached) == len(states)


@pytest.fixture(params=[None, 3600], ids=["plain", "marked"])
def stored(tmp_path, request):
    with ms.SeenSet(tmp_path / "set", TINY, ttl=request.param) as seen:
        seen.update(range(1000))
    return tmp_path / "set"


@pytest.mark.parametrize("pattern", ["*.run", "*.log", "*.json"])
def test_damage_anywhere_is_refused(stored, pattern):
    (path,) = stored.glob(pattern)
    whole, names = path.read_bytes(), set(stored.iterdir())
    size = len(whole)
    for at in {*range(16), *range(0, size, size // 60), *range(size - 60, size)}:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with (
                pytest.raises(ms.CorruptFileError, match=path.name),
                ms.SeenSet(stored, TINY) as seen,
            ):
                seen.check()
    path.unlink()
    with pytest.raises(ms.CorruptFileError, match="missing"):
        ms.SeenSet(stored, TINY)
    path.write_bytes(whole)
    assert set(stored.iterdir()) == names
    assert ms.SeenSet(stored).contains_many(range(1000)).all()


def rewrite_manifest(folder, change):
    fields = json.loads((folder / "seen-set.json").read_text())
    del fields["checksum"]
    change(fields)
    fields["checksum"] = f"{core.checksum([json.dumps(fields).encode()]):016x}"
    (folder / "seen-set.json").write_text(json.dumps(fields) + "\n")


@pytest.mark.parametrize("lie", [None, -1, 2**70, 1.5, float("inf"), "../x.run", [], [[]], {}])
def test_a_manifest_that_lies_under_a_valid_checksum_is_refused(stored, lie):
    places = [["version"], ["secret"], ["index", "runs", 0]]
    places += [["index", name] for name in ("version", "values", "count", "runs", "log")]
    places += [["index", "log", name] for name in ("name", "checksum", "size_bytes")]
    places += [["index", "runs", 0, name] for name in ("name", "checksum")]
    for number, (*parents, last) in enumerate(places):

        def change(fields, parents=parents, last=last):
            for name in parents:
                fields = fields[name]
            fields[last] = lie

        copy = shutil.copytree(stored, stored.with_name(str(number)))
        rewrite_manifest(copy, change)
        with pytest.raises((ms.CorruptFileError, ms.IncompatibleError)):
            ms.SeenSet(copy, TINY)


@pytest.mark.parametrize("lie", [-1, 2**70, "x", [[]], float("nan")])
def test_marks_that_lie_under_a_valid_checksum_are_refused(tmp_path, lie):
    changes = [
        lambda index: index.update(marks=lie),
        *(
            lambda index, n=n: index["marks"].update({n: lie})
            for n in ("changes", "slices", "expired")
        ),
        *(
            lambda index, n=n: index["marks"]["slices"][0].update({n: lie})
            for n in ("mark", "count")
        ),
    ]
    for number, change in enumerate(changes):
        ms.SeenSet(folder := tmp_path / str(number), TINY, ttl=60).close()
        rewrite_manifest(folder, lambda fields, change=change: change(fields["index"]))
        for read_only in False, True:
            with pytest.raises(ms.CorruptFileError):
                ms.SeenSet(folder, TINY, read_only=read_only)


@pytest.mark.parametrize("lie", [0, 1, 2**32, 2**64 - 1])
@pytest.mark.parametrize("field", [2, 4, 5, 6, 7, 8])
def test_a_run_whose_footer_lies_is_refused(stored, field, lie):
    (path,) = stored.glob("*.run")
    words = np.frombuffer(data := bytearray(path.read_bytes()), np.uint64, offset=len(data) - 72)
    words[field] = lie + (int(words[field]) == lie)
    path.write_bytes(data)
    checksum = f"{core.checksum([words]):016x}"
    rewrite_manifest(stored, lambda fields: fields["index"]["runs"][0].update(checksum=checksum))
    with pytest.raises(ms.CorruptFileError):
        ms.SeenSet(stored, TINY)


ON_A_SMALL_DISK = """
import errno, shutil, sys
from pathlib import Path
import numpy as np
import maybeset as ms

disk = Path(sys.argv[1])
for taken in range(0, 900_000, 45_000):
    (disk / "ballast").write_bytes(bytes(taken))
    seen, committed = ms.SeenSet(disk / "set", "50kB"), 0
    try:
        while True:
            seen.update(np.arange(len(seen), len(seen) + 700))
            seen.commit()
            committed = len(seen)
    except OSError as error:
        assert error.errno == errno.ENOSPC and str(disk) in str(error), error
        assert len(seen) == committed + getattr(error, "consumed", 700)
    keys = np.arange(100_000)
    assert np.array_equal(seen.contains_many(keys), keys < len(seen))
    if taken % 2000:
        (disk / "ballast").unlink()
        committed = len(seen)
        seen.close()
    else:
        seen.rollback()
        seen.close()
    with ms.SeenSet(disk / "set", "50kB") as seen:
        assert np.array_equal(seen.contains_many(keys), keys < committed)
    shutil.rmtree(disk / "set")
"""


# The disk fills up just before each update or commit in turn, through spills and merges.
FULL_AT_EACH_STEP = """
import errno, sys
from pathlib import Path
import numpy as np
import maybeset as ms

disk, keys, failed = Path(sys.argv[1]), np.arange(6300), []
for end in range(450, len(keys) + 1, 450):
    for step in ("update", "commit", "neither"):
        seen = ms.SeenSet(disk / "set", "20kB")
        assert np.array_equal(seen.contains_many(keys), keys < end - 450)
        try:
            for name, arguments in ("update", [keys[:end]]), ("commit", []):
                if name == step:
                    with open(disk / "ballast", "wb", buffering=0) as ballast:
                        ballast.write(bytes(1 << 20))
                getattr(seen, name)(*arguments)
        except OSError as error:
            assert error.errno == errno.ENOSPC and step != "neither"
            failed.append(name)
            seen.rollback()
        seen.close()
        (disk / "ballast").unlink(missing_ok=True)
assert len(failed) == 28 and set(failed) == {"update", "commit"}
"""


# The disk has room for the log of these discards, and none for the compaction that they call for.
NO_ROOM_TO_COMPACT = """
import shutil, sys
from pathlib import Path
import numpy as np
import maybeset as ms

disk, keys = Path(sys.argv[1]), np.arange(20_000)
with ms.SeenSet(disk / "set", "1MB", ttl=3600) as seen:
    seen.update(keys)
    seen.commit()
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 150_000))
    seen.discard_many(keys[:6000])
with ms.SeenSet(disk / "set", "1MB") as seen:
    assert np.array_equal(seen.contains_many(keys), keys >= 6000)
    assert seen.stats.disk_bytes > 400_000
    (disk / "ballast").unlink()
    seen.commit()
    assert seen.stats.disk_bytes < 300_000
"""


@pytest.mark.parametrize(
    "script",
    [ON_A_SMALL_DISK, FULL_AT_EACH_STEP, NO_ROOM_TO_COMPACT],
    ids=["small", "filled", "compacting"],
)
@pytest.mark.system
def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path, script):
    mount = 'mount -t tmpfs -o size=1m tmpfs "$1" && exec "$2" -c "$3" "$1"'
    command = ["unshare", "-rm", "sh", "-c", mount, "sh", tmp_path, sys.executable]
    result = subprocess.run([*command, script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
