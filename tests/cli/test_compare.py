"""`pqfeed verify` and `pqfeed microbench`."""

import pytest
from harness import write_dataset
from oracle import parquet_files


def coverage(result):
    return {reader["reader"]: reader["samples"] for reader in result["readers"]}


@pytest.mark.parametrize("order", ["reader.file_shuffle=seed", "reader.sample_shuffle=seed"])
def test_verify_covers_a_small_dataset_to_its_last_row(cli, tiny_dataset, order):
    result = cli.json("verify", tiny_dataset, order)
    assert result["match"] and result["mismatch"] is None
    assert coverage(result) == dict.fromkeys(["paged", "persistent", "handle", "reopen"], 120)


def test_verify_says_how_much_it_covered(cli, tiny_dataset):
    result = cli.json("verify", tiny_dataset, "--samples", 30, "--slow-samples", 6)
    assert coverage(result) == {"paged": 30, "persistent": 30, "handle": 6, "reopen": 6}
    text = cli("verify", tiny_dataset, "--reader", "reopen", "--slow-samples", 6).stdout
    assert "6 of 120 samples compared (5.0%)" in text


def test_microbench_shows_the_handle_and_the_cache_apart(cli, tmp_path):
    file = parquet_files(write_dataset(tmp_path / "data", [21]))[0]
    result = cli.json("microbench", file, "--repeats", 2)
    readers = {reader["reader"]: reader for reader in result["readers"]}
    assert (result["reads"], result["groups"]) == (3, 3)

    def counts(key):
        return {name: (r["first_touch"][key], r["re_read"][key]) for name, r in readers.items()}

    once = {"handle": (1, 0), "persistent": (1, 0), "paged": (1, 0)}
    assert counts("opens") == counts("footer_parses") == {"reopen": (4, 3), **once}
    assert counts("group_loads") == {
        "reopen": (3, 3),
        "handle": (3, 3),
        "persistent": (3, 0),
        "paged": (0, 0),
    }
    reopen, handle = (readers[name]["re_read"]["wall_s"] for name in ("reopen", "handle"))
    assert len(reopen["values"]) == 2
    gain = result["gains"]["handle"]["re_read"]
    assert gain["wall"] == pytest.approx(reopen["mean"] / handle["mean"])
    assert readers["reopen"]["re_read"]["overhead_per_group_s"]["min"] > 0
    text = cli("microbench", file, "--repeats", 1, "--reads", 5).stdout
    assert "cache's gain" in text and "us +-" not in text  # one repeat has no spread


@pytest.mark.parametrize("command", ["verify", "microbench"])
def test_errors_are_one_line(cli, tiny_dataset, command):
    assert "nowhere" in cli.error(command, "nowhere")
    assert "MiB" in cli.error(command, tiny_dataset, "--memory", "1MB")
    assert "raw" in cli.error(command, tiny_dataset, "--reader", "raw", status=2)
