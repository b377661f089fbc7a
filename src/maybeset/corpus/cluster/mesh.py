"""Runs a step on every lane, and carries rows between lanes through Ray's object store.

A lane is a number, not a process: each step of each lane is a task of its own, and a pure function
of its inputs. Rows arrive in the order of the lanes that sent them, and then as they were sent.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import ray
from ray.exceptions import RayError, RayTaskError

import maybeset
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.records.texts import Indexes

Rows: TypeAlias = tuple[npt.NDArray[Any], ...]
"""Columns of one length."""
Inbox: TypeAlias = list[Rows]

# A task sends to this many others at most. Wider meshes pass rows on in several hops, so that the
# objects number lanes x FAN x hops and not lanes x lanes.
FAN = 64
# Something is numbered by its lane and, in this many low bits, its place there.
PLACE_BITS = 40
# Rows are handled in pieces of at least this size, where there are so many.
_PIECE_BYTES = 1 << 18
_RETRIES = 8
_SETTLE_SECONDS = 30


class Each(list[Any]):
    """An input with an item, or Ray's reference to one, for each lane."""


class Mail(list[list[Any]]):
    """Rows on their way. A step that is given it gets its lane's `Inbox`."""


def lane_of(numbers: Indexes) -> Indexes:
    return numbers >> PLACE_BITS


def joined(inbox: Sequence[Rows], *empty: npt.DTypeLike) -> Rows:
    """All the rows as one piece. `empty` are the columns' types, in case there are none."""
    if not inbox:
        return tuple(np.empty(0, dtype) for dtype in empty)
    return tuple(map(np.concatenate, zip(*inbox, strict=True)))


def _packed(pieces: Iterable[Rows]) -> Inbox:
    groups, room = list[Inbox](), 0
    for rows in pieces:
        if room <= 0:
            groups.append([])
            room = _PIECE_BYTES
        groups[-1].append(rows)
        room -= sum(column.nbytes for column in rows)
    return [joined(group) if group[1:] else group[0] for group in groups]


@dataclass(frozen=True)
class _Shape:
    radix: int
    hops: int
    memory_bytes: int
    version: str = maybeset.__version__


class Lane:
    """A step's first argument."""

    def __init__(self, shape: _Shape, index: int, mails: int, hop: int) -> None:
        self.index, self.first = index, index << PLACE_BITS
        self.width: int = shape.radix**shape.hops
        self.memory_bytes = shape.memory_bytes
        self._shape, self._hop = shape, hop
        self.sent: list[Inbox] = [[] for _ in range(mails * shape.radix)]

    def by_hash(self, words: npt.NDArray[np.uint64]) -> Indexes:
        """A lane for each uniform word."""
        return ((words >> 32) * np.uint64(self.width) >> 32).view(np.int64)

    def send(self, to: Indexes, *columns: npt.NDArray[Any], mail: int = 0) -> None:
        """Each hop settles one digit of the rows' lanes, the lowest first."""
        radix, hops = self._shape.radix, self._shape.hops
        digits = (to if hops == 1 else to // radix**self._hop % radix).astype(np.uint8)
        if self._hop + 1 < hops:
            columns = (to.astype(np.int32), *columns)
        order = np.argsort(digits, kind="stable")
        bounds = np.searchsorted(digits[order], np.arange(radix + 1, dtype=np.uint8)).tolist()
        for digit, (start, end) in enumerate(pairwise(bounds)):
            if start < end:
                rows = tuple(column.take(order[start:end], axis=0) for column in columns)
                self.sent[mail * radix + digit].append(rows)


def _relay(lane: Lane, inbox: Inbox) -> None:
    for rows in inbox:
        lane.send(*rows)


@ray.remote(max_retries=_RETRIES)
def _step(
    step: Callable[..., Any], shape: _Shape, place: tuple[int, int, int], sizes: Any, *given: Any
) -> Any:
    if shape.version != maybeset.__version__:
        raise IncompatibleError(
            f"a node has maybeset {maybeset.__version__}, not {shape.version}; install one on all"
        )
    lane, rest = Lane(shape, *place), iter(given)
    inputs = [
        next(rest) if size is None else _packed(chain.from_iterable(islice(rest, size)))
        for size in sizes
    ]
    return (None, *(step(lane, *inputs) or ()), *map(_packed, lane.sent))


@ray.remote(max_retries=_RETRIES)
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return None, function(*arguments)


class Mesh:
    """Make one with `open_mesh`."""

    def __init__(self, lanes: int, memory_bytes: int) -> None:
        hops = max(math.ceil(math.log(lanes, FAN) - 1e-9), 1)
        radix = math.ceil(lanes ** (1 / hops) - 1e-9)
        self._shape = _Shape(radix, hops, memory_bytes)
        self.width: int = radix**hops
        self.started: list[Any] = []
        """An empty result of each task, by which to await it without holding its others."""

    def run(
        self, step: Callable[..., Any], *inputs: Any, values: int = 0, mails: int = 0
    ) -> list[Any]:
        """Starts `step(lane, *inputs)`, which returns a tuple of `values` things, on every lane.
        Gives an `Each` for each of those, and then each `Mail`."""
        results = self._run(step, inputs, values, mails, 0)
        for at in range(values, values + mails):
            for hop in range(1, self._shape.hops):
                (results[at],) = self._run(_relay, [results[at]], 0, 1, hop)
        return results

    def _run(
        self, step: Callable[..., Any], inputs: Sequence[Any], values: int, mails: int, hop: int
    ) -> list[Any]:
        radix, lanes = self._shape.radix, range(self.width)
        task = _step.options(num_returns=1 + values + mails * radix, name=_title(step))
        sizes = [radix if isinstance(given, Mail) else None for given in inputs]
        outputs = []
        for index in lanes:
            own = []
            for given in inputs:
                if isinstance(given, Mail):
                    own += given[index]
                else:
                    own.append(given[index] if isinstance(given, Each) else given)
            started, *results = task.remote(step, self._shape, (index, mails, hop), sizes, *own)
            self.started.append(started)
            outputs.append(results)

        def inbox(first: int, index: int) -> list[Any]:
            stride = radix**hop
            digit = index // stride % radix
            senders = (index + (other - digit) * stride for other in range(radix))
            return [outputs[sender][first + digit] for sender in senders]

        return [
            *(Each(results[at] for results in outputs) for at in range(values)),
            *(Mail(inbox(values + at * radix, index) for index in lanes) for at in range(mails)),
        ]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Starts one task, and gives Ray's reference to its result."""
        task: Any = _call.options(num_returns=2, name=_title(function))
        started, result = task.remote(function, *arguments)
        self.started.append(started)
        return result


def _title(function: Callable[..., Any]) -> str:
    return f"maybeset.{function.__name__.lstrip('_')}"


def fetched(references: Iterable[Any]) -> Iterator[Any]:
    """The results, in order, as they come."""
    return map(ray.get, references)


@contextmanager
def open_mesh(lanes: int, memory_bytes: int) -> Iterator[Mesh]:
    """It may have a few more lanes than asked. After an error it waits a while for its tasks, and
    a task's own error is raised as if it had happened here."""
    mesh = Mesh(lanes, memory_bytes)
    try:
        yield mesh
    except BaseException as error:
        # No `ray.cancel`: racing with a task's end, it can abort this process (Ray 2.61).
        if isinstance(error, Exception):
            ray.wait(mesh.started, num_returns=len(mesh.started), timeout=_SETTLE_SECONDS)
        if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
            raise error.cause from error
        if isinstance(error, RayError):
            cause = " ".join(str(getattr(error, "cause", error)).split())
            raise MaybesetError(f"Ray could not finish a task: {cause}") from error
        raise
