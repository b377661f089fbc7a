"""Refuses, before anything is written, the jobs that would harm an input or mangle the output."""

import codecs
import os
from collections.abc import Sequence
from pathlib import PurePosixPath

from maybeset.corpus.output.folders import HIDDEN
from maybeset.corpus.settings import Job
from maybeset.records import locations
from maybeset.records.contract import Source
from maybeset.records.formats.jsonl import JsonLines, is_json_document
from maybeset.records.formats.lines import Lines
from maybeset.storage.atomic import StrPath


def _shown(location: StrPath) -> str:
    location = os.fspath(location)
    return locations.shown(location) if locations.is_remote(location) else location


def _resolved(location: StrPath) -> PurePosixPath:
    location = os.fspath(location)
    if locations.is_remote(location):
        return PurePosixPath(locations.shown(location))
    return PurePosixPath(os.path.realpath(location))


def check(job: Job, given_inputs: Sequence[StrPath]) -> None:
    """`given_inputs` are the inputs and references as the user wrote them."""
    for role, folder in (("output", job.output), ("state", job.state)):
        for given in given_inputs:
            if folder and given != "-" and _resolved(folder).is_relative_to(_resolved(given)):
                raise ValueError(
                    f"the {role} folder {_shown(folder)} is within the input {_shown(given)}"
                )
    if job.state is not None:
        if locations.is_remote(os.fspath(job.state)):
            raise ValueError(f"the state must be a folder on this machine, not {job.state}")
        if job.output and _resolved(job.output).is_relative_to(_resolved(job.state)):
            raise ValueError(f"the output folder {job.output} is within the state {job.state}")
        hidden, state = _resolved(job.output or ".") / HIDDEN, _resolved(job.state)
        if job.output and (state == hidden or state.is_relative_to(hidden / "work")):
            raise ValueError(f"{job.state} is for the run's own files; put the state elsewhere")
    if job.mode != "decontaminate":
        references = {source.location for source in job.references}
        for source in job.sources:
            if source.location in references:
                raise ValueError(f"{source.name} is an input and also --against: all would go")
    if job.dry_run:
        return
    if job.output is None:
        _check_stream(job)
    else:
        _check_names(job.sources)
        read = {_resolved(s.location) for s in (*job.sources, *job.references) if s.location}
        for source in job.sources:
            target = f"{_shown(job.output).rstrip('/')}/{source.output_name}"
            if _resolved(target) in read:
                raise ValueError(f"the output {target} would overwrite an input")


def _check_names(sources: Sequence[Source]) -> None:
    files: dict[PurePosixPath, Source] = {}
    for source in sources:
        if (other := files.setdefault(PurePosixPath(source.output_name), source)) is not source:
            raise _clash(other, source)
    for name, source in files.items():
        for parent in name.parents:
            if parent in files:
                raise _clash(files[parent], source)


def _clash(first: Source, second: Source) -> ValueError:
    return ValueError(
        f"{first.name} and {second.name} would both be written to {first.output_name}; "
        "give their common folder as the input, or rename one"
    )


def _check_stream(job: Job) -> None:
    if len(job.sources) > 1 and not (
        all(isinstance(source, Lines | JsonLines) for source in job.sources)
        and not any(map(is_json_document, job.sources))
        and codecs.lookup(job.reading.encoding).name.startswith("utf-8")
    ):
        raise ValueError("only UTF-8 lines of several inputs can share standard output; give -o")
    for source in (*job.sources, *job.references):
        stored = source.size_bytes is not None and os.path.exists(path := source.location or "")
        if stored and os.path.samestat(os.stat(path), os.fstat(1)):
            raise ValueError(f"{source.name} is an input, and standard output goes to it")
