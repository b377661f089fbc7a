"""A real S3 server on loopback. Import both fixtures, and ask for `bucket`."""

import uuid
from dataclasses import dataclass
from typing import Any

import pytest

_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    # Or clients would ask the cloud's metadata service.
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@dataclass
class Bucket:
    name: str
    port: int
    client: Any

    def url(self, path=""):
        """It names the endpoint and the region, so a client has nothing to look up."""
        options = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        return f"s3://{self.name}/{path}?{options}"

    def put(self, path, content):
        self.client.put_object(Bucket=self.name, Key=path, Body=content)

    def get(self, path):
        return self.client.get_object(Bucket=self.name, Key=path)["Body"].read()

    def paths(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return [item["Key"] for item in listed]


def serve():
    """Yields the server's port."""
    """Child processes inherit the environment that keeps clients on this server."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _ENVIRONMENT.items():
            patch.setenv(name, value)
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        port = server.get_host_and_port()[1]
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        yield port
        server.stop()


s3_port = pytest.fixture(serve, scope="module", name="s3_port")


@pytest.fixture
def bucket(s3_port):
    import boto3

    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{s3_port}")
    name = f"test-{uuid.uuid4().hex}"
    client.create_bucket(Bucket=name)
    return Bucket(name, s3_port, client)
