"""The real libraries, each in a Java process. As a program, this writes pinned.json from them:

cd tests && python -m jvm.programs guava.jar spark-sketch.jar
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from jvm.cases import GUAVA, SIZES, SPARK, absent

SOURCES = Path(__file__).with_name("java")
PINNED = Path(__file__).with_name("pinned.json")


def _word(key):
    if isinstance(key, str):
        return key.encode("utf-16-be", "surrogatepass").hex()
    return key.hex() if isinstance(key, bytes) else str(key)


class JavaFilter:
    """The one filter that the Java process holds; `create` and `read` replace it."""

    def __init__(self, process):
        self.process = process

    def _ask(self, verb, *words):
        print(verb, self.key_type, *words, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, "Java has failed; see the captured output"
        return reply.strip()

    def create(self, key_type, capacity, error_rate):
        self.key_type = key_type
        self._ask("create", capacity, error_rate)

    def read(self, key_type, data):
        self.key_type = key_type
        self._ask("read", data.hex())

    def merge(self, data):
        self._ask("merge", data.hex())

    def write(self):
        return bytes.fromhex(self._ask("write"))

    def put(self, keys):
        return [answer == "1" for answer in self._ask("put", *map(_word, keys))]

    def query(self, keys):
        return [answer == "1" for answer in self._ask("query", *map(_word, keys))]


@contextmanager
def running(library, jar):
    with tempfile.TemporaryDirectory() as classes:
        sources = SOURCES / "Library.java", SOURCES / f"{library}.java"
        subprocess.run(["javac", "-cp", jar, "-d", classes, *sources], check=True)
        command = ["java", "-cp", f"{jar}:{classes}", library]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            yield JavaFilter(process)


def digest(data):
    return hashlib.sha256(bytes(data)).hexdigest()[:32]


def _pin(library, jar, cases):
    pinned = {"jar": Path(jar).name}
    with running(library, jar) as java:
        for case in cases:
            java.read(case.key_type, case.empty_file)
            java.put(case.keys)
            pinned[f"{case} file"] = digest(java.write())
            pinned[f"{case} answers"] = digest(java.query(absent(case.key_type, 50_000)))
        for capacity, error_rate in SIZES:
            java.create("long", capacity, error_rate)
            pinned[f"create({capacity}, {error_rate})"] = digest(java.write())
    return pinned


if __name__ == "__main__":
    guava_jar, spark_jar = sys.argv[1:]
    both = {"guava": _pin("Guava", guava_jar, GUAVA), "spark": _pin("Spark", spark_jar, SPARK)}
    PINNED.write_text(json.dumps(both, indent=1) + "\n")
