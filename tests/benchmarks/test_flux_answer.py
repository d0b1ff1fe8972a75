import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))

from flux_answer import PAGE, RESULTS, render, take  # noqa: E402

EVALUATIONS = [path for path in sorted(RESULTS.iterdir()) if path.stem not in ("dlio", "formats")]


def test_the_page_is_short_and_what_the_results_give():
    assert PAGE.read_text() == render(RESULTS), "run benchmarks/flux_answer.py"
    assert len(PAGE.read_text().split()) <= 2000


@pytest.mark.parametrize("path", EVALUATIONS, ids=lambda path: path.stem)
def test_the_kept_verdicts_follow_from_the_kept_measurements(cli, path):
    kept, again = json.loads(path.read_text()), cli.json("report", path, "-o", "report")
    for part, keys in (("verdicts", ("verdict", "headroom")), ("capacity", ("accelerators",))):
        for old, new in zip(kept[part], again[part], strict=True):
            for key in ("reader", "backend", "limit", *keys):
                assert new[key] == pytest.approx(old[key], rel=1e-3)


def test_a_slower_run_changes_the_answer(cli, tmp_path):
    slower = json.loads((RESULTS / "long.json").read_text())
    for measurement in slower["cases"][0]["measurements"]:
        if measurement["kind"] == "training":
            measurement["result"]["au_percent"] = 61.5
    (tmp_path / "slower.json").write_text(json.dumps(slower))
    (tmp_path / "new/long").mkdir(parents=True)
    results = shutil.copytree(RESULTS, tmp_path / "results")
    (tmp_path / "new/long/results.json").write_text(
        json.dumps(cli.json("report", "slower.json", "-o", "report"))
    )
    take(tmp_path / "new", results)

    page = render(results)
    assert "| disk, long | GO |" not in page
    assert "| disk, long | NO-GO (CPU) | 61.5% |" in page
    assert "It fails on disk" in page
    for words in ("Keep Parquet", "passes on disk", "passes on all"):
        assert words in PAGE.read_text()
        assert words not in page


def test_the_meter_counts_what_a_grandchild_reads(tmp_path):
    (tmp_path / "a.parquet").write_bytes(bytes(4_000_000))
    twice = ["sh", "-c", "cat a.parquet a.parquet | wc -c"]
    meter = [sys.executable, BENCHMARKS / "flux_answer_meter.py", ".", "out"]
    subprocess.run([*meter, *twice], cwd=tmp_path, check=True)
    usage = json.loads((tmp_path / "out/usage.json").read_text())
    # cat reads it twice, and wc reads that.
    assert usage["read_bytes"] // usage["file_bytes"] == 4
