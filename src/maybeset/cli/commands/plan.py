"""`maybeset plan`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maybeset.core.arguments import format_size, positive_int
from maybeset.storage.atomic import atomic_write

if TYPE_CHECKING:
    from maybeset.planning import Sizing, Textbook

app = typer.Typer()

_FIELDS = ("size_bytes", "bits_per_key", "error_rate", "cells", "cell_bits", "hashes")


def _whole(name: str, text: str) -> int:
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number such as 1000000 or 1e6, not {text!r}") from None
    return positive_int(name, number)


def _table(sizings: "dict[str, Sizing]", key_bytes: int) -> str:
    from maybeset.planning import FILTERS

    rows = [("kind", "size", "bits/key", "error rate", "m", "cell bits", "k")]
    rows += [
        (
            kind,
            format_size(sized.size_bytes),
            f"{sized.bits_per_key:,.1f}",
            f"{sized.error_rate:g}",
            f"{sized.cells:,}",
            str(sized.cell_bits),
            str(sized.hashes),
        )
        for kind, sized in sizings.items()
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([kind.ljust(first), *map(str.rjust, rest, widths)]) for kind, *rest in rows]
    lines += ["", "m counts bits, counters or slots; k, the places that a look-up reads."]
    lines += [f"set is a Python set of strings of {key_bytes} characters."]
    if missing := [kind for kind in FILTERS if kind not in sizings]:
        lines += [f"Out of reach for: {', '.join(missing)}."]
    return "\n".join(lines)


def _summary(capacity: int, filter_: "Textbook") -> str:
    return (
        f"m = {filter_.bits:,} bits ({format_size(-(-filter_.bits // 8))}), "
        f"{filter_.bits / capacity:,.1f} a key\n"
        f"k = {filter_.hashes}: error rate {filter_.error_rate:.3g}\n"
        f"best k = {filter_.best_hashes}: error rate {filter_.best_error_rate:.3g}"
    )


@app.command()
def plan(
    capacity: Annotated[str, typer.Argument(help="The number of distinct keys, such as 1e9.")],
    error_rate: Annotated[
        float | None,
        typer.Option(metavar="P", help="The chance of a false positive.", show_default="0.01"),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(help="Instead, find the lowest rate that fits a size such as 64MB."),
    ] = None,
    bits: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="Instead, give the error rate of a classic Bloom filter of M bits."
        ),
    ] = None,
    hashes: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="The bits that a key sets, with --bits.", show_default="the best"
        ),
    ] = None,
    key_bytes: Annotated[
        int, typer.Option(metavar="N", help="The length of the keys in the hash set.")
    ] = 64,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Draw error rate against fill.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what each kind of filter would cost, beside a hash set.

    Examples:
        maybeset plan 1e9 --error-rate 1e-6
        maybeset plan 1e9 --size 2GB
        maybeset plan 1000 --bits 10000 --hashes 3
    """
    from maybeset import planning
    from maybeset.cli import plan_plot

    if plot and plot.suffix.lower() != ".svg":
        raise ValueError(f"--plot draws SVG, so the file's name must end in .svg, not {plot}")
    keys = _whole("capacity", capacity)
    planned = planning.plan(  # type: ignore[call-overload]
        keys,
        error_rate,
        size=size,
        bits=None if bits is None else _whole("bits", bits),
        hashes=hashes,
        key_bytes=key_bytes,
    )
    if isinstance(planned, planning.Textbook):
        fields, text = planned._asdict(), _summary(keys, planned)
        draw = partial(plan_plot.of_textbook, keys, planned)
    else:
        fields = {kind: {n: getattr(sized, n) for n in _FIELDS} for kind, sized in planned.items()}
        text, draw = _table(planned, key_bytes), partial(plan_plot.of_filters, keys, planned)
    if plot:
        with atomic_write(plot) as file:
            file.write(draw().encode())
    print(json.dumps(fields, indent=2) if as_json else text)
