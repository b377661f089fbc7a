"""Refuses, before anything is written, the jobs that would harm an input or mangle the output."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import PurePosixPath

from maybeset.corpus.job import Job
from maybeset.corpus.output import evidence_folder
from maybeset.corpus.output.places import DRY_RUN, HIDDEN, WORK
from maybeset.errors import printable
from maybeset.records import locations
from maybeset.records.contract import Source
from maybeset.records.standard_output import refuse_as_output, require_printable
from maybeset.records.walking import fixed_folder, is_listed
from maybeset.storage import system


def _refusal(message: str) -> ValueError:
    return ValueError(printable(message))


def _resolved(location: str) -> str:
    location = locations.as_path(location)
    if locations.is_remote(location):
        return locations.shown(location).rstrip("/")
    return system.real_path(location)


def _within(inner: str, outer: str) -> bool:
    return PurePosixPath(_resolved(inner)).is_relative_to(_resolved(outer))


def check(job: Job, given_inputs: Sequence[str]) -> None:
    """`given_inputs` are the inputs and references as the user wrote them."""
    state = os.fspath(job.options.state) if job.options.state else None
    evidence = os.fspath(job.options.evidence) if job.options.evidence else None
    outputs = [source.output_name for source in job.sources]
    named = {source.name for source in (*job.sources, *job.against)} | {"-"}
    for role, folder, names in (
        ("output", job.output, outputs),
        ("evidence", evidence, evidence_folder.NAMES),
        ("state", state, ["state.json", "ledger/ids"]),
    ):
        for given in given_inputs:
            if folder and given not in named and _would_read(given, folder, names):
                raise _refusal(f"the {role} folder {folder} is within the input {given}")
    _check_nesting(job.output, evidence, state)
    steps = zip(job.steps, job.references, strict=True)
    references = {source.location for step, own in steps if step.finds_copies for source in own}
    for source in job.sources if references else ():
        if source.location in references:
            raise _refusal(f"{source.name} is an input and also --against: all would go")
    if sum(source.location is None for source in job.against) > 1:
        raise _refusal("standard input can be the --against of only one step; name a file")
    if all(any(s.location is None for s in side) for side in (job.sources, job.against)):
        raise _refusal("standard input cannot be both an input and --against; name a file for one")
    if job.options.dry_run:
        return
    if job.output is None:
        require_printable(job.sources, "give -o")
        refuse_as_output(job.against, 1)
    else:
        _check_names(job.sources)
        _check_overwrites(job, job.output)
    for source in job.sources:
        source.require_writable()


def _would_read(given: str, folder: str, names: Iterable[str]) -> bool:
    """Whether the input, given again, would take in one of the files `names` of the folder."""
    given = locations.as_path(locations.shown(given))
    if _within(folder, given):
        return True
    base = fixed_folder(given)
    if base == given or not _within(folder, base or "."):
        return False
    pattern = [part for part in given[len(base) :].split("/") if part]
    above = PurePosixPath(_resolved(folder)).relative_to(_resolved(base or ".")).parts
    return any(is_listed([*above, *name.split("/")], pattern) for name in names)


def _check_nesting(output: str | None, evidence: str | None, state: str | None) -> None:
    if output and evidence and _within(evidence, output):
        raise _refusal(f"the evidence {evidence} is within the output, which is for data alone")
    if output and not evidence:
        parent, _, name = _resolved(output).rpartition("/")
        evidence = f"{parent}/{HIDDEN}/{name}"
    for role, folder in (("output", output), ("evidence", evidence)):
        if folder and state and _within(folder, state):
            raise _refusal(f"the {role} folder {folder} is within the state {state}")
    ours = [f"{_resolved(evidence)}/{name}" for name in (WORK, DRY_RUN)] if evidence else []
    ours += [f"{_resolved(output)}/{WORK}"] if output else []
    for role, folder in (("output", output), ("state", state)):
        if folder and any(_within(folder, own) for own in ours):
            raise _refusal(f"{folder} is for the run's own files; put the {role} elsewhere")


def _check_overwrites(job: Job, output: str) -> None:
    """A link that has an output's name is not followed: it is refused as a stranger later."""
    places = filter(None, (source.location for source in (*job.sources, *job.against)))
    read, root = {_resolved(at) if "://" in at else at for at in places}, _resolved(output)
    resolved = cache(lambda folder: _resolved(f"{root}/{folder}").rstrip("/"))
    for source in job.sources:
        folder, _, name = source.output_name.rpartition("/")
        if f"{resolved(folder)}/{name}" in read:
            raise _refusal(f"the output {root}/{source.output_name} would overwrite an input")


def _check_names(sources: Sequence[Source]) -> None:
    files: dict[str, Source] = {}
    for source in sources:
        if (other := files.setdefault(system.name_key(source.output_name), source)) is not source:
            raise _clash(other, source)
    for folder, source in {name.rpartition("/")[0]: s for name, s in files.items()}.items():
        while folder:
            if folder in files:
                raise _clash(files[folder], source)
            folder = folder.rpartition("/")[0]


def _clash(first: Source, second: Source) -> ValueError:
    return _refusal(
        f"{first.name} and {second.name} would both be written to {first.output_name}; "
        "give their common folder as the input, or rename one"
    )
