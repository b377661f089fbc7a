"""`maybeset state list`, `undo` and `check`."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from maybeset.cli.notes import counted, tell
from maybeset.errors import printable

if TYPE_CHECKING:
    from maybeset.corpus.state.undo import StoredInput, StoredRun

_INPUTS_SHOWN = 10

app = typer.Typer()
state = typer.Typer(
    help="""List the runs that a --state remembers, undo them, or check its files.

    Examples:
        maybeset state list seen/
        maybeset state undo seen/
        maybeset state check seen/
    """
)
app.add_typer(state, name="state")

Folder = Annotated[str, typer.Argument(metavar="DIR", help="The folder of a --state.")]


def _counts(own: "StoredRun | StoredInput") -> str:
    if own.get("reference"):
        return f"{counted(own['records'], 'record')}, as --against"
    return f"{counted(own['records'], 'record')}, {own['removed']:,} removed"


def _lines(run: "StoredRun") -> Iterator[str]:
    when = "by maybeset 0.1.0"
    if run["time"]:
        when = f"{datetime.fromisoformat(run['time']).astimezone():%Y-%m-%d %H:%M}"
    remarks = [f"output in {run['output']}"] * bool(run["output"])
    remarks += ["unfinished"] * (not run["finished"]) + ["cannot be undone"] * (not run["can_undo"])
    yield "; ".join([f"Run {run['run']}, {when}: {_counts(run)}", *remarks])
    for own in run["inputs"][:_INPUTS_SHOWN]:
        yield f"  {own['file']}: {_counts(own)}"
    if more := run["inputs"][_INPUTS_SHOWN:]:
        yield f"  and {len(more):,} more"


@state.command("list")
def list_(
    folder: Folder,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON array, with every input.")
    ] = False,
) -> None:
    """Show the runs, oldest first, with their inputs and counts.

    Examples:
        maybeset state list seen/
        maybeset state list seen/ --json
    """
    from maybeset.corpus.state.undo import list_runs

    runs = list_runs(folder)
    if as_json:
        print(json.dumps(runs, indent=2))
    elif not runs:
        tell("The state remembers no run")
    else:
        print(*(printable(line) for run in runs for line in _lines(run)), sep="\n")


@state.command()
def undo(
    folder: Folder,
    runs: Annotated[int, typer.Option(metavar="N", help="Forget the latest N, all or none.")] = 1,
) -> None:
    """Forget the latest run, so that its records are new again.

    No output file is touched. Run again to replace those of that run, or delete them.

    Examples:
        maybeset state undo seen/
        maybeset state undo seen/ --runs 3
    """
    from maybeset.corpus.state.undo import undo_runs

    forgotten = undo_runs(folder, runs)
    tell("Forgotten:", *(line for run in forgotten for line in _lines(run)))
    if forgotten[0]["time"] is None and forgotten[0]["run"] > 1:
        tell("maybeset 0.1.0 did not record its runs, so each of its inputs counts as one")
    tell("Output files stay as they are. Run again to replace them, or delete them")


@state.command()
def check(folder: Folder) -> None:
    """Read every file of a state, or of a SeenSet, and fail if one is damaged or missing.

    Examples:
        maybeset state check seen/
    """
    from maybeset.corpus.state.checking import check_state

    check_state(folder)
    tell(f"No damage found in {printable(folder)}")
