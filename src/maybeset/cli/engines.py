"""The options of every command that can run on Ray."""

from typing import Annotated, Literal

import typer

_PANEL = "Cluster"

Engine = Annotated[
    Literal["local", "ray"],
    typer.Option("--engine", help="Where the work is done.", rich_help_panel=_PANEL),
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        "--ray-address",
        metavar="HOST:PORT",
        help="The cluster to join.",
        show_default="$RAY_ADDRESS, or else Ray is started here",
        rich_help_panel=_PANEL,
    ),
]
