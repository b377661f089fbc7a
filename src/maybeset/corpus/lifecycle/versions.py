"""Finds the inputs that a state has emptied because it knew an earlier version of them."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from maybeset.corpus.state.journal import Verdicts
from maybeset.corpus.state.ledger import Ledger
from maybeset.corpus.state.parts import State
from maybeset.corpus.totals import RepeatedInput, Report

_PIECE_ROWS, _NEARLY_ALL = 1 << 18, 0.9


def note_repeated_inputs(
    report: Report, state: State, ledger: Ledger, verdicts: Verdicts, places: Sequence[int]
) -> None:
    """`places` are those of the report's files in the ledger.

    An input repeats an earlier one of the same path if it loses more than half of its records to
    that, or more than half as many as that kept. A day's new file under an old name does neither.
    """
    entries, versions, own = ledger.entries, defaultdict(list), set(places)
    for place, entry in enumerate(entries):
        if not entry.reference and place not in own:
            versions[entry.location].append(place)
    starts = [note["first_input"] for note in state.runs]
    found = []
    for place, counts in zip(places, report["files"], strict=True):
        entry = entries[place]
        if not (earlier := [at for at in versions.get(entry.location, ()) if at < place]):
            continue
        lost = _removals_by_cause(ledger, verdicts.of(entry.first, entry.records))
        # A record that lost all its lines names no cause, nor does any under --approximate.
        # Those are put down to the latest version only if hardly anything is left.
        if lost.total() >= _NEARLY_ALL * entry.records:
            lost[earlier[-1]] += lost[-1]
        version = max(earlier, key=lost.__getitem__)
        then = entries[version]
        kept_then = then.records - len(verdicts.of(then.first, then.records).removals)
        if 2 * lost[version] > min(entry.records, kept_then) > 0:
            run = int(np.searchsorted(starts, version, "right"))
            found.append(RepeatedInput(file=counts["file"], run=run, removed=lost[version]))
    if found:
        last_run = len(state.runs_with(len(entries), finished=True))
        runs = last_run - min(own["run"] for own in found) + 1
        command = ["maybeset", "state", "undo", str(state.folder)]
        report["repeated_inputs"] = found
        report["undo_command"] = shlex.join(command + ["--runs", str(runs)] * (runs > 1))


def _removals_by_cause(ledger: Ledger, verdicts: Verdicts) -> Counter[int]:
    """By the place of the input that holds the cause, or -1."""
    lost, causes = Counter[int](), verdicts.removals["cause"]
    for start in range(0, len(causes), _PIECE_ROWS):
        owners, _ = ledger.locate(causes[start : start + _PIECE_ROWS])
        places, counts = np.unique(owners, return_counts=True)
        lost.update(dict(zip(places.tolist(), counts.tolist(), strict=True)))
    return lost
