"""`maybeset plan`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maybeset.core.arguments import format_size, positive_int, size_bytes
from maybeset.storage.atomic import atomic_write

if TYPE_CHECKING:
    from maybeset.planning import Sizing, Textbook

app = typer.Typer()

_DEDUP = "For dedup"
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


def _print_dedup(
    mode: str, documents: int, text_size: str | None, memory: str, disk: str, as_json: bool
) -> None:
    from maybeset.corpus.sizing import ID_BYTES, index_size

    text_bytes = None if text_size is None else size_bytes("--text-size", text_size)
    size = index_size(mode, documents, text_bytes)
    nodes = size.nodes(size_bytes("--node-memory", memory), size_bytes("--node-disk", disk))
    is_possible, each = size.is_spread or nodes == 1, -(-size.memory_bytes // nodes)
    if as_json:
        fields = {"disk_bytes": size.disk_bytes, "memory_bytes": size.memory_bytes}
        print(json.dumps(fields | {"nodes": nodes if is_possible else None}, indent=2))
        return
    print(f"Disk: {format_size(size.disk_bytes)}, with ids of {ID_BYTES} bytes")
    print(f"Memory: {format_size(size.memory_bytes)}")
    if is_possible:
        print(
            f"Nodes with {memory} and {disk}: {nodes:,}, with --memory {format_size(each)} or more"
        )
    else:
        print(f"{mode} keeps its index on one node, which must be {nodes:,} times that large")
    print("That is the most, for a corpus in which nothing repeats. The output is not counted.")


@app.command()
def plan(
    capacity: Annotated[
        str,
        typer.Argument(help="The number of distinct keys, such as 1e9; with --mode, of documents."),
    ],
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
    mode: Annotated[
        Literal["exact", "near", "paragraph", "ngram", "substring"] | None,
        typer.Option(help="Instead, size the index of a dedup.", rich_help_panel=_DEDUP),
    ] = None,
    text_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Of all the text, unpacked.", rich_help_panel=_DEDUP),
    ] = None,
    node_memory: Annotated[
        str, typer.Option(metavar="SIZE", help="Of each machine.", rich_help_panel=_DEDUP)
    ] = "128GB",
    node_disk: Annotated[
        str, typer.Option(metavar="SIZE", help="Of each machine.", rich_help_panel=_DEDUP)
    ] = "2TB",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what each kind of filter would cost beside a hash set, or what a dedup needs.

    Examples:
        maybeset plan 1e9 --error-rate 1e-6
        maybeset plan 1e9 --size 2GB
        maybeset plan 1000 --bits 10000 --hashes 3
        maybeset plan 25e9 --mode near --node-memory 256GB --node-disk 4TB
    """
    if mode:
        if plot or {error_rate, size, bits, hashes} != {None}:
            raise ValueError("--mode sizes a dedup, which takes no options of filters")
        documents = _whole("the number of documents", capacity)
        _print_dedup(mode, documents, text_size, node_memory, node_disk, as_json)
        return
    if text_size:
        raise ValueError("--text-size is for sizing a dedup; give --mode too")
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
