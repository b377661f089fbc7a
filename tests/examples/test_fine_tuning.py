"""The commands of docs/fine-tuning.md print what it shows, and leave what it says."""

import json
import re
import shlex
import shutil
from pathlib import Path

from support import cli
from support.corpora import read_jsonl

ROOT = Path(__file__).parents[2]


def untimed(text):
    return re.sub(r"[\d.]+ s:", "", text)


def test_the_guide(tmp_path):
    shutil.copytree(ROOT / "examples/fine-tuning", tmp_path, dirs_exist_ok=True)
    guide = (ROOT / "docs/fine-tuning.md").read_text()
    for command, shown in re.findall(r"(?s)```console\n\$ maybeset (.*?)\n(.*?)```", guide):
        printed = cli.run(*shlex.split(command), cwd=tmp_path).stderr.decode()
        assert untimed(shown) in untimed(printed)

    alpaca = json.loads((tmp_path / "clean/1-alpaca.json").read_bytes())
    assert [record["copies"] for record in alpaca] == [2, 1, 2, 1]
    chats = [chat for path in tmp_path.glob("clean/*.jsonl") for chat in read_jsonl(path)]
    assert {chat["id"]: chat["copies"] for chat in chats} == {"s3": 1, "m2": 3, "m3": 1, "m4": 1}
    assert (tmp_path / ".maybeset/near/report.html").exists()
