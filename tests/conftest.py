import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# What .ci/run installs, and `unshare`, which not every user may use.
SYSTEM_PROGRAMS = ["chromium", "ip", "java", "javac", "node", "redis-server", "unshare"]
SYSTEM_PROGRAMS += ["qemu-aarch64", "qemu-x86_64", "aarch64-linux-gnu-g++", "x86_64-linux-gnu-g++"]
REFUSAL = '#!/bin/sh\necho "a test that runs ${0##*/} needs the mark system" >&2\nexit 127\n'
STAND_INS = pytest.StashKey[str]()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    config.stash[STAND_INS] = folder.name
    for name in SYSTEM_PROGRAMS:
        Path(folder.name, name).write_text(REFUSAL)
        Path(folder.name, name).chmod(0o700)


def pytest_collection_finish():
    """The libraries that tests import would make each garbage collection slow, and make a forked
    child copy their pages."""
    gc.collect()
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """All workers must give a test one name, and bytes may hold a time or a random id."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test without the mark `system` finds those programs missing, as on a fresh machine."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("system"):
            patch.setenv("PATH", item.config.stash[STAND_INS], prepend=os.pathsep)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """Parquet's side indexes go there, and not among the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
