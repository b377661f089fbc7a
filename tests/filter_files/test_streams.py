"""A closed, broken or non-blocking standard stream changes no output and no exit status."""

import fcntl
import os
import subprocess
import sys
import termios
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli

import maybeset as ms

KEYS = [f"host{number}.example" for number in range(8000)]
LINES = "".join(f"{key}\n" for key in KEYS).encode()
READERS = [
    "dedup",
    "check f.mset",
    "top -n 8000",
    "blocklist check b.mset",
    "find t.parquet -c key",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    bloom = ms.BloomFilter(len(KEYS))
    bloom.update(KEYS)
    bloom.save(folder / "f.mset")
    (folder / "keys.txt").write_bytes(LINES)
    cli.run("blocklist", "build", "keys.txt", "-o", "b.mset", cwd=folder)
    pq.write_table(pa.table({"key": KEYS}), folder / "t.parquet")
    return folder


def closing(fd):
    return {"preexec_fn": lambda: os.close(fd)}


def wait_until_pipe(fd, child, condition):
    """`condition` is given the number of bytes in it."""
    while child.poll() is None:
        if condition(int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)):
            break
        time.sleep(0.01)
    time.sleep(0.1)


@pytest.mark.parametrize("command", READERS)
def test_non_blocking_streams_are_waited_for(folder, command):
    (its_input, feed), (drain, its_output) = os.pipe(), os.pipe()
    os.set_blocking(its_input, False)
    os.set_blocking(its_output, False)
    fcntl.fcntl(feed, fcntl.F_SETPIPE_SZ, 1 << 20)
    arguments = [*cli.COMMAND, *command.split()]
    with subprocess.Popen(arguments, stdin=its_input, stdout=its_output, cwd=folder) as child:
        os.close(its_output)
        os.write(feed, LINES[:1003])
        wait_until_pipe(its_input, child, lambda size: size == 0)
        os.write(feed, LINES[1003:])
        os.close(feed)
        wait_until_pipe(drain, child, lambda size: size > 30_000)
        with open(drain, "rb") as output:
            printed = output.read()
    assert not os.get_blocking(its_input)
    os.close(its_input)
    assert (child.returncode, printed.count(b"\n")) == (0, len(KEYS))
    assert printed == cli.run(*command.split(), stdin=LINES, cwd=folder).stdout


@pytest.mark.parametrize("command", [*READERS, "build -o new.mset"])
def test_a_closed_input_is_an_error(folder, command):
    assert "Bad file descriptor" in cli.error_of(*command.split(), cwd=folder, **closing(0))
    assert not (folder / "new.mset").exists()


@pytest.mark.parametrize("command", [*READERS, "info f.mset", "--version", "--help"])
def test_a_closed_output_is_an_error(folder, command):
    message = cli.error_of(*command.split(), stdin=LINES, cwd=folder, **closing(1))
    assert message.startswith("maybeset: standard output: Bad file descriptor")


def test_a_state_forgets_what_could_not_be_printed(tmp_path):
    cli.error_of("dedup", "--state", tmp_path, stdin=b"a\n", **closing(1))
    assert cli.run("dedup", "--state", tmp_path, stdin=b"a\n").stdout == b"a\n"


def test_a_command_that_needs_no_stream_runs_without_any(folder, tmp_path):
    cli.run("dedup", folder / "keys.txt", "-o", tmp_path, preexec_fn=lambda: os.closerange(0, 3))
    assert (tmp_path / "keys.txt").read_bytes() == LINES


def break_pipe(fd):
    unread, end = os.pipe()
    os.close(unread)
    os.dup2(end, fd)


@pytest.mark.parametrize(
    "spoil",
    [os.close, break_pipe, lambda fd: os.dup2(os.open("/dev/full", os.O_WRONLY), fd)],
    ids=["closed", "broken", "full"],
)
@pytest.mark.parametrize(("command", "status", "out"), [("dedup", 0, b"a\n"), ("info no", 2, b"")])
def test_notes_that_cannot_be_shown_are_dropped(spoil, command, status, out):
    done = cli.run(*command.split(), stdin=b"a\na\n", status=status, preexec_fn=lambda: spoil(2))
    assert done.stdout == out


def test_help_into_a_broken_pipe_is_not_taken_for_no_match():
    assert cli.run("--help", status=141, preexec_fn=lambda: break_pipe(1)).stderr == b""


def test_the_library_writes_to_no_file_that_took_a_closed_outputs_place(folder, tmp_path):
    code = "import maybeset, sys; log = open('log', 'w'); maybeset.dedup(sys.argv[1], None)"
    command = [sys.executable, "-c", code, folder / "keys.txt"]
    done = subprocess.run(command, stderr=subprocess.PIPE, cwd=tmp_path, **closing(1))
    assert b"standard output" in done.stderr and (tmp_path / "log").read_bytes() == b""
