"""The commands of docs/pretraining.md run on its sample, and print what the page shows."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from support import cli
from support.corpora import read_jsonl

ROOT = Path(__file__).parents[2]


def timeless_lines(text):
    return re.sub(r"[\d.]+ s:", "s:", text).splitlines()


def test_the_guide(tmp_path):
    shutil.copytree(ROOT / "examples/pretraining", tmp_path, dirs_exist_ok=True)
    page = (ROOT / "docs/pretraining.md").read_text()
    steps = re.findall(r"(?s)```console\n\$ ([^\n]*)\n(.*?)```", page)
    assert len(steps) == 6
    for command, shown in steps:
        command = re.sub("^maybeset", shlex.join(cli.COMMAND), command)
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert set(timeless_lines(shown)) <= set(timeless_lines(done.stdout + done.stderr))

    kept = {
        record["id"]: record for path in tmp_path.glob("train/*") for record in read_jsonl(path)
    }
    assert kept.keys() == {"00-3", "01-1", "01-3", "01-4", "01-5", "01-6"}
    assert "spring tide" in kept["01-1"]["text"] and "honeybee" in kept["01-5"]["text"]
    assert kept["00-3"]["text"].endswith("at stake.") and kept["01-3"]["text"].endswith("flavour.")
