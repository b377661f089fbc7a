"""A real PostgreSQL server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

HOST = "127.0.0.1"


def _programs():
    """Debian keeps the server's programs off the path."""
    if found := shutil.which("initdb"):
        return Path(found).parent
    return max(Path("/usr/lib/postgresql").glob("*/bin"))


@contextmanager
def server():
    """Yields the connection string of an empty database."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        create = [_programs() / "initdb", "-D", "data", "-U", "test", "-A", "trust", "--no-sync"]
        subprocess.run([*create, "--no-locale", "-E", "UTF8"], check=True, **options)
        serve = [
            _programs() / "postgres",
            "-D",
            "data",
            "-h",
            HOST,
            "-p",
            str(port),
            "-k",
            "",
            "-F",
        ]
        process = subprocess.Popen(serve, stderr=subprocess.DEVNULL, **options)
        try:
            address = f"host={HOST} port={port} user=test dbname=postgres"
            _wait_for(address, process)
            yield address
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()


def _wait_for(address, process):
    deadline = time.monotonic() + 60
    while True:
        try:
            psycopg.connect(address).close()
            return
        except psycopg.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
