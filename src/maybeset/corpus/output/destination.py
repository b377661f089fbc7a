"""What an output folder holds before a run, and whether the run may write there."""

from collections.abc import Iterable, Sequence

from maybeset.corpus.output.claims import CLAIMS, Claims
from maybeset.corpus.output.folders import Folder, Found
from maybeset.corpus.output.places import HIDDEN
from maybeset.errors import MaybesetError


class Destination:
    """Making one changes nothing, so a run that is refused leaves no trace."""

    def __init__(self, folder: Folder, evidence: Folder, names: Sequence[str]) -> None:
        """`names` are those of the files that the run will write."""
        self.folder, self._evidence, self._names = folder, evidence, names
        self._notes_read = evidence.find([CLAIMS])
        self.claims = Claims()
        self.claims.load(evidence)
        self.claims.load(folder.child(HIDDEN))  # Where 0.1.0 kept them.
        self.replaced = folder.find(names)
        """The files that have those names now."""
        if self.claims.strangers(self.replaced):
            self.claims.follow_rename(folder)

    def require_unchanged(self) -> None:
        """For when the run has its lock, which another may have held until a moment ago."""
        if self._evidence.find([CLAIMS]) != self._notes_read:
            raise MaybesetError(f"{self.folder.location} was in use by another run; try again")

    def refuse_strangers(self, found: dict[str, Found]) -> None:
        if strangers := self.claims.strangers(found):
            raise MaybesetError(
                f"{self.folder.location}/{strangers[0]} exists, and is not as an earlier run left "
                f"it, by the notes in {self._evidence.location}; move it away, choose another "
                "output folder, or give that run's --evidence"
            )

    def leftovers(self, replaced: Iterable[str] | None = None) -> list[str]:
        """Outputs of earlier runs that are not `replaced`, by default with this run's files."""
        others = self.claims.stamps.keys() - (self._names if replaced is None else replaced)
        return sorted(self.folder.find(others))

    def refuse_leftovers(self) -> None:
        if not self._notes_read:
            self.claims.follow_rename(self.folder)
        if leftovers := self.leftovers():
            more = f" and {len(leftovers) - 1:,} more" if leftovers[1:] else ""
            raise MaybesetError(
                f"{self.folder.location} holds {leftovers[0]}{more} from an earlier run, which "
                "this one would not decontaminate; remove that, or choose another output folder"
            )
