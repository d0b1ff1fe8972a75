"""What `inspect` says of a rewrite, against the rewrite itself."""

import subprocess

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import folder_contents, tensor_table


def lists(numbers, rows, longest, values):
    offsets = np.cumsum([0, *numbers.integers(0, longest, rows)])
    return pa.ListArray.from_arrays(offsets, values(int(offsets[-1])))


def words(numbers, count, distinct=500):
    vocabulary = pa.array(["wörd"[: 1 + i % 4] * (1 + i % 9) + str(i) for i in range(distinct)])
    return vocabulary.take(numbers.integers(0, distinct, count))


def text(numbers, rows):
    lengths = numbers.lognormal(5, 1, rows).astype(int)
    return [f"{row} " + "the quick fox " * (length // 14) for row, length in enumerate(lengths)]


def sparse(numbers, rows):
    return pa.array(numbers.integers(0, 9, rows), mask=numbers.random(rows) < 0.97)


TABLES = {
    "dictionary strings": lambda n: {"a": words(n, 40_000), "b": words(n, 40_000, 3)},
    "compressed text": lambda n: {"text": text(n, 8000)},
    "nested lists": lambda n: {
        "a": lists(n, 4000, 6, lambda count: lists(n, count, 9, lambda c: n.integers(0, 99, c))),
        "b": lists(n, 4000, 4, lambda count: words(n, count)),
    },
    "tensors": lambda n: tensor_table(200, width=3000),
    "flags and nulls": lambda n: {"flag": n.random(90_000) < 0.5, "rare": sparse(n, 90_000)},
    "many columns": lambda n: {f"c{i}": n.integers(0, 9, 100, "i1") for i in range(100)},
}


def write(writer, table, path):
    group = table.num_rows // 5 + 1
    if writer == "pyarrow":
        pq.write_table(table, path, group, compression="zstd")
    elif writer == "polars":
        pl.from_arrow(table).write_parquet(path, row_group_size=group)
    else:
        duckdb.from_arrow(table).write_parquet(str(path), row_group_size=group)


def follow(cli, inspection, env=None):
    """Runs the advised command as a shell would."""
    command = inspection["rewrite"]["command"]
    assert all(line.endswith(command) for line in inspection["advice"] if "DST" in line)
    subprocess.run(command, shell=True, cwd=cli.folder, env=env, check=True)


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
@pytest.mark.parametrize("kind", TABLES)
def test_the_size_of_the_copy_is_foreseen(cli, tmp_path, kind, writer):
    for seed, name in enumerate(["train/a", "train/b", "valid/c"]):
        path = tmp_path / f"data/{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        write(writer, pa.table(TABLES[kind](np.random.default_rng(seed))), path)
    foreseen = cli.json("inspect", "data")["rewrite"]
    result = cli.json("rewrite", "data", "copy")
    assert foreseen["estimated_bytes"] == pytest.approx(result["bytes_written"], rel=0.02)
    assert foreseen["source_bytes"] == result["source_bytes"]


def test_the_size_is_foreseen_of_strings_that_are_sorted_by_length(cli, tmp_path):
    rows = ["x" * (row // 1000) for row in range(200_000)]
    pl.DataFrame({"text": rows}).write_parquet(tmp_path / "a.parquet", row_group_size=len(rows))
    foreseen = cli.json("inspect", "a.parquet")["rewrite"]["estimated_bytes"]
    assert foreseen == pytest.approx(
        cli.json("rewrite", "a.parquet", "b")["bytes_written"], rel=0.05
    )


def test_a_rewrite_is_advised_only_for_a_dictionary_that_saves_little(cli, tmp_path):
    numbers = np.random.default_rng(0)
    few = {"word": words(numbers, 50_000), "code": numbers.integers(0, 99, 50_000)}
    for compression in ("none", "snappy"):
        pq.write_table(pa.table(few), tmp_path / "few.parquet", compression=compression)
        assert cli.json("inspect", "few.parquet")["advice"] == []
    pq.write_table(
        pa.table({"x": numbers.random(50_000)}), tmp_path / "a.parquet", compression="none"
    )
    finding, command = cli.json("inspect", "a.parquet")["advice"]
    assert "saves little" in finding
    assert command == "To rewrite: pqfeed rewrite a.parquet DST"


def test_the_command_copies_what_was_inspected(cli, tmp_path):
    too_deep = pa.array([[[[[[[[[[1]]]]]]]]]] * 9)
    (tmp_path / "it's/day=1").mkdir(parents=True)
    for split in ("train", "test"):
        table = tensor_table(9).append_column("deep", too_deep)
        pq.write_table(table, tmp_path / f"it's/day=1/{split}.parquet")
    flags = ("--split=test", "--columns=wide,deep,day")
    inspection = cli.json("inspect", "it's", *flags)
    follow(cli, inspection)
    ((name, content),) = folder_contents(tmp_path / "DST").items()
    assert name == "day=1/test.parquet"
    assert pq.read_schema(pa.BufferReader(content)).names == ["wide"]
    assert inspection["rewrite"]["estimated_bytes"] == pytest.approx(len(content), rel=0.01)
    assert "A rewritten copy would take about 9.90 kB" in cli("inspect", "it's", *flags).stdout


def test_the_command_finds_the_workloads_s3(cli, tmp_path, bucket):
    pq.write_table(tensor_table(9), tmp_path / "a.parquet")
    data = bucket.upload(tmp_path)
    env = dict(bucket.env)
    endpoint = f"storage.storage_options.endpoint_url={env['AWS_ENDPOINT_URL']}"
    inspection = cli.json("inspect", data, endpoint, env=env)
    env["AWS_ENDPOINT_URL"] += "/elsewhere"
    follow(cli, inspection, env)
    assert pq.read_table(tmp_path / "DST/a.parquet").equals(tensor_table(9))


def test_no_command_is_given_that_would_fail(cli, tmp_path):
    for split in ("train", "valid"):
        (tmp_path / "a" / split).mkdir(parents=True)
    pq.write_table(tensor_table(9), tmp_path / "a/train/x.parquet")
    (tmp_path / "a/valid/x.parquet").write_text("half a download")
    inspection = cli.json("inspect", "a")
    assert inspection["rewrite"] is None
    assert "a rewrite would fail: a/valid/x.parquet" in inspection["advice"][-1]


@pytest.mark.parametrize(
    ("kind", "shuffles_better"),
    [("long tensors", True), ("images", True), *((kind, False) for kind in TABLES)],
)
def test_the_copy_gives_what_the_advice_promises(cli, tmp_path, kind, shuffles_better):
    numbers = np.random.default_rng(0)
    tables = TABLES | {
        "long tensors": lambda n: tensor_table(40, width=9000),
        "images": lambda n: {"image": [n.bytes(n.integers(20_000, 90_000)) for _ in range(60)]},
    }
    pq.write_table(pa.table(tables[kind](numbers)), tmp_path / "a.parquet")
    before = cli.json("inspect", "a.parquet")
    assert any("that row alone" in line for line in before["advice"]) == shuffles_better
    follow(cli, before)
    after = cli.json("inspect", "DST")
    assert not any("rewrite" in line for line in after["advice"])
    for column in after["columns"]:
        assert (column["codec"], column["page_index"]) == ("none", True)
        assert set(column["encodings"]) == {"PLAIN"}
    if shuffles_better:
        assert after["columns"][0]["read_amplification"]["shuffled"] < 1.5
