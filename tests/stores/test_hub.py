"""The Hugging Face Hub, on a mock that the real huggingface_hub accepts too."""

import io
import os
import pickle
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.mock_hub import REPOSITORY
from support.proxy import Response

import pqfeed

ROOT = f"hf://datasets/{REPOSITORY}"
CARD = b"""---
configs:
- config_name: en
  default: true
  data_files:
  - {split: train, path: en/train-*}
  - {split: test, path: en/test-*}
- config_name: fr
  data_files: fr/*.parquet
---
"""


def numbers(*values):
    file = io.BytesIO()
    pq.write_table(pa.table({"n": values}), file)
    return file.getvalue()


def read(path, **options):
    return pqfeed.Dataset(path, **options)[:]["n"].tolist()


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def cdn(serve):
    return serve("hf")


@pytest.fixture
def carded(serve):
    files = {"en/train-0.parquet": numbers(1), "en/train-1.parquet": numbers(2)}
    files |= {"en/test-0.parquet": numbers(3), "fr/a b+%.parquet": numbers(4)}
    return serve("hf", {"README.md": CARD, **files})


def test_configs_splits_patterns_and_revisions(carded):
    assert read(ROOT, split="train") == [1, 2]
    assert read(ROOT, split="test") == [3]
    assert read(ROOT, config="fr") == read(f"{ROOT}/fr") == read(f"{ROOT}/fr/a b+%.parquet") == [4]
    assert (
        read(f"{ROOT}/**/train-*.parquet") == read("hf://datasets/lab/old-name/*/train*") == [1, 2]
    )
    for number, revision in enumerate(["v1", "refs/pr/7", "refs/convert/parquet", "a/b"]):
        commit = carded.hub.commit({"d/0.parquet": numbers(number)}, revision)
        for written in (revision.replace("a/b", "a%2Fb"), commit):
            assert read(f"{ROOT}@{written}") == read(f"{ROOT}@{written}/d/0.parquet") == [number]


@pytest.mark.parametrize(
    ("path", "error", "cause"),
    [
        ("hf://datasets/lab/none", pqfeed.NotFoundError, "no such dataset, or it is private"),
        (f"{ROOT}@none", pqfeed.NotFoundError, "no such revision"),
        (f"{ROOT}/none", pqfeed.NotFoundError, "no such file or folder"),
        ("hf://lab/set", pqfeed.UsageError, "must look like"),
        ("hf://datasets/lab", pqfeed.UsageError, "must look like"),
        (f"{ROOT}@/data", pqfeed.UsageError, "must look like"),
    ],
)
def test_a_wrong_address_is_explained(cdn, path, error, cause):
    with pytest.raises(error, match=cause):
        pqfeed.Dataset(path)


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(carded, monkeypatch, tmp_path, source):
    carded.hub.token = "hf_hush"
    with pytest.raises(pqfeed.StorageError, match=r"gated.* set HF_TOKEN"):
        read(ROOT)
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", "hf_hush")
    else:
        monkeypatch.delenv("HF_TOKEN_PATH")
        (tmp_path / "hf").mkdir()
        (tmp_path / "hf" / "token").write_text("hf_hush\n")
    assert read(ROOT, split="train") == [1, 2]
    assert {request.headers["Authorization"] for request in carded.requests} == {None}


def test_a_file_is_resolved_once_without_a_range_and_again_when_refused(data, cdn):
    dataset = data.open(cdn.folder, retries=0)
    assert (dataset[:100]["x"] == data.values[:100]).all()
    assert cdn.hub.used["resolvers"] == cdn.hub.counts["HEAD"] == 10
    assert {request.headers["Range"] for request in cdn.hub.requests} == {None}
    cdn.round += 1
    assert (dataset[100:]["x"] == data.values[100:]).all()
    assert cdn.hub.used["resolvers"] == cdn.hub.counts["HEAD"] == 15


def test_an_address_is_renewed_by_the_hubs_clock_before_it_is_refused(data, cdn):
    cdn.hub.life_s, cdn.hub.clock_offset_s = 1, 86400
    dataset = data.open(cdn.first)
    time.sleep(2)
    cdn.hub.life_s = 3600
    cdn.round += 1
    cdn.requests.clear()
    assert (dataset[:]["x"] == data.values[:20]).all()
    assert all("round=1" in request.path for request in cdn.requests)


def test_addresses_that_hold_for_one_range_only_are_asked_for_with_each_read(data, cdn):
    cdn.hub.binds_every_range = True
    data.read(cdn.folder)


def test_a_rate_limit_is_waited_out(data, cdn, capfd):
    cdn.hub.window_s = 1
    limited = Response(429, b"<html>", {"RateLimit": '"resolvers";r=0;t=1'})
    cdn.hub.fault = lambda each: limited if each.kind == "HEAD" and each.number == 3 else None
    data.read(cdn.folder)
    assert "rate limit" in capfd.readouterr().err


def test_the_ranks_of_a_host_open_2000_files_within_an_anonymous_users_limits(serve):
    cdn = serve("hf", {f"data/{n:04}.parquet": numbers(n) for n in range(2000)})
    code = f"""if True:
        import pqfeed
        dataset = pqfeed.Dataset("{ROOT}", s3=pqfeed.S3Options(retries=0))
        print(len(dataset), next(iter(pqfeed.Loader(dataset, 2)))["n"])
    """
    words = [sys.executable, "-c", code]
    ranks = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [rank.communicate()[0] for rank in ranks] == ["2000 [0 1]\n"] * 2
    assert (cdn.hub.refused, cdn.hub.used) == (0, {"api": 2 + 3, "resolvers": 2000})
    assert 2000 <= cdn.counts["GET"] < 3000


@pytest.mark.parametrize("disk_cache", [False, True])
def test_more_files_than_descriptors_of_which_some_are_downloaded(serve, tmp_path, disk_cache):
    cdn = serve("hf", {f"{n:03}.parquet": numbers(n) for n in range(300)})
    snapshot = tmp_path / "hf/hub/datasets--lab--set/snapshots" / cdn.hub.revisions["main"]
    snapshot.mkdir(parents=True)
    for name in sorted(cdn.objects)[:150]:
        (snapshot / name).write_bytes(cdn.objects[name])
    cache = str(tmp_path / "cache") if disk_cache else None
    code = f"""if True:
        import resource, pqfeed
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))
        dataset = pqfeed.Dataset("{ROOT}", disk_cache={cache!r})
        print([n for batch in pqfeed.Loader(dataset, 50) for n in batch["n"].tolist()])
    """
    assert python(code) == f"{list(range(300))}\n"


def test_a_list_of_files_costs_one_listing(data, cdn):
    data.read([cdn.address(key) for key in sorted(data.objects)], retries=0)
    assert cdn.hub.used["api"] == 2


def test_another_process_reads_the_pinned_commit(carded):
    handed_on = pickle.dumps(pqfeed.Dataset(ROOT, config="fr"))
    carded.hub.commit({"README.md": CARD, "fr/a b+%.parquet": numbers(5)})
    assert pickle.loads(handed_on)[:]["n"].tolist() == [4]
    assert read(ROOT, config="fr") == [5]


def test_what_huggingface_hub_has_downloaded_is_read_from_its_cache(carded, monkeypatch):
    download = f"""if True:
        import huggingface_hub as hub
        files = hub.HfFileSystem()
        assert files.cat_file("datasets/{REPOSITORY}/en/test-0.parquet", 0, 4) == b"PAR1"
        print(hub.snapshot_download("{REPOSITORY}", repo_type="dataset", ignore_patterns="fr/*"))
    """
    carded.hub.page_size = 2
    snapshot = python(download).strip()
    carded.requests.clear()
    assert (read(ROOT, split="train"), carded.requests) == ([1, 2], [])
    assert read(ROOT, config="fr") == [4]

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    carded.hub.requests.clear()
    assert read(ROOT, split="train") == [1, 2]
    os.remove(f"{snapshot}/en/train-1.parquet")
    assert read(ROOT, split="train") == [1, 2]  # its blob is still there
    with pytest.raises(pqfeed.NotFoundError, match="not in the Hub's cache, and HF_HUB_OFFLINE"):
        read(ROOT, config="fr")
    with pytest.raises(pqfeed.NotFoundError, match="does not have the revision v2"):
        read(f"{ROOT}@v2")
    assert carded.hub.requests == []


def test_offline_without_a_listing_only_named_files_are_read(cdn, monkeypatch, tmp_path):
    """Whole sets of shards prove nothing, since another folder may be missing."""
    repository = tmp_path / "hf" / "hub" / "datasets--lab--set"
    for folder in ("refs", f"snapshots/{'a' * 40}/2020"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text("a" * 40)
    (repository / folder / "train-0-of-1.parquet").write_bytes(numbers(1))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert read(f"{ROOT}/2020/train-0-of-1.parquet") == [1]
    for path in (ROOT, f"{ROOT}/2020", f"{ROOT}/*/train-*"):
        with pytest.raises(pqfeed.NotFoundError, match="no listing to show that all") as caught:
            read(path)
    assert read(str(caught.value).rpartition(" open ")[2]) == [1]
