import os
import re

import pytest
from harness import is_tmpfs, sanitized, write_dataset
from oracle import parquet_files

QUICK = ["reader.batch_size=4", "reader.read_threads=2", "train.computation_time=0"]


@pytest.mark.skipif(sanitized(), reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("page_cache", ["keep", "bypass"])
def test_persistent_stays_within_its_budget_with_many_threads(cli, tmp_path, page_cache):
    if page_cache == "bypass" and is_tmpfs(tmp_path):
        pytest.skip("no direct I/O here")
    first = parquet_files(write_dataset(tmp_path / "data", [16], 2**18, use_dictionary=False))[0]
    for index in range(1, 15):
        os.link(first, first.with_name(f"part_{index:04}.parquet"))
    args = ["run", "data", *QUICK, "--reader=persistent", "--page-cache", page_cache]
    args += ["--accelerators=15", "reader.batch_size=1", "reader.read_threads=8"]
    args += ["train.total_training_steps=6"]
    needed = re.search(r"needs (\d+)MiB", cli.error(*args, "--memory", "1MB"))
    budget = (int(needed[1]) + 64) * 2**20
    result = cli.json(*args, "--memory", budget)
    assert result["samples"] == 15 * 6
    assert result["peak_rss_bytes"] <= budget + 64 * 2**20
