"""Chooses a job's engine, and carries the job out."""

from contextlib import ExitStack, closing

from maybeset.corpus.engines.driver import Driver
from maybeset.corpus.engines.engine import Engine
from maybeset.corpus.engines.orders import Editor
from maybeset.corpus.engines.sharded import Room, ShardedEngine
from maybeset.corpus.engines.streaming import StreamingEngine
from maybeset.corpus.job import Job, Resources
from maybeset.corpus.judging import Judges
from maybeset.corpus.lifecycle.run import Run
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.report import page, samples
from maybeset.corpus.totals import Report
from maybeset.execution.local import ThreadBackend
from maybeset.execution.threads import Crew
from maybeset.records.shares import require_files, text_bytes
from maybeset.storage import system
from maybeset.storage.memory import affordable, mappable_bytes

# Of the memory, for what waits between the sharded engine's tasks. The judges get the rest.
_WAITING_SHARE = 1 / 4
# The cores that streaming keeps busy before its one reader or writer holds it up.
_STREAMING_CORES, _STREAMING_CORES_IF_SERIAL = 4, 1.5
# Streaming hands each file from thread to thread, which costs more than a small one's own work.
_MANY_FILES, _SMALL_FILE_BYTES = 32, 1 << 18
# Input bytes for each record, roughly.
_BYTES_A_LINE, _BYTES_A_DOCUMENT = 96, 2048


def is_sharded(job: Job) -> bool:
    """Whether the sharded engine can do the job, and would be faster than streaming."""
    if job.resources.cluster:
        return True
    if any(source.size_bytes is None for source in (*job.references, *job.sources)):
        return False
    if job.output is None and not job.dry_run:
        return False
    sizes = list(map(text_bytes, job.sources))
    if max(sizes) * job.resources.workers > mappable_bytes():  # Its tasks' results wait mapped.
        return False
    if len(sizes) >= _MANY_FILES and sum(sizes) < _SMALL_FILE_BYTES * len(sizes):
        return True
    serial = sum(size for size, s in zip(sizes, job.sources, strict=True) if s.is_written_serially)
    streamed = _STREAMING_CORES_IF_SERIAL if 2 * serial > sum(sizes) else _STREAMING_CORES
    return min(job.resources.workers, sum(sizes) / max(sizes)) > streamed


def carry_out(job: Job) -> Report:
    if job.resources.cluster:
        require_files([*job.references, *job.sources])
        if job.output is None and not job.dry_run:
            raise ValueError("Ray cannot write to standard output; give -o, or use --engine local")
    system.spare_address_space()
    sharded, memory_bytes = is_sharded(job), affordable(job.resources.memory_bytes)
    waiting_bytes = int(memory_bytes * _WAITING_SHARE) if sharded else 0
    with ExitStack() as stack, ExitStack() as working:
        # A cluster that is out of reach must refuse the run before anything is created.
        slots = _slots(job.resources, working)
        run = Run(job, stack)
        stores = _stores(run, memory_bytes - waiting_bytes, stack)
        judges = Judges(job.mode.open(stores))
        if not run.resumed_files:
            run.tally.earlier_mistakes = stores.expected_mistakes() or 0.0
        with working:
            Driver(run, judges, _engine(run, slots, waiting_bytes, sharded, working)).process()
        report = job.mode.report_on(run.tally.hits, run.report())
        if (mistakes := stores.expected_mistakes()) is not None:
            report["expected_wrong_removals"] = mistakes - run.tally.earlier_mistakes
        shown = samples.collect(run, report) if run.evidence else None
        if shown and shown.cluster_sizes:
            report["cluster_sizes"] = shown.cluster_sizes
        logs = job.mode.logs(run.tally.hits)
        run.finish(report, page.render(shown, report) if shown else b"", logs)
    return report


def _stores(run: Run, memory_bytes: int, stack: ExitStack) -> Stores:
    job, inputs = run.job, [*run.job.references, *run.job.sources]
    return Stores(
        run.state.part_folder,
        run.work,
        run.state.salt,
        memory_bytes,
        stack.enter_context(closing(Crew(job.resources.workers))),
        stack,
        run.state.snapshots,
        durable=run.resumable or job.state is not None,
        wants_causes=job.tracks_causes,
        has_references=bool(job.references),
        input_bytes=sum(source.size_bytes or 0 for source in inputs),
        record_bytes=_BYTES_A_LINE if inputs[0].plain_lines else _BYTES_A_DOCUMENT,
        parts=run.parts,
        spared=run.state.spared,
    )


def _slots(resources: Resources, stack: ExitStack) -> int:
    """How many tasks can work at once. On Ray, it stays connected until `stack` is closed."""
    if not resources.cluster:
        return resources.workers
    from maybeset.execution import ray_session

    return stack.enter_context(ray_session.connected(*resources.cluster))


def _engine(run: Run, slots: int, waiting_bytes: int, sharded: bool, stack: ExitStack) -> Engine:
    job, folder = run.job, run.folder if run.output else None
    compress = run.output.compresses if run.output else None
    editor = Editor(type(job.mode).cutter, run.evidence is not None, compress)
    if not sharded:
        return stack.enter_context(StreamingEngine(slots, editor, run.output))
    room = Room.within(waiting_bytes, slots)
    if job.resources.cluster:
        from maybeset.execution.ray_tasks import RayBackend

        staging = folder.staging() if folder else None
        return ShardedEngine(stack.enter_context(RayBackend(slots)), room, editor, staging)
    threads = stack.enter_context(ThreadBackend(slots, run.work, room.task_bytes))
    return ShardedEngine(threads, room, editor, folder)
