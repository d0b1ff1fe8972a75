"""benchmarks/compare.py on tiny data, with the tests' own pyarrow as the only peer."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COMPARE = ROOT / "benchmarks" / "compare.py"


@pytest.fixture
def compare(tmp_path):
    def run(*words, status=0):
        fixed = ["-o", tmp_path, "--work", tmp_path / "work", "--tiny", "--no-setup", "--repeats=1"]
        done = subprocess.run(
            [sys.executable, COMPARE, *fixed, *words], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        saved = tmp_path / "results.json"
        return json.loads(saved.read_text()) if saved.exists() else None

    return run


@pytest.fixture
def peers(tmp_path):
    python = tmp_path / "work/venv/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)


def statuses(results, case):
    return {name: entry["status"] for name, entry in results["cases"][case].items()}


def test_a_missing_peer_stops_nobody_and_a_rerun_merges(compare):
    first = compare("--cases=flux-cache", "--readers=pqfeed,polars")
    assert statuses(first, "flux-cache") == {"pqfeed": "ok", "polars": "missing"}
    assert compare("--cases=text-cache", status=2) == first
    merged = compare("--cases=text-cache", "--readers=read-only", "--merge")
    assert merged["cases"]["flux-cache"] == first["cases"]["flux-cache"]
    assert statuses(merged, "text-cache") == {"read-only": "ok"}


def test_every_dataset_is_read_rightly(compare):
    results = compare("--cases=*-cache", "--readers=pqfeed-blocks,read-only")
    assert len(results["cases"]) == 6
    for case in results["cases"]:
        assert statuses(results, case) == {"pqfeed-blocks": "ok", "read-only": "ok"}


def test_the_fastest_setting_of_a_peer_goes_on(compare, peers):
    entry = compare("--cases=tokens-cache", "--readers=pyarrow")["cases"]["tokens-cache"]["pyarrow"]
    assert len(entry["tried"]) == 2
    assert entry["runs"][0]["gb_per_s"] == entry["tried"][entry["variant"]]
    assert entry["runs"][0]["gb_per_s"] == max(entry["tried"].values())


def test_a_wrong_sample_a_wrong_order_or_a_timeout_earns_no_figure(compare, tmp_path):
    only = ("--cases=clicks-cache", "--readers=pqfeed", "--merge")
    assert statuses(compare(*only, "--timeout=0.000001"), "clicks-cache") == {"pqfeed": "timed out"}
    (expected,) = tmp_path.glob("work/*/clicks*/expected.npz")
    saved = dict(np.load(expected))
    for digests, reason in (
        (np.append(saved["digests"][:-1], np.uint64(1)), "it delivered wrong samples"),
        (saved["digests"][::-1], "it delivered the samples in a wrong order"),
    ):
        np.savez(expected, **saved | {"digests": digests})
        entry = compare(*only)["cases"]["clicks-cache"]["pqfeed"]
        assert (entry["reason"], entry["runs"]) == (reason, [])


def test_only_a_measurement_saves_or_publishes_results(compare):
    only = ("--cases=flux-cache", "--readers=pqfeed")
    assert compare(*only, "--repeats=0") is None
    assert compare("--cases=flux-s3", "--readers=duckdb", status=2) is None
    assert compare(*only, "--docs", status=2) is None


def test_the_table_and_the_chart_take_medians_and_the_fastest_peer(compare, tmp_path):
    def entry(*speeds):
        return {"runs": [{"gb_per_s": each, "cpu_s_per_gb": 1 / each} for each in speeds]}

    case = {
        "pqfeed": entry(1, 8, 9),
        "pyarrow": entry(0.5),
        "polars": entry(16),
        "duckdb": entry(99) | {"status": "failed"},
        "read-only": entry(20),
    }
    facts = dict.fromkeys(("cores", "processor", "memory", "kernel", "file system"), "")
    saved = {"format_version": 2, "machine": facts, "cases": {"text-disk": case}}
    (tmp_path / "results.json").write_text(json.dumps(saved))
    compare("--report-only")
    page = (tmp_path / "performance.md").read_text()
    assert "| `text` | 8.00 |  | 0.500 | 16.0 | failed |  | 20.0 |" in page
    assert "more CPU time in 1 of" in page
    chart = ElementTree.parse(tmp_path / "performance.svg").getroot()
    assert "0.5\N{MULTIPLICATION SIGN} Polars" in [each.text for each in chart]


def test_the_block_shuffle_trains_nearly_as_well_as_the_exact_one():
    words = [COMPARE.with_name("shuffle_quality.py"), "--seeds=1"]
    table = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    rows = [line.split("|") for line in table.stdout.splitlines()[2:]]
    unshuffled, *_, blocks, exact = ((float(row[2]), float(row[3])) for row in rows)
    assert unshuffled[0] < 2 < 0.9 * exact[0] < blocks[0]
    assert blocks[1] < 1.1 * exact[1] < 0.5 * unshuffled[1]
