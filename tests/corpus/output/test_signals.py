"""Ctrl-C, SIGTERM and SIGHUP end a run, whatever it is waiting for."""

import os
import signal
import subprocess
import sys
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


@pytest.mark.parametrize("command", ["dedup", "blocklist check b.mset"])
def test_a_signal_that_does_not_end_the_main_threads_wait_is_heeded(tmp_path, command):
    code = """if True:
        import signal, threading, time
        from maybeset.cli.main import main

        def signal_this_thread():
            open("now").close()
            time.sleep(0.3)
            signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=signal_this_thread, daemon=True).start()
        main()"""
    (tmp_path / "list.txt").write_text("a.example\n")
    cli.run("blocklist", "build", "list.txt", "-o", "b.mset", cwd=tmp_path)
    os.mkfifo(tmp_path / "now")
    arguments = [sys.executable, "-c", code, *command.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(arguments, bufsize=0, cwd=tmp_path, **pipes) as child:
        child.stdin.write(b"a.example\n")
        assert child.stdout.read(1) == b"a"
        (tmp_path / "now").write_bytes(b"")
        assert child.wait(30) == 128 + signal.SIGTERM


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
