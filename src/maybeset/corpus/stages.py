"""Which fingerprinters and judges make up each mode."""

from collections.abc import Callable
from typing import Any, NamedTuple

from maybeset.corpus.modes.base import Fingerprinter, Judge
from maybeset.corpus.modes.exact import ExactFingerprinter, ExactJudge
from maybeset.corpus.modes.seen import Store
from maybeset.corpus.run import Run
from maybeset.keys import Mask
from maybeset.records.contract import Batch
from maybeset.records.formats.picking import without
from maybeset.storage.memory import affordable

# Beside another stage, `exact` gets this share of the memory: it has one digest for a document.
_EXACT_SHARE = 1 / 8
# The lines of `--against` are also kept by themselves, to count its matches.
REFERENCE_SHARE = 1 / 8
# Input bytes for each digest, roughly. They only choose where a table or a filter starts.
_BYTES_A_LINE, _BYTES_A_DOCUMENT, _BYTES_A_PARAGRAPH, _BYTES_A_SHINGLE = 96, 2048, 256, 24


class Stage(NamedTuple):
    """A record that one stage removes is not live for the next."""

    name: str
    fingerprinter: Fingerprinter[Any]
    make_judge: Callable[[], Judge[Any]]
    in_pieces: Fingerprinter[Any] | None = None
    """Gives the stage's own judge the same in less memory."""

    def fingerprint(self, batch: Batch, dead: Mask | None = None) -> Any:
        """`dead` records will not be live, so no work is spent on them."""
        texts = batch.values if self.name == "exact" else batch.texts
        return (self.in_pieces or self.fingerprinter)(
            texts if dead is None else without(texts, dead)
        )


def make_stages(run: Run) -> list[Stage]:
    job, rules, salt = run.job, run.job.rules, run.state.salt
    inputs, memory_bytes = [*job.references, *job.sources], affordable(job.memory_bytes)

    def store(name: str, share: float, bytes_a_digest: int) -> Store:
        return Store(
            run.state.part_folder(name),
            int(memory_bytes * share),
            run.state.snapshots.get(name),
            durable=run.resumable or job.state is not None,
            expected=sum(source.size_bytes or 0 for source in inputs) // bytes_a_digest,
            approximate=rules.get("approximate"),
        )

    def exact_judge() -> ExactJudge:
        share = 1 if job.mode == "exact" else _EXACT_SHARE
        size = _BYTES_A_LINE if inputs[0].plain_lines else _BYTES_A_DOCUMENT
        return ExactJudge(store("exact", share, size), causes=job.tracks_causes)

    stages = [Stage("exact", ExactFingerprinter(salt), exact_judge)]
    if job.mode == "near":
        from maybeset.corpus.modes.near import NearFingerprinter, NearJudge

        def near_judge() -> NearJudge:
            kept = store("near", 1 - _EXACT_SHARE, _BYTES_A_DOCUMENT)
            return NearJudge(
                kept.folder,
                kept.memory_bytes,
                threshold=rules["threshold"],
                version=rules["near_version"],
                snapshot=kept.snapshot,
                durable=kept.durable,
            )

        near = NearFingerprinter(rules["threshold"], rules["ngram"], rules["near_version"])
        stages.append(Stage("near", near, near_judge, near.in_pieces))
    elif job.mode != "exact":
        from maybeset.corpus.modes.lines import LineFingerprinter, LineJudge

        def line_judge() -> LineJudge:
            size = _BYTES_A_SHINGLE if job.mode == "ngram" else _BYTES_A_PARAGRAPH
            share = 1 - _EXACT_SHARE - REFERENCE_SHARE * bool(job.references)
            return LineJudge(store("lines", share, size), rules.get("threshold", 1.0))

        lines = LineFingerprinter(salt, rules.get("ngram", 0), rules["min_words"], rules["code"])
        stages.append(Stage("lines", lines, line_judge))
    return stages
