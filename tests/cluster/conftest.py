"""A Ray cluster for all the tests in this folder.

Ray calls out by default, so they run where there is nothing but loopback:

    python tests/support/offline.py python -m pytest tests/cluster
"""

import socket

import pytest
import ray
from ray.cluster_utils import Cluster
from support.s3_server import bucket, serve  # noqa: F401

from maybeset.corpus.run import driver, file_tasks

NODE = {"num_cpus": 1, "object_store_memory": 300 << 20}
s3_port = pytest.fixture(serve, scope="session", name="s3_port")


@pytest.fixture(scope="session")
def cluster(s3_port):
    """Its workers inherit the settings for the S3 server."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], __doc__
    started = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    ray.init(started.address, log_to_driver=False)
    yield started
    ray.shutdown()
    started.shutdown()


@pytest.fixture
def resize(cluster):
    def to(nodes):
        while len(cluster.worker_nodes) + 1 < nodes:
            cluster.add_node(**NODE)
        while len(cluster.worker_nodes) + 1 > nodes:
            cluster.remove_node(next(iter(cluster.worker_nodes)))
        cluster.wait_for_nodes()

    return to


@pytest.fixture(autouse=True)
def nodes(request, resize):
    """There are two, unless a test's parameter says otherwise."""
    resize(count := getattr(request, "param", 2))
    return count


@pytest.fixture
def small_steps(monkeypatch):
    """Each file is a unit of work, and a checkpoint follows as soon as it can."""
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", 0)
    monkeypatch.setattr(file_tasks, "_TASK_FILES", 1)
    monkeypatch.setattr("maybeset.corpus.run.plan._UNIT_FILES", 1)
