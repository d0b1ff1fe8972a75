"""Workload files and overrides, seen through `pqfeed run`."""

import pytest

CLEAN = """\
model:
  name: tiny
dataset:
  format: parquet
  num_files_train: 4
  num_samples_per_file: 24
  parquet:
    columns:
      - {name: wide, dtype: float32, size: 256}
      - {name: narrow, dtype: float32, size: 7, read: false}
      - {name: label, dtype: int64}
reader:
  batch_size: 8
  file_shuffle: "off"
  multiprocessing_context: fork
train:
  computation_time: 0.001
  seed_change_epoch: true
"""


@pytest.fixture
def run(cli, tiny_dataset, tmp_path):
    def run(text, *words, fails=None, encoding="utf-8"):
        (tmp_path / "w.yaml").write_bytes(text.encode(encoding))
        args = ["run", tiny_dataset, "-w", "w.yaml", *words]
        return cli.error(*args, status=fails) if fails else cli.json(*args)

    return run


def test_the_first_files_and_the_listed_columns_are_read(run):
    result = run(CLEAN)
    assert result["warnings"][0].startswith("too short")
    assert (result["samples"], result["payload_bytes"]) == (96, 96 * (1024 + 8))


def test_files_as_people_save_them(run):
    clean = run(CLEAN)["workload"]
    untidy = (
        CLEAN.replace("true", "True")
        .replace('"off"', "false")
        .replace("size: 8", "size: '8'  # per step")
        .replace("0.001", "{mean: 1e-3, stdev: 0}")
        .replace("\n", " \r\n")
    )
    for encoding in ("utf-8-sig", "utf-16"):
        assert run("---\r\n" + untidy, encoding=encoding)["workload"] == clean


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("dataset.num_files_train=6", "has 5 Parquet files"),
        ("dataset.num_samples_per_file=25", "part_0000.parquet has 24 rows"),
        ("dataset.parquet.columns=[{name: wide, size: 255}]", "float32[256]"),
        ("dataset.parquet.columns=[{name: label, dtype: int32}]", "int64"),
    ],
)
def test_the_footers_must_match(run, word, cause):
    assert cause in run(CLEAN, word, fails=1)


def test_a_bad_value_names_its_line(run):
    error = run(CLEAN.replace("batch_size: 8", "batch_size: many"), fails=2)
    assert "w.yaml:13: reader.batch_size" in error and "'many'" in error


def test_an_unknown_key_gets_the_nearest_name(cli, tiny_dataset):
    done = cli("run", tiny_dataset, "train.computation_time=0", "reader.batchsize=2")
    assert done.stderr.count("did you mean reader.batch_size?") == 1


def test_the_workload_can_say_where_the_data_is(cli, tiny_dataset):
    result = cli.json("run", f"dataset.data_folder={tiny_dataset}", "train.computation_time=0")
    assert result["dataset"]["rows"] == 120


def test_secrets_reach_no_output(cli, tiny_dataset, tmp_path):
    done = cli(
        *("run", tiny_dataset, "train.computation_time=0", "-o", "out", "--json"),
        "storage.storage_options.secret_access_key=hush",
        "storage.storage_options.access_key_id=hush",
        "storage.storage_options.secert=hush",
        "storage.storage_options.endpoint_url=http://me:hush@127.0.0.1:1",
    )
    saved = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "http://127.0.0.1:1" in saved
    assert "hush" not in done.stdout + done.stderr + saved


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("batch_size: 8", "batch_size:", "w.yaml:13: reader.batch_size"),
        ("batch_size: 8", "batch_size: {}", "w.yaml:13: reader.batch_size"),
        ("time: 0.001", "time: null", "w.yaml:17: train.computation_time"),
        ("time: 0.001", "time: {mean: , stdev: 1}", "w.yaml:17: train.computation_time.mean"),
        ("time: 0.001", "time: {stdev: 1}", "w.yaml:17: train.computation_time"),
        ('shuffle: "off"', "shuffle: ~", "w.yaml:14: reader.file_shuffle"),
        ("size: 256", "size: ", "w.yaml:9: dataset.parquet.columns.size"),
    ],
)
def test_an_empty_value_is_not_a_default(cli, tiny_dataset, old, new, place):
    (cli.folder / "w.yaml").write_text(CLEAN.replace(old, new) + "storage:\n  storage_root:\n")
    error = cli.error("run", tiny_dataset, "-w", "w.yaml", status=2)
    assert f"{place}: the " in error
    assert "is missing" in error
