"""One block of a file as each step of a pipeline sees it."""

from collections.abc import Sequence

import numpy as np

from maybeset.corpus.steps.step import Cutter
from maybeset.errors import CorruptFileError
from maybeset.records.contract import Batch, Block, ReadOptions
from maybeset.records.edits import NO_EDITS, Edits
from maybeset.records.texts import Indexes, Texts


class StepBatches:
    """Parses a block when asked, with a step's own fields and after the cuts of the steps before.

    Removed records stay in it, so a record has the same index for every step.

    Attributes:
        cuts: Each step's cuts, as in a `Verdict`. Set them before asking about a later step.
    """

    def __init__(
        self,
        block: Block,
        readings: Sequence[ReadOptions],
        cutters: Sequence[Cutter | None],
        first_batch: Batch | None = None,
    ) -> None:
        """`first_batch` is the first step's batch, if the block has been parsed for it already."""
        self._readings, self._cutters = readings, cutters
        self.input_bytes, self.block_bytes = block.input_bytes, block.size_bytes
        self.cuts: dict[int, Indexes] = {}
        # The keys begin with the last step whose cuts have been made, or -1.
        self._blocks = {-1: block}
        self._batches = {(-1, readings[0]): first_batch} if first_batch else {}
        self._edits: dict[int, tuple[Edits, Texts]] = {}

    @property
    def size_bytes(self) -> int:
        """Batches with the same fields share their memory, as a rule."""
        sizes = {id(batch.values.data): batch.size_bytes for batch in self._batches.values()}
        return sum(sizes.values()) or self.block_bytes

    def _last_cut(self, step: int) -> int:
        return max((earlier for earlier in self.cuts if earlier < step), default=-1)

    def batch(self, step: int) -> Batch:
        if (cut := self._last_cut(step)) not in self._blocks:
            self.batch(cut)
            self._blocks[cut] = self._blocks[self._last_cut(cut)].edited(
                self.batch(cut), self.edits(cut)[0]
            )
        if (key := (cut, self._readings[step])) not in self._batches:
            self._batches[key] = self._blocks[cut].parse(self._readings[step])
        return self._batches[key]

    def edits(self, step: int) -> tuple[Edits, Texts]:
        """Returns what that step leaves of the records that it cuts, and for each of those a JSON
        array that lists its cuts."""
        if (cuts := self.cuts.get(step)) is None or not (cutter := self._cutters[step]):
            return NO_EDITS, NO_EDITS.texts
        if step not in self._edits:
            try:
                kept, listed = cutter(self.batch(step).texts, cuts)
            except ValueError as error:
                # A judge cuts only what it saw, so these cuts were stored.
                raise CorruptFileError(
                    f"the state's journal does not fit an input: {error}"
                ) from error
            self._edits[step] = Edits(np.unique(cuts[:, 0]), kept), listed
        return self._edits[step]
