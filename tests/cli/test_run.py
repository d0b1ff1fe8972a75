"""`pqfeed run`: what it delivers, counts and writes."""

import json
import os
import re
import resource
import signal
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import sanitized, tensor_table, wait_for_digests, write_dataset
from oracle import expected_digests, parquet_files, read_digests, row_hashes

DECODING = ["reopen", "handle", "persistent", "paged"]
QUICK = ["reader.batch_size=4", "reader.read_threads=2", "train.computation_time=0"]
SAMPLE_BYTES = 256 * 4 + 7 * 4 + 8


@pytest.fixture
def digests(cli, tmp_path):
    def run(*args):
        cli.json("run", *QUICK, *args, "--digests", "digests.tsv", "--force")
        return read_digests(tmp_path / "digests.tsv")

    return run


@pytest.mark.parametrize("reader", DECODING)
@pytest.mark.parametrize("shuffle", ["off", "seed"])
def test_order_and_content_equal_the_oracle(digests, tiny_dataset, reader, shuffle):
    found = digests(
        *(tiny_dataset, "--reader", reader, "--accelerators", 2, "train.epochs=2"),
        *("reader.batch_size=7", f"++workload.reader.file_shuffle={shuffle}"),
    )
    assert found == expected_digests(tiny_dataset, 7, 2, 2, file_shuffle=shuffle == "seed")


def test_sample_shuffle_is_one_permutation_for_all_readers(digests, tiny_dataset):
    args = [tiny_dataset, "--accelerators", 2, "train.epochs=2", "reader.sample_shuffle=seed"]
    found = digests(*args)
    rows = [row for file in row_hashes(parquet_files(tiny_dataset)) for row in file]
    for epoch in (1, 2):
        assert sorted(found[epoch, 0] + found[epoch, 1]) == rows
        assert len({name for name, _, _ in found[epoch, 0][:12]}) > 2
    assert found[1, 0] != found[2, 0]
    assert found != digests(*args, "train.seed=7")
    for workers, reader in enumerate(DECODING):
        assert found == digests(*args, "--reader", reader, f"reader.read_threads={workers}")


@pytest.mark.parametrize("reader", ["persistent", "paged"])
def test_digests_cover_every_kind_of_column(digests, tmp_path, reader):
    table = pa.table(
        {
            "flag": [True, None, False, True],
            "small": pa.array([-1, 2, None, 4], pa.int8()),
            "half": np.arange(4, dtype=np.float16),
            "day": pa.array([1, 2, 3, None], pa.date32()),
            "text": ["é", "", None, "four"],
            "blob": [b"\0\1", None, b"", b"x"],
            "ragged": pa.array([[1], [], None, [2, 3]], pa.list_(pa.int16())),
            "grid": [[[1.0, 2.0], [3.0, row]] for row in (4.0, 5.0, 6.0, 7.0)],
        }
    )
    path = tmp_path / "kinds.parquet"
    pq.write_table(table, path)
    args = [path, "--reader", reader, "--ragged", "ragged"]
    assert digests(*args) == expected_digests(path, 4)
    chosen = ["ragged", "flag"]
    found = digests(*args, "--columns", ",".join(chosen))
    assert found == expected_digests(path, 4, columns=chosen)


def test_files_of_unequal_length_are_joined(cli, digests, tmp_path):
    data = write_dataset(tmp_path / "data", [5, 0, 17, 9])
    assert digests(data, "--accelerators", 3) == expected_digests(data, 4, 3)
    result = cli.json("run", data, *QUICK, "--accelerators", 3)
    assert (result["steps"], result["samples"], result["dropped_samples"]) == (2, 24, 7)


def test_persistent_opens_and_loads_once(cli, tiny_dataset):
    args = ["run", tiny_dataset, *QUICK, "--reader", "persistent", "train.epochs=2"]
    kept = cli.json(*args, "--cache", "64MiB")
    assert kept["io"]["opens"] == kept["io"]["footer_parses"] == 5
    assert kept["row_groups"]["loads"] == 15
    assert kept["epochs"][1]["io"] == {"opens": 0, "reads": 0, "bytes": 0}
    assert kept["epochs"][1]["cached"] and kept["cached"]

    dropped = cli.json(*args)
    assert dropped["io"]["opens"] == 5
    assert dropped["row_groups"]["loads"] == 30


def test_reopen_opens_for_every_sample(cli, tiny_dataset):
    result = cli.json("run", tiny_dataset, *QUICK, "--reader", "reopen")
    assert result["io"]["opens"] == result["io"]["footer_parses"] == 5 + 120
    assert result["row_groups"]["loads"] == 120


@pytest.mark.parametrize("reader", ["persistent", "paged"])
def test_thousands_of_files_with_few_descriptors(cli, tmp_path, reader):
    first = parquet_files(write_dataset(tmp_path / "data", [2], width=4))[0]
    for index in range(1, 4296):
        os.link(first, first.with_name(f"part_{index:04}.parquet"))
    result = cli.json(
        *("run", "data", *QUICK, "--reader", reader, "reader.read_threads=8"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert result["samples"] == 2 * 4296
    assert result["io"]["footer_parses"] == 4296


def test_figures_agree_with_each_other(cli, tiny_dataset):
    result = cli.json(
        *("run", tiny_dataset, *QUICK, "--accelerators", 2),
        *("train.computation_time=0.005", "train.epochs=2"),
    )
    assert result["complete"] and not result["too_short"]
    assert (result["steps"], result["samples"]) == (30, 240)
    assert result["payload_bytes"] == 240 * SAMPLE_BYTES
    epochs, rates, latency = result["epochs"], result["rates"], result["latency"]
    epochs_s = sum(epoch["wall_s"] for epoch in epochs)
    assert result["wall_s"] == pytest.approx(result["open_s"] + epochs_s)
    assert rates["sustained"]["samples_per_s"] == pytest.approx(240 / epochs_s)
    assert rates["whole_run"]["samples_per_s_per_accelerator"] == pytest.approx(
        120 / result["wall_s"]
    )
    assert result["au_percent"] == pytest.approx(np.mean([e["au_percent"] for e in epochs]))
    assert 0 < result["au_percent"] <= 100 + 1e-9
    assert rates["window"]["samples_per_s_per_accelerator"] <= 4 / 0.005 * (1 + 1e-9)
    assert result["time"]["compute_s"] == pytest.approx(30 * 0.005)
    assert [worker["accelerator"] for worker in result["workers"]] == [0, 0, 1, 1]
    assert sum(worker["samples"] for worker in result["workers"]) == 240
    counts = {"sample": 240, "batch": 60, "batch_wait": 60, "request": result["io"]["reads"]}
    for name, count in counts.items():
        own = latency[name]
        assert own["count"] == sum(n for _, n in own["histogram"]) == count
        assert own["p50_s"] <= own["p99_s"] <= own["max_s"] == own["histogram"][-1][0]


def test_a_short_run_says_so(cli, tiny_dataset):
    result = cli.json("run", tiny_dataset, *QUICK, "train.total_training_steps=1")
    assert result["too_short"] and result["samples"] == 4
    assert result["au_percent"] is None and result["rates"]["window"] is None
    done = cli("run", tiny_dataset, "reader.batch_size=121")
    assert "TOO SHORT" in done.stdout
    assert "120 rows do not fill a batch of 121" in done.stderr


def test_a_warm_page_cache_is_labelled(cli, tmp_path):
    data = write_dataset(tmp_path / "data", [64], width=4096)
    evicted = cli.json("run", data, *QUICK, "train.epochs=2")
    if evicted["backend"]["in_memory"] or evicted["epochs"][0]["resident_bytes"] != 0:
        pytest.skip("this file system cannot be evicted")
    assert [epoch["cached"] for epoch in evicted["epochs"]] == [False, False]
    kept = cli("run", data, *QUICK, "--page-cache", "keep")
    assert "CACHED" in kept.stdout


@pytest.mark.parametrize("reader", ["raw", "null"])
def test_readers_that_deliver_nothing_count_what_they_cover(cli, tiny_dataset, reader):
    result = cli.json("run", tiny_dataset, *QUICK, "--reader", reader)
    assert (result["samples"], result["payload_bytes"]) == (120, 120 * SAMPLE_BYTES)
    error = cli.error("run", tiny_dataset, "--reader", reader, "--digests", "d", status=2)
    assert "delivers no samples" in error


def test_many_accelerators_go_round_a_small_dataset(cli, tiny_dataset):
    result = cli.json(
        *("run", tiny_dataset, *QUICK, "--reader", "null", "--accelerators", 256),
        *("--wrap-around", "train.total_training_steps=3"),
    )
    assert [own["samples"] for own in result["by_accelerator"]] == [12] * 256


@pytest.mark.skipif(sanitized(), reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("reader", ["persistent", "paged"])
def test_memory_stays_within_the_least_budget(cli, tmp_path, reader):
    first = parquet_files(write_dataset(tmp_path / "data", [64], 2**16, use_dictionary=False))[0]
    for index in range(1, 200):
        os.link(first, first.with_name(f"part_{index:04}.parquet"))
    args = ["run", "data", *QUICK, "--reader", reader, "--page-cache", "keep", "--accelerators", 2]
    needed = re.search(r"(\d+)MiB", cli.error(*args, "--memory", "1MB").split("need")[-1])
    budget = int(needed[1]) * 2**20

    def run(steps, epochs=1):
        length = [f"train.total_training_steps={steps}", f"train.epochs={epochs}"]
        return cli.json(*args, "--memory", budget, *length)

    short, scan, epochs = run(20), run(20 * budget // (8 * 2**18) + 1), run(3, 50)
    assert scan["payload_bytes"] > 20 * budget
    for result in (scan, epochs):
        assert result["peak_rss_bytes"] <= min(budget, short["peak_rss_bytes"] + 16 * 2**20)


def test_ctrl_c_keeps_what_was_measured(cli, tiny_dataset, tmp_path):
    process = cli.start(
        *("run", tiny_dataset, *QUICK, "train.computation_time=0.05", "train.epochs=1000"),
        *("--json", "-o", "out", "--digests", "digests.tsv"),
    )
    wait_for_digests(tmp_path)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=30)[0])
    assert process.returncode == 130
    assert not result["complete"]
    assert result["samples"] == len((tmp_path / "digests.tsv").read_text().splitlines()) > 0
    assert json.loads((tmp_path / "out/result.json").read_text()) == result


def test_ctrl_c_ends_a_long_step(cli, tiny_dataset, tmp_path):
    process = cli.start("run", tiny_dataset, "train.computation_time=1000", "--digests", "d.tsv")
    wait_for_digests(tmp_path, least_bytes=0)
    time.sleep(0.3)
    process.terminate()
    process.communicate(timeout=30)
    assert process.returncode == 130


def test_dlio_files_and_metric_lines(cli, tiny_dataset, tmp_path):
    done = cli(
        *("run", tiny_dataset, *QUICK, "train.computation_time=0.002", "train.epochs=2"),
        *("--accelerators", 2, "-o", "out"),
    )
    saved = {path.stem: json.loads(path.read_text()) for path in (tmp_path / "out").iterdir()}
    result, summary = saved["result"], saved["summary"]
    metric = summary["metric"]
    assert (summary["num_accelerators"], summary["num_hosts"], summary["epochs"]) == (2, 1, 2)
    assert (summary["num_files_train"], summary["num_samples_per_file"]) == (5, 24)
    assert metric["train_au_mean_percentage"] == pytest.approx(result["au_percent"])
    assert metric["train_io_mean_MB_per_second"] == pytest.approx(
        result["rates"]["window"]["samples_per_s"] * SAMPLE_BYTES / 2**20
    )
    assert f"[AU] (%): {metric['train_au_mean_percentage']:.4f} (" in done.stdout
    blocks = [saved[f"{n}_output"]["2"] for n in (0, 1)]
    assert np.mean([block["au"]["block1"] for block in blocks]) == pytest.approx(
        metric["train_au_percentage"][1]
    )
    for block in blocks:
        # AU and throughput share a measured interval, from which the first step is missing.
        measured_s = 14 * 4 / block["throughput"]["block1"]
        slept = sum(block["compute"]["block1"][1:])
        assert block["au"]["block1"] == pytest.approx(100 * slept / measured_s, rel=1e-5)
    assert set(saved["1_per_epoch_stats"]["1"]) == {"start", "end", "duration", "block1"}


def damage_page_header(path):
    chunk = pq.ParquetFile(path).metadata.row_group(1).column(0)
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset : chunk.data_page_offset + 12] = b"\xff" * 12
    path.write_bytes(content)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "not parquet": lambda path: path.write_text("a,b\n1,2\n" * 10),
    "other columns": lambda path: pq.write_table(
        tensor_table(16).select([0]).rename_columns(["other"]), path
    ),
    "page header": damage_page_header,
}


@pytest.mark.parametrize("reader", ["persistent", "paged"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_is_named_and_leaves_no_digests(cli, tmp_path, reader, damage):
    bad = parquet_files(write_dataset(tmp_path / "data", [16, 16]))[1]
    DAMAGE[damage](bad)
    error = cli.error(
        "run", "data", *QUICK, "--reader", reader, "--digests", "digests.tsv", "--force"
    )
    assert bad.name in error
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_bad_paths(cli, tiny_dataset, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "nowhere" in cli.error("run", "nowhere")
    assert "empty" in cli.error("run", "empty")
    assert "No space left" in cli.error("run", tiny_dataset, *QUICK, "--digests", "/dev/full")
    (tmp_path / "file").touch()
    assert "file/out" in cli.error("run", tiny_dataset, "-o", "file/out")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--reader", "fast"], "paged"),
        (["--accelerators", "0"], "--accelerators"),
        (["--memory", "lots"], "--memory"),
        (["--page-cache", "drop"], "evict, keep, map or bypass"),
        (["--nonsense"], "--nonsense"),
        (["reader.batch_size=-1"], "reader.batch_size"),
        (["-w", "flux"], "flux_b200"),
        (["--wrap-around"], "train.total_training_steps"),
        (["second"], "one DATA"),
    ],
)
def test_bad_flags_exit_with_2(cli, tiny_dataset, words, cause):
    assert cause in cli.error("run", tiny_dataset, *words, status=2)


def test_oversleeping_lowers_utilization_and_is_warned_of(cli, tiny_dataset):
    process = cli.start(
        *("run", tiny_dataset, "--reader=null", "reader.batch_size=4", "--json"),
        *("train.computation_time=0.1", "train.total_training_steps=15"),
    )
    while process.poll() is None:
        for action, seconds in [(signal.SIGSTOP, 0.2), (signal.SIGCONT, 0.05)]:
            process.send_signal(action)
            time.sleep(seconds)
    result = json.loads(process.communicate()[0])
    assert any("5% late" in warning for warning in result["warnings"])
    assert result["au_percent"] < 95


def test_a_step_counts_as_its_nominal_time_and_no_more(cli, tiny_dataset):
    words = ("reader.batch_size=4", "train.computation_time=0.000375", "--wrap-around")
    result = cli.json(
        "run", tiny_dataset, "--reader=null", *words, "train.total_training_steps=999"
    )
    assert result["time"]["compute_s"] == pytest.approx(999 * 0.000375, rel=1e-4)
    demanded = 4 / 0.000375
    delivered = result["rates"]["window"]["samples_per_s"]
    assert result["au_percent"] == pytest.approx(100 * delivered / demanded, rel=1e-4)
    assert result["wall_s"] >= 999 * 4 / delivered - 0.01


def test_the_storage_described_is_that_of_the_files(cli, tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        (tmp_path / "data").mkdir()
        (tmp_path / "data/train").symlink_to(write_dataset(memory, [24, 24]) / "train")
        for command in ("run", "verify"):
            backend = cli.json(command, "data", *QUICK)["backend"]
            assert (backend["file_system"], backend["in_memory"]) == ("tmpfs", True)
        near = write_dataset(tmp_path / "near", [4])
        (near / "train/far.parquet").symlink_to(parquet_files(memory)[0])
        result = cli.json("run", near, *QUICK)
        assert result["backend"]["in_memory"]
        if near.stat().st_dev != os.stat(memory).st_dev:
            assert "some files are on" in result["warnings"][0]


def test_dlios_direct_library_reads_with_o_direct(cli, tiny_dataset):
    if cli.json("run", tiny_dataset, *QUICK)["backend"]["in_memory"]:
        pytest.skip("the temporary folder is in memory")
    result = cli.json("run", tiny_dataset, *QUICK, "storage.storage_library=direct")
    assert (result["backend"]["io_mode"], result["page_cache"]) == ("direct", "bypass")


def test_the_block_shuffle_mixes_every_row_once(cli, digests, tiny_dataset):
    words = (tiny_dataset, "reader.sample_shuffle=blocks", "--accelerators", 2)
    rows = [row for file in row_hashes(parquet_files(tiny_dataset)) for row in file]
    small, large = (digests(*words, f"reader.shuffle_window={size}") for size in ("32KiB", "1GiB"))
    assert small != large
    for found in (small, large):
        assert sorted(found[1, 0] + found[1, 1]) == rows != found[1, 0] + found[1, 1]
    assert cli.json("verify", *words[:2], *QUICK)["match"]
    assert "a size" in cli.error("run", *words, "reader.shuffle_window=0", status=2)


def test_dlrm_is_generated_verified_run_and_evaluated(cli):
    words = ("-w", "dlrm_b200", "dataset.num_samples_per_file=12288", "dataset.num_files_train=2")
    cli("generate", "data", *words)
    assert cli.json("verify", "data", *words, "--slow-samples", 4)["match"]
    run = cli.json("run", "data", *words)
    assert (run["samples"], run["payload_bytes"]) == (2 * 12288, 2 * 12288 * 160)
    result = cli.json(
        "evaluate", "data", *words, "--readers", "paged", "--min-time", 0, "-o", "out"
    )
    assert result["verdicts"][0]["pass_samples_per_s"] == pytest.approx(22_937_600)
    assert "An epoch had only 2 steps" in result["reason"]


def test_splits_and_partitions(cli, tmp_path):
    for name, rows in [("train", 8), ("test", 4)]:
        (tmp_path / "data/day=3").mkdir(parents=True, exist_ok=True)
        pq.write_table(tensor_table(rows), tmp_path / f"data/day=3/{name}-00000-of-00001.parquet")
    result = cli.json("run", "data", *QUICK, "--split", "test", "--partitions")
    assert (result["samples"], result["warnings"][:-1]) == (4, [])
    assert result["dataset"]["columns"][-1]["name"] == "day"
    for command in [
        ("run",),
        ("verify",),
        ("evaluate", "--readers=raw", "--min-time=0", "-o", "o"),
    ]:
        assert "--split train" in cli.error(*command, "data", *QUICK[:2], status=2)
