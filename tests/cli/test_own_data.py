"""`pqfeed evaluate` on data that is not a workload's: demands, time bounds and sweeps."""

import json
import re
import shlex
import shutil

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import folder_contents
from support.evaluation import judged, measurements, report, saved

BRIEFLY = ("--readers=paged,raw", "--min-time=0", "--no-microbench", "-o", "out")
SMALL_FLUX = ("dataset.num_files_train=1", "dataset.num_samples_per_file=2")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """200,000 rows of 16 bytes, which FLUX's pace would take over an hour for."""
    folder = tmp_path_factory.mktemp("table")
    rows = np.arange(200_000)
    pq.write_table(pa.table({"id": rows, "kind": rows % 3}), folder / "0.parquet", 10_000)
    return folder


def test_with_no_demand_it_reports_rates_and_no_verdict(cli, table):
    done = cli("evaluate", table, *BRIEFLY)
    result = saved(cli)
    assert [result["verdict"], *(row["verdict"] for row in result["verdicts"])] == [None] * 3
    assert all(row["no_compute_samples_per_s"]["mean"] > 0 for row in result["verdicts"])
    assert measurements(result["cases"][0], "training") == []
    assert report(cli).startswith("# How fast can this data be read?\n")
    assert "--demand 2000samples/s" in done.stdout
    assert "from storage" in done.stdout
    assert not re.search(
        r"flux|GO\b|persistent reader|MLPerf asks", done.stdout + report(cli), re.I
    )
    cli("report", "out", "--require-go", status=3)


@pytest.mark.parametrize("demand", ["1000samples/s", "1e3 rows/s", "16kB/s", "0.016 MB/s"])
def test_a_demand_gets_a_verdict_under_its_own_name_in_a_bounded_time(cli, table, demand):
    words = ("--demand", demand, "--runtime=0.4", "metric.au=0.02")
    result = cli.json("evaluate", table, *words, *BRIEFLY)
    assert (result["verdict"], result["cases"][0]["target"]["workload"]) == ("GO", "")
    assert result["verdicts"][0]["pass_samples_per_s"] == pytest.approx(20)
    (run,) = measurements(result["cases"][0], "training")
    assert 400 <= run["result"]["samples"] <= 420
    assert report(cli).startswith("# Can Parquet sustain 1,000 samples/s of 16 B?\n")


def test_a_demand_in_bytes_counts_what_is_delivered_and_not_what_footers_say(cli):
    pl.DataFrame({"text": ["x" * 2000, "y" * 2000] * 50_000}).write_parquet(
        cli.folder / "t.parquet"
    )
    words = ("--demand=2MB/s", "--runtime=0.4", "metric.au=0.02")
    result = cli.json("evaluate", "t.parquet", *words, *BRIEFLY)
    assert result["cases"][0]["dataset"]["sample_bytes"] == pytest.approx(2000, rel=0.05)
    assert cli.json("verify", "t.parquet", "--reader=persistent", "reader.batch_size=20000")[
        "match"
    ]


def test_the_expected_time_does_not_grow_with_the_dataset(cli, table):
    with cli.start("evaluate", table, "--demand=35samples/s") as process:
        first = process.stderr.readline()
        process.terminate()
        process.communicate()
    assert re.fullmatch(
        r"this should take about [1-4] min \d+ s, or longer on slow storage\n", first
    )


def test_data_written_inside_the_users_folder_does_not_join_it(cli, table):
    shutil.copy(table / "0.parquet", cli.folder)
    given, _ = cli.json("evaluate", ".", "--sweep=row_group_size=512", *BRIEFLY, "--keep-data")[
        "cases"
    ]
    assert given["dataset"]["rows"] == cli.json("inspect", ".")["rows"] == 200_000


def test_short_runs_start_at_different_row_groups(cli, table):
    words = (
        "run",
        table,
        "reader.batch_size=100",
        "train.computation_time=0.001",
        "--runtime=0.02",
    )
    runs = [cli.json(*words, "--time-limit=60") for _ in range(6)]
    starts = {run["epochs"][0]["first_step"] for run in runs}
    assert len(starts) > 1
    assert {start % 100 for start in starts} == {0}
    assert all(run["complete"] and run["steps"] in (20, 21) for run in runs)
    assert runs[0]["timeline"][-1][1] == runs[0]["samples"]


def test_a_run_stops_at_its_time_limit_with_what_it_measured(cli, table):
    result = cli.json("run", table, "train.computation_time=100", "--time-limit=0.2")
    assert (result["complete"], result["timed_out"], result["steps"]) == (False, True, 0)


def test_only_flux_samples_at_flux_pace_bear_its_name(cli):
    cli("generate", "flux", *SMALL_FLUX)

    def target(*words):
        result = cli.json("evaluate", "flux", *words, *BRIEFLY[:3])
        found = result["cases"][0]["target"]
        return found["workload"], found["computation_time_s"]

    assert target() == ("flux_b200", 1.35)
    assert target("--columns=mean,logvar") == ("", 0)
    assert target("-w", "flux_b200", *SMALL_FLUX, "--columns=timestamp") == ("", 0)
    assert target("train.computation_time=9") == ("", 9)
    assert target("metric.au=0.1") == ("", 1.35)


def test_stored_results_lose_a_name_that_their_data_never_had(cli, results):
    results["format_version"] = 1
    results["cases"][0]["target"]["workload"] = "flux_b200"
    assert judged(cli, results)["cases"][0]["target"]["workload"] == ""
    assert "flux" not in report(cli)


@pytest.mark.parametrize("name", ["flux_b200", "flux_mi355"])
def test_flux_has_mlcommons_row_groups_and_groups_of_48_are_advice(cli, name):
    with cli.start("evaluate", "-w", name, "-o", "out") as process:
        assert any("writing data" in line for line in process.stderr)
        process.terminate()
        process.communicate()
    cases = [(case["dataset"]["group_rows"], case["readers"]) for case in saved(cli)["cases"]]
    assert cases == [(288, ["reopen", "persistent", "paged", "raw"]), (48, ["persistent", "paged"])]
    assert report(cli).startswith(f"# Can Parquet sustain {name}?\n")


def test_a_sweep_rewrites_the_users_own_rows_and_its_advice_can_be_followed(cli, table):
    before = folder_contents(table)
    sweeps = ("--sweep=row_group_size=512", "--sweep=compression=zstd")
    result = cli.json("evaluate", table, *sweeps, *BRIEFLY, "--keep-data")
    given, made = result["cases"]
    assert (given["layout"], given["dataset"]["compression"]) == ("as given", "snappy")
    assert (made["dataset"]["group_rows"], made["dataset"]["compression"]) == (512, "zstd")
    (sample,) = cli.folder.glob("out/_pqfeed-data-*/*.parquet")
    assert pq.ParquetFile(sample).read() == pq.ParquetFile(table / "0.parquet").read()
    assert folder_contents(table) == before

    for case, rate in [(given, 1e3), (made, 1e9)]:
        for run in measurements(case, "no_compute"):
            run["result"]["rates"]["sustained"]["samples_per_s_per_accelerator"] = rate
    assert judged(cli, result)["recommendation"]["layout"] == made["layout"]
    cli(*shlex.split(re.search(r"^    pqfeed (rewrite .*)", report(cli), re.M)[1]))
    assert pq.read_metadata(cli.folder / "DST/0.parquet").row_group(0) == pq.read_metadata(
        sample
    ).row_group(0)

    for run in measurements(given, "no_compute"):
        run["result"]["backend"]["mount_point"] = "/mnt/nfs"
    assert "lies on other storage" in judged(cli, result)["layout_advice"]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sweep=num_samples_per_file=1,2"], "cannot change"),
        (["--capacity"], "needs a demand"),
        (["--demand=1B/s"], "check its unit"),
    ],
)
def test_what_cannot_be_done_with_the_data_is_refused(cli, table, words, message):

    assert message in cli.error("evaluate", table, *words, status=2)
    assert [path.name for path in table.iterdir()] == ["0.parquet"]


@pytest.mark.parametrize("with_config", [True, False])
def test_report_reads_a_folder_of_dlio(cli, plain, with_config):
    """Two ranks take batches of 4 every 0.1 s, after a first wait as long as all ten steps."""
    steps = {"compute": {"block1": [0.1] * 10}, "proc": {"block1": [1.1] + [0.1] * 9}}
    metric = {
        "train_au_mean_percentage": 100.0,
        "train_au_meet_expectation": "success",
        "train_throughput_mean_samples_per_second": 80.0,
        "train_io_mean_MB_per_second": 80.0,
    }
    summary = {"start": "2026-01-02T03:04:05.000006", "num_accelerators": 2, "num_hosts": 1}
    summary |= {"num_files_train": 2, "num_samples_per_file": 40, "metric": metric}
    files = {
        "summary.json": summary | {"host_cpu_count": [2], "host_memory_GB": [8.0]},
        "0_output.json": {"host_cpu_count": 2, "1": steps},
        "0_per_epoch_stats.json": {"1": {"block1": {"duration": "2.00"}}},
    }
    if with_config:
        workload = {"reader": {"batch_size": 4}, "train": {"computation_time": 0.1}}
        files[".hydra/config.yaml"] = {"workload": workload}
    for name, content in files.items():
        (cli.folder / "dlio" / name).parent.mkdir(parents=True, exist_ok=True)
        (cli.folder / "dlio" / name).write_text(json.dumps(content))
    dlio, _ = cli.json("report", "dlio", plain[0].folder / "out", "-o", "out")
    (row,) = dlio["verdicts"]
    assert (row["reader"], row["verdict"], row["au_percent"]["mean"]) == ("DLIO", None, 100)
    assert row["sustained_au_percent"]["mean"] == pytest.approx(50)
    assert row["training_samples_per_s"]["mean"] == pytest.approx(20)
    assert dlio["cases"][0]["dataset"]["sample_bytes"] == 2**20
    assert "DLIO" in report(cli, "timeline.svg")
    (cli.folder / "dlio/0_output.json").unlink()
    assert "0_output.json" in cli.error("report", "dlio")
