"""The output folder, in which the workers' drafts get their names."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from maybeset.corpus.output.claims import CLAIMS
from maybeset.corpus.output.destination import Destination
from maybeset.corpus.output.drafts import Draft, Drafts, draft_name
from maybeset.corpus.output.evidence_folder import EvidenceFolder
from maybeset.corpus.output.folders import Move, RemoteFolder, Stamp
from maybeset.corpus.output.places import WORK
from maybeset.records.contract import Source
from maybeset.storage import system
from maybeset.storage.atomic import atomic_write, sync_folder
from maybeset.storage.permissions import Access

# In the work folder: the path of each draft that is in the remote store.
_STAGED = "staged.json"


class _Finished(NamedTuple):
    move: Move
    stamp: Stamp


class OutputFolder:
    """Files are written as drafts in `work`, and get their names only in `publish`."""

    def __init__(
        self,
        destination: Destination,
        evidence: EvidenceFolder,
        sources: Sequence[Source],
        access: Access,
        state_path: str | None,
    ) -> None:
        """`access` is for the folders that it makes. A file follows its own input."""
        self.folder, self.work, self.state_path = destination.folder, evidence.work, state_path
        self.claims, self.replaced = destination.claims, destination.replaced
        self._destination, self._evidence, self._access = destination, evidence, access
        self._work = str(self.work)
        self._numbers = {source.output_name: number for number, source in enumerate(sources)}
        self._unsynced: list[str] = []
        self._unpublished: dict[str, _Finished | None] = {}
        """None for a file that was removed whole."""
        self.new_origins: dict[str, list[Any]] = {}
        """For the drafts, what `Claims.origins` will hold."""

    def work_id(self) -> list[str]:
        """It changes whenever a run starts over, so a state's notes cannot fit another's drafts."""
        return [name.removesuffix(".id") for name in os.listdir(self.work) if name.endswith(".id")]

    def drafts(self, *, on_ray: bool) -> Drafts:
        """Returns the place for the drafts. On Ray, those of a remote output go to its store."""
        if not (on_ray and (remote := self._remote_stage())):
            return Drafts(self._work, self.folder.location)
        remote.system.create_dir(folder := remote.child(WORK).path)
        return Drafts(folder, self.folder.location, remote.system)

    def accept(self, name: str, draft: Draft | None) -> Stamp | None:
        """Makes a draft one to publish, and returns its stamp. With none there is to be no such
        file, as its one document was removed."""
        if not draft:
            self._unpublished[name] = None
            return None
        if not draft.is_remote:
            self._unsynced.append(draft.path)
        stamp = draft.stamp[:1] if isinstance(self.folder, RemoteFolder) else draft.stamp
        self._unpublished[name] = _Finished(Move(draft.path, name, draft.is_remote), stamp)
        return stamp

    def _remote_stage(self) -> RemoteFolder | None:
        if not isinstance(self.folder, RemoteFolder):
            return None
        beside = self._evidence.folder
        if isinstance(beside, RemoteFolder) and beside.system.equals(self.folder.system):
            return beside
        return self.folder

    def clear_staging(self) -> None:
        if remote := self._remote_stage():
            remote.delete_folder(WORK)

    def _staged_drafts(self) -> dict[str, _Finished]:
        """Those that an interrupted run left in the remote store."""
        if not (remote := self._remote_stage()) or not os.path.exists(self.work / _STAGED):
            return {}
        paths = json.loads((self.work / _STAGED).read_bytes())
        found = remote.child(WORK).find(map(os.path.basename, paths.values()))
        return {
            name: _Finished(Move(path, name, True), found[base].stamp)
            for name, path in paths.items()
            if (base := os.path.basename(path)) in found
        }

    def take_up(self, stamps: Mapping[str, Stamp | None]) -> bool:
        """Goes on with an interrupted run's files, if each, draft or published, has its stamp."""
        drafts: dict[str, _Finished | None] = {}
        staged = self._staged_drafts()
        for name, stamp in stamps.items():
            if stamp is None:
                drafts[name] = None
                continue
            found = self.replaced[name].stamp if name in self.replaced else None
            if name in staged:
                drafts[name], found = staged[name], staged[name].stamp
            with suppress(FileNotFoundError):
                status = os.stat(path := f"{self._work}/{draft_name(self._numbers[name])}")
                if name not in staged:
                    drafts[name] = _Finished(
                        Move(path, name), found := self.folder.stamp_of(status)
                    )
            if found != stamp:
                return False
        self._unpublished |= drafts
        return True

    def sync(self) -> None:
        system.sync_files(self._unsynced)
        self._unsynced.clear()
        moves = (draft.move for draft in self._unpublished.values() if draft)
        staged = {m.name: m.draft for m in moves if m.staged} if self._remote_stage() else {}
        # An old list could name a draft that has since been written anew on this machine.
        if staged or os.path.exists(self.work / _STAGED):
            with atomic_write(self.work / _STAGED) as file:
                file.write(json.dumps(staged).encode())
        sync_folder(self.work)

    def publish(self) -> None:
        """The evidence has no report from here until a new one is published: it is incomplete."""
        files = self._unpublished.copy()
        self.sync()
        found = self.folder.find(files)
        self._destination.refuse_strangers(found)
        for name, file in files.items():
            if file:
                self.claims.stamps[name] = [file.stamp]
            if file and (old := found.get(name)):
                # A crash may leave either.
                self.claims.stamps[name].append(old.stamp)
                if not file.move.staged:
                    old.access.narrow(file.move.draft)
            if origin := self.new_origins.pop(name, None):
                self.claims.origins[name] = origin
            else:
                self.claims.origins.pop(name, None)
        self._evidence.draft(CLAIMS, self.claims.to_bytes())
        self._evidence.mark_incomplete()
        self._evidence.publish(CLAIMS)
        self.folder.move_in([file.move for file in files.values() if file], self._access)
        for name, file in files.items():
            if not file and name in found:
                self.folder.delete(name)
            del self._unpublished[name]
