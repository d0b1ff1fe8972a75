"""A loader's state keeps the Hub's commit."""

import json

import pytest

import pqfeed

ROOT = "hf://datasets/lab/set"


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_resume_after_the_repository_moved_names_the_commit(data, serve, is_mixed):
    def loader(path):
        dataset = pqfeed.Dataset(path)
        return pqfeed.Loader(pqfeed.mix([dataset, dataset], [1, 1]) if is_mixed else dataset, 50)

    hub = serve("hf").hub
    pinned = f"{ROOT}@{hub.revisions['main']}"
    first = loader(ROOT)
    batches = iter(first)
    next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    # No footer and no sample of the pages need show this change.
    old = data.objects["data/9.parquet"]
    hub.commit(data.objects | {"data/9.parquet": old[:1000] + b"other" + old[1005:]})
    with pytest.raises(pqfeed.UsageError, match=f"open it as {pinned}"):
        loader(ROOT).load_state_dict(state)
    resumed = loader(pinned)
    resumed.load_state_dict(state)
    assert (next(iter(resumed))["x"] == next(batches)["x"]).all()
