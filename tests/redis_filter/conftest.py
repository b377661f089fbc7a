from functools import partial

import pytest
from support import redis_server


@pytest.fixture(scope="module")
def port():
    with redis_server.server() as port:
        yield port


@pytest.fixture(scope="module")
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
