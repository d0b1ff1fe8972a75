"""`pqfeed evaluate --plan`, and the flags that plans use to save time."""

import json
import os
import signal
from collections import Counter

import pytest
from harness import Cli, write_dataset
from support.evaluation import QUICK, WORKLOAD, measurements, report, saved, tiny

TINY = "-w tiny.yaml --min-time 0 --no-microbench"
PLAN = f"""
title: Is it enough?
projection: {{accelerators_per_host: 4, hosts: 10, dataset: 100MB}}
notes: [Nothing long was run.]
evaluations:
  - name: first
    description: Two epochs.
    arguments: {TINY} --readers persistent,paged train.epochs=2 --top-rate-repeat 3
      --verify-samples 8 --capacity-readers paged --max-accelerators 2
  - name: second
    arguments: -w tiny.yaml --min-time 0 --readers reopen,persistent --sweep row_group_size=8,24
"""
WORDS = ("evaluate", "--plan", "plan.yaml", "-o", "out", "--markdown", "docs/page.md")


def write_plan(cli, *arguments, text=None):
    parts = [{"name": f"part{i}", "arguments": words} for i, words in enumerate(arguments)]
    (cli.folder / "tiny.yaml").write_text(WORKLOAD)
    (cli.folder / "plan.yaml").write_text(text or json.dumps({"title": "T", "evaluations": parts}))


def page(cli):
    return report(cli, "page.md", "docs")


def rows_under(text, heading):
    section = text.split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("planned"))
    write_plan(cli, text=PLAN)
    cli(*WORDS, "--require-go")
    return cli


def test_the_page_has_verdicts_notes_command_and_rules(planned):
    opening = page(planned).split("\n## ")[0]
    assert opening.startswith("# Is it enough?\n\nCan these Parquet files keep 1 emulated")
    assert "| tiny.yaml | row_group_size=8 | **GO** | persistent on disk, " in opening
    assert "| tiny.yaml | row_group_size=24 | **GO** | persistent on disk, " in opening
    assert "The runs are smaller than MLPerf's rules require." in opening
    assert "- Nothing long was run.\n" in opening
    assert f"\n    pqfeed {' '.join(WORDS)} --require-go\n" in page(planned)
    assert "500 steps;** not met: 18 steps an epoch." in page(planned)


def test_the_projection_multiplies_what_one_accelerator_needs(planned):
    rows = rows_under(page(planned), "Projection, not measured")
    assert [row[2] for row in rows] == ["persistent", "paged", *["reopen", "persistent"] * 2]
    needs = saved(planned, "out/first")["verdicts"][1]["needs"]
    for column, times in [(4, 4), (8, 40)]:
        assert float(rows[1][column]) == pytest.approx(times * needs["cores"], rel=0.01)
    # A step of 40 accelerators takes 40 * 4 samples of 16,392 bytes.
    assert "about 38 steps; MLPerf's 500 steps would need 1.31 GB" in page(planned)


def rendered(cli, results):
    (cli.folder / "page.json").write_text(json.dumps(results))
    cli("report", "page.json", "--force")
    return report(cli, "page.md", ".")


def first_case(results):
    return results["evaluations"][0]["record"]["cases"][0]


@pytest.mark.parametrize("device", [{"reads": 9, "bytes": 9_000_000}, None])
def test_projected_bandwidth_is_the_storages_where_known(planned, cli, device):
    results = saved(planned)
    run = measurements(first_case(results), "training", "paged")[0]["result"]
    run["storage"] = {"device": device, "kernel_read_bytes": None}
    row = rows_under(rendered(cli, results), "Projection, not measured")[1]
    read = (device or run["io"])["bytes"]
    assert float(row[6].removesuffix(" MB/s")) == pytest.approx(read / 144 * 1600 / 1e6, rel=0.01)
    assert (row[7] == "100") == bool(device)


def test_a_plan_is_read_like_a_workload_and_split_like_a_shell(cli):
    write_dataset(cli.folder / "home/my data", [72], width=4096)
    text = f"""common: &common
  description:
evaluations:
  - <<: *common
    name: one
    arguments: |
      ~/"my data" --readers 'paged' \\
      {" ".join(QUICK)} --min-time=0 --no-microbench  # it's quick
  - {{name: two, arguments: [~/my data, --readers=raw, --min-time=0]}}
notes: One note.
projection: {{hosts:\N{NO-BREAK SPACE}"2"}}
"""
    (cli.folder / "plan.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    done = cli(*WORDS, env=os.environ | {"HOME": str(cli.folder / "home")})
    assert "plan.yaml:1: unknown key common is ignored" in done.stderr
    results = saved(cli)
    backends = [part["record"]["cases"][0]["backend"] for part in results["evaluations"]]
    assert backends == [f"{cli.folder}/home/my data"] * 2
    assert (results["notes"], results["projection"]["hosts"]) == (["One note."], 2)


def test_details_are_folded(planned):
    folded = [s.split("\n")[0] for s in page(planned).split("\n## ") if "<details>" in s]
    assert {"CPU and memory", "Opens and reads", "Latency"} <= set(folded)
    assert "Capacity" not in folded
    for text in (page(planned), report(planned, "report.html")):
        assert text.count("</details>") == len(folded)
    assert "\n## What keeping files open gains\n" in page(planned)


def test_the_compact_json_gives_the_same_page_and_figures(planned, cli):
    text = report(planned, "page.json", "docs")
    whole = sum(len(report(planned, "results.json", f"out/{name}")) for name in ("first", "second"))
    assert len(text.splitlines()) < 20
    assert len(text) < whole / 3
    (cli.folder / "page.json").write_text(text)
    cli("report", "page.json")
    assert report(cli, "page.md", ".") == page(planned)
    assert report(cli, "page.json", ".") == text

    full = saved(planned, "out/first")
    record = json.loads(text)["evaluations"][0]["record"]
    (cli.folder / "one.json").write_text(
        json.dumps(record | {"kind": "evaluation", "format_version": 1})
    )
    for short, long in zip(
        cli.json("report", "one.json")["verdicts"], full["verdicts"], strict=True
    ):
        for key in ("needs", "au_percent", "no_compute_samples_per_s", "cpu_s_per_gb"):
            assert short[key]["cores" if key == "needs" else "mean"] == pytest.approx(
                long[key]["cores" if key == "needs" else "mean"], rel=1e-4
            )


def test_a_readers_worst_result_decides(planned, cli):
    results = saved(planned)
    second = results["evaluations"][1]["record"]["cases"][0]
    run = measurements(second, "training", "persistent")[0]["result"]
    run["au_percent"], run["cpu"]["other_s"], run["storage"]["kernel_read_bytes"] = 0.1, 0, None
    (cli.folder / "page.json").write_text(json.dumps(results))
    eight, _ = cli.json("report", "page.json")["answers"]
    assert (eight["handle_fix"]["verdict"], eight["format"]["verdict"]) == ("NO-GO", "GO")
    text = report(cli, "page.md", ".")
    assert "| tiny.yaml | row_group_size=8 | **NO-GO** | persistent on disk" in text


def test_flags_cut_the_repeats_the_microbenchmark_and_verifying(planned):
    (case,) = saved(planned, "out/first")["cases"]
    kinds = Counter(m["kind"] for m in case["measurements"])
    probes = {"capacity_no_compute": 1, "capacity_probe": 1, "harness": 1}
    assert kinds == {"verify": 1, "training": 2, "no_compute": 6, **probes}
    assert {m["result"]["steps"] for m in measurements(case, "no_compute")} == {18}
    assert {row["samples"] for row in measurements(case, "verify")[0]["result"]["readers"]} == {8}


def test_five_runs_without_a_warm_up_are_not_six(cli):
    words = ("--readers=paged", "--repeat=5", "--no-warm-up", "--no-microbench")
    result = cli.json(*tiny(cli, *words, "train.total_training_steps=2"))
    assert measurements(result["cases"][0], "warm_up") == []
    assert result["mlperf_rules"][2] == {"name": "six runs", "met": False, "evidence": "5 runs"}


def test_a_failure_costs_one_evaluation_and_is_resumed(cli):
    good = f"{TINY} --readers paged"
    write_plan(cli, good, f"{good} --data-dir blocked", good)
    (cli.folder / "blocked").write_text("in the way")
    cli(*WORDS, status=1)
    assert [part["record"]["complete"] for part in saved(cli)["evaluations"]] == [True, False, True]
    assert "**The evaluation part1 is unfinished.** An error stopped it" in page(cli)
    assert saved(cli)["verdict"] == "INCONCLUSIVE"
    before = saved(cli, "out/part0")
    (cli.folder / "blocked").unlink()
    assert cli.json(*WORDS)["verdict"] == "GO"
    assert saved(cli, "out/part0") == before


def test_an_interrupt_keeps_what_was_finished(cli):
    good = f"{TINY} --readers paged"
    write_plan(cli, good, f"{good} train.computation_time=5", good)
    process = cli.start(*WORDS)
    assert any("evaluation 2 of 3" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    assert [part["record"]["complete"] for part in saved(cli)["evaluations"]] == [
        True,
        False,
        False,
    ]
    assert page(cli).count(" is unfinished.") == 2
    assert not list(cli.folder.rglob("_pqfeed-data-*"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("title: [", "plan.yaml:1: not valid YAML"),
        ("", "plan.yaml: expected one YAML document"),
        ("title: T\nevaluation: []", "plan.yaml:1: 'evaluations' is missing"),
        ("title: T\nevaluations: []", "plan.yaml:2: evaluations: expected a list"),
        ("evaluations: [{name: a, arguments: it's}]", "plan.yaml:1: arguments: a ' is not closed"),
        ("title: T\nevaluations: [{name: ../a, arguments: ''}]", "only letters"),
        ("title: T\nevaluations: [{name: a}]", "'arguments' is missing"),
        (PLAN.replace("second", "first"), "two evaluations are named 'first'"),
        (PLAN.replace("hosts: 10", "hosts: 0"), "plan.yaml:3: hosts: "),
        (PLAN.replace("reopen,", "quick,"), "plan.yaml: second: --reader"),
        (PLAN.replace("--sweep", "--help --sweep"), "plan.yaml: second: "),
        (PLAN.replace("--sweep", "--backends s3-31ms --sweep"), "s3 or s3-30ms, not"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_measured(cli, text, expected):
    write_plan(cli, text=text or "\n")
    assert expected in cli.error(*WORDS, status=2)
    assert not list(cli.folder.rglob("results.json"))


def test_other_files_and_flags_are_refused(cli):
    write_plan(cli, text=PLAN)
    assert "--plan goes only with" in cli.error(*WORDS, "--repeat", "3", status=2)
    (cli.folder / "docs").mkdir()
    (cli.folder / "docs/page.json").write_text("{}")
    assert "docs/page.json would be lost" in cli.error(*WORDS, status=2)
    data = write_dataset(cli.folder / "data", [8])
    cli("run", data, *QUICK, "-o", "run")
    cli("report", "run")
    assert "would be lost" in cli.error(*WORDS[:3], "-o", "run", status=2)
