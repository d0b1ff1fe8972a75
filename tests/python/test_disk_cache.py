import io
import random
import shutil
import stat
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.mock_s3 import MockS3
from support.s3 import s3_environment

import pqfeed

ROWS, WIDTH, FILES = 400, 2000, 4
PATH = "s3://bucket/data"
# Reads an epoch, checks it, and prints what it fetched. It may first limit the size of its files.
EPOCH = f"""if True:
    import resource, sys, pqfeed
    if len(sys.argv) > 3:
        resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[3])] * 2)
    dataset = pqfeed.Dataset({PATH!r}, disk_cache=sys.argv[1], disk_cache_size=sys.argv[2])
    for batch in pqfeed.Loader(dataset, 50):
        assert (batch["x"].ravel() == range(batch["id"][0] * {WIDTH}, batch["x"][-1, -1] + 1)).all()
    print(dataset.stats()["io"]["bytes"])"""


def content(index):
    ids = np.arange(ROWS) + ROWS * index
    values = (ids[:, None] * WIDTH + np.arange(WIDTH)).astype(np.int32)
    columns = {"id": ids, "x": pa.FixedSizeListArray.from_arrays(values.ravel(), WIDTH)}
    columns["text"] = [str(row).rjust(500) for row in ids]
    sink = io.BytesIO()
    options = {"compression": "none", "use_dictionary": False, "data_page_size": 50_000}
    pq.write_table(pa.table(columns), sink, row_group_size=100, **options)
    return sink.getvalue()


@pytest.fixture
def server(use_environment):
    with MockS3({f"data/{index}.parquet": content(index) for index in range(FILES)}) as mock:
        use_environment(s3_environment(mock.port))
        mock.total = sum(map(len, mock.objects.values()))
        yield mock


def fetched_by_epoch(dataset, **options):
    before, seen = dataset.stats()["io"]["bytes"], []
    for batch in pqfeed.Loader(dataset, 50, **options):
        assert np.array_equal(batch["x"], batch["id"][:, None] * WIDTH + np.arange(WIDTH))
        seen += batch["id"].tolist()
    assert len(set(seen)) == len(dataset)
    return dataset.stats()["io"]["bytes"] - before


def start(folder, *arguments):
    command = [sys.executable, "-c", EPOCH, folder, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def entries(folder):
    return sorted(folder.glob("*/*.ranges"))


def disk_bytes(folder):
    sizes = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum(max(size.st_size, 512 * size.st_blocks) for size in sizes)


@pytest.mark.parametrize("columns", [None, ["id", "x"]])
@pytest.mark.parametrize("first", [False, True])
def test_later_epochs_and_datasets_fetch_nothing_in_any_order(server, tmp_path, first, columns):
    dataset = pqfeed.Dataset(PATH, columns, disk_cache=tmp_path)
    assert 0.8 < fetched_by_epoch(dataset, shuffle=first) / server.total < 1.5
    assert fetched_by_epoch(dataset, shuffle=True, seed=5) == 0
    server.counts.clear()
    again = pqfeed.Dataset(PATH, columns, disk_cache=tmp_path)
    for shuffle in (False, True, "blocks"):
        fetched_by_epoch(again, shuffle=shuffle)
    assert server.counts["GET"] == 0 and again.stats()["io"]["disk_cache_bytes"] > server.total
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_processes_share_it_and_keep_to_its_size(server, tmp_path):
    size = server.total // 2
    ranks = [start(tmp_path, size) for _ in range(3)]
    assert [rank.wait() for rank in ranks] == [0, 0, 0]
    assert 0.95 * size < disk_bytes(tmp_path) <= size
    for shuffle in (False, "files"):
        dataset = pqfeed.Dataset(PATH, disk_cache=tmp_path, disk_cache_size=size)
        assert 0.45 < fetched_by_epoch(dataset, shuffle=shuffle) / server.total < 0.6
    pqfeed.Dataset(PATH, disk_cache=tmp_path, disk_cache_size=size // 4)
    assert disk_bytes(tmp_path) <= size // 4


def test_changed_objects_are_fetched_and_only_its_own_old_files_give_way(server, tmp_path):
    options = {"disk_cache": tmp_path, "disk_cache_size": server.total * 11 // 10}
    fetched_by_epoch(pqfeed.Dataset(PATH, **options))
    others = [tmp_path / "notes.txt", entries(tmp_path)[0].with_name("mine.ranges")]
    for path in others:
        path.write_text("mine")
    server.objects = {key: content(9 - index) for index, key in enumerate(server.objects)}
    dataset = pqfeed.Dataset(PATH, **options)
    assert dataset[0]["id"] == 9 * ROWS
    assert fetched_by_epoch(dataset) > 0.9 * server.total
    assert fetched_by_epoch(dataset) == 0
    assert [path.read_text() for path in others] == ["mine", "mine"]
    assert disk_bytes(tmp_path) <= options["disk_cache_size"]


def test_damage_and_cut_writes_give_no_wrong_byte_and_heal(server, tmp_path):
    rng = random.Random(0)
    dataset = pqfeed.Dataset(PATH, disk_cache=tmp_path)
    fetched_by_epoch(dataset)
    for trial in range(15):
        path, other = rng.sample(entries(tmp_path), 2)
        held = bytearray(path.read_bytes())
        place = rng.randrange(rng.choice([100, len(held)]))
        flipped = held[:place] + bytes([held[place] ^ 1]) + held[place + 1 :]
        torn = held[:place].ljust(len(held), b"\0")
        path.write_bytes([flipped, held[:place], torn, other.read_bytes(), held + held][trial % 5])
        path.with_name("size").write_bytes(rng.randbytes(rng.randrange(20)))
        if trial % 2:
            dataset = pqfeed.Dataset(PATH, disk_cache=tmp_path)
        fetched_by_epoch(dataset, shuffle=trial % 3 == 0)
        assert fetched_by_epoch(dataset) < server.total / 100


def test_the_folder_may_be_deleted_while_it_is_in_use(server, tmp_path):
    dataset = pqfeed.Dataset(PATH, disk_cache=tmp_path / "cache")
    dataset[:ROWS]
    shutil.rmtree(tmp_path / "cache")
    fetched_by_epoch(dataset)
    assert disk_bytes(tmp_path) > 0.7 * server.total


def test_a_killed_process_leaves_a_cache_that_others_can_use(server, tmp_path):
    for last in (6, 3, 2):
        server.counts.clear()
        rank = start(tmp_path, "1GiB")
        server.fault = lambda request, rank=rank, last=last: (
            rank.kill() if request.kind == "GET" and request.number == last else None
        )
        rank.communicate()
    server.fault = lambda request: None
    fetched_by_epoch(pqfeed.Dataset(PATH, disk_cache=tmp_path))
    assert start(tmp_path, "1GiB").communicate()[0] == b"0\n"


@pytest.mark.parametrize("room", [0, 1_000_000])
def test_a_disk_that_takes_no_more_costs_only_the_caching(server, tmp_path, room):
    assert 0.95 < int(start(tmp_path, "1GiB", room).communicate()[0]) / server.total < 1.5


def test_filters_use_it_and_local_files_do_not(server, tmp_path, numbered, monkeypatch):
    options = {"disk_cache": tmp_path / "cache", "filters": [("id", "in", [3, 999])]}
    assert pqfeed.Dataset(numbered, ["x"], **options).ids.tolist() == [3]
    assert not options["disk_cache"].exists()
    for host in ("first", "second"):
        monkeypatch.setenv("PQFEED_HOST_CACHE", str(tmp_path / host))
        server.counts.clear()
        assert pqfeed.Dataset(PATH, ["x"], **options)[:]["x"][:, 0].tolist() == [6000, 1998000]
    assert server.counts["GET"] == 0


def test_the_command_takes_it_and_says_so(server, cli):
    for _ in range(2):
        server.counts.clear()
        done = cli("run", PATH, "--disk-cache=cache", "--json", "train.computation_time=0")
    assert server.counts["GET"] == 0 and "from the local disk" in done.stdout


def test_a_folder_that_cannot_be_made_is_named(server, tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(pqfeed.Error, match="use it for the disk cache"):
        pqfeed.Dataset(PATH, disk_cache=tmp_path / "file")
