"""The reference of the commands, as Markdown, from what their `--help` says."""

import re

import typer

from maybeset.cli import help
from maybeset.cli.main import make_app


def markdown():
    return "\n\n".join(_sections(typer.main.get_command(make_app()), "maybeset"))


def _sections(command, path):
    """Yields the parts that describe a command, or each command of a group."""
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from _sections(inner, f"{path} {name}")
        return
    described = help.describe(command, path)
    yield f"## {path}"
    yield f"```text\n{described.usage}\n```"
    yield _prose(described.description)
    yield f"```sh\n{described.examples}\n```"
    for heading, entries in described.sections.items():
        rows = [f"| `{each.name}` | {_prose(each.meaning)} |" for each in entries]
        yield "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows])


def _prose(text):
    """Sets options as code, and escapes what Markdown would take for markup."""
    escaped = re.sub(r"[*_|\[\]]", r"\\\g<0>", text).replace("<", "&lt;")
    return re.sub(r"(?<!\S)--[a-z][a-z-]*", r"`\g<0>`", escaped)
