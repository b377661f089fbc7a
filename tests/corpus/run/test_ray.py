"""The Ray engine. The tests that need a cluster are in tests/cluster/."""

import json
import sys

import pytest
from support import cli
from support.corpora import contents, texts_in, write_jsonl
from support.offline import run_offline

pytestmark = pytest.mark.system


OWN_RAY = """
import json, os, pathlib, sys
import maybeset

seen = {"listening": [], "before": dict(os.environ)}

def look(progress):
    for table in "tcp", "tcp6":
        rows = map(str.split, pathlib.Path("/proc/net", table).read_text().splitlines())
        seen["listening"] += [row[1].partition(":")[0] for row in rows if row[3] == "0A"]
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        try:
            if b"dashboard.py" in (process / "cmdline").read_bytes():
                lines = (process / "environ").read_text().split("\\0")
                seen["reporter"] = dict(line.split("=", 1) for line in lines if "=" in line)
        except OSError:
            pass

maybeset.dedup("in.jsonl", "out", engine="ray", workers=1, progress=look)
seen["after"] = dict(os.environ)
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def test_a_ray_of_its_own_is_private_and_quiet(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", ["a", "b", "a"])
    done = run_offline([sys.executable, "-c", OWN_RAY], cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert texts_in(tmp_path / "out") == ["a", "b"]
    seen = json.loads((tmp_path / "seen.json").read_text())
    loopback = {"0100007F", "0000000000000000FFFF00000100007F", "0" * 24 + "01000000"}
    assert seen["listening"] and set(seen["listening"]) <= loopback
    assert seen["reporter"]["RAY_USAGE_STATS_ENABLED"] == "0"
    assert seen["reporter"]["RAY_USAGE_STATS_REPORT_URL"] == "nowhere"
    assert seen["reporter"]["HOME"] != seen["before"]["HOME"] == seen["after"]["HOME"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dedup -o out", "standard input, which is a pipe; save it"),
        ("dedup a.jsonl", "give -o"),
        ("dedup a.jsonl -o .", "would overwrite an input"),
        ("build a.jsonl -o f.mset --kind fuse", "cannot be merged"),
        ("build a.jsonl -o a.jsonl", "one of the inputs"),
        ("build a.jsonl -o f.mset --ray-address 127.0.0.1:6379", "cannot join Ray at 127.0.0.1"),
        ("dedup a.jsonl -o out --state seen --ray-address 127.0.0.1:6379", "cannot join Ray"),
        ("dedup a.jsonl --dry-run --ray-address head", "HOST:PORT"),
    ],
)
def test_what_is_refused_changes_nothing(tmp_path, arguments, cause):
    write_jsonl(tmp_path / "a.jsonl", ["a", "a"])
    before = contents(tmp_path)
    command = [*cli.COMMAND, *arguments.split(), "--engine", "ray"]
    done = run_offline(command, cwd=tmp_path, input="")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and cause in done.stderr
    assert contents(tmp_path) == before


def test_an_address_without_the_engine_is_refused():
    assert "--engine ray" in cli.error_of("dedup", "--ray-address", "auto")


def test_a_missing_extra_names_the_cure(tmp_path):
    script = "import sys; sys.modules['ray'] = None; from maybeset.cli.main import main; main()"
    write_jsonl(tmp_path / "a.jsonl", ["a", "a"])
    cli.run("dedup", "a.jsonl", "-o", "out", cwd=tmp_path)
    before = contents(tmp_path)
    command = [sys.executable, "-c", script, "dedup", "a.jsonl", "-o", "out", "--engine", "ray"]
    done = run_offline(command, cwd=tmp_path)
    assert done.stderr.endswith('; install it with pip install "maybeset[ray]"\n')
    assert contents(tmp_path) == before
