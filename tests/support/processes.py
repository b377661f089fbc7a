import multiprocessing
from contextlib import contextmanager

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
