import subprocess
import sys

COMMAND = [sys.executable, "-m", "maybeset"]


def run(*arguments, stdin=b"", status=0, **options):
    """Runs the command as a user would, and checks its exit status."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, **options)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    return done


def error_of(*arguments, **options):
    """The one line with which the command fails."""
    message = run(*arguments, status=2, **options).stderr.decode()
    assert message.startswith("maybeset: ") and message.count("\n") == 1, message
    return message
