"""Ctrl-C, SIGTERM and SIGHUP end a run, whatever it is waiting for."""

import os
import signal
import subprocess
import time

import pytest
from support import cli


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("lines", [1, 100_000], ids=["input stalls", "output stalls"])
def test_a_stalled_run_stops_and_leaves_nothing(tmp_path, number, lines):
    with subprocess.Popen(
        [*cli.COMMAND, "dedup"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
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


def started(tmp_path, on_hangup):
    """A run that has printed its first line and waits for more."""
    child = subprocess.Popen(
        [*cli.COMMAND, "dedup"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup),
    )
    child.stdin.write(b"a\n")
    assert child.stdout.read(2) == b"a\n"
    return child


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    with started(tmp_path, signal.SIG_IGN) as child:
        child.send_signal(signal.SIGHUP)
        assert (child.communicate(b"a\nb\n", 30)[0], child.returncode) == (b"b\n", 0)


def test_further_hangups_do_not_cut_the_cleaning_short(tmp_path):
    with started(tmp_path, signal.SIG_DFL) as child:
        assert os.listdir(tmp_path)
        while child.poll() is None:
            child.send_signal(signal.SIGHUP)
            time.sleep(0.0002)
    assert not os.listdir(tmp_path)
