"""Outputs in a bucket, and drafts that other threads and machines write."""

import json
from pathlib import Path

import pytest
from support.corpora import contents, write_jsonl
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.corpus.output.output_folder import OutputFolder

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "in/a.jsonl", ["a"])


def files_in(bucket, prefix=""):
    return sorted(path for path in bucket.paths() if path.startswith(prefix) and path[-1] != "/")


def deny_uploads(bucket, pattern):
    rule = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject"}
    rule["Resource"] = f"arn:aws:s3:::{bucket.name}/{pattern}"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)


@pytest.mark.parametrize("folder", ["my data/été", "day=10%3A00", "part [1-3]#2"])
def test_names_are_taken_as_written(tmp_path, bucket, folder):
    names = [f"crème brûlée %41 {number}.jsonl" for number in range(9 if "é" in folder else 1)]
    for name in names:
        write_jsonl(tmp_path / "in" / name, [name])
    for _ in range(2):
        report = ms.dedup(tmp_path / "in", bucket.url(f"top/{folder}"))
    assert files_in(bucket, f"top/{folder}/") == [f"top/{folder}/{name}" for name in names]
    stored = bucket.get(report["evidence"].removeprefix(f"s3://{bucket.name}/") + "/report.json")
    assert json.loads(stored) == report


def test_a_buckets_root_holds_data_alone(tmp_path, bucket, source):
    for _ in range(2):
        report = ms.dedup(source, bucket.url())
    assert files_in(bucket) == ["a.jsonl"]
    assert Path(report["evidence"]).parent == tmp_path / "home/maybeset"
    assert Path(report["evidence"], "report.html").exists()


def test_the_evidence_of_a_local_output_may_be_remote(tmp_path, bucket, source):
    for _ in range(2):
        ms.dedup(source, tmp_path / "out", evidence=bucket.url("logs"))
    assert contents(tmp_path / "out") == contents(tmp_path / "in")
    assert "logs/report.json" in files_in(bucket)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_wrong_bucket_is_found_before_any_work(bucket, source, dry_run):
    wrong = bucket.url("out").replace(bucket.name, "no-such-bucket")
    with pytest.raises(ms.MaybesetError, match="no such bucket"):
        ms.dedup(source, wrong, dry_run=dry_run, progress=pytest.fail)


@pytest.mark.parametrize(("denied", "progress"), [("out/*", pytest.fail), ("out/a.jsonl", None)])
def test_a_refused_upload_leaves_the_earlier_output(bucket, source, denied, progress):
    earlier = source.read_bytes()
    ms.dedup(source, bucket.url("out"))
    deny_uploads(bucket, denied)
    with pytest.raises(ms.MaybesetError, match=f"cannot write to s3://{bucket.name}/out"):
        ms.dedup(write_jsonl(source, ["later"]), bucket.url("out"), progress=progress)
    bucket.client.delete_bucket_policy(Bucket=bucket.name)
    assert bucket.get("out/a.jsonl") == earlier
    ms.dedup(source, bucket.url("out"))
    assert bucket.get("out/a.jsonl") == source.read_bytes()


def test_a_remote_output_of_the_first_release_is_taken_over(bucket, source):
    bucket.put("out/a.jsonl", b"old")
    bucket.put("out/.maybeset/outputs.json", b'{"stamps": {"a.jsonl": [[3]]}, "origins": {}}')
    bucket.put("out/.maybeset/removed.jsonl", b"{}\n")
    ms.dedup(source, bucket.url("out"))
    assert files_in(bucket, "out/") == ["out/a.jsonl"]
    assert bucket.get("out/a.jsonl") == source.read_bytes()


@pytest.mark.parametrize("remote", [False, True])
def test_drafts_that_another_machine_wrote_are_published(tmp_path, bucket, monkeypatch, remote):
    for number in range(4):
        write_jsonl(tmp_path / f"in/{number}.jsonl", [str(number)])

    drafts = OutputFolder.drafts
    monkeypatch.setattr(OutputFolder, "drafts", lambda self, on_ray: drafts(self, on_ray=True))
    for _ in range(2):
        ms.dedup(tmp_path / "in", bucket.url("out") if remote else tmp_path / "out")
    stored = {path.removeprefix("out/"): bucket.get(path) for path in files_in(bucket, "out/")}
    assert (stored if remote else contents(tmp_path / "out")) == contents(tmp_path / "in")
    assert not any(".maybeset-work" in path for path in bucket.paths())
