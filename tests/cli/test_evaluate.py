"""`pqfeed evaluate` and `pqfeed report`, on a workload of a few kilobytes."""

import copy
import csv
import json
import re
import shlex
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import mpirun, write_dataset
from support.evaluation import (
    NO_REPEATS,
    QUICK,
    READERS,
    another_case,
    judged,
    leftovers,
    measurements,
    report,
    saved,
    set_figures,
    tiny,
    verdicts,
)


def test_ends_with_the_verdicts_and_a_short_report(plain, results):
    cli, done = plain
    assert results["verdict"] == "GO"
    assert verdicts(results, "reader") == dict.fromkeys(READERS, "GO") | {"raw": None}
    assert results["indicative"]
    assert results["format_version"] == 2
    assert re.fullmatch(r"[0-9a-f]{12,}(-dirty)?|unknown", results["versions"]["commit"])
    assert done.stderr.startswith("this should take about ")
    assert "With the persistent reader: GO (persistent on disk" in done.stdout
    text = report(cli)
    opening = "\n".join(text.splitlines()[:6])
    assert "With the persistent reader: GO" in opening
    assert "Parquet as a format: GO" in opening
    assert opening.count("1 accelerator, 8-row groups") == 2
    assert "\n    pqfeed evaluate -w tiny.yaml --min-time 0\n" in text
    assert all(criterion["met"] is not None for criterion in results["handle_fix_criteria"])


def test_each_run_has_a_process_of_its_own_and_the_data_is_removed(plain, results):
    cli, done = plain
    runs = [m["result"] for m in measurements(results["cases"][0], "training")]
    assert [run["reader"] for run in runs] == READERS[:3]
    assert [run["samples"] for run in runs] == [72] * 3
    assert runs[0]["io"]["opens"] >= 72 > runs[1]["io"]["opens"]
    assert leftovers(cli, done.stderr) == []
    assert "pqfeed-data" not in json.dumps(results)
    assert str(cli.folder) not in json.dumps(results) + report(cli)


def test_links_charts_html_and_csv(plain):
    cli, _ = plain
    for folder, name in [("out", "report.md"), ("docs", "the answer.md")]:
        links = re.findall(r"\]\((.+?)\)", report(cli, name, folder))
        assert len(links) == 6
        assert all((cli.folder / folder / link).is_file() for link in links)
    for chart in (cli.folder / "out").glob("*.svg"):
        assert "paged" in "".join(ElementTree.parse(chart).getroot().itertext())
    html = report(cli, "report.html")
    assert html.count("<svg") == 4
    assert not re.search(r"<script|<link|src=|href=|url\(", html)
    rows = list(csv.DictReader(report(cli, "results.csv").splitlines()))
    for row, verdict in zip(rows, saved(cli)["verdicts"], strict=True):
        assert (row["reader"], row["reason"]) == (verdict["reader"], verdict["reason"])
        assert float(row["headroom"]) == pytest.approx(verdict["headroom"])
        assert row["au_percent_stdev"] == ""


def test_an_unreachable_target_is_no_go(cli):
    words = tiny(cli, "--readers", "paged", "train.computation_time=1e-7", "metric.au=1")
    assert cli.json(*words)["verdict"] == "NO-GO"
    assert "nothing is measured again" in cli(*words, "--require-go", status=3).stderr


def test_the_users_datasets_are_backends_and_stay_untouched(cli):
    names = ["long <b>|*x*", "=short"]
    for name, files in zip(names, [3, 1], strict=True):
        write_dataset(cli.folder / name, [24] * files, width=4096)
    before = {path: path.stat().st_mtime_ns for path in cli.folder.glob("*/**/*")}
    result = cli.json("evaluate", *names, *QUICK, *NO_REPEATS, "--readers", "paged", "-o", "out")
    assert verdicts(result, "backend") == {names[0]: "GO", names[1]: "INCONCLUSIVE"}
    assert result["verdict"] == "INCONCLUSIVE"
    assert "6 steps, and a verdict needs 15" in result["reason"]
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert "<b>" not in report(cli, "report.html") + report(cli, "throughput.svg")
    assert r"| long \<b\>\|\*x\* |" in report(cli)
    assert "paged,'=short," in report(cli, "results.csv")
    command = re.search(r"^    (pqfeed .*)", report(cli), re.MULTILINE)[1]
    assert shlex.split(command)[2:4] == names


def test_a_cached_pass_earns_no_go(cli):
    result = cli.json(*tiny(cli, "--readers", "paged", "--page-cache", "keep"))
    if result["cases"][0]["storage"]["in_memory"]:
        pytest.skip("the temporary folder is in memory")
    assert result["verdict"] == "INCONCLUSIVE"
    assert "cached" in result["reason"]


def test_backends_of_its_own(cli):
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS is not installed")
    done = cli(*tiny(cli, "--backends", "disk,direct,tmpfs,s3", "--readers", "paged"))
    result = saved(cli)
    assert set(verdicts(result, "backend").values()) == {"GO"}
    runs = [measurements(case, "training")[0]["result"]["backend"] for case in result["cases"]]
    assert [run["io_mode"] for run in runs] == ["buffered", "direct", "buffered", "s3"]
    assert runs[2]["in_memory"]
    assert done.stderr.count("writing data in") == 3
    assert leftovers(cli, done.stderr) == []
    assert "s3 is SeaweedFS on the same cores" in report(cli)
    assert "tmpfs is tmpfs, which is judged as memory" in report(cli)


def test_a_warm_server_earns_no_go_and_mapping_and_latency_are_disclosed(cli):
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS is not installed")
    words = ("--backends", "tmpfs,s3-30ms", "--readers", "paged", "--page-cache", "map")
    result = cli.json(*tiny(cli, *words))
    assert verdicts(result, "backend")["s3-30ms"] == "INCONCLUSIVE"
    run = measurements(result["cases"][1], "training")[0]["result"]
    assert run["latency"]["request"]["p50_s"] >= 0.029  # the relay's delay, which is a lower bound
    assert "behind a relay that delays each answer by 30 ms" in report(cli)
    assert "The pass was cached" in report(cli)
    assert "copied from mappings" in report(cli)


def test_a_sweep_regenerates_only_what_it_must(cli):
    sweeps = ("--sweep", "row_group_size=2,8", "--sweep", "reader.read_threads=1,2")
    done = cli(*tiny(cli, *sweeps, "--readers", "persistent,paged", "--sweep-readers", "paged"))
    result = saved(cli)
    runs = [measurements(case, "training", "paged")[0]["result"] for case in result["cases"]]
    settings = [(run["dataset"]["row_group_rows"], len(run["workers"])) for run in runs]
    assert settings == [(8, 2), (2, 1), (2, 2), (8, 1)]
    assert len(result["verdicts"]) == 5
    assert done.stderr.count("writing data in") == 2
    assert set() < set(result["layout_advice"]["best"]) <= {c["layout"] for c in result["cases"]}


def test_what_does_not_fit_is_reported_and_the_rest_go_on(cli):
    words = ("--readers", "paged", "--memory", "200MiB")
    big = ("reader.batch_size=24", "dataset.num_files_train=15", "--sweep", "prefetch_size=1024,2")
    result = cli.json(*tiny(cli, *words, *big))
    assert [row["verdict"] for row in result["verdicts"]] == ["GO", "INCONCLUSIVE"]
    assert "did not fit in memory" in result["verdicts"][1]["reason"]

    shutil.rmtree(cli.folder / "out")
    slow = ("--sweep", "computation_time=30,0.01", "--time-limit", "3", "--readers", "paged")
    result = cli.json(*tiny(cli, *slow))
    assert [row["verdict"] for row in result["verdicts"]] == ["GO", "INCONCLUSIVE"]
    assert "stopped at the time limit after 0 steps" in report(cli)


def test_repeats_interleave_and_drop_the_warm_up(cli):
    result = cli.json(*tiny(cli, "--repeat", "2", "--readers", "persistent,paged"))
    case = result["cases"][0]
    order = [(m["repeat"], m["reader"]) for m in case["measurements"] if m["kind"] != "no_compute"]
    assert order[2:] == [(n, reader) for n in range(3) for reader in ["persistent", "paged"]]
    kept = [m["result"]["au_percent"] for m in measurements(case, "training", "paged")]
    au = result["verdicts"][1]["au_percent"]
    assert (au["count"], au["mean"]) == (2, pytest.approx(sum(kept) / 2))


def test_capacity_rereads_past_every_cache(cli):
    words = ("--capacity", "--readers", "persistent,paged", "--max-accelerators", "5")
    result = cli.json(*tiny(cli, *words))
    found = [(row["accelerators"], row["at_least"], row["reread"]) for row in result["capacity"]]
    assert found == [(5, True, True)] * 2
    probe = measurements(result["cases"][0], "capacity_probe")[-1]["result"]
    assert (probe["accelerators"], probe["samples"], probe["cached"]) == (5, 5 * 15 * 4, False)
    assert probe["backend"]["io_mode"] == "direct" or probe["backend"]["in_memory"]
    assert result["harness"]["accelerators"] == 256
    for words in ["5 or more", "re-read", "utilization.svg"]:
        assert words in report(cli)


def test_ctrl_c_leaves_a_report_and_the_same_command_resumes(cli):
    words = tiny(cli, "--readers", "persistent,paged", "train.computation_time=0.06")
    with cli.start(*words) as process:
        log = ""
        while "persistent with no compute time: " not in log:
            line = process.stderr.readline()
            assert line, log
            log += line
        process.send_signal(signal.SIGSTOP)
        try:
            assert "in use" in cli.error(*words, status=2)
        finally:
            process.send_signal(signal.SIGINT)
            process.send_signal(signal.SIGCONT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    first = saved(cli)
    assert (first["complete"], first["verdict"]) == (False, "INCONCLUSIVE")
    assert "Parquet as a format: INCONCLUSIVE" in report(cli)
    assert leftovers(cli, log) == []

    assert "different evaluation" in cli.error(*words, "--repeat", "2", status=2)
    second = cli.json(*words)
    before, after = (result["cases"][0]["measurements"] for result in (first, second))
    assert second["verdict"] == "GO"
    assert after[: len(before)] == before
    assert len(after) == 6


def test_under_mpirun(cli):
    words = tiny(cli, "--readers", "paged", "dataset.num_files_train=6")
    result = cli.json(*words, prefix=mpirun(2))
    run = measurements(result["cases"][0], "training")[0]["result"]
    assert (result["verdict"], run["ranks"], run["samples"]) == ("GO", 2, 144)
    assert "2 accelerators" in report(cli)
    assert "mpirun -n 2 pqfeed evaluate" in report(cli)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["missing"], 1, "missing"),
        (["--backends", "tape"], 2, "tape"),
        (["--backends", "disk,disk"], 2, "twice"),
        (["--backends", "s3", "--page-cache", "bypass"], 2, "no direct I/O"),
        (["--sweep", "reader.batch_sise=1,2"], 2, "did you mean reader.batch_size"),
        (["--sweep", "batch_size=1,x"], 2, "batch_size"),
        (["--sweep", "batch_size=1,1"], 2, "repeated"),
        (["--readers", "paged", "--capacity-readers", "raw"], 2, "not among"),
        (["--markdown", "tiny.yaml"], 2, ".md"),
        (["train.computation_time=0", "--capacity"], 2, "needs a demand"),
        (["--demand", "2000"], 2, "2000samples/s or 500MB/s"),
        (["--demand", "10Gb/s"], 2, "2000samples/s or 500MB/s"),
        (["--demand", "0MB/s"], 2, "--demand"),
        (["--demand", "5MB/s", "train.computation_time=1"], 2, "give one"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, words, status, message):
    assert message in cli.error(*tiny(cli, *words), status=status)
    assert not (cli.folder / "out").exists()


def test_a_budget_that_serves_no_run_is_an_error(cli, tiny_dataset):
    done = cli("evaluate", tiny_dataset, *QUICK, "--memory", "1MiB", "-o", "out", status=1)
    assert re.search(r"\d+MiB", done.stderr.splitlines()[-1])


def test_report_renders_the_same_from_results_alone(cli, plain):
    results = saved(plain[0])
    assert judged(cli, results) == results
    for name in ["report.md", "report.html", "results.csv", "latency.svg"]:
        assert report(cli, name) == report(plain[0], name)


def test_the_worst_backend_decides_but_tmpfs_does_not(cli, results):
    results["cases"][0]["storage"]["in_memory"] = False
    slow = another_case(results, backend="slow")
    for reader in ["reopen", "persistent", "paged"]:
        set_figures(slow, reader, au=1)
    result = judged(cli, results)
    assert (result["verdict"], result["layouts"][0]["format"]["backend"]) == ("NO-GO", "slow")
    slow["storage"]["in_memory"] = True
    assert judged(cli, results)["verdict"] == "GO"
    del results["cases"][0]
    assert judged(cli, results)["verdict"] == "NO-GO"


@pytest.mark.parametrize(("fixed", "met"), [([18, 5000, 19], True), ([95, 1, 99], False)])
def test_one_odd_repeat_does_not_decide_the_overhead(cli, results, fixed, met):
    [microbench] = measurements(results["cases"][0], "microbench")
    for reader in microbench["result"]["readers"]:
        values = fixed if reader["reader"] == "persistent" else [85, 91, 93]
        reader["first_touch"]["overhead_per_group_s"] = {"mean": sum(values) / 3, "values": values}
    assert judged(cli, results)["handle_fix_criteria"][0]["met"] is met


def test_the_two_verdicts_are_separate_and_raw_is_neither(cli, results):
    case = results["cases"][0]
    set_figures(case, "persistent", rate=1)
    (layout,) = judged(cli, results)["layouts"]
    assert (layout["handle_fix"]["verdict"], layout["format"]["verdict"]) == ("NO-GO", "GO")
    set_figures(case, "paged", rate=1)
    set_figures(case, "reopen", au=1)
    assert judged(cli, results)["verdict"] == "NO-GO"


def test_samples_that_differ_anywhere_are_no_go(cli, results):
    verify = measurements(another_case(results, layout="other"), "verify")[0]["result"]
    verify.update(match=False, mismatch={"message": "row 5 differs"})
    assert judged(cli, results)["verdict"] == "NO-GO"
    assert "row 5 differs" in report(cli)


def test_a_criterion_can_fail(cli, results):
    before, after = (measurements(results["cases"][0], "training", r)[0] for r in READERS[:2])
    for factor, met in [(1.05, True), (1.2, False)]:
        after["result"]["peak_rss_bytes"] = int(factor * before["result"]["peak_rss_bytes"])
        assert judged(cli, results)["handle_fix_criteria"][2]["met"] is met


def test_mlperf_rules_and_the_full_size_command(cli, results):
    results["machine"]["memory_bytes"] = 247 * 2**30
    results["repeats"] = 5
    case = results["cases"][0]
    case["target"]["batch_size"] = 48
    for run in measurements(case, "training") + measurements(case, "no_compute"):
        run["result"]["epochs"][0]["steps"] = 500
    # The first compresses to a tenth, and so is half of the memory.
    for files, stored, indicative in [(2126, 0.1, True), (2126, 1.05, False), (2125, 1.05, True)]:
        size = int(stored * files * 288 * 2164832)
        case["dataset"].update(
            files=files, rows=288 * files, sample_bytes=2164832, stored_bytes=size
        )
        case["measurements"][0]["result"]["dataset"]["file_bytes"] = size
        assert judged(cli, results)["indicative"] is indicative
    assert "--repeat 5 dataset.num_files_train=2126 train.total_training_steps=500\n" in report(cli)


def test_report_puts_runs_and_evaluations_side_by_side(cli, plain, tiny_dataset):
    for count in (1, 2):
        cli("run", tiny_dataset, *QUICK, "--accelerators", count, "-o", f"run{count}")
    cli("run", tiny_dataset, "reader.batch_size=4", "train.computation_time=0", "-o", "flat")
    cli("report", "run1", "run2", "flat", plain[0].folder / "out", "-o", "all")
    rows = list(csv.DictReader(report(cli, "results.csv", "all").splitlines()))
    assert [Path(row["results"]).name for row in rows] == ["run1", "run2", "flat"] + ["out"] * 4
    assert [row["verdict"] for row in rows[:3]] == ["INCONCLUSIVE", "INCONCLUSIVE", ""]
    assert "utilization.svg" in report(cli, folder="all")
    assert "would be lost" in cli.error("report", "run1", "-o", plain[0].folder / "out", status=2)
    cli("report", "run1", "--require-go", status=3)
    assert "This run: INCONCLUSIVE" in report(cli, folder="run1")


def test_report_refuses_what_it_cannot_read(cli, results):
    (cli.folder / "out").mkdir()
    assert "holds neither" in cli.error("report", "out")
    no_figures = copy.deepcopy(results)
    del measurements(no_figures["cases"][0], "training")[0]["result"]["io"]
    for text, message in [
        (json.dumps(results | {"format_version": 3}), "newer pqfeed"),
        (json.dumps(results)[:5000], "damaged"),
        (json.dumps(results | {"cases": []}), "damaged"),
        (json.dumps(results | {"accelerators": -1}), "damaged"),
        (json.dumps(no_figures), "damaged"),
        ("[" * 100_000, "deep"),
    ]:
        (cli.folder / "out/results.json").write_text(text)
        error = cli.error("report", "out")
        assert "out/results.json" in error
        assert message in error
    assert not (cli.folder / "out/report.md").exists()
