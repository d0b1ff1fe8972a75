"""A workload of a few kilobytes for `pqfeed evaluate`, and ways to read and change its results."""

import copy
import json
import re

import pytest
from harness import Cli

# 18 steps of 10 ms. The threshold is so low that a busy machine passes too.
WORKLOAD = """
dataset:
  format: parquet
  num_files_train: 3
  num_samples_per_file: 24
  parquet:
    row_group_size: 8
    columns:
      - {name: wide, dtype: float32, size: 4096}
      - {name: label, dtype: int64}
reader: {batch_size: 4, read_threads: 2}
train: {computation_time: 0.01}
metric: {au: 0.02}
"""
NO_REPEATS = ("--min-time", "0")
QUICK = ("reader.batch_size=4", "train.computation_time=0.01", "metric.au=0.02")
READERS = ["reopen", "persistent", "paged", "raw"]


def tiny(cli, *args):
    (cli.folder / "tiny.yaml").write_text(WORKLOAD)
    return ("evaluate", "-w", "tiny.yaml", "--min-time", "0", "-o", "out", *args)


def saved(cli, folder="out"):
    return json.loads((cli.folder / folder / "results.json").read_text())


def report(cli, name="report.md", folder="out"):
    return (cli.folder / folder / name).read_text()


def verdicts(result, *keys):
    return {
        row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys): row["verdict"]
        for row in result["verdicts"]
    }


def measurements(case, kind, reader=None):
    return [m for m in case["measurements"] if m["kind"] == kind and reader in (None, m["reader"])]


def leftovers(cli, log):
    """The folders of generated data that a command named and did not remove."""
    named = re.findall(r"writing data in (\S+),", log)
    assert named
    return [folder for folder in named if (cli.folder / folder).exists()]


def as_if_quiet(results):
    """Without what other work on this host took, which would change verdicts and limits."""
    for measurement in (m for case in results["cases"] for m in case["measurements"]):
        if (run := measurement["result"]) and run["kind"] == "run":
            run["cpu"]["other_s"] = run["time"]["core_wait_s"] = 0
            run["storage"]["kernel_read_bytes"] = None
    return results


def judged(cli, results, **options):
    """What `report` makes of results that a test has changed."""
    (cli.folder / "out").mkdir(exist_ok=True)
    (cli.folder / "out/results.json").write_text(json.dumps(results))
    return cli.json("report", "out", "--force", **options)


def set_figures(case, reader, au=None, rate=None):
    if au is not None:
        measurements(case, "training", reader)[0]["result"]["au_percent"] = au
    if rate is not None:
        for run in measurements(case, "training", reader) + measurements(
            case, "no_compute", reader
        ):
            run["result"]["rates"]["sustained"]["samples_per_s_per_accelerator"] = rate


def another_case(results, **changes):
    case = copy.deepcopy(results["cases"][0]) | changes
    case["storage"]["in_memory"] = False
    results["cases"].append(case)
    return case


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """One evaluation with every reader, and what it printed. Do not change its files."""
    cli = Cli(tmp_path_factory.mktemp("plain"))
    return cli, cli(*tiny(cli, "--require-go", "--markdown", "docs/the answer.md"))


@pytest.fixture
def results(plain):
    return as_if_quiet(saved(plain[0]))
