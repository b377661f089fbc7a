import io
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import COMMAND, error_of, run
from support.keys import lines

import maybeset as ms


@pytest.fixture
def pets(tmp_path):
    ms.FuseFilter(["cat", "chât", "", 7], 1e-9).save(tmp_path / "pets.mset")
    return tmp_path / "pets.mset"


@pytest.mark.parametrize("options", ["", "-v", "-c"])
@pytest.mark.parametrize("text", ["cat\ndog\n\nchât\n07\n cat\n7\ncat", "dog\n", ""], ids=len)
def test_it_prints_and_exits_as_grep_does(pets, options, text):
    grep = ["grep", "-Fx", *options.split(), "-e", "cat\nchât\n\n7"]
    expected = subprocess.run(grep, input=text.encode(), capture_output=True)
    done = run("check", pets, *options.split(), stdin=text.encode(), status=expected.returncode)
    assert (done.stdout, done.stderr) == (expected.stdout, b"")


def test_keys_may_be_arguments(pets):
    assert run("check", pets, "dog", "chât", "7").stdout == "chât\n7\n".encode()
    assert run("check", pets, "--absent", "cat", status=1).stdout == b""
    assert b"--input" in run("check", pets, pets, status=1).stderr


def test_records_come_out_byte_for_byte(pets, tmp_path):
    (tmp_path / "a.csv").write_bytes(b'n,pet\r\n1,"cat"\r\n2,dog\r\n3,NA\r\n')
    (tmp_path / "a.jsonl").write_bytes(b'{ "pet" : "c\\u0061t" }\r\n{"pet":"dog"}\n{"pet":7}\n')
    pq.write_table(pa.table({"pet": ["dog", "cat"], "n": [1, 2]}), tmp_path / "a.parquet")

    def check(name, *options):
        return run("check", pets, "-i", tmp_path / name, "--field", "pet", *options).stdout

    assert check("a.csv") == b'n,pet\r\n1,"cat"\r\n'
    assert check("a.csv", "--absent") == b"n,pet\r\n2,dog\r\n3,NA\r\n"
    assert check("a.jsonl") == b'{ "pet" : "c\\u0061t" }\r\n{"pet":7}\n'
    assert pq.read_table(io.BytesIO(check("a.parquet"))).to_pylist() == [{"pet": "cat", "n": 2}]


def test_several_inputs_make_one_stream_of_lines(pets, tmp_path):
    for name in ("a.txt", "b.txt", "a.csv"):
        (tmp_path / name).write_bytes("\ufefftext\r\ncat".encode())
    assert run("check", pets, "-i", tmp_path / "*.txt").stdout == b"cat\ncat\n"
    mixed = "check", pets, "-i", "a.txt", "-i", "a.csv"
    assert "one file at a time" in error_of(*mixed, cwd=tmp_path)
    assert run(*mixed, "--count", cwd=tmp_path).stdout == b"2\n"
    with open(tmp_path / "a.txt", "ab") as appended:
        command = [*COMMAND, "check", pets, "-i", appended.name]
        assert subprocess.run(command, stdout=appended).returncode == 2


def test_a_long_input_keeps_its_order(tmp_path):
    ms.FuseFilter(range(0, 2_000_000, 1000), 1e-12).save(tmp_path / "f")
    done = run("check", tmp_path / "f", "--workers", 3, stdin=lines(range(2_000_000)))
    assert done.stdout == lines(range(0, 2_000_000, 1000))


def test_matches_come_while_the_pipe_is_open_and_a_closed_output_ends_it(pets):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "check", pets], bufsize=0, **pipes) as process:
        process.stdin.write(b"dog\ncat\n")
        assert process.stdout.readline() == b"cat\n"
        process.stdout.close()
        process.stdin.write(b"cat\n")
        assert process.wait(60) == 141 and process.stderr.read() == b""
    with subprocess.Popen([*COMMAND, "check", pets, "-q"], bufsize=0, **pipes) as process:
        process.stdin.write(b"cat\n")
        assert process.wait(60) == 0


def test_an_error_is_never_no_match(pets, tmp_path):
    done = run("check", pets, stdin=b"cat\n\xff\ncat\n", status=2)
    assert done.stdout == b"cat\n" and b"line 2" in done.stderr
    ms.TopK(1).save(tmp_path / "top")
    assert "not a filter" in error_of("check", tmp_path / "top", "cat")
    pets.write_bytes(pets.read_bytes()[:-1])
    assert "should have" in error_of("check", pets, "cat")
