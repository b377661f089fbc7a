"""The `maybeset` command: gathers the subcommands, and tells any error in one plain line."""

import copy
import gc
import logging
import signal
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

import maybeset
from maybeset.cli import help, process
from maybeset.errors import MaybesetError, printable

EXIT_ERROR = 2

# The base of errors in the arguments: Click's in older versions of Typer, and its own in newer.
_ArgumentError: type[Any] = typer.BadParameter.__mro__[-4]

# Each panel of the help, its modules in `commands`, and their commands.
_PANELS = {
    "Corpora": {"dedup": ("dedup", "decontaminate", "run"), "state": ("state",)},
    "Filters": {
        "build": ("build",),
        "check": ("check",),
        "edit": ("add", "remove", "merge"),
        "info": ("info",),
        "plan": ("plan",),
        "top": ("top",),
    },
    "Look-ups": {"find": ("index", "find"), "lists": ("blocklist",)},
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"maybeset {maybeset.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Have I seen this before? Deduplicate corpora, and build and query filters.

    Examples:
        maybeset dedup < urls.txt > unique.txt
        maybeset dedup crawl/ -o clean/ --mode near
        maybeset build ids.txt -o ids.mset
        maybeset build --help
    """


def make_app(wanted: str = "") -> typer.Typer:
    """If a command is `wanted`, only its module is imported, which starts it sooner."""
    app = typer.Typer(
        cls=help.Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    modules = [(panel, *module) for panel, own in _PANELS.items() for module in own.items()]
    for panel, name, commands in [module for module in modules if wanted in module[2]] or modules:
        own = import_module(f"maybeset.cli.commands.{name}").app
        if wanted in commands and own.registered_commands:  # Typer is slow to build each command.
            own = copy.copy(own)
            own.registered_commands = [
                command for command in own.registered_commands if _name_of(command) == wanted
            ]
        for command in (*own.registered_commands, *own.registered_groups):
            command.rich_help_panel = panel
        _use_own_help(own)
        app.add_typer(own)
    return app


def _name_of(command: Any) -> str:
    return str(command.name or command.callback.__name__)


def _use_own_help(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = help.Command
    for group in app.registered_groups:
        group.cls = help.Group
        if group.typer_instance:
            _use_own_help(group.typer_instance)


def _describe(error: Exception) -> str:
    if isinstance(error, _ArgumentError):
        return " ".join(error.format_message().splitlines())
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    return " ".join(str(error).splitlines()) if isinstance(error, OSError) else str(error)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


def _run(arguments: list[str]) -> int:
    # Typer's own runner would end a broken pipe with status 1, which here means "no match".
    command = typer.main.get_command(make_app(arguments[0]))
    try:
        with command.make_context("maybeset", arguments) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    return 0


def main() -> NoReturn:
    if logging.lastResort:
        logging.lastResort.setFormatter(_Printable())
    gc.set_threshold(100_000)  # Imports make many objects, and hardly any garbage.
    process.stop_on_signals()
    try:
        process.prepare_streams()
        process.fit_libraries_to_limits()
        process.wake_on_signals()
        status = _run(sys.argv[1:] or ["--help"])
        sys.stdout.flush()
    except BrokenPipeError:
        process.drop_output()
        status = 128 + signal.SIGPIPE
    except KeyboardInterrupt as stop:
        process.drop_output()
        status = 128 + (stop.number if isinstance(stop, process.Stopped) else signal.SIGINT)
    except (
        _ArgumentError,
        MaybesetError,
        OSError,
        ValueError,
        MemoryError,
        ImportError,
    ) as error:
        print("maybeset:", printable(_describe(error)), file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            process.drop_output()
        status = EXIT_ERROR
    except Exception:
        print(*map(printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
        status = EXIT_ERROR
    gc.freeze()  # Or the interpreter would search them all again at exit.
    sys.exit(status)
