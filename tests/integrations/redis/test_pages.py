"""The Python in the pages on RedisSeenSet and RedisFilterMap runs."""

import re
from pathlib import Path

import pytest
from support.redis_server import HOST

pytestmark = pytest.mark.system


@pytest.mark.parametrize("page", ["redis-seen-set.md", "redis-filter-map.md"])
def test_the_examples_run(server_client, port, page):
    text = (Path(__file__).parents[3] / "docs" / page).read_text()
    blocks = re.findall(r"(?ms)^```py\n(.*?)^```", text)
    assert len(blocks) == 2
    exec("".join(blocks).replace('"localhost"', f"{HOST!r}, port={port}"), {})
