"""Runs the examples of a page of the manual, in order and in one empty folder.

| Fence | Is |
|---|---|
| `python` | run |
| `pycon` | run as a doctest, sharing its names with the other Python |
| `console` | run in a shell; what follows each `$ command` must be what it prints |
| any fence after a line `<!-- file: NAME -->` | saved as that file |

In what is shown, `...` stands for any text, and the seconds that a run took are not compared.
The folder has a copy of examples/. With `--write`, the real output replaces what differs:

    python tests/support/transcripts.py [--write] [--redis-port PORT] PAGE
"""

import argparse
import doctest
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stdout
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?ms)^(?:<!-- file: (?P<file>\S+) -->\n)?```(?P<kind>\w*)\n(?P<body>.*?)^```")
PROGRAMS = ["maybeset", "scrapy"]
STEPS = {
    "pycon": re.compile(r"(?m)^(>>> .*\n(?:\.\.\. .*\n)*)((?:(?!>>> ).*\n)*)"),
    "console": re.compile(r"(?m)^(\$ (?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)"),
}


def needs_redis(text):
    return any('"localhost"' in block["body"] for block in BLOCK.finditer(text))


def has_examples(text):
    return any(block["kind"] in ("python", *STEPS) for block in BLOCK.finditer(text))


def agrees(shown, printed):
    def timeless(text):
        return re.sub(r"[\d.]+ s:|\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", text).rstrip() + "\n"

    return doctest.OutputChecker().check_output(
        timeless(shown), timeless(printed), doctest.ELLIPSIS
    )


class Session:
    """The state that a page's examples share. `differences` has those that printed otherwise."""

    def __init__(self, redis_port):
        self.names = {"__name__": "__main__"}
        self.server = f'"127.0.0.1", port={redis_port}'
        self.differences = []

    def run_block(self, block):
        """Returns the block's text, with the real output wherever it shows another."""
        kind, body = block["kind"], block["body"]
        if block["file"]:
            Path(block["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(block["file"]).write_text(body)
        elif kind == "python":
            self.execute(body, "exec")
        elif kind in STEPS:
            body = STEPS[kind].sub(lambda step: self.run_step(*step.groups()), body)
        return block.string[block.start() : block.start("body")] + body + "```"

    def run_step(self, typed, shown):
        printed = self.in_shell(typed[2:]) if typed[0] == "$" else self.in_python(typed)
        printed = printed.replace(f"{Path.cwd()}/", "")
        if agrees(shown, printed):
            return typed + shown
        self.differences.append(f"{typed}--- shown:\n{shown}--- printed:\n{printed}")
        return typed + printed

    def execute(self, code, mode):
        exec(compile(code.replace('"localhost"', self.server), "<page>", mode), self.names)

    def in_python(self, typed):
        with redirect_stdout(io.StringIO()) as printed:
            try:
                self.execute(re.sub(r"(?m)^.{4}", "", typed), "single")
            except Exception as error:
                print("Traceback (most recent call last):\n  ...")
                print(*traceback.format_exception_only(error), sep="", end="")
        return printed.getvalue()

    def in_shell(self, command):
        python = shlex.quote(sys.executable)
        define = "".join(f'{name}() {{ {python} -m {name} "$@"; }}\n' for name in PROGRAMS)
        done = subprocess.run(
            ["bash", "-c", f"{define}exec 2>&1\n{command}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        return done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--redis-port", type=int)
    arguments = parser.parse_args()
    text = arguments.page.read_text()
    if needs_redis(text) and not arguments.redis_port:
        parser.error("this page needs --redis-port, of an empty server on this machine")

    session = Session(arguments.redis_port)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_CACHE_HOME"] = f"{folder}/.cache"
        shutil.copytree(ROOT / "examples", "examples")
        real = BLOCK.sub(session.run_block, text)
        session.names.clear()
    if arguments.write:
        arguments.page.write_text(real)
    print(*session.differences, sep="\n", end="")
    sys.exit(bool(session.differences))


if __name__ == "__main__":
    main()
