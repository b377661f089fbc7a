"""Turns the options that steps and runs declare into those of a command."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer

from maybeset.cli import engines, reading
from maybeset.corpus.option_docs import Option

# Commands that are not about corpora have these too, and all word them alike.
_SHARED = {
    "format": reading.Format,
    "records": reading.Records,
    "encoding": reading.Encoding,
    "missing": reading.Missing,
    "no_header": reading.NoHeader,
    "quoting": reading.Quoting,
    "whole_files": reading.WholeFiles,
    "workers": reading.Workers,
    "engine": engines.Engine,
    "ray_address": engines.RayAddress,
}
_METAVARS = {
    **dict.fromkeys(["state", "evidence"], "DIR"),
    **dict.fromkeys(["threshold", "min_overlap"], "SHARE"),
    "against": "REF",
    "approximate": "RATE",
    "keep": "first|longest|max:FIELD|min:FIELD",
    "memory": "SIZE",
}
_PANELS = {
    **dict.fromkeys(["keep", "annotate", "count_field"], "Curating"),
    **dict.fromkeys(["field", "on_error"], "Reading"),
    **dict.fromkeys(["state", "evidence", "dry_run", "memory", "compression_level"]),
}


def _parameter(name: str, option: Option) -> inspect.Parameter:
    if name == "header":
        name, option = "no_header", option._replace(default=False)
    kinds = (
        (option.type,)
        if get_origin(option.type) is Literal
        else get_args(option.type) or (option.type,)
    )
    kind, help = kinds[0], option.help.replace("`", "")
    if repeats := kind is Any or Iterable[str] in kinds:
        kind, help = list[str], f"{help} May repeat."
    elif str in kinds:
        kind = str
    default = None if repeats else bool(option.default) if kind is bool else option.default
    metavar = _METAVARS.get(name, {int: "N", float: "X", str: "NAME", list[str]: "NAME"}.get(kind))
    flag = typer.Option(
        f"--{name.replace('_', '-')}",
        metavar=metavar,
        help=help,
        rich_help_panel=_PANELS.get(name, "Rules"),
    )
    annotation = _SHARED.get(name, Annotated[Union[kind, None], flag])  # noqa: UP007
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def taking(options: Mapping[str, Option]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options, in place of its `**options`. It is passed those that are
    set."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = (signature := inspect.signature(command)).parameters.values()
        names = [name for name in options if name not in (*signature.parameters, "progress")]
        parameters = [*own, *(_parameter(name, options[name]) for name in names)]

        @functools.wraps(command)
        def with_options(no_header: bool, **given: Any) -> None:
            command(header=not no_header, **{n: v for n, v in given.items() if v is not None})

        vars(with_options)["__signature__"] = signature.replace(parameters=parameters)
        with_options.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return with_options

    return decorate
