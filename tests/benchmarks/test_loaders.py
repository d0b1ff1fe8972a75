"""The logic of benchmarks/loaders.py, with pqfeed and a made-up loader in place of the others."""

import json
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))

from converting import report, with_pqfeed  # noqa: E402
from converting.check import Expected, digests  # noqa: E402
from converting.job import Job, Stream  # noqa: E402
from converting.kinds import Table, Tokens  # noqa: E402
from converting.worker import read  # noqa: E402


@pytest.fixture(params=[Tokens, Table])
def data(request, tmp_path):
    kind = request.param()
    kind.file_rows, kind.group_rows, kind.batch_rows = 200, 50, 32
    expected = Expected(np.concatenate(kind.write(tmp_path, 2)))
    return Job(kind, str(tmp_path), [], 400, tmp_path, {}), expected


def test_pqfeed_delivers_what_the_copies_hold_and_resumes_in_the_middle(data):
    job, expected = data
    epoch = read(with_pqfeed.batches, job, 1e9)
    expected.check(epoch["digests"], whole=True)
    assert (epoch["cut"], epoch["state_rows"]) == (False, 192)
    resumed = read(with_pqfeed.batches, replace(job, state=pickle.loads(epoch["state"])), 1e9)
    assert resumed["digests"].tolist() == epoch["digests"][192:224].tolist()


def test_an_epoch_is_cut_one_batch_after_its_state():
    job = Job(Tokens(), "", [], 6400, Path(), {})
    stream = Stream(((torch.full((64, 2), step),) for step in range(100)), lambda steps: steps)
    epoch = read(lambda _: stream, job, -1)
    assert (epoch["cut"], pickle.loads(epoch["state"]), len(epoch["digests"])) == (True, 1, 128)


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
    assert report.fill(page, {"cases": {}}) != page
    assert report.to_json(json.loads(saved)) == saved
