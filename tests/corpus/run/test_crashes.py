"""A kill, Ctrl-C or a full disk at any step loses nothing, and the rerun equals an unbroken run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RUNS = {
    "exact": {"state": True},
    "near": {"state": True, "mode": "near"},
    "paragraph": {"state": True, "mode": "paragraph"},
    "ngram": {"state": True, "mode": "ngram"},
    "substring": {"state": True, "mode": "substring", "min_words": 8},
    "approximate": {"state": True, "mode": "paragraph", "approximate": 0.01},
    "no state": {"mode": "near"},
    "spilling": {"state": True, "mode": "ngram", "documents": 330, "memory": "130kB"},
    "pipeline": {"state": True, "pipeline": True},
    "counting pipeline": {"pipeline": True, "count_field": "copies"},
    "0.1.0": {"state": True, "stored": "exact"},
}
# Each engine meets each fault, and each kind of part meets a kill and a full disk.
CASES = [
    ("kill", "streaming", "near"),
    ("kill", "sharded", "paragraph"),
    ("kill", "streaming", "approximate"),
    ("kill", "sharded", "no state"),
    ("kill", "streaming", "spilling"),
    ("kill", "streaming", "0.1.0"),
    ("kill", "sharded", "substring"),
    ("kill", "sharded", "pipeline"),
    ("fill", "streaming", "counting pipeline"),
    ("fill", "sharded", "near"),
    ("fill", "streaming", "ngram"),
    ("fill", "sharded", "approximate"),
    ("fill", "streaming", "no state"),
    ("interrupt", "streaming", "exact"),
    ("interrupt", "sharded", "exact"),
]


@pytest.mark.parametrize(("fault", "engine", "name"), CASES)
@pytest.mark.system
def test_a_fault_at_any_step_of_writing(tmp_path, fault, engine, name):
    mount = 'mount -t tmpfs -o size=3m tmpfs "$0" && exec "$@"'
    options = json.dumps(RUNS[name] | {"sharded": engine == "sharded"})
    script = [sys.executable, "-m", "support.crashes", tmp_path, fault, options]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", mount, tmp_path, *script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # Fewer fresh pages in each fork.
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and not done.stderr, done.stderr
    counts = json.loads(done.stdout)
    print(fault, name, counts)
    assert counts["broken"] >= (20 if fault == "fill" else 40)
    assert counts["resumed"] == 1
    assert counts["spills"] or name != "spilling"
    assert counts["shards"] or name != "0.1.0"
