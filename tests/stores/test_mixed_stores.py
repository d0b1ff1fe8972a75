"""A recipe whose sources lie in different stores, each behind the disk cache."""

import itertools
import os

import numpy as np
from support.s3 import s3_environment

import pqfeed


def test_a_mix_of_all_stores_resumes_on_other_ranks(data, serve, use_environment, tmp_path):
    stores = [serve(name) for name in ("s3", "gs", "az", "hf", "https")]
    variables = dict(os.environ)
    for store in stores:
        variables |= store.environment().items() - s3_environment(1).items()
    use_environment(variables)
    sources = [
        pqfeed.Dataset(store.folder, disk_cache=tmp_path / "cache").select(slice(index, None, 5))
        for index, store in enumerate(stores)
    ]
    mixed = pqfeed.mix(sources, [1] * 5)
    first = pqfeed.Loader(mixed, 8, shuffle="blocks")
    batches = list(itertools.islice(first, 5))
    for rank in range(3):
        loader = pqfeed.Loader(mixed, 4, shuffle="blocks", rank=rank, world_size=3)
        loader.load_state_dict(first.state_dict())
        batches += loader
    rows = np.concatenate([batch["x"] for batch in batches])
    assert (rows[np.argsort(rows[:, 0])] == data.values).all()

    def fetched():
        return [source.stats()["io"]["bytes"] for source in sources]

    for source in sources:
        source[:]
        source.drop_cached_data()
    before = fetched()
    assert all((source[:]["x"] == data.values[source.ids]).all() for source in sources)
    assert fetched() == before
