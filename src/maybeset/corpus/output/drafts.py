"""Drafts, which become the files of the output folder."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, cast

from maybeset.corpus.output.claims import CLAIMS
from maybeset.corpus.output.destination import Destination
from maybeset.corpus.output.evidence_folder import EvidenceFolder
from maybeset.corpus.output.folders import Move, RemoteFolder, Stamp
from maybeset.corpus.output.places import WORK
from maybeset.corpus.output.sinks import Draft
from maybeset.corpus.output.staging import Staging
from maybeset.records.contract import Source, Writer
from maybeset.storage.atomic import sync_files, sync_folder
from maybeset.storage.permissions import Access


class _Finished(NamedTuple):
    move: Move
    stamp: Stamp


class OutputFolder:
    """Files are written as drafts in `work`, and get their names only in `publish`.

    Many threads may call `writing`, `adopt` and `drop` at once, each for a name of its own.
    `sync` and `publish` are for one thread, and take the drafts that were finished by then.
    """

    compresses = True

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
        self._sources, self._work = sources, str(self.work)
        self._numbers = {source.output_name: number for number, source in enumerate(sources)}
        self._unsynced: deque[str] = deque()
        self._unpublished: dict[str, _Finished | None] = {}
        """None for a file that was removed whole."""
        self.new_origins: dict[str, list[Any]] = {}
        """For the drafts, what `Claims.origins` will hold."""

    def work_id(self) -> list[str]:
        """It changes whenever a run starts over, so a state's notes cannot fit another's drafts."""
        return [name.removesuffix(".id") for name in os.listdir(self.work) if name.endswith(".id")]

    def _draft(self, name: str) -> str:
        return f"{self._work}/{self._numbers[name]}.part"

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        name, wanted = source.output_name, False
        path = self._draft(name)
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, source.access.mode)
        try:
            sink = Draft(fd, f"{self.folder.location}/{name}")
            writer = source.writer(cast(BinaryIO, sink))
            yield writer
            wanted = writer.finish()
            sink.start_flush()
        finally:
            os.close(fd)
            if not wanted:
                os.unlink(path)
        if wanted:
            self._finished(name)
        else:
            self.drop(name)

    def _finished(self, name: str) -> None:
        # After the close, at which NFS settles the file's time.
        status = os.stat(path := self._draft(name))
        self._sources[self._numbers[name]].access.narrow(path, status)
        self._unsynced.append(path)
        self._unpublished[name] = _Finished(Move(path, name), self.folder.stamp_of(status))

    def drop(self, name: str) -> None:
        """There is to be no such file: its one document was removed."""
        self._unpublished[name] = None

    def _remote_stage(self) -> RemoteFolder | None:
        if not isinstance(self.folder, RemoteFolder):
            return None
        beside = self._evidence.folder
        if isinstance(beside, RemoteFolder) and beside.system.equals(self.folder.system):
            return beside
        return self.folder

    def staging(self) -> Staging:
        """Where other machines write drafts for `adopt`. It is removed when the run ends."""
        if not (remote := self._remote_stage()):
            return Staging(None, self._work, self.folder.location)
        remote.system.create_dir(folder := remote.child(WORK).path)
        return Staging(remote.system, folder, self.folder.location)

    def clear_staging(self) -> None:
        if remote := self._remote_stage():
            remote.delete_folder(WORK)

    def adopt(self, name: str, path: str, size_bytes: int | None = None) -> None:
        """Makes a closed file in `staging` the draft of `name`. Its size saves a request. A remote
        one is published from where it is, and a run that resumes does not take it up."""
        if isinstance(self.folder, RemoteFolder):
            if size_bytes is None:
                size_bytes = self.folder.system.get_file_info(path).size
            self._unpublished[name] = _Finished(Move(path, name, staged=True), [size_bytes])
        else:
            os.replace(path, self._draft(name))
            self._finished(name)

    def draft_stamp(self, name: str) -> Stamp | None:
        finished = self._unpublished.get(name)
        return finished.stamp if finished else None

    def take_up(self, stamps: Mapping[str, Stamp | None]) -> bool:
        """Goes on with an interrupted run's files, if each, draft or published, has its stamp."""
        drafts: dict[str, _Finished | None] = {}
        for name, stamp in stamps.items():
            if stamp is None:
                drafts[name] = None
                continue
            found = self.replaced[name].stamp if name in self.replaced else None
            with suppress(FileNotFoundError):
                found = self.folder.stamp_of(os.stat(path := self._draft(name)))
                drafts[name] = _Finished(Move(path, name), found)
            if found != stamp:
                return False
        self._unpublished |= drafts
        return True

    def sync(self) -> None:
        sync_files([self._unsynced.popleft() for _ in range(len(self._unsynced))])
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
