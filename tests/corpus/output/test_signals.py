"""Ctrl-C and SIGTERM end a run, whatever it is waiting for."""

import os
import signal
import subprocess

import pytest
from support import cli


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("lines", [1, 100_000], ids=["input stalls", "output stalls"])
def test_a_stalled_run_stops_and_leaves_nothing(tmp_path, number, lines):
    with subprocess.Popen(
        [*cli.COMMAND, "dedup"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            child.stdin.write(b"".join(b"%d\n" % n for n in range(lines)))
            child.stdin.flush()
            assert child.stdout.read(2) == b"0\n"
            child.send_signal(number)
            assert (child.wait(30), child.stderr.read()) == (128 + number, b"")
        finally:
            child.kill()
    assert not os.listdir(tmp_path)
