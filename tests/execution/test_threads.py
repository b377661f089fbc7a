import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from maybeset.execution.threads import Backlog, ordered_groups


@pytest.mark.parametrize(("weight", "most_read"), [(1, 10), (4, 4), (1000, 3)])
def test_fewer_heavy_items_are_read_ahead(weight, most_read):
    read = []
    items = (read.append(number) or number for number in range(100))
    with (
        ThreadPoolExecutor(2) as pool,
        closing(ordered_groups(str, items, pool, 8, lambda _: weight)) as groups,
    ):
        first = next(groups)
        time.sleep(0.1)
        assert len(read) <= most_read + len(first) - 1
        assert first + [item for group in groups for item in group] == list(map(str, range(100)))


def test_a_heavy_job_is_done_before_a_third_is_taken():
    done, hold = [], threading.Event()
    with Backlog(8, lambda: None) as backlog:
        backlog.submit(lambda: hold.wait() and done.append(1), 1000)
        threading.Timer(0.05, hold.set).start()
        backlog.submit(lambda: None, 1000)
        assert done == [1]
