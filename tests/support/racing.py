import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def race(*jobs):
    """Starts the jobs together, on threads that switch often, and gives their results."""
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        return job()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(run, jobs))
    finally:
        sys.setswitchinterval(usual)
