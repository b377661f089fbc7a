"""Starts a job's workers, on this machine or on Ray, and carries the job out."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import accumulate

from maybeset.core.arguments import thread_count
from maybeset.corpus.job import Job
from maybeset.corpus.run.driver import Driver
from maybeset.corpus.run.messages import Setup
from maybeset.corpus.run.reporting import expected_mistakes, report_and_evidence
from maybeset.corpus.run.run_files import RunFiles
from maybeset.corpus.run.worker import Worker
from maybeset.corpus.state.logs import MOST_LOGS
from maybeset.corpus.totals import Report
from maybeset.execution.peers import Peers
from maybeset.execution.team import Team, WorkerLostError
from maybeset.records.shares import require_files, text_bytes
from maybeset.storage.memory import mappable_bytes

# The cores that streaming keeps busy before its one reader or writer holds it up.
_STREAMING_CORES, _STREAMING_CORES_IF_SERIAL = 4, 1.5
# Streaming hands each file from thread to thread, which costs more than a small one's own work.
_MANY_FILES, _SMALL_FILE_BYTES = 32, 1 << 18
_MOST_ATTEMPTS = 8


def streams(job: Job) -> bool:
    """Whether the job needs the `StreamingExecutor`, or would be faster with it."""
    if any(source.size_bytes is None for source in (*job.against, *job.sources)):
        return True
    if job.output is None and not job.options.dry_run:
        return True
    sizes, threads = (
        list(map(text_bytes, job.sources)),
        thread_count("workers", job.options.workers),
    )
    if max(sizes) * threads > mappable_bytes():  # The results of file tasks wait mapped.
        return True
    if len(sizes) >= _MANY_FILES and sum(sizes) < _SMALL_FILE_BYTES * len(sizes):
        return False
    serial = sum(size for size, s in zip(sizes, job.sources, strict=True) if s.is_written_serially)
    streamed = _STREAMING_CORES_IF_SERIAL if 2 * serial > sum(sizes) else _STREAMING_CORES
    # Each further step adds to the work that is shared out, and not to the reader's or writer's.
    streamed += (len(job.steps) - 1) / 2
    return min(threads, sum(sizes) / max(sizes)) <= streamed


def carry_out(job: Job) -> Report:
    """On Ray, a run that loses a worker goes on from its last checkpoint, with the nodes left."""
    if job.options.engine != "ray":
        return _attempt(job)
    require_files([*job.against, *job.sources])
    if job.output is None and not job.options.dry_run:
        raise ValueError("Ray cannot write to standard output; give -o, or use --engine local")
    from maybeset.execution import ray_session

    # A cluster that is out of reach must refuse the run before anything is created.
    with ray_session.connected(job.options.ray_address, job.options.workers):
        for _ in range(_MOST_ATTEMPTS - 1):
            try:
                return _attempt(job)
            except WorkerLostError as error:
                logging.getLogger("maybeset").warning(
                    "%s; going on from the last checkpoint", error
                )
        return _attempt(job)


def _attempt(job: Job) -> Report:
    with ExitStack() as stack:
        files = RunFiles(job, stack)
        team = (_ray_team if job.options.engine == "ray" else _local_team)(files, stack)
        team.call_all(Worker.open, files.entries)
        files.tally.earlier_mistakes = files.tally.earlier_mistakes or expected_mistakes(team)
        snapshots = Driver(files, team).run()
        report, documents = report_and_evidence(files, team)
        files.finish(documents, snapshots)
    return report


def _setup(files: RunFiles, *, on_ray: bool) -> Setup:
    job, state = files.job, files.state
    return Setup(
        job=replace(job, options=replace(job.options, progress=None)) if on_ray else job,
        work=files.work,
        state=state.folder.absolute(),
        salt=state.salt,
        snapshots=files.snapshots,
        spared=state.spared,
        folder_mode=state.folder_mode,
        drafts=files.folder.drafts(on_ray=on_ray)
        if files.folder and not job.options.dry_run
        else None,
        streams=not on_ray and streams(job),
        run_id=files.run_id,
    )


def _local_team(files: RunFiles, stack: ExitStack) -> Team[Worker]:
    threads = thread_count("workers", files.job.options.workers)
    return Team(Worker(_setup(files, on_ray=False), Peers(), stack, threads))


def _ray_team(files: RunFiles, stack: ExitStack) -> Team[Worker]:
    """The nodes that see a `--state` own its shards. Without one all do, and a node that does not
    see the run's folder keeps its shards on its own disk."""
    from maybeset.execution.ray_team import RayTeam, usable_nodes

    team, setup = (
        RayTeam[Worker](usable_nodes(files.job.options.workers), stack),
        _setup(files, on_ray=True),
    )
    seen = team.visibility([setup.work, setup.state])
    if setup.drafts and not all(sees_work for sees_work, _ in seen):
        setup.drafts.require_remote()
    has_own_state = setup.state.is_relative_to(setup.work)
    makers = [partial(Worker, setup._replace(sees_work=sees_work)) for sees_work, _ in seen]
    may_own = [sees_state or has_own_state for _, sees_state in seen]
    team.start(
        makers,
        [
            may and count <= MOST_LOGS
            for may, count in zip(may_own, accumulate(may_own), strict=True)
        ],
    )
    return team
