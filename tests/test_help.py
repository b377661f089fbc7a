"""Every command's `--help` has examples that the command accepts, and names no Python type."""

import re
import shlex

import pytest
import typer
from support import cli

from maybeset.cli import help
from maybeset.cli.main import make_app

ROOT = typer.main.get_command(make_app())


def commands(command=ROOT, path="maybeset"):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


COMMANDS = dict(commands())


@pytest.mark.parametrize("path", COMMANDS)
def test_help_explains_everything_and_names_no_type(path, capsys):
    with pytest.raises(typer.Exit):
        COMMANDS[path].make_context(path, ["--help"])
    text = capsys.readouterr().out
    assert text.startswith(f"Usage: {path} ")
    assert re.findall(r"<[a-z][^ ]*>|\bNone\b", text) == []
    sections = help.describe(COMMANDS[path], path).sections
    assert [entry.name for each in sections.values() for entry in each if not entry.meaning] == []


@pytest.mark.parametrize("path", COMMANDS)
def test_the_examples_are_accepted(path):
    examples = help.describe(COMMANDS[path], path).examples.splitlines()
    assert any(example.startswith(path) for example in examples)
    for example in examples:
        words = shlex.split(re.split(r" [<>|] ", example)[0], comments=True)
        name = max((each for each in COMMANDS if f"{example} ".startswith(f"{each} ")), key=len)
        if "--help" not in words:
            COMMANDS[name].make_context(name, words[len(name.split()) :])


def test_the_layout(monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    lines = cli.run("blocklist", "build", "-h").stdout.decode().splitlines()
    assert lines[0] == "Usage: maybeset blocklist build LIST... -o FILE [OPTIONS]"
    assert "  -o, --output FILE       The .mset file to write." in lines
    assert "                          unlisted. Default: 1e-09." in lines
    assert all(len(line) < 70 or line.startswith("  maybeset ") for line in lines)
