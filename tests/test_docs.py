"""The Python in the README and in each page of docs/ runs, block after block."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import maybeset as ms
from maybeset.cli.main import make_app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(python_in(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def undocumented(names):
    manual = "\n".join(page.read_text() for page in PAGES)
    return sorted({name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", manual)})


def test_every_public_name_is_in_the_reference():
    classes = [value for name in ms.__all__ if isinstance(value := getattr(ms, name), type)]
    members = [name for kind in classes for name in set(dir(kind)) - set(dir(Exception))]
    assert undocumented([*ms.__all__, *(name for name in members if name[0] != "_")]) == []


def test_every_command_and_option_is_in_the_reference():
    def names(command, path):
        yield path
        yield from (o for param in command.params for o in param.opts if o.startswith("--"))
        for name, inner in getattr(command, "commands", {}).items():
            yield from names(inner, f"{path} {name}")

    assert undocumented(names(typer.main.get_command(make_app()), "maybeset")) == []
