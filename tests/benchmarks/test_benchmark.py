"""benchmarks/compare.py on tiny data, with no peer installed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

COMPARE = Path(__file__).parents[2] / "benchmarks" / "compare.py"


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


def statuses(results, case):
    return {name: entry["status"] for name, entry in results["cases"][case].items()}


def test_a_missing_peer_stops_nobody_and_a_rerun_merges(compare, tmp_path):
    first = compare("--cases=flux48", "--contenders=pqfeed*,pread,mapped-copy,lance")
    assert statuses(first, "flux48") == {
        "pqfeed": "ok",
        "pqfeed-unmapped": "ok",
        "pqfeed-kept": "ok",
        "pread": "ok",
        "mapped-copy": "ok",
        "pqfeed-python": "ok",
        "lance": "missing",
    }
    assert compare("--cases=flux48-shuffled", status=2) == first
    merged = compare("--cases=flux48-shuffled", "--contenders=pqfeed", "--merge")
    assert merged["cases"]["flux48"] == first["cases"]["flux48"]
    assert statuses(merged, "flux48-shuffled") == {"pqfeed": "ok"}


def test_every_shape_is_read_rightly_in_order_and_in_blocks(compare, tmp_path):
    results = compare("--cases=shape-*", "--contenders=pqfeed,pqfeed-blocks,floor")
    for shape in ("dlrm", "clicks", "tokens", "text", "images"):
        assert statuses(results, f"shape-{shape}") == dict.fromkeys(
            ("pqfeed", "pqfeed-blocks", "floor"), "ok"
        )
    chart = ElementTree.parse(tmp_path / "performance.svg").getroot()
    assert [each.get("class") for each in chart].count("ours") == 5

    (expected,) = tmp_path.glob("work/*/clicks*/_expected.npz")
    saved = dict(np.load(expected))
    saved["digests"][-1] += 1
    np.savez(expected, **saved)
    again = compare("--cases=shape-clicks", "--contenders=pqfeed-blocks", "--merge")
    assert again["cases"]["shape-clicks"]["pqfeed-blocks"]["reason"] == "it delivered wrong samples"


def test_a_wrong_sample_or_a_timeout_earns_no_figure(compare, tmp_path):
    only = ("--cases=flux48", "--contenders=pqfeed", "--merge")
    assert statuses(compare(*only, "--timeout=0.000001"), "flux48") == {"pqfeed": "timed out"}
    (hashes,) = tmp_path.glob("work/*/*/_hashes")
    hashes.write_text(hashes.read_text() + "0")
    entry = compare(*only)["cases"]["flux48"]["pqfeed"]
    assert (entry["reason"], entry["runs"]) == ("it delivered wrong samples", [])


def test_only_a_measurement_saves_or_publishes_results(compare):
    only = ("--cases=flux48", "--contenders=pqfeed")
    assert compare(*only, "--repeats=0") is None
    assert compare("--cases=flux8", "--contenders=fio", status=2) is None
    assert compare(*only, "--docs", status=2) is None
    assert statuses(compare(*only), "flux48") == {"pqfeed": "ok"}


def test_verdicts_come_from_medians(compare, tmp_path):
    def entry(*speeds):
        return {"runs": [{"gb_per_s": each, "cpu_s_per_gb": 1 / each} for each in speeds]}

    case = {"pqfeed": entry(1, 8, 9), "pread": entry(10), "pyarrow": entry(0.5), "lance": entry(16)}
    saved = {"format_version": 1, "cases": {"flux48": case}}
    (tmp_path / "results.json").write_text(json.dumps(saved))
    compare("--report-only")
    page = (tmp_path / "performance.md").read_text().replace("\N{MULTIPLICATION SIGN}", "x")
    assert "groups of 48, against pread | at least 90.0% | 80.0% | missed |" in page
    assert "(pyarrow) | at least 4.00x | 16.00x | met, without polars, duckdb, arrow-rs |" in page
    assert "groups of 8, against pread | at least 80.0% |  | not measured |" in page
    assert "| lance | GB/s: 16 to 8;" in page


def test_a_shape_near_its_floor_meets_its_target(compare, tmp_path):
    def case(**rates):
        return {name: {"runs": [{"rows_per_cpu_s": rate}]} for name, rate in rates.items()}

    cases = {
        "shape-text": case(pqfeed=95, polars=90, floor=100),
        "shape-images": case(pqfeed=85, polars=90, floor=100),
        "shape-tokens": case(pqfeed=95, polars=190, floor=100),
    }
    (tmp_path / "results.json").write_text(json.dumps({"format_version": 1, "cases": cases}))
    compare("--report-only")
    page = (tmp_path / "performance.md").read_text().replace("\N{MULTIPLICATION SIGN}", "x")
    assert "(polars) | at least 2.00x | 1.06x | met, at 95% of the floor |" in page
    assert "(polars) | at least 2.00x | 0.94x | missed |" in page
    assert "(polars) | at least 3.00x | 0.50x | missed |" in page


def test_the_block_shuffle_trains_nearly_as_well_as_the_exact_one():
    words = [COMPARE.with_name("shuffle_quality.py"), "--seeds=1"]
    table = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    rows = [line.split("|") for line in table.stdout.splitlines()[2:]]
    unshuffled, *_, blocks, exact = ((float(row[2]), float(row[3])) for row in rows)
    assert unshuffled[0] < 2 < 0.9 * exact[0] < blocks[0]
    assert blocks[1] < 1.1 * exact[1] < 0.5 * unshuffled[1]
