import gzip
import json

import pytest

from compat import observe
from compat.observe import COMMANDS, STORED, WORKLOAD, load


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_still_there(cli, command):
    assert set(load("flags")[command]) - observe.flags(cli, command) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_json_key_is_still_there(cli, command):
    assert observe.missing_keys(load("keys")[command], observe.results(cli, command)) == []


@pytest.mark.parametrize(("override", "lines"), load("digests").items(), ids=list(load("digests")))
def test_a_run_delivers_the_same_samples_at_the_same_steps(cli, override, lines):
    assert observe.digests(cli, override) == lines


@pytest.mark.parametrize("reader", ["paged", "persistent", "handle", "reopen", "raw", "null"])
def test_every_reader_runs(cli, reader):
    flags = ("--columns", "x", "--no-checksums", "--memory", "1GiB", "--cache", "1MiB")
    words = ("--page-cache", "keep", "++workload.train.computation_time=0", "-o", "run")
    result = cli.json("run", STORED / "rewritten", *WORKLOAD, "--reader", reader, *flags, *words)
    assert (result["reader"], result["samples"], result["payload_bytes"]) == (reader, 48, 48 * 16)


def test_a_stored_run_is_reported(cli):
    stored = json.loads((STORED / "run" / "result.json").read_text())
    (case,) = cli.json("report", STORED / "run", "-o", "report")["cases"]
    result = case["measurements"][0]["result"]
    assert {key: result[key] for key in stored} == stored


def test_a_stored_evaluation_is_reported_with_all_its_measurements(cli, tmp_path):
    (tmp_path / "old").mkdir()
    text = gzip.decompress((STORED / "evaluation.json.gz").read_bytes())
    (tmp_path / "old" / "results.json").write_bytes(text)
    stored, again = json.loads(text), cli.json("report", "old", "-o", "new")
    assert observe.key_paths(stored) - observe.key_paths(again) == set()
    pairs = zip(stored["cases"][0]["measurements"], again["cases"][0]["measurements"], strict=True)
    for old, new in pairs:
        assert {key: new["result"][key] for key in old["result"]} == old["result"]
    figures = [[(v["reader"], v["au_percent"]) for v in r["verdicts"]] for r in (stored, again)]
    assert figures[0] == figures[1]
    for name in ("report.md", "report.html", "results.csv"):
        assert (tmp_path / "new" / name).stat().st_size > 0


def test_a_stored_plan_is_reported_and_its_capacity_is_what_was_sustained(cli, tmp_path):
    text = gzip.decompress((STORED / "plan.json.gz").read_bytes())
    (tmp_path / "plan.json").write_bytes(text)
    stored, again = json.loads(text), cli.json("report", "plan.json")
    assert (tmp_path / "plan.json").read_bytes() == text
    assert observe.key_paths(stored) - observe.key_paths(again) == set()
    for old, new in zip(stored["evaluations"], again["evaluations"], strict=True):
        cases = zip(old["record"]["cases"], new["record"]["cases"], strict=True)
        assert all(a["measurements"] == b["measurements"] for a, b in cases)
    results = cli.json("report", "plan.json", STORED / "run", "-o", "both")
    for result in results:
        headrooms = {(v["backend"], v["reader"]): v["headroom"] for v in result["verdicts"]}
        for row in result["capacity"]:
            assert row["accelerators"] <= (headrooms[row["backend"], row["reader"]] or 0)
    assert sum(len(result["capacity"]) for result in results) == 15
    assert {answer["format"]["backend"] for answer in again["answers"]} == {"s3-30ms"}


def test_exit_statuses(cli):
    cli("--version")
    cli("run", "missing", status=1)
    cli("run", "--no-such-flag", status=2)
    cli("report", STORED / "run", "-o", "report", "--require-go", status=3)
