"""Inputs and outputs in a bucket."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from support import cli
from support.corpora import (
    contents,
    documents,
    write_jsonl,
)
from support.outputs import Output
from support.s3_outage import Outage

import maybeset as ms


def test_remote_input_and_output(tmp_path, bucket):
    texts = documents(2, 400)
    for name, own in ("a.jsonl", texts[:350]), ("b.jsonl", texts[350:]):
        bucket.put(f"in/{name}", write_jsonl(tmp_path / name, own).read_bytes())
    ms.dedup(bucket.url("in"), tmp_path / "local", mode="paragraph")
    for _ in range(2):
        ms.dedup(bucket.url("in"), bucket.url("out"), mode="paragraph", engine="ray")
    Output(tmp_path, "out", bucket).require_as(tmp_path / "local")
    # With the evidence elsewhere, drafts are staged within the output.
    options = {"mode": "paragraph", "engine": "ray", "evidence": tmp_path / "evidence"}
    ms.dedup(bucket.url("in"), bucket.url("apart"), **options)
    assert Output(tmp_path, "apart", bucket).files() == contents(tmp_path / "local")


def test_ten_seconds_of_503_change_nothing(tmp_path, bucket, cluster):
    bucket.put("in.jsonl", write_jsonl(tmp_path / "in.jsonl", documents(2, 50)).read_bytes())
    ms.dedup(bucket.url("in.jsonl"), tmp_path / "local")
    joining = ["--engine", "ray", "--ray-address", cluster.address]
    in_drivers = [
        ([], r"GET \S+/in\.jsonl "),
        ([], r"PUT \S+/in\.jsonl\?partNumber"),
        ([], r"POST \S+/in\.jsonl\?uploadId"),
        (joining, r"PUT \S+/in\.jsonl "),
    ]
    in_tasks = [
        (joining, r"PUT \S+/\.maybeset-work/[\w.-]+\?partNumber"),
        (joining, r"GET \S+/in\.jsonl "),
    ]
    runs = []
    # Each is a process: pyarrow's clients wait for each other with the GIL, which the servers need.
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        for cases in in_drivers, in_tasks:
            for options, request in cases:
                outage = stack.enter_context(Outage(bucket.port, request, seconds=10))
                behind = replace(bucket, port=outage.port)
                places = behind.url("in.jsonl"), "-o", behind.url(f"out{len(runs)}")
                runs.append(
                    (pool.submit(cli.run, "dedup", *places, "--workers", "1", *options), outage)
                )
            assert all(outage.begun.wait(120) for _, outage in runs)
        for number, (run, outage) in enumerate(runs):
            assert run.result().returncode == 0 and outage.refused > 3
            Output(tmp_path, f"out{number}", bucket).require_as(tmp_path / "local")
