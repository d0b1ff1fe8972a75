"""What the report of an evaluation says."""

import html
import re
import resource
import shutil

import pytest
from support.evaluation import READERS, judged, measurements, report, saved, set_figures, tiny


def markdown_tables(text):
    """{heading: [{column: cell}]} of each section's first table."""
    tables = {}
    for section in text.split("\n## ")[1:]:
        lines = section.splitlines()
        rows = [re.sub(r"[*\\]", "", line).split("|")[1:-1] for line in lines if line[:1] == "|"]
        cells = [[cell.strip() for cell in row] for row in rows]
        tables[lines[0]] = [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]
    return tables


def about(value):
    return pytest.approx(value, rel=0.006)


def number(cell):
    return float(cell.replace(",", ""))


def test_opens_with_the_question_and_the_verdict(plain):
    title, _, opening = report(plain[0]).splitlines()[:3]
    assert title == "# Can Parquet sustain tiny.yaml?"
    assert "takes 400 samples/s (6.56 MB/s) in batches of 4? Yes (GO)" in opening


@pytest.mark.parametrize("reader", READERS[:3])
def test_the_tables_hold_the_measured_figures(plain, reader):
    tables = markdown_tables(report(plain[0]))
    case = saved(plain[0])["cases"][0]
    run = measurements(case, "training", reader)[0]["result"]

    def rows(heading):
        return [row for row in tables[heading] if row["reader"] == reader]

    (rates,) = rows("Each reader")
    verdict = saved(plain[0])["verdicts"][READERS.index(reader)]
    assert number(rates["samples/s"]) == about(verdict["training_samples_per_s"]["mean"])
    assert number(rates["samples/s"]) <= number(rates["top samples/s"])
    assert number(rates["as DLIO counts it"][:-1]) == pytest.approx(run["au_percent"], abs=0.1)
    assert tables["Each reader"][0]["samples/s"] == "8.00"
    assert f">{rates['top bytes/s']}<" in report(plain[0], "throughput.svg")

    (cpu,) = rows("CPU and memory")
    assert number(cpu["CPU time (s)"]) == about(run["cpu_s"])
    assert number(cpu["busiest worker (s)"]) == about(max(w["cpu_s"] for w in run["workers"]))
    assert number(cpu["peak memory"].removesuffix(" MB")) == about(run["peak_rss_bytes"] / 1e6)
    assert f">{cpu['CPU-s per GB']}<" in report(plain[0], "cpu.svg")

    reads, _ = rows("Opens and reads")
    assert number(reads["opens"]) == run["io"]["opens"]
    assert number(reads["pqfeed's requests"]) == run["io"]["reads"]
    if device := run["storage"]["device"]:
        assert number(reads["IOPS"]) == about(device["iops"])
        assert number(reads["mean latency (ms)"]) == about(device["mean_latency_s"] * 1e3)
        assert number(reads["queue depth"]) == about(device["queue_depth"])

    # A read call is a copy from the page cache here, and so no request to storage.
    for row, name in zip(rows("Latency"), ["sample", "batch"], strict=True):
        shown = [number(cell) / 1e3 for cell in list(row.values())[2:]]
        assert shown == about(
            [run["latency"][name][f"{p}_s"] for p in ("p50", "p90", "p99", "max")]
        )

    for own in measurements(case, "microbench")[0]["result"]["readers"]:
        if own["reader"] == reader:
            first, _ = rows("Microbenchmark")
            assert number(first["wall time (ms)"]) == about(
                own["first_touch"]["wall_s"]["mean"] * 1e3
            )
            assert number(first["CPU time (ms)"]) == about(
                own["first_touch"]["cpu_s"]["mean"] * 1e3
            )
            assert number(first["opens"]) == own["first_touch"]["opens"]


def test_the_html_has_the_same_tables(plain):
    cells = re.findall(r"<td.*?>(.*?)</td>", report(plain[0], "report.html"))
    tables = markdown_tables(report(plain[0])).values()
    assert [html.unescape(cell) for cell in cells] == [
        cell for table in tables for row in table for cell in row.values()
    ]


def test_needs_are_the_storages_reads_and_not_ours(cli, results):
    run = measurements(results["cases"][0], "training", "paged")[0]["result"]
    run["storage"]["device"] = {"reads": 9, "bytes": 9000}
    needs = judged(cli, results)["verdicts"][2]["needs"]
    assert (needs["storage_iops"], needs["storage_request_bytes"]) == (about(9 / 72 * 400), 1000)
    row = markdown_tables(report(cli))["What one accelerator needs"][2]
    assert (row["IOPS"], row["from storage"]) == ("50.0", "50.0 kB/s")


def test_the_persistent_reader_is_mentioned_only_where_it_was_run(cli, results):
    judged(cli, results)
    assert "persistent reader" in report(cli)
    assert "real DLIO" not in report(cli)
    results["cases"][0]["readers"] = ["paged", "raw"]
    judged(cli, results)
    assert not re.search("fix|persistent reader", report(cli) + cli("report", "out").stdout)


@pytest.mark.parametrize("command", [("evaluate", "-o"), ("generate",)])
def test_a_dataset_too_large_is_refused_with_one_that_fits(cli, command):
    error = cli.error(*command, "out", "-w", "flux_b200", "dataset.num_files_train=9000000")
    assert not (cli.folder / "out").exists()
    override = re.search(r"(dataset.num_files_train=\d+) would fit", error)[1]
    size = cli.json("generate", "--dry-run", override)["estimated_bytes"]
    assert 0.5 < size / shutil.disk_usage(cli.folder).free < 1


def test_the_opening_explains_a_no_go_despite_enough_utilization(cli, results):
    for reader in READERS:
        set_figures(results["cases"][0], reader, rate=4)
    judged(cli, results)
    assert "can deliver 0.500 times the rate that passes" in report(cli).splitlines()[2]
    assert markdown_tables(report(cli))["Each reader"][3]["utilization"] == "1.0%"


def test_needs_from_a_shared_device_are_marked(cli, results):
    run = measurements(results["cases"][0], "training", "paged")[0]["result"]
    run["storage"] = {"device": {"reads": 9, "bytes": 9000}, "kernel_read_bytes": 3000}
    judged(cli, results)
    row = markdown_tables(report(cli))["What one accelerator needs"][2]
    assert row["IOPS"] == "50.0 (shared)"


def test_a_failure_is_not_reported_as_an_interruption(cli):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    cli(*tiny(cli), status=1, preexec_fn=limit_file_size)
    assert "An error stopped the evaluation" in saved(cli)["reason"]
    assert "nterrupted" not in report(cli)
