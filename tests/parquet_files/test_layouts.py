"""Which files of a folder are read: splits, cards, the Hub's cache, suffixes and Spark's logs."""

import json
import os

import pytest
from parquet_files.folders import numbers, write_numbered

import pqfeed

CARD = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: [data/z*, ./data/a*]
  - split: holdout
    path: data/rest.parquet
- config_name: sample
  data_files: sample/*
- config_name: deep
  data_files: sample/**/*.parquet
- config_name: fr
  data_dir: fr
---
# Notes
"""
CARD_FILES = ["data/a.parquet", "data/z.parquet", "data/rest.parquet", "sample/a.parquet"]
CARD_FILES += ["sample/more/a.parquet", "fr/train.parquet", "fr/dev.parquet"]


@pytest.fixture(scope="module")
def load_dataset(tmp_path_factory):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    cache = tmp_path_factory.mktemp("datasets")

    def load(folder, config=None):
        splits = datasets.load_dataset(str(folder), config, cache_dir=cache, streaming=True)
        return {name: [row["x"] for row in rows] for name, rows in splits.items()}

    return load


@pytest.mark.parametrize(
    "names",
    [
        "data/train-00000-of-00001-9f2c data/test-00000-of-00001 other/train-00000-of-00001",
        "data/train_sft-00000-of-00001 data/train-00000-of-00001 data/extra-00000-of-00001",
        "default/test/0000 default/partial-train/0000",
        "en/train-part0/0000 en/train-part1/0000 en/validation/0000",
        "training/0 val/0 testing/0",
        "x_train_0 x_train_1 x_dev_0 x_eval_0",
        "train.parquet/part-0 test.parquet/part-0",
        "mnist-train mnist-test notes",
        "en/train/a fr/train/a en/test/a",
        "train_01 train_02 test",
        "all/train/test_0 all/test/0",
        "a b/c contest",
    ],
)
def test_splits_are_those_that_datasets_finds(tmp_path, load_dataset, names):
    write_numbered(tmp_path, *(f"{name}.parquet" for name in names.split()))
    splits = load_dataset(tmp_path)
    assert {name: numbers(tmp_path, split=name) for name in splits} == splits
    if len(splits) > 1:
        with pytest.raises(pqfeed.UsageError, match=r'has the splits .* split="train"'):
            pqfeed.Dataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="no split 'other_one'"):
        pqfeed.Dataset(tmp_path, split="other_one")
    assert sorted(numbers(tmp_path / "*", columns=["x"])) == list(range(len(names.split())))


@pytest.mark.parametrize(
    ("names", "split"),
    [
        ("split=train/a split=test/a", "train"),
        ("default/unsupervised/0 default/train/0", "unsupervised"),
        ("extra train", "extra"),
        ("cifar10-train cifar10-test", "cifar10-train"),
        ("train_sft-00000-of-00001 train_gen-00000-of-00001", "train_sft"),
        ("train-00000-of-00001 train_sft-00000-of-00001", "train"),
        ("all/Train/0 all/Test/0", "Train"),
        ("all/valid/0 all/train/0", "valid"),
        ("training_data/train training_data/test", "train"),
        ("train_test_split/train train_test_split/test", "train"),
    ],
)
def test_a_split_by_its_own_name(tmp_path, names, split):
    write_numbered(tmp_path, *(f"{name}.parquet" for name in names.split()))
    assert numbers(tmp_path, split=split) == [0]
    with pytest.raises(pqfeed.UsageError, match="split="):
        pqfeed.Dataset(tmp_path)


def test_a_split_beside_one_of_a_like_name_is_not_guessed(tmp_path):
    write_numbered(tmp_path, "train/a.parquet", "train_sft/a.parquet")
    with pytest.raises(pqfeed.UsageError, match="both 'train' and 'train_sft'"):
        pqfeed.Dataset(tmp_path, split="train")
    assert numbers(tmp_path, split="train_sft") == [1]


def test_a_train_folder_is_taken_only_beside_other_splits(tmp_path):
    write_numbered(tmp_path, "train/a.parquet", "valid/a.parquet", "test.parquet")
    (tmp_path / "docs").mkdir()
    (tmp_path / "latest").symlink_to("train")
    assert (numbers(tmp_path), numbers(tmp_path, split="valid")) == ([0], [1])
    with pytest.raises(FileNotFoundError, match="no split 'train'"):
        pqfeed.Dataset(tmp_path / "valid", split="train")
    write_numbered(tmp_path, "bus/a.parquet", "car/deep/a.parquet")
    with pytest.raises(pqfeed.UsageError, match=r"in bus/ and car/.*beside train/"):
        pqfeed.Dataset(tmp_path)
    assert numbers(tmp_path, split="train") == [0]


@pytest.mark.parametrize("config", [None, "sample", "deep", "fr"])
def test_a_card_is_followed_as_by_datasets(tmp_path, load_dataset, config):
    write_numbered(tmp_path, *CARD_FILES)
    (tmp_path / "README.md").write_text(CARD)
    splits = load_dataset(tmp_path, config)
    assert {name: numbers(tmp_path, config=config, split=name) for name in splits} == splits
    (tmp_path / "README.md").write_text("\ufeff\n" + CARD, newline="\r\n")
    assert numbers(tmp_path, config=config, split="train") == splits["train"]


@pytest.mark.parametrize(
    ("old", "new", "options", "words"),
    [
        ("", "", {}, "has the splits holdout and train"),
        ("", "", {"config": "de"}, "no config 'de'; choose among default, sample, deep and fr"),
        ("", "", {"split": "test"}, "no split 'test'; it has holdout and train"),
        ("default", "en", {"split": "train"}, 'no one default config.* config="en"'),
        ("data/z*", "data/y*", {"split": "train"}, r"data/y\*: no Parquet file matches"),
        ("data/z*", "data/*", {"split": "train"}, "a.parquet is listed twice"),
        ("a*]", "a*", {}, r"README.md: line \d+: "),
        ("- config_name: fr\n ", "-", {}, "README.md: line 13: expected a config_name"),
        ("data_dir: fr", "filters: [[x, ==, 1]]", {"config": "fr"}, "has filters"),
    ],
)
def test_a_card_that_leaves_a_choice_or_cannot_be_followed(tmp_path, old, new, options, words):
    write_numbered(tmp_path, *CARD_FILES)
    (tmp_path / "README.md").write_text(CARD.replace(old, new))
    with pytest.raises(pqfeed.Error, match=words):
        pqfeed.Dataset(tmp_path, **options)


def test_a_card_further_down_is_followed(tmp_path):
    write_numbered(tmp_path / "repo", *CARD_FILES)
    (tmp_path / "repo/README.md").write_text(CARD)
    assert numbers(tmp_path, split="train") == [1, 0]
    write_numbered(tmp_path, "other.parquet")
    with pytest.raises(pqfeed.UsageError, match=r"dataset .*repo/ and other data"):
        pqfeed.Dataset(tmp_path, split="train")


def test_a_card_may_choose_among_shards(tmp_path):
    write_numbered(tmp_path, "data/a-00000-of-00002.parquet")
    (tmp_path / "README.md").write_text(
        CARD.replace("sample/*\n", "data/a-00000-*\n").replace("sample/**/", "data/")
    )
    assert numbers(tmp_path, config="sample") == [0]
    with pytest.raises(FileNotFoundError, match="1 of the 2 shards"):
        pqfeed.Dataset(tmp_path, config="deep")


def test_a_config_without_a_card_is_a_folder(tmp_path):
    write_numbered(tmp_path, "en/train/0.parquet", "fr/train/0.parquet", "fr/test/0.parquet")
    assert numbers(tmp_path, config="fr", split="train") == [1]
    with pytest.raises(FileNotFoundError, match="no config 'de'"):
        pqfeed.Dataset(tmp_path, config="de")


def test_the_commands_follow_a_card_and_a_copy_keeps_it(cli, tmp_path):
    write_numbered(tmp_path / "hub", *CARD_FILES)
    (tmp_path / "hub/README.md").write_text(CARD)
    found = cli.json("inspect", "hub", "--config=fr", "--split=validation")
    assert (found["rows"], "config 'fr' of README.md" in found["layout"]) == (1, True)
    assert "--config fr" in found["rewrite"]["command"]
    cli("rewrite", "hub", "whole")
    assert numbers(tmp_path / "whole", split="train") == [1, 0]
    cli("rewrite", "hub", "part", "--config=sample")
    assert numbers(tmp_path / "part") == [3]


def test_the_hubs_cache_means_the_revision_of_main(tmp_path):
    cached = tmp_path / "datasets--made--up"
    write_numbered(cached / "blobs", "aa", "bb")
    for path, blob in {"1/a": "aa", "2/a": "bb", "2/b": "bb"}.items():
        link = cached / f"snapshots/{path}.parquet"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../blobs/{blob}")
    with pytest.raises(pqfeed.UsageError, match=r"open one of .*snapshots/1/ and .*snapshots/2/"):
        pqfeed.Dataset(cached)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("2")
    assert numbers(cached) == numbers(cached / "snapshots") == [1, 1]
    assert numbers(cached / "snapshots/1") == [0]
    with pytest.raises(pqfeed.UsageError, match=r"open one of them, such as .*made--up"):
        pqfeed.Dataset(tmp_path)


@pytest.mark.parametrize(
    ("shards", "words"),
    [
        (["0-of-00001", "0-of-00002", "1-of-00002"], r"-of-00001\*' and .*-of-00002\*'"),
        (["0-of-00003", "2-of-00003"], "2 of the 3.*number 1"),
        (["0-of-00001-aa", "0-of-00001-bb"], "several files are shard 0"),
    ],
)
def test_numbered_shards_must_form_one_whole_set(tmp_path, shards, words):
    write_numbered(tmp_path, *(f"train-0000{shard}.parquet" for shard in shards))
    with pytest.raises(pqfeed.Error, match=words):
        pqfeed.Dataset(tmp_path)
    assert numbers(tmp_path / "train-*") == list(range(len(shards)))


def test_a_file_is_listed_once(tmp_path):
    write_numbered(tmp_path, "d/a.parquet")
    file = tmp_path / "d/a.parquet"
    for paths in ([file, file], [file.parent, tmp_path / "d/../d/a.parquet"]):
        with pytest.raises(pqfeed.UsageError, match=r"a\.parquet is listed twice"):
            pqfeed.Dataset(paths)
    (tmp_path / "d/copy.parquet").hardlink_to(file)
    assert numbers(tmp_path) == [0, 0]
    (tmp_path / "d/latest.parquet").symlink_to("a.parquet")
    with pytest.raises(pqfeed.UsageError, match=r"twice, also as .*latest"):
        pqfeed.Dataset(tmp_path)


def test_parquet_files_with_other_suffixes(tmp_path):
    names = [
        "a.parquet",
        "b.parquet.gzip",
        *(f"c_{index:05}" for index in range(40)),
        "d.c000",
        "d.x.0",
    ]
    write_numbered(tmp_path, *names, "a.parquet.bak", "c_00000.bak1", "a.parquet.1bC4f9aE")
    (tmp_path / "LICENSE").write_text("This is not a Parquet file.")
    assert numbers(tmp_path) == numbers(tmp_path / "*") == list(range(len(names)))
    (tmp_path / "e").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(pqfeed.CorruptError, match="/e"):
        pqfeed.Dataset(tmp_path)


def test_a_glob_below_a_folder_with_brackets(tmp_path, monkeypatch):
    write_numbered(tmp_path, "run [v2]/a.parquet", "run 2/a.parquet")
    assert (numbers(tmp_path / "run [v2]/*.parquet"), numbers(tmp_path / "run [12]/*")) == (
        [0],
        [1],
    )
    monkeypatch.chdir(tmp_path / "run [v2]")
    assert numbers("*.parquet") == [0]


def test_sparks_stream_log_is_honoured(tmp_path):
    write_numbered(tmp_path, *(f"k=1/{name}.parquet" for name in "abcd"))
    (tmp_path / "_spark_metadata").mkdir()
    for batch, name in {"8": "a", "9.compact": "b", "10": "c"}.items():
        entry = {"path": f"file:///elsewhere/k=1/{name}.parquet", "action": "add"}
        (tmp_path / "_spark_metadata" / batch).write_text(f"v1\n{json.dumps(entry)}")
    assert numbers(tmp_path) == numbers(tmp_path / "k=1") == numbers(tmp_path / "*/*") == [1, 2]
    assert numbers([tmp_path / "k=1/d.parquet"]) == [3]
    (tmp_path / "_spark_metadata/10").write_text("v1\n{")
    with pytest.raises(pqfeed.CorruptError, match="_spark_metadata/10"):
        pqfeed.Dataset(tmp_path)


def test_databricks_commits_are_honoured(tmp_path):
    names = [f"part-{index}-tid-{tid}-x.parquet" for index, tid in enumerate([1, 2, 2, 3, 4])]
    write_numbered(tmp_path, *names)
    for tid, added, removed in [(1, names[:1], []), (2, names[1:2], names[:1])]:
        (tmp_path / f"_committed_{tid}").write_text(
            json.dumps({"added": added, "removed": removed})
        )
    for tid in (1, 2, 3):
        (tmp_path / f"_started_{tid}").touch()
    assert numbers(tmp_path) == [1, 4]


def test_hudi_is_refused_by_name(tmp_path):
    write_numbered(tmp_path, "asia/india/a.parquet")
    (tmp_path / ".hoodie").mkdir()
    (tmp_path / "asia/india/.hoodie_partition_metadata").touch()
    for path in ("", "asia", "asia/india/*.parquet"):
        with pytest.raises(pqfeed.UnsupportedError, match="is a Hudi table"):
            pqfeed.Dataset(tmp_path / path)


@pytest.mark.parametrize("shuffle", [False, True, "files", "blocks"])
def test_a_state_of_a_whole_folder_resumes_from_the_list_of_its_files(tmp_path, shuffle):
    write_numbered(tmp_path, *(f"k={index}/a.parquet" for index in range(9)))
    first = pqfeed.Loader(tmp_path, 2, shuffle=shuffle, partitions=False)
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    left = [batch["x"].tolist() for batch in batches]
    (tmp_path / "_delta_log").mkdir()
    files = sorted(map(str, tmp_path.rglob("*.parquet")))
    resumed = pqfeed.Loader(files, 2, shuffle=shuffle, partitions=False)
    resumed.load_state_dict(state)
    assert [batch["x"].tolist() for batch in resumed] == left
