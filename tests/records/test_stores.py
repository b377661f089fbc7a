import sys
from pathlib import Path

import pytest
from support.offline import run_offline
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.records import locations


@pytest.mark.system
def test_azure_and_the_hub():
    tests = Path(__file__).with_name("on_mock_stores.py")
    done = run_offline([sys.executable, "-m", "pytest", "-q", "--tb=short", tests])
    assert done.returncode == 0, done.stdout + done.stderr


def test_s3a_is_s3(bucket, tmp_path):  # noqa: F811
    def url(path):
        return bucket.url(path).replace("s3://", "s3a://")

    bucket.put("in/a.txt", b"a\na\n")
    ms.dedup(url("in"), url("out"))
    assert bucket.get("out/a.txt") == b"a\n"
    with pytest.raises(ValueError, match="within the input"):
        ms.dedup(url("in"), bucket.url("in/out"))


def test_azure_containers_stay_apart():
    url = "abfss://box@account.dfs.core.windows.net/data"
    assert locations.shown(url + "?sig=private") == url


@pytest.mark.parametrize(
    ("url", "cure"), [("https://127.0.0.1/a.txt", "curl"), ("wasbs://127.0.0.1/a.txt", "abfs://")]
)
def test_other_schemes_name_what_works(tmp_path, url, cure):
    (tmp_path / "a.txt").write_text("a\n")
    for source, output in (url, tmp_path / "out"), (tmp_path / "a.txt", url):
        with pytest.raises(ms.InputError, match=cure):
            ms.dedup(source, output)


def test_ray_client_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "a.txt").write_text("a\n")
    with pytest.raises(ms.MaybesetError, match="ray job submit"):
        ms.dedup(
            tmp_path / "a.txt", tmp_path / "out", engine="ray", ray_address="ray://127.0.0.1:9"
        )
