"""The contract between the driver, which judges, and an engine, which reads and writes."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

from maybeset.corpus.engines.orders import Edited, Order, Written
from maybeset.corpus.engines.pieces import Event, Examiner, Part, Piece


class Engine(Protocol):
    """Only the driver's thread calls it. References are read, and never written."""

    shares_memory: bool
    """Its fingerprinter need not be pickled."""

    def split(self, parts: Sequence[Part]) -> Sequence[Part]:
        """The same inputs, in the parts in which it wants to read them."""

    def read(self, examiner: Examiner, parts: Sequence[Part]) -> Generator[list[Event], None, None]:
        """The events of all parts in order, several at a time if they are ready."""

    def begin(self, part: Part) -> None:
        """Starts the output of a part that has been read."""

    def write(self, piece: Piece, order: Order) -> None: ...

    def end(self) -> None: ...

    def results(self, *, wait: bool) -> Iterator[Edited | Written]:
        """What has come of the orders since the last call, in order; with `wait`, of all orders
        for parts that have ended. Raises a writer's error in its turn."""
