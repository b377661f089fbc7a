"""Reads options from the fields and docstring of a dataclass, and writes them into others."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    type: Any
    default: Any
    help: str


def options_of(kind: type[Any]) -> dict[str, Option]:
    """Returns a dataclass's options, with their descriptions under `Args:` in the docstrings."""
    helps: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        section = inspect.cleandoc(base.__doc__ or "").partition("Args:\n")[2].partition("\n\n")[0]
        for name, text in re.findall(r"(?m)^    (\w+): (.*(?:\n     .*)*)", section):
            helps[name] = " ".join(text.split())
    return {
        field.name: Option(field.type, field.default, helps.get(field.name, ""))
        for field in dataclasses.fields(kind)
        if field.init
    }


def documenting(options: Mapping[str, Option]) -> Callable[[Function], Function]:
    """Lists the options that a function takes as `**options`, in its docstring and its
    signature."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = {name: o for name, o in options.items() if name not in signature.parameters}
        keyword = inspect.Parameter.KEYWORD_ONLY
        own += (inspect.Parameter(name, keyword, default=o.default) for name, o in added.items())
        vars(function)["__signature__"] = signature.replace(parameters=own)
        lines, text = _argument_lines(added), inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = re.sub(r"(?m)^    \*\*options: .*(\n     .*)*", lambda _: lines, text)
        return function

    return decorate


def document_inherited_options(kind: type[Any]) -> None:
    """Lists all of a class's options under `Args:` in its docstring, those of its bases too."""
    lines, text = _argument_lines(options_of(kind)), inspect.cleandoc(kind.__doc__ or "")
    kind.__doc__ = re.sub(r"(?m)(?<=^Args:\n)    .*(\n    .*)*", lambda _: lines, text)


def _argument_lines(options: Mapping[str, Option]) -> str:
    return "\n".join(f"    {name}: {option.help}" for name, option in options.items())
