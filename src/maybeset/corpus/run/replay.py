"""Which inputs a state has seen before, and the runs that would misuse what it remembers."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from maybeset.corpus.output.destination import Destination
from maybeset.corpus.output.output_folder import OutputFolder
from maybeset.corpus.state.ledger import Entry, stored_entries
from maybeset.corpus.state.parts import State
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.records.contract import Source


def require_references(state: State, step: int, given: Sequence[Source]) -> None:
    """A state cannot forget a reference, and must not apply one unasked. One may have moved."""
    references = [
        entry
        for entry in stored_entries(state.folder, state.snapshots)
        if entry.reference and entry.step == step
    ]
    locations = {source.location for source in given}
    if absent := {entry.location for entry in references} - locations:
        contents = {source.content_digest() for source in given if source.size_bytes is not None}
        absent -= {entry.location for entry in references if entry.content in contents}
    for entry in references:
        if entry.location in absent:
            raise IncompatibleError(
                f"the state in {state.folder} was made with --against {entry.name}, "
                "and this run is without it; give it again, or use another folder"
            )


class EarlierInputs:
    """Finds a run's files in the ledger, so that a file which the state has judged gets the same
    verdicts again. Ask it about the references first, and then about the inputs, in order."""

    def __init__(self, entries: Sequence[Entry], used: Iterable[int], keep: str) -> None:
        """`used` are the places of the inputs that a resumed run has finished, and `keep` is this
        run's `--keep`."""
        self._keep = keep
        self._entries, used = list(entries), set(used)
        self._references: dict[tuple[str, str | None, int], int] = {}
        reference_contents: dict[tuple[str | None, int], set[str]] = defaultdict(set)
        self._inputs: dict[tuple[str | None, str], deque[int]] = defaultdict(deque)
        self._contents: dict[str | None, set[str]] = defaultdict(set)
        self._newest_reference, self._next_place = (-1, ""), len(entries)
        self._all_contents = {entry.content for entry in entries} - {None}
        for place, entry in enumerate(entries):
            if entry.content is not None and entry.reference:
                self._references.setdefault((entry.content, entry.read_as, entry.step), place)
                reference_contents[entry.read_as, entry.step].add(entry.content)
                self._newest_reference = place, entry.name
            elif entry.content is not None and place not in used:
                self._inputs[entry.location, entry.content].append(place)
                self._contents[entry.location].add(entry.content)
        # All references of a step share one set, as a copy for each would take quadratic memory.
        self._reference_contents = {key: frozenset(own) for key, own in reference_contents.items()}

    def has_judged(self, content: str | None) -> bool:
        return content in self._all_contents

    def contents(self, source: Source, step: int | None) -> frozenset[str]:
        """Returns the digests of its bytes for which the next `find` would give a place."""
        if step is None:
            return frozenset(self._contents.get(source.location, ()))
        return self._reference_contents.get((source.read_as, step), frozenset())

    def find(self, source: Source, content: str | None, step: int | None) -> int | None:
        """Returns its place in the ledger, if the verdicts of then are to be given again. `step` is
        the index of the step whose reference it is, or None for an input."""
        if content is None:
            return None
        if step is not None:
            if (place := self._references.get((content, source.read_as, step))) is None:
                self._newest_reference = self._next_place, source.name
            return place
        if not (places := self._inputs.get((source.location, content))):
            return None
        place = places.popleft()
        if (then := self._entries[place].read_as) not in (None, source.read_as):
            raise IncompatibleError(
                f"the state has read {source.name} as {then}, not as {source.read_as}; "
                "read it as then, or use another state"
            )
        if (then := self._entries[place].keep) != self._keep:
            raise IncompatibleError(
                f"the state judged {source.name} with --keep {then}, and cannot choose again by "
                f"{self._keep}; leave it out, or first forget that run with `maybeset state undo`"
            )
        if place < self._newest_reference[0]:
            raise IncompatibleError(
                f"the state judged {source.name} without --against {self._newest_reference[1]} "
                "as it is now, and would keep its matches; leave it out, or use another state"
            )
        return place


def _remembers(entries: Sequence[Entry], origin: list[Any]) -> bool:
    place = origin[0]
    return (
        isinstance(place, int) and place < len(entries) and entries[place].identity == origin[1:4]
    )


def require_deliverer(output: Destination, state: State | None, path: str | None) -> None:
    """Refuses to replace what a state delivered, unless the run has that state. `path` is where
    the run's state is or will be; one that died before its commit is known by that alone."""
    entries = stored_entries(state.folder, state.snapshots) if state else []
    undone = set(map(repr, state.undone if state else ()))
    for name in output.replaced:
        origin = output.claims.origins.get(name)
        if not origin or origin[4:] == [path] or repr(origin[:4]) in undone:
            continue
        if not _remembers(entries, origin):
            then = f"--state {origin[4]}" if origin[4:] else "a --state"
            raise MaybesetError(
                f"{output.folder.location}/{name} was delivered with {then}, and this run has "
                f"{'another' if path else 'none'}; give that state, or choose another output folder"
            )


def keep_deliveries(output: OutputFolder, name: str, place: int, entries: Sequence[Entry]) -> None:
    """Refuses to replace a file whose records the state would never let through again."""
    output.new_origins[name] = [place, *entries[place].identity, output.state_path]
    origin = output.claims.origins.get(name)
    if origin and origin[0] != place and name in output.replaced and _remembers(entries, origin):
        raise MaybesetError(
            f"{output.folder.location}/{name} holds what the state kept of an earlier input, "
            "which would be lost; move it away or choose another output folder. To do that run "
            "over, first forget it with `maybeset state undo`"
        )
