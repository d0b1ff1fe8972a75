"""`generate` and `rewrite` neither hide a user's data nor add to it."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import folder_contents, write_dataset

TINY = (
    "dataset.num_files_train=2",
    "dataset.num_samples_per_file=2",
    "dataset.parquet.columns=[{name: x, dtype: int32, size: 1}]",
)

# The user's files below "real", where the command is told to write, and what would happen.
REFUSED = [
    (["a.parquet"], "real", "would no longer see"),
    (["data/deep/a.PQ", "README.md"], "real/", "would no longer see"),
    (["test/a.parquet"], "real", "would no longer see"),
    (["000000_0"], "real", "would no longer see"),
    (["train/a.parquet"], "real", "mixed with"),
    (["a.parquet"], "real/train", "in place of its own"),
    (["part-0.parquet", "README.md"], "real/new", "take the new files with"),
    (["day=1/hour=2/a.parquet"], "real/new/deeper", "take the new files with"),
    (["day=1/a.parquet"], "real/day=2", "take the new files with"),
    (["train/a.parquet"], "real/train/new", "take the new files with"),
    (["train/0/a.parquet", "train/1/a.parquet"], "real/train/2", "take the new files with"),
]
ALLOWED = [
    (["README.md", "_old/a.parquet", ".cache/a.parquet"], "real"),
    (["train/part-0.parquet", "part-0.parquet", "part-1.parquet"], "real/new"),
    (["part-0.parquet"], "real/.scratch/new"),
    (["a.parquet", "b.parquet"], "real/new"),
    (["trips-2024.parquet", "notes.txt", "train.py"], "real/new"),
    (["other/part-0.parquet", "lr=0.1/log.txt"], "real/new"),
]


def content(name):
    if name.endswith((".md", ".txt", ".py")):
        return b"text"
    stream = io.BytesIO()
    pq.write_table(pa.table({"x": [1]}), stream)
    return stream.getvalue()


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content(name))


@pytest.fixture(params=["generate", "rewrite"])
def writing(request, tiny_dataset):
    """The words of a command that writes train/ in a folder."""
    if request.param == "generate":
        return lambda folder: ("generate", folder, *TINY)
    return lambda folder: ("rewrite", tiny_dataset, folder)


@pytest.mark.parametrize(("names", "folder", "cause"), REFUSED)
def test_refuses(cli, tmp_path, writing, names, folder, cause):
    put(tmp_path / "real", names)
    before = sorted(tmp_path.rglob("*"))
    error = cli.error(*writing(folder), status=2)
    assert cause in error
    assert names[0].split("/")[-1] in error
    assert "choose a" in error.lower()
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(("names", "folder", "cause"), REFUSED)
def test_refuses_on_s3(cli, bucket, writing, names, folder, cause):
    for name in names:
        bucket.put(f"real/{name}", content(name))
    before = bucket.objects()
    assert cause in cli.error(*writing(f"{bucket.address}/{folder}"), status=2, env=bucket.env)
    assert bucket.objects() == before


def test_a_bucket_can_be_the_dataset(cli, bucket, writing):
    bucket.put("part-0.parquet", content("part-0.parquet"))
    for folder, cause in (("", "holds other data"), ("/new", "inside the dataset")):
        assert cause in cli.error(*writing(bucket.address + folder), status=2, env=bucket.env)


def test_sees_through_links(cli, tmp_path, writing):
    put(tmp_path / "real", ["part-0.parquet"])
    (tmp_path / "link").symlink_to("real")
    assert "inside the dataset" in cli.error(*writing("link/new"), status=2)


@pytest.mark.parametrize(("names", "folder"), ALLOWED)
def test_allows_and_resumes(cli, tmp_path, writing, names, folder):
    put(tmp_path / "real", names)
    written = cli.json(*writing(folder))["files_written"]
    min((tmp_path / folder / "train").iterdir()).unlink()
    again = cli.json(*writing(folder))
    assert (again["files_written"], again["files_kept"]) == (1, written - 1)


def test_a_source_can_be_rewritten_bit_by_bit_but_not_mixed_with_another(cli, tmp_path):
    names = ["day=1/test-0.parquet", "day=1/train-0.parquet", "day=2/train-0.parquet"]
    put(tmp_path / "a", names)
    for split in ("train", "test"):
        cli("rewrite", "a", "splits", "--split", split)
    for day in ("day=1", "day=2"):
        cli("rewrite", f"a/{day}", f"days/{day}")
    for name in names:
        cli("rewrite", f"a/{name}", f"files/{name}")
    copies = [folder_contents(tmp_path / folder) for folder in ("splits", "days", "files")]
    assert sorted(copies[0]) == names
    assert copies[0] == copies[1] == copies[2]

    put(tmp_path / "b", ["other.parquet"])
    assert "mixed with" in cli.error("rewrite", "b", "splits", status=2)
    cli("rewrite", "a", "zstd", "--split=test", "--compression=zstd")
    assert "mixed with" in cli.error("rewrite", "a", "zstd", "--split=train", status=2)


def test_a_copy_does_not_join_the_dataset_of_its_source(cli, tmp_path):
    write_dataset(tmp_path / "a", [2, 2])
    for source, copy in (("*.parquet", "out"), ("part_0000.parquet", "fast.parquet")):
        error = cli.error("rewrite", f"a/train/{source}", f"a/train/{copy}", status=2)
        assert "inside the dataset" in error
