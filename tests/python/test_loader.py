import itertools
import json
import pickle
import resource
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write_dataset
from oracle import dlio_file_lists

import pqfeed

SHUFFLES = [False, "files", "blocks", True]


@pytest.fixture
def dataset(numbered):
    return pqfeed.Dataset(numbered)


def ids(batches):
    return [int(sample) for batch in batches for sample in batch["id"]]


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_ranks_share_an_epoch(dataset, shuffle):
    def ranks(**options):
        return [
            pqfeed.Loader(dataset, 8, shuffle=shuffle, rank=rank, world_size=2, **options)
            for rank in range(2)
        ]

    even = ranks(drop_last=True)
    shares = [ids(loader) for loader in even]
    assert [len(share) for share in shares] == [48, 48] == [8 * len(loader) for loader in even]
    assert len(set(shares[0] + shares[1])) == 96
    assert even[1].dropped_samples == even[1].stats()["dropped_samples"] == 4
    assert sorted(ids(itertools.chain(*ranks(drop_last=False)))) == list(range(100))


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_one_rank_gets_every_row_unless_it_asks_for_full_batches(dataset, shuffle):
    assert sorted(ids(pqfeed.Loader(dataset, 8, shuffle=shuffle))) == list(range(100))
    assert len(ids(pqfeed.Loader(dataset, 8, shuffle=shuffle, drop_last=True))) == 96


@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_writing_to_a_batch_leaves_no_trace_in_later_ones(varied, reader):
    def scribble(rows):
        if isinstance(rows, pqfeed.Ragged):
            for part in (rows.values, rows.offsets, rows.valid):
                scribble(part)
        elif rows is not None:
            np.asarray(rows)[...] = 1

    loader = pqfeed.Loader(pqfeed.Dataset(varied[0], reader=reader, cache="16MiB"), 4)
    for _ in range(6):
        (batch,) = loader
        for name in ("text", "tokens", "words", "nested", "maybe", "bits"):
            assert batch[name].tolist() == varied[1][name].to_pylist()
            scribble(batch[name])


@pytest.mark.parametrize("path", ["data", "data/*.parquet"])
def test_a_relative_path_survives_a_change_of_folder(numbered, tmp_path, monkeypatch, path):
    shutil.copytree(numbered, tmp_path / "run[1]/data")
    monkeypatch.chdir(tmp_path / "run[1]")
    loader = pqfeed.Loader(pqfeed.Dataset(path, reader="reopen"), 50)
    monkeypatch.chdir(tmp_path)
    assert ids(loader) == ids(pickle.loads(pickle.dumps(loader))) == list(range(100))


def test_each_loop_is_the_next_epoch_of_dlios_file_order(dataset):
    loader = pqfeed.Loader(dataset, 25, shuffle="files", rank=1, world_size=2)
    next(iter(loader))  # a peek does not use up an epoch
    expected = [lists[1] for lists in dlio_file_lists(4, 2, epochs=5)]
    assert [[batch["id"][0] // 25 for batch in loader] for _ in expected] == expected
    loader.set_epoch(1)
    assert [batch["id"][0] // 25 for batch in loader] == expected[1]


def test_held_batches_stay_valid_and_leave_the_budget(tmp_path):
    data = write_dataset(tmp_path, [48], width=2**16, use_dictionary=False)
    for copy in range(1, 16):
        (data / "train" / f"part_{copy:04}.parquet").hardlink_to(data / "train/part_0000.parquet")
    dataset = pqfeed.Dataset(data, memory="128MiB")
    held = list(pqfeed.Loader(dataset, 16, threads=1))
    assert sum(batch["wide"].nbytes for batch in held) == 192 * 2**20
    expected = dataset[:48]["wide"].reshape(3, 16, -1)
    assert all(np.array_equal(batch["wide"], expected[i % 3]) for i, batch in enumerate(held))
    with pytest.raises(MemoryError, match=r"\d+MiB"):
        pqfeed.Loader(dataset, 400)


def test_a_plain_loop_reuses_its_memory(tmp_path):
    loader = pqfeed.Loader(pqfeed.Dataset(write_dataset(tmp_path, [64], width=2**14)), 4)
    faults = []
    for _ in range(6):
        for batch in loader:
            assert not batch["wide"].flags.owndata
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    pages_per_epoch = 64 * 2**14 * 4 // resource.getpagesize()
    assert min(np.diff(faults)) < pages_per_epoch / 16


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resuming_is_exact_at_every_step(dataset, shuffle):
    def fresh(state=None):
        loader = pqfeed.Loader(dataset, 10, shuffle=shuffle, prefetch=3)
        loader.set_epoch(2)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        return loader

    reference = fresh()
    epoch, following = ids(reference), ids(reference)
    loader = fresh()
    states = [loader.state_dict()] + [loader.state_dict() for _ in loader]
    for step, state in enumerate(states):
        assert len(json.dumps(state)) < 1000
        resumed = fresh(state)
        assert resumed.state_dict() == state
        resumed.set_epoch(2)
        batches = iter(resumed)
        first = ids(itertools.islice(batches, 1))
        again = fresh(resumed.state_dict())
        assert first + (ids(again) if step < 9 else []) == epoch[10 * step :]
        assert ids(again) == following
    assert ids(fresh(loader.state_dict())) == following


def test_the_global_shuffle_resumes_on_other_ranks(dataset):
    whole = pqfeed.Loader(dataset, 12, shuffle=True)  # alone, it also has the last 4 samples
    batches = iter(whole)
    next(batches)
    parts = [pqfeed.Loader(dataset, 4, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    for part in parts:
        part.load_state_dict(whole.state_dict())
    found, left = ids(itertools.chain(*zip(*parts, strict=True))), ids(batches)
    assert (found[:72], sorted(found)) == (left[:72], sorted(left))


def test_the_global_shuffle_reads_few_times_over_or_warns_whatever_the_budget(tmp_path):
    random = np.random.default_rng(0)
    columns = {f"c{index}": random.random(400_000, "f4") for index in range(10)}
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table(columns), path, row_group_size=8192, compression="none")
    orders, passes = [], {}
    for memory_mib in (5, 8, 12, 18, 27, 48):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loader = pqfeed.Loader(path, 256, shuffle=True, memory=memory_mib << 20)
            orders.append(np.concatenate([batch["c3"] for batch in loader]))
        if not any('"blocks"' in str(each.message) for each in caught):
            passes[memory_mib] = loader.stats()["io"]["bytes"] / path.stat().st_size
    assert all(np.array_equal(order, orders[0]) for order in orders)
    # The decoded values take 16 MB.
    assert 5 not in passes and max(passes.values()) < 12
    assert passes[18] < 7 and passes[48] < 1.5


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_the_global_shuffle_warns_of_values_in_dictionaries(tmp_path, compression):
    random = np.random.default_rng(0)
    path = tmp_path / "a.parquet"
    table = pa.table({"text": [random.bytes(2500) for _ in range(12_000)]})
    pq.write_table(table, path, row_group_size=300, compression=compression)
    with pytest.warns(UserWarning, match=r'about \d+ times .* "blocks"'):
        next(iter(pqfeed.Loader(path, 16, shuffle=True, memory="10MiB")))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        next(iter(pqfeed.Loader(path, 16, shuffle=True, memory="100MiB")))


def test_state_follows_a_moved_dataset_and_no_other(tmp_path):
    def loader(folder):
        return pqfeed.Loader(pqfeed.Dataset(tmp_path / folder, ["label"]), 2, shuffle=True)

    write_dataset(tmp_path / "first", [8, 8], use_dictionary=False)
    state = loader("first").state_dict()
    shutil.copytree(tmp_path / "first", tmp_path / "moved")
    loader("moved").load_state_dict(state)

    # The same names, sizes and row counts, with other values.
    one, two = sorted((tmp_path / "first/train").iterdir())
    assert one.stat().st_size == two.stat().st_size
    shutil.copy(two, one)
    with pytest.raises(ValueError, match="another dataset"):
        loader("first").load_state_dict(state)


@pytest.mark.parametrize("files", [1, 300])
def test_state_is_refused_for_rows_in_another_order(tmp_path, files):
    def write(last_rows):
        for index in range(files):
            table = pa.table({"id": last_rows if index == files - 1 else np.arange(3000)})
            pq.write_table(table, tmp_path / f"{index:03}.parquet", **plain)
        return pqfeed.Loader(tmp_path, 8)

    plain = {"compression": "none", "use_dictionary": False}
    state = write(np.arange(3000)).state_dict()
    reordered = write(np.random.default_rng(0).permutation(3000))
    assert reordered.state_dict()["dataset"] == state["dataset"]
    with pytest.raises(pqfeed.UsageError, match="rows in another order"):
        reordered.load_state_dict(state)
    write(np.arange(3000)).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 5}, "version 5"),
        ({"seed": 1}, "seed 1"),
        ({"shuffle": "files"}, "file shuffle"),
        ({"history": [[1]]}, "damaged"),
        ({"step": -1}, "damaged"),
        ({"dataset": None}, "damaged"),
    ],
)
def test_state_of_another_order_is_refused(dataset, change, message):
    loader = pqfeed.Loader(dataset, 4, shuffle=True)
    with pytest.raises(pqfeed.UsageError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"rank": 1}, {"shuffle": "yes"}, {"seed": -1}, {"threads": 0}]
)
def test_bad_options_are_refused(dataset, options):
    with pytest.raises(pqfeed.UsageError):
        pqfeed.Loader(dataset, **options)


def test_an_error_skips_no_batch(numbered, tmp_path):
    shutil.copytree(numbered, tmp_path / "data")
    loader = pqfeed.Loader(pqfeed.Dataset(tmp_path / "data"), 25)
    (tmp_path / "data/1.parquet").write_bytes(b"")
    batches = iter(loader)
    next(batches)
    for _ in range(2):
        with pytest.raises(pqfeed.ChangedError, match=r"1\.parquet"):
            next(batches)
    assert loader.state_dict()["step"] == 1


def test_threads_can_share_an_iterator_and_a_dataset(dataset):
    batches = iter(pqfeed.Loader(dataset, 2))
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda _: ids(dataset.take(ids(batches)) for _ in "x"), range(4))
    assert sorted(itertools.chain(*shares)) == list(range(100))


def test_stats_are_the_command_lines(tiny_dataset, cli):
    result = cli.json("run", tiny_dataset, "reader.batch_size=8", "train.computation_time=0")
    loader = pqfeed.Loader(pqfeed.Dataset(tiny_dataset), 8, drop_last=True)
    delivered = sum(array.nbytes for batch in loader for array in batch.values())
    stats = loader.stats()
    assert stats["payload_bytes"] == delivered
    for key in ("reader", "samples", "payload_bytes", "routes", "dropped_samples"):
        assert stats[key] == result[key]
    assert stats["io"]["opens"] == result["io"]["opens"] == 5
    for key, group in stats.items():
        assert key in result
        assert not isinstance(group, dict) or group.keys() <= result[key].keys()


def test_raw_fetches_bytes_and_delivers_nothing(numbered):
    loader = pqfeed.Loader(pqfeed.Dataset(numbered, reader="raw"), 50)
    assert list(loader) == [{}, {}]
    assert loader.stats()["samples"] == 100
    with pytest.raises(pqfeed.UsageError, match="no samples"):
        loader.dataset[0]


def test_the_window_decides_the_block_shuffles_order(numbered):
    small, large = (pqfeed.Loader(numbered, 5, shuffle="blocks", window=w) for w in ("8KiB", 2**20))
    orders = [ids(small), ids(small), ids(large)]
    assert all(sorted(order) == list(range(100)) for order in orders)
    assert orders[0] != orders[1] != orders[2] != orders[0]
    with pytest.raises(pqfeed.UsageError, match="same window"):
        large.load_state_dict(small.state_dict())


def test_two_shuffle_buffers_that_overflow_give_way_to_one(tmp_path):
    lengths = np.repeat([100, 100, 100, 3000] * 5, 4000)
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.full(offsets[-1], 65, np.uint8))]
    text = pa.Array.from_buffers(pa.string(), len(lengths), buffers)
    table, path = pa.table({"id": np.arange(len(lengths)), "text": text}), tmp_path / "a.parquet"
    pages = {"data_page_size": 1 << 19, "write_batch_size": 16}
    pq.write_table(table, path, 4000, use_dictionary=False, compression="lz4", **pages)

    def ids(memory):
        options = {"shuffle": "blocks", "window": "16MiB", "threads": 1, "seed": 1}
        loader = pqfeed.Loader(path, 256, memory=memory << 20, **options)
        return np.concatenate([batch["id"] for batch in loader])

    wanted = ids(1024)
    for mebibytes in (35, 38, 41, 44):
        assert np.array_equal(ids(mebibytes), wanted)
