"""What a command tells its user on standard error."""

import sys

from maybeset.errors import printable


def tell(*notes: str) -> None:
    """Prints each on a line of its own, with nothing that a terminal would take for a command."""
    for note in notes:
        print(printable(note), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
