import pytest

from maybeset.records.formats.text import chunks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For property tests, whose examples share their fixtures."""
    return tmp_path_factory.mktemp("examples")


@pytest.fixture
def small_blocks(monkeypatch):
    """Puts a block's edge into nearly every record."""
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 24)
