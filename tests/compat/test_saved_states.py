"""A state that a release saved resumes with exactly the rows that it had left."""

import gzip
import json
from collections import Counter
from itertools import chain

import pytest

from compat.saved_states import EPOCH, FOLDER, make, rows

pytestmark = pytest.mark.filterwarnings("ignore")


def recorded(version, kind):
    cases = json.loads(gzip.decompress((FOLDER / f"version_{version}.json.gz").read_bytes()))
    return [case for case in cases if case["kind"] == kind]


def resumed(case, state, epoch):
    loader, source = make(case)
    if state is not None:
        loader.load_state_dict(state)
    source.set_epoch(epoch)
    return rows(loader)


@pytest.mark.parametrize("kind", ["Loader", "IterableDataset", "StatefulDataLoader"])
@pytest.mark.parametrize("version", [1, 2])
def test_the_rows_that_were_left_follow(version, kind):
    cases = recorded(version, kind)
    assert len(cases) >= 24
    for case in cases:
        *inside_the_loop, (after_it, _) = case["saved"]
        for state, left in inside_the_loop:
            assert resumed(case, state, EPOCH) == left, (case["options"], state)
        assert resumed(case, after_it, EPOCH + 1) == resumed(case, None, EPOCH + 1) != []


@pytest.mark.parametrize("version", [1, 2])
def test_an_inherited_epoch_can_be_saved_again_and_the_next_is_todays(version):
    for case in recorded(version, "Loader"):
        state, left = case["saved"][0]
        loader, _ = make(case)
        loader.load_state_dict(state)
        batches = iter(loader)
        assert rows([next(batches)]) == left[:1]
        again = json.loads(json.dumps(loader.state_dict()))
        assert again["version"] == 4
        assert resumed(case, again, EPOCH) == rows(batches) == left[1:]
        assert rows(loader) == resumed(case, None, EPOCH + 1)


@pytest.mark.parametrize("version", [1, 2])
def test_the_rows_that_all_ranks_had_left_go_to_other_ranks(version):
    for case in recorded(version, "Loader"):
        state, options = case["saved"][0][0], case["options"]
        ranks = [{"rank": rank} for rank in range(options["world_size"])]
        left = [resumed(case | {"options": options | one}, state, EPOCH) for one in ranks]
        others = [{"rank": rank, "world_size": 2, "batch_size": 5} for rank in range(2)]
        tail = {"drop_last": False, "even_steps": False}
        found = [resumed(case | {"options": options | one | tail}, state, EPOCH) for one in others]
        left, found = (Counter(chain(*chain(*batches))) for batches in (left, found))
        assert left <= found, options
        assert found.total() == len(make(case)[1].dataset) - 4 * len(ranks), options
