"""Verdicts and their limits, on storage and hosts that are made to be slow."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write_dataset
from support.evaluation import (
    another_case,
    as_if_quiet,
    judged,
    measurements,
    report,
    set_figures,
    tiny,
)
from support.mock_s3 import LimitedS3
from support.s3 import s3_environment

BATCHES = ("reader.batch_size=4", "train.computation_time=0.02")
BRIEFLY = ("--readers", "persistent", "--min-time", "0", "--time-limit", "4", "-o", "out")


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def verdict_of_run(cli, folder="run"):
    (verdict,) = cli.json("report", folder)["verdicts"]
    return verdict


def throttle(proxy, seconds):
    """Lets one read through in that time, and leaves listing quick."""
    proxy.fault = lambda request: time.sleep(seconds) if request.kind == "GET" else None


def test_storage_too_slow_to_finish_in_time_is_no_go(cli, bucket, proxy, tmp_path):
    data = bucket.upload(write_dataset(tmp_path / "data", [400], row_group_size=4))
    throttle(proxy, 0.3)
    words = (*BATCHES, "train.total_training_steps=20", "reader.read_threads=1")
    result = judged(cli, as_if_quiet(cli.json("evaluate", data, *words, *BRIEFLY, env=proxy.env)))
    (verdict,) = result["verdicts"]
    assert (result["verdict"], verdict["limit"]) == ("NO-GO", "storage"), verdict["reason"]
    assert verdict["steps"] < 15

    assert "The limit is storage" in report(cli).splitlines()[5]


def limited(cli, folder, *words, **limits):
    """An evaluation of `folder` on storage of a known speed."""
    with LimitedS3(folder, **limits) as server:
        words = (*words, "--no-microbench", "--verify-samples=8", "-o", "out")
        return cli.json("evaluate", "s3://bucket/data", *words, env=s3_environment(server.port))


@pytest.mark.parametrize("width", [2**15, 2**7], ids=["large samples", "small samples"])
@pytest.mark.parametrize("limit", ["bandwidth", "IOPS"])
def test_capacity_is_the_truth_or_one_less(cli, tmp_path, limit, width):
    batch = 2**16 // width
    folder = write_dataset(tmp_path / "data", [4 * batch] * 8, width, batch, use_dictionary=False)
    # Each accelerator takes ten batches a second. For persistent a batch is one read. Paged reads
    # each file, of four batches, in one.
    if limit == "bandwidth":
        stored = sum(path.stat().st_size for path in folder.glob("train/*")) / 32
        reader, limits = "paged", {"bytes_per_s": 4.8 * 9 * stored}
        columns = ()
    else:
        reader, limits = "persistent", {"reads_per_s": 4.8 * 9}
        columns = ("--columns=wide",)
    pace = (f"reader.batch_size={batch}", f"--demand={10 * batch}samples/s", "--min-time=0.7")
    words = (*columns, *pace, "--runtime=2", "--readers", reader, "--capacity")
    # One stall of a busy host can fail so short a run. It cannot raise the figure, so only a low
    # one is measured again.
    for _ in range(5):
        shutil.rmtree(cli.folder / "out", ignore_errors=True)
        result = limited(cli, folder, *words, **limits)
        (verdict,), (capacity,) = result["verdicts"], result["capacity"]
        assert capacity["accelerators"] <= 4, capacity["evidence"]
        if capacity["accelerators"] >= 3 and capacity["limit"] is not None:
            break
    assert capacity["accelerators"] >= 3, capacity["evidence"]
    assert (capacity["at_least"], capacity["limit"]) == (False, "storage"), capacity["evidence"]
    assert (result["verdict"], int(verdict["headroom"])) == ("GO", capacity["accelerators"])


def test_what_was_read_ahead_earns_no_go(cli, tmp_path):
    folder = write_dataset(tmp_path / "data", [64], 2**14, 64, use_dictionary=False)
    words = ("--readers=paged", "--demand=4MB/s", "reader.batch_size=4", "--min-time=0")
    result = limited(cli, folder, *words, "--capacity", bytes_per_s=2e6)
    (verdict,), (capacity,) = result["verdicts"], result["capacity"]
    assert verdict["sustained_au_percent"]["mean"] <= 50 < verdict["au_percent"]["mean"]
    assert (result["verdict"], result["limit"]) == ("NO-GO", "storage"), result["reason"]
    assert (capacity["accelerators"], capacity["limit"]) == (0, "storage")
    assert verdict["headroom"] < 1


def test_a_part_with_short_rows_earns_no_go_for_the_long_ones(cli, tmp_path):
    (tmp_path / "data").mkdir()
    random = np.random.default_rng(0)
    for index, (rows, size) in enumerate([(20_000, 20)] * 4 + [(100, 50_000)]):
        table = pa.table({"x": [random.bytes(size) for _ in range(rows)]})
        pq.write_table(table, tmp_path / f"data/{index}.parquet", rows // 20, use_dictionary=False)
    words = ("--readers=paged", "--demand=4MB/s", "--runtime=0.4", "--min-time=0")
    result = limited(cli, tmp_path / "data", *words, bytes_per_s=3e6)
    sample_bytes = result["cases"][0]["dataset"]["sample_bytes"]
    assert sample_bytes == pytest.approx(6.6e6 / 80_100, rel=0.2)
    assert result["verdict"] != "GO"
    assert (result["verdicts"][0]["headroom"] or 0) < 1


def test_a_top_rate_uses_all_that_was_fetched_of_a_large_row_group(cli, tmp_path):
    folder = write_dataset(tmp_path / "data", [8000], 128, 8000, use_dictionary=False)
    words = ("--readers=paged", "reader.batch_size=16", "--min-time=0")
    result = limited(cli, folder, *words, bytes_per_s=2e6)
    run = measurements(result["cases"][0], "no_compute")[0]["result"]
    assert run["io"]["bytes"] < 1.2 * run["epochs"][0]["stored_bytes"]


def test_another_server_is_another_evaluation(cli, tiny_dataset):
    words = ("--readers=raw", "--min-time=0")
    limited(cli, tiny_dataset, *words)
    with pytest.raises(AssertionError, match="holds a different evaluation"):
        limited(cli, tiny_dataset, *words)


def test_a_reader_that_fills_its_core_is_limited_by_cpu(cli, tmp_path):
    data = write_dataset(tmp_path / "data", [256], 2**14, 16, compression="gzip")
    words = ("--readers=persistent", "--demand=100GB/s", "--capacity", "--min-time=1", "-o", "out")
    result = cli.json("evaluate", data, *words, "--no-microbench", preexec_fn=on_one_core)
    assert (result["limit"], result["capacity"][0]["limit"]) == ("cpu", "cpu"), result["reason"]


def test_waiting_for_another_workers_read_is_waiting_for_storage(cli, bucket, proxy, tmp_path):
    data = bucket.upload(write_dataset(tmp_path / "data", [96], row_group_size=48))
    throttle(proxy, 0.2)
    words = (*BATCHES, "reader.prefetch_size=3", "train.computation_time=0.005", "--capacity")
    result = judged(cli, as_if_quiet(cli.json("evaluate", data, *words, *BRIEFLY, env=proxy.env)))
    (capacity,) = result["capacity"]
    assert (capacity["accelerators"], capacity["limit"]) == (0, "storage"), capacity["evidence"]
    times = result["cases"][0]["measurements"][-2]["result"]["time"]  # the last is the harness's
    assert times["storage_wait_s"] > 2 * times["blocked_s"]


def test_a_budget_that_makes_workers_queue_is_the_limit(cli, bucket, proxy, tmp_path):
    data = bucket.upload(write_dataset(tmp_path / "data", [40], width=2**19, row_group_size=2))
    words = ("run", data, "--reader=persistent", "reader.batch_size=2", "reader.prefetch_size=3")
    words += ("train.computation_time=0.05", "metric.au=0.7")
    roomy = cli.json(*words, "train.total_training_steps=4", env=proxy.env)
    assert roomy["time"]["memory_wait_s"] == 0
    proxy.latency = 0.05
    tight = cli.json(
        *words, "--memory", roomy["memory"]["needed_bytes"], "-o", "run", env=proxy.env
    )
    assert verdict_of_run(cli)["load"]["memory_share"] > 0.2
    assert tight["time"]["memory_wait_s"] > 0.2 * tight["time"]["busy_s"]


def test_capacity_names_memory_where_workers_queued_for_it(cli, results):
    case = results["cases"][0]
    case["capacity_readers"] = ["paged"]
    set_figures(case, "paged", au=1.5)
    run = measurements(case, "training", "paged")[0]["result"]
    run["time"]["compute_s"] = run["wall_s"]
    run["cpu_s"] = run["cpu"]["workers_s"] = 0.31 * run["wall_s"] * run["cpu"]["available_cores"]
    run["time"].update(busy_s=4 * run["cpu_s"], memory_wait_s=3 * run["cpu_s"], storage_wait_s=0)
    result = judged(cli, results)
    assert (result["capacity"][0]["limit"], result["verdicts"][2]["limit"]) == ("memory", "memory")
    assert "75% of their time waiting for room in the memory budget" in report(cli)
    assert "| 0% | 75% |" in report(cli)


def test_a_busy_host_is_inconclusive(cli, tmp_path):
    data = write_dataset(tmp_path / "data", [64], width=2**13, row_group_size=64)
    words = ("run", data, "--reader=reopen", "reader.batch_size=4", "reader.read_threads=1")
    words += ("--page-cache=keep",)
    step_cpu_s = cli.json(*words, "train.computation_time=0")["cpu_s"] / 16

    spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    others = [
        subprocess.Popen(spin, stdout=subprocess.PIPE, preexec_fn=on_one_core) for _ in range(4)
    ]
    try:
        for other in others:
            other.stdout.readline()
        pace = f"train.computation_time={1.6 * step_cpu_s}"
        done = cli(*words, pace, "-o", "run", preexec_fn=on_one_core)
    finally:
        for other in others:
            other.kill()
            other.communicate()
    verdict = verdict_of_run(cli)
    assert (verdict["verdict"], verdict["limit"]) == ("INCONCLUSIVE", None), verdict["reason"]
    assert "other work took" in verdict["reason"]
    assert "BUSY HOST: other work took" in done.stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("paged", "persistent", "best"),
    [
        ([1000, 1100, 950], [300, 320, 310], "abc"),
        ([100, 1000, 950], [90, 50, 55], "bc"),
        ([100, 1000, 500], [90, 50, 60], "b"),
        ([100, 1000, 950], [90, 50, 200], "c"),
    ],
)
def test_a_layout_is_recommended_only_beyond_the_noise(cli, results, paged, persistent, best):
    results["cases"][0]["layout"] = "a"
    cases = [results["cases"][0], *(another_case(results, layout=name) for name in "bc")]
    for case, *rates in zip(cases, paged, persistent, [10] * 3, strict=True):
        for reader, rate in zip(["paged", "persistent", "reopen"], rates, strict=True):
            set_figures(case, reader, rate=rate)
    result = judged(cli, results)
    assert result["layout_advice"]["best"] == list(best)
    assert (result["recommendation"] or {}).get("layout") == (best if len(best) == 1 else None)
    assert ("cannot tell" in report(cli)) == (len(best) > 1)


@pytest.mark.parametrize(("rate", "best"), [(1000, ["a", "b"]), (100, ["a"])])
def test_a_layout_without_a_verdict_loses_only_to_a_faster_one(cli, results, rate, best):
    results["cases"][0]["layout"] = "a"
    other = another_case(results, layout="b")
    for reader in ["reopen", "persistent", "paged"]:
        set_figures(results["cases"][0], reader, rate=1000)
        set_figures(other, reader, rate=rate)
        measurements(other, "training", reader)[0]["result"]["cached"] = True
    assert judged(cli, results)["layout_advice"]["best"] == best


@pytest.mark.parametrize(("other_share", "best"), [(0.8, ["a", "b"]), (0, ["a"])])
def test_a_busy_host_widens_the_noise_between_layouts(cli, results, other_share, best):
    results["cases"][0]["layout"] = "a"
    other = another_case(results, layout="b")
    for reader in ["reopen", "persistent", "paged"]:
        set_figures(results["cases"][0], reader, rate=3000)
        set_figures(other, reader, rate=1000)
    for run in measurements(other, "training") + measurements(other, "no_compute"):
        cpu = run["result"]["cpu"]
        cpu["other_s"] = other_share * run["result"]["wall_s"] * cpu["available_cores"]
    assert judged(cli, results)["layout_advice"]["best"] == best


@pytest.mark.parametrize(("server_share", "expected"), [(0, "NO-GO"), (0.1, "INCONCLUSIVE")])
def test_our_own_server_on_a_busy_host_is_not_slow_storage(cli, results, server_share, expected):
    case = results["cases"][0]
    set_figures(case, "paged", au=1)
    (measurement,) = measurements(case, "training", "paged")

    run = measurement["result"]
    all_cores_s = run["wall_s"] * run["cpu"]["available_cores"]
    measurement["server_cpu_s"] = server_share * all_cores_s
    run["cpu_s"], run["cpu"]["other_s"] = 0.05 * all_cores_s, 0.9 * all_cores_s
    assert judged(cli, results)["verdicts"][2]["verdict"] == expected


def test_a_busy_host_shows_in_the_summary_of_a_go(cli, results):
    run = measurements(results["cases"][0], "no_compute", "paged")[0]["result"]
    run["wall_s"] = 5
    run["cpu"]["other_s"] = 0.8 * 5 * run["cpu"]["available_cores"]
    assert judged(cli, results)["verdict"] == "GO"
    assert "other work took up to 80% of the cores" in cli("report", "out").stdout


def test_a_top_rate_rests_on_seconds(cli):
    words = tiny(cli, "--readers", "paged", "--min-time", "1", "dataset.num_samples_per_file=960")
    result = cli.json(*words, "train.total_training_steps=200", "train.computation_time=0.005")
    run = measurements(result["cases"][0], "no_compute")[0]["result"]
    assert run["steps"] > 200 or run["epochs"][0]["wall_s"] >= 0.5  # a busy host needs no second
    assert run["io"]["footer_parses"] >= 3 * run["steps"] // 200
    assert result["verdict"] == "GO", result["reason"]
