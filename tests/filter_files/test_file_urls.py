import pyarrow.parquet as pq
from support import cli
from support.parquet import write

import maybeset as ms


def test_a_file_url_names_a_new_output(tmp_path):
    source, built = write(tmp_path / "a.parquet", {"text": ["a", "b"]}), tmp_path / "é 1.mset"
    cli.run("build", source, "-o", built.as_uri())
    assert "b" in ms.load(built)
    cli.run("find", source, "-c", "text", "-k", "b", "-o", (tmp_path / "found.parquet").as_uri())
    assert pq.read_table(tmp_path / "found.parquet").to_pylist() == [{"text": "b"}]
