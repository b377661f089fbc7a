import multiprocessing
from contextlib import ExitStack, contextmanager

FORK = multiprocessing.get_context("fork")


@contextmanager
def forked(work):
    """Runs `work` in a child, which is killed if it is still alive when the block ends."""
    child = FORK.Process(target=work)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


def in_child(work, seconds=60):
    """Fails if `work` raises, crashes or hangs."""
    with forked(work) as child:
        child.join(seconds)
        assert child.exitcode == 0


def run_together(*jobs):
    """Starts each job in a child of its own, all at once, and fails if any does."""
    start = FORK.Barrier(len(jobs))
    with ExitStack() as stack:
        children = [
            stack.enter_context(forked(lambda job=job: (start.wait(), job()))) for job in jobs
        ]
        for child in children:
            child.join(60)
            assert child.exitcode == 0
