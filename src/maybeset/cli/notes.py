"""What a command tells its user on standard error."""

import sys

from maybeset.errors import printable


def tell(*notes: str) -> None:
    """Prints each note on a line of standard error, with control characters escaped."""
    for note in notes:
        print(printable(note), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
