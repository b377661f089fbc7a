"""What `--help` prints. The manual's reference of commands is made from the same descriptions.

Typer's own help shows Python types such as `<list[str]>`, and differs between its releases.
A command's docstring may end with a line `Examples:`, followed by indented shell commands.
"""

import inspect
import shutil
import textwrap
from typing import Any, Literal, NamedTuple, get_args, get_origin

from typer.core import TyperCommand, TyperGroup

_MOST_COLUMNS = 100
_NAME_COLUMNS = 26


class Entry(NamedTuple):
    """An argument, option or subcommand, as it is typed, with its meaning."""

    name: str
    meaning: str


class Help(NamedTuple):
    """All that is said about one command. `sections` maps each heading to its entries."""

    usage: str
    description: str
    examples: str
    sections: dict[str, list[Entry]]


def describe(command: Any, path: str) -> Help:
    """Describes a Typer command or group, which is typed as `path`, such as "maybeset build"."""
    description, _, examples = inspect.cleandoc(command.help or "").partition("\nExamples:\n")
    usage = [path]
    sections: dict[str, list[Entry]] = {}
    for name, inner in getattr(command, "commands", {}).items():
        summary = " ".join(describe(inner, name).description.split("\n\n")[0].split())
        sections.setdefault(_heading(inner, "Commands"), []).append(Entry(name, summary))
    if sections:
        usage.append("COMMAND")

    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for argument in arguments:
        name = _value_name(command, argument) + ("..." if argument.nargs == -1 else "")
        usage.append(name if argument.required else f"[{name}]")
        # Older releases of Typer lose `argument.help` under newer ones of Click.
        _, declared = get_args(_annotation(command, argument))
        sections.setdefault("Arguments", []).append(Entry(name, declared.help or ""))

    sections["Options"] = []
    for option in command.params:
        if option in arguments or option.hidden:
            continue
        spellings = sorted(option.opts, key=len)
        value = "" if option.is_flag else f" {_value_name(command, option)}"
        if option.required:
            usage.append(spellings[0] + value)
        entry = Entry(", ".join(spellings) + value, _meaning(option))
        sections.setdefault(_heading(option, "Options"), []).append(entry)
    sections["Options"].append(Entry("-h, --help", "Show this help."))
    usage.append("[OPTIONS]")
    return Help(" ".join(usage), description.strip(), textwrap.dedent(examples), sections)


def _heading(member: Any, default: str) -> str:
    return member.rich_help_panel if isinstance(member.rich_help_panel, str) else default


def _annotation(command: Any, parameter: Any) -> Any:
    return inspect.signature(command.callback).parameters[parameter.name].annotation


def _value_name(command: Any, parameter: Any) -> str:
    """What stands for a parameter's value: its metavar, its choices, or its name in capitals."""
    choices = "|".join(_choices(_annotation(command, parameter)))
    return str(parameter.metavar or choices or parameter.name.upper())


def _choices(annotation: Any) -> list[str]:
    """The values of any `Literal` within a type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _meaning(option: Any) -> str:
    default = option.show_default if isinstance(option.show_default, str) else option.default
    if option.required or option.is_flag or default in (None, (), []):
        return option.help or ""
    return f"{option.help or ''} Default: {default}.".lstrip()


def as_text(described: Help, columns: int) -> str:
    """Lays the help out for a terminal of that width. Examples are never wrapped."""
    parts = [f"Usage: {described.usage}"]
    parts += [textwrap.fill(part, columns) for part in described.description.split("\n\n")]
    if described.examples:
        parts.append("Examples:\n" + textwrap.indent(described.examples, "  "))
    for heading, entries in described.sections.items():
        parts.append("\n".join([f"{heading}:", *(_entry_text(each, columns) for each in entries)]))
    return "\n\n".join(parts)


def _entry_text(entry: Entry, columns: int) -> str:
    name, indent = f"  {entry.name}  ", " " * _NAME_COLUMNS
    meaning = textwrap.fill(
        entry.meaning,
        columns,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    if len(name) > _NAME_COLUMNS:
        return f"{name.rstrip()}\n{meaning}"
    return name + meaning[len(name) :]


def _help_text(command: Any, context: Any) -> str:
    columns = min(shutil.get_terminal_size().columns - 1, _MOST_COLUMNS)
    return as_text(describe(command, context.command_path), max(columns, 2 * _NAME_COLUMNS))


class Command(TyperCommand):
    """A command with this module's help."""

    def get_help(self, ctx: Any) -> str:
        return _help_text(self, ctx)


class Group(TyperGroup):
    """A group of commands with this module's help."""

    def get_help(self, ctx: Any) -> str:
        return _help_text(self, ctx)
