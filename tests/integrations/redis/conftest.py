from functools import partial

import pytest
from support import redis_server


@pytest.fixture(scope="session")
def port():
    with redis_server.server() as port:
        yield port


@pytest.fixture(scope="session")
def cluster_ports():
    with redis_server.cluster() as ports:
        yield ports


@pytest.fixture(params=["server", "cluster"])
def connect(request):
    """Makes a new client of an empty server, or of an empty cluster."""
    if request.param == "server":
        make = partial(redis_server.client, request.getfixturevalue("port"))
    else:
        make = partial(redis_server.cluster_client, request.getfixturevalue("cluster_ports"))
    make().flushall()
    return make


@pytest.fixture
def client(connect):
    with connect() as client:
        yield client


@pytest.fixture
def server_client(port):
    """For what a cluster does no differently."""
    with redis_server.client(port) as client:
        client.flushall()
        yield client
