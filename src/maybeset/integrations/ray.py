"""Deduplication of a Ray Data dataset."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from maybeset.corpus.cluster import judging, session
from maybeset.corpus.cluster.mesh import Each, Lane, fetched, open_mesh
from maybeset.corpus.deduper import Mode
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.modes.exact import ExactFingerprinter
from maybeset.corpus.modes.near import NearFingerprinter
from maybeset.corpus.settings import make_rules, one_of, purpose_of
from maybeset.records import fields, in_memory
from maybeset.records.contract import ReadOptions

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["drop_duplicates"]

_TASK_BYTES = 1 << 30


def drop_duplicates(
    dataset: "Dataset",
    column: str | Sequence[str],
    *,
    mode: Mode = "exact",
    threshold: float | None = None,
    ngram: int | None = None,
) -> "Dataset":
    """The rows whose `column` repeats no earlier row's, by the rules of `maybeset dedup`.

    Give several columns to compare each with its own. A column holds what a field may, chats
    included; rows with nothing in any of them all stay. The dataset is materialized, and "earlier"
    is by the order of its blocks, which the result keeps.
    """
    import ray.data

    one_of("mode", mode, Mode)
    reading = ReadOptions(purpose_of(mode), (column,) if isinstance(column, str) else tuple(column))
    if not reading.fields:
        raise ValueError("give at least one column to compare")
    fields.check(reading)
    settings = make_rules(mode, reading, threshold=threshold, ngram=ngram)
    rules = judging.Rules(
        {"exact": ExactFingerprinter(os.urandom(16))}, settings.get("threshold", 1)
    )
    if mode == "near":
        rules.fingerprinters["near"] = NearFingerprinter(rules.threshold, settings["ngram"])
    result: Dataset = dataset.materialize()
    if not (blocks := result.to_arrow_refs()):
        return result
    with session.connected(None, None) as cores:
        lanes = max(cores, result.size_bytes() // _TASK_BYTES)
        with open_mesh(min(lanes, len(blocks)), _TASK_BYTES) as mesh:
            runs = np.array_split(np.arange(len(blocks)), mesh.width)
            own = Each([blocks[at] for at in run] for run in runs)
            sizes, *prints = mesh.run(_read, rules, own, reading, values=3, mails=judging.MAILS)
            verdicts = judging.decide(mesh, rules, *prints)
            kept = [
                mesh.call(_keep, block, verdict, first)
                for its_blocks, firsts, verdict in zip(own, fetched(sizes), verdicts, strict=True)
                for block, first in zip(its_blocks, firsts, strict=True)
            ]
            result = ray.data.from_arrow_refs(kept)
    return result


def _read(
    lane: Lane, rules: judging.Rules, blocks: list[Any], reading: ReadOptions
) -> tuple[Any, ...]:
    firsts = [0]

    def batches() -> Iterator[judging.Records]:
        for table in fetched(blocks):
            firsts.append(firsts[-1] + len(table))
            if not len(table):
                continue
            for name in reading.fields:
                if name not in table.column_names:
                    raise ValueError(f"there is no column {name!r}, only {table.column_names}")
            for piece in in_memory.pieces(table, reading):
                yield judging.Records(piece.values, piece.texts, piece.live)

    notes, signed = judging.fingerprint(lane, rules, batches())
    return firsts[:-1], notes, signed


def _keep(table: pa.Table, verdict: Verdict, first: int) -> pa.Table:
    return table.filter(~verdict.removed[first : first + len(table)])
