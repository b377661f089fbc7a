"""Reads the steps of a pipeline from a TOML file."""

import os
import tomllib
from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from maybeset.corpus.job import RunOptions
from maybeset.corpus.option_docs import options_of
from maybeset.corpus.options import dedup_modes, make_step
from maybeset.corpus.steps.step import Step
from maybeset.records.locations import is_remote
from maybeset.storage.atomic import StrPath

MOST_BYTES = 1 << 20
_SHAPE = "write [[step]] above each step's mode and options"


def read_steps(path: StrPath) -> list[Step]:
    """Raises ValueError, which names the line or the step, for any mistake in the file."""
    with open(path, "rb") as file:
        if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise ValueError(
                f"it is over the limit of {MOST_BYTES >> 20} MiB for a pipeline's file"
            )
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"not valid TOML in UTF-8: {error}") from None
    for name in document.keys() - {"step"}:
        _refuse_run_option(name)
        raise ValueError(f"{name!r} is not within a step; {_SHAPE}")
    tables = document.get("step")
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ValueError(f"it lists no steps; {_SHAPE}")
    steps = []
    for number, table in enumerate(tables, 1):
        try:
            steps.append(_step(table, os.path.dirname(path)))
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {number}: {error}") from None
    return steps


def _refuse_run_option(name: str) -> None:
    if name in options_of(RunOptions):
        flag = "no-header" if name == "header" else name.replace("_", "-")
        raise ValueError(f"{name!r} is an option of the whole run; give --{flag} to the command")


def _step(table: dict[str, Any], folder: str) -> Step:
    options = {name.replace("-", "_"): value for name, value in table.items()}
    kinds = dedup_modes() | Step.modes
    if not isinstance(mode := options.pop("mode", None), str):
        raise ValueError(f"it needs a mode, one of {', '.join(kinds)}")
    known = options_of(kinds[mode]) if mode in kinds else {}
    for name, value in options.items():
        _refuse_run_option(name)
        if name in known:
            _require_type(name, value, known[name].type)
    if against := options.get("against"):
        names = [against] if isinstance(against, str) else against
        options["against"] = [own if is_remote(own) else os.path.join(folder, own) for own in names]
    return make_step(mode, options, kinds)


def _require_type(name: str, value: Any, kind: Any) -> None:
    if kind is Any or Iterable[str] in get_args(kind):
        kind = str | list[str]
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name} = {value!r:.60}: {error}") from None
