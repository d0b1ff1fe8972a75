"""The logic of benchmarks/loaders.py, with pqfeed and a made-up loader in place of the others."""

import json
import math
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))

from converting import report, runs, with_pqfeed  # noqa: E402
from converting.catalog import LOADERS  # noqa: E402
from converting.check import Expected, digests  # noqa: E402
from converting.copies import Copies  # noqa: E402
from converting.job import Job, Stream  # noqa: E402
from converting.kinds import Table, Tokens  # noqa: E402
from converting.measure import Case, Plan  # noqa: E402
from converting.tuning import Choice, tune  # noqa: E402
from converting.worker import read  # noqa: E402


@pytest.fixture(params=[Tokens, Table])
def data(request, tmp_path):
    kind = request.param()
    kind.file_rows, kind.group_rows, kind.batch_rows = 200, 50, 32
    expected = Expected(np.concatenate(kind.write(tmp_path, 2)))
    return Job(kind, str(tmp_path), [], 400, tmp_path, {}), expected


def test_pqfeed_delivers_what_the_copies_hold_and_resumes_in_the_middle(data):
    job, expected = data
    epoch = read(with_pqfeed.batches, job, True, math.inf)
    expected.check(epoch["digests"], whole=True)
    assert (epoch["cut"], epoch["state_rows"]) == (False, 192)
    later = replace(job, state=pickle.loads(epoch["state"]))
    resumed = read(with_pqfeed.batches, later, True, math.inf)
    assert resumed["digests"].tolist() == epoch["digests"][192:224].tolist()


@pytest.mark.parametrize(("limit_s", "cut", "rows"), [(-1, True, 64), (math.inf, False, 6400)])
def test_only_an_epoch_with_a_limit_is_cut(limit_s, cut, rows):
    job = Job(Tokens(), "", [], 6400, Path(), {})
    stream = Stream((torch.full((64, 2), step),) for step in range(100))
    epoch = read(lambda _: stream, job, False, limit_s)
    assert (epoch["cut"], epoch["rows"]) == (cut, rows)


@pytest.mark.parametrize("best", [1, 2, 4, 64])
def test_tuning_goes_on_until_a_setting_is_slower_and_tries_none_twice(best):
    calls = []

    def speed(settings):
        calls.append(settings)
        return (1 + (settings["codec"] == "zstd")) / (
            1 + abs(math.log2(settings["workers"] / best))
        )

    workers = [1, 2, 4, 8, 16, 32, 64, 128]
    choices = {"workers": Choice(workers, 4), "codec": Choice([None, "zstd"], None)}
    settings, tried = tune(choices, speed)
    assert settings == {"workers": best, "codec": "zstd"}
    assert len(calls) == len(tried)
    at = workers.index(best)
    assert {each["workers"] for each in calls} >= set(workers[max(at - 1, 0) : at + 2])


def test_tuning_tries_no_workers_although_more_workers_gain():
    speeds = {0: 100, 2: 10, 4: 20, 8: 30, 16: 5}
    choices = LOADERS["datasets-streamed"].choices_for("tokens", "disk")
    choices["workers"] = replace(choices["workers"], values=[2, 4, 8, 16], first=4)
    assert tune(choices, lambda settings: speeds[settings["workers"]])[0]["workers"] == 0


def test_a_case_is_checked_and_timed_and_loses_its_figures_if_rows_go_missing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(runs, "_TOUCHED_BYTES", 4096)
    monkeypatch.setattr(Tokens, "file_rows", 256)
    plan = Plan(tmp_path, [], [], [], scale=1, repeats=1, timeout_s=300)
    with Copies(tmp_path, None, "tokens", 2 / Tokens.files) as copies:
        case = Case(plan, copies, "disk", LOADERS["pqfeed"])
        for step in (Case.tune, Case.check, Case.time):
            case.attempt(step)
        assert (case.entry["rows"], len(case.entry["runs"])) == (512, 1)
        assert case.entry["resume"]["exact"]
        results = {"cases": {"tokens disk": {"pqfeed": case.entry}}}
        assert list(report.problems(results)) == []

        (copies.of(LOADERS["pqfeed"], None).folder / "part-00001.parquet").unlink()
        case.attempt(Case.time)
    assert list(report.problems(results)) == ["tokens disk, pqfeed: failed: 256 rows came of 512"]
    assert report.tables(results)["speeds"].endswith("| pqfeed | failed |")


def test_a_ratio_is_of_medians_and_names_the_fastest_that_did_not_fail():
    def entry(*seconds, **more):
        runs = [{"wall_s": each, "cpu_s": 1, "first_batch_s": 1} for each in seconds]
        return {"rows": 1000, "runs": runs, "mixing": 1, "memory_bytes": 1, **more}

    entries = {
        "pqfeed": entry(1, 2, 9),
        "pqfeed-files": entry(0.1),
        "litdata": entry(8),
        "mosaic": entry(0.1, problem="failed: 1 rows came twice"),
        "lance-batches": entry(1, 1, 18),
    }
    assert report.tables({"cases": {"table disk": entries}})["ratios"].endswith(
        "| table | LitData | **4.00** | Lance, batches | **0.50** (0.50 to 2.00) |"
    )


def test_the_check_finds_wrong_repeated_and_missing_rows():
    values = torch.arange(3200 * 3, dtype=torch.int32).reshape(-1, 3)
    right = digests([values])
    expected = Expected(right)
    expected.check(right[::-1], whole=True)
    expected.check(right[1:], whole=False)
    for delivered, message in [
        (digests([values[:, [0, 2, 1]].contiguous()]), "wrong values"),
        (np.append(right[1:], right[1]), "1 rows came twice"),
        (right[1:], "1 rows were missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            expected.check(delivered, whole=True)
    assert expected.mixing(right) == 1
    assert 26 < expected.mixing(np.random.default_rng(0).permutation(right)) < 29


def test_the_page_shows_the_committed_results():
    page, saved = ((ROOT / f"docs/converting.{end}").read_text() for end in ("md", "json"))
    assert report.fill(page, json.loads(saved)) == page
    assert all(table in page for table in report.tables(json.loads(saved)).values())
    assert report.to_json(json.loads(saved)) == saved
