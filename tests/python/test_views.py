import itertools
import pickle

import numpy as np
import pyarrow as pa
import pytest
from harness import write_dataset

import pqfeed

SHUFFLES = [False, "files", "blocks", True]


@pytest.fixture
def dataset(numbered):
    return pqfeed.Dataset(numbered)


def ids(batches):
    return [int(sample) for batch in batches for sample in batch["id"]]


def test_a_view_is_a_dataset(dataset):
    view = dataset.select([70, 3, 3, -1, 20])
    assert (len(view), view.columns) == (5, dataset.columns)
    assert view.ids.tolist() == ids([view[:]]) == ids(pqfeed.Loader(view, 2)) == [70, 3, 3, 99, 20]
    assert view[-2]["id"] == 99
    assert ids([view.select([False, True, False, False, True])[:]]) == [3, 20]
    assert ids([pickle.loads(pickle.dumps(view)).take([4, 0])]) == [20, 70]
    with pytest.raises(IndexError):
        view[5]
    view.close()
    assert dataset[1]["id"] == 1


def test_masks(dataset, varied):
    assert ids([dataset.select(dataset[:]["id"] % 40 == 1)[:]]) == [1, 41, 81]
    nullable = pqfeed.Dataset(varied[0])
    assert nullable.select(nullable[:]["maybe"] < 2).ids.tolist() == [0]
    assert nullable.select(pa.array([True, None, False, True])).ids.tolist() == [0, 3]
    assert nullable.select(slice(None, None, -2)).ids.tolist() == [3, 1]
    with pytest.raises(pqfeed.UsageError, match="ids are null"):
        nullable.take(nullable[:]["maybe"])
    empty = dataset.select(np.zeros(100, bool))
    assert (len(empty), len(empty[:]["id"])) == (0, 0)


@pytest.mark.parametrize(
    ("choice", "error"), [([100], IndexError), ([0.5], TypeError), ([True], pqfeed.UsageError)]
)
def test_bad_choices_are_refused(dataset, choice, error):
    with pytest.raises(error):
        dataset.select(choice)


def test_a_random_split_shares_out_every_row_and_never_changes(dataset):
    train, valid = dataset.random_split([0.95, 0.05], seed=1)
    assert sorted([*train.ids, *valid.ids]) == list(range(100))
    assert valid.ids.tolist() == [4, 44, 51, 82, 84]
    assert valid.ids.tolist() != dataset.random_split([0.95, 0.05])[1].ids.tolist()
    assert [len(part) for part in dataset.random_split([1 / 3] * 3)] == [33, 34, 33]
    assert [len(part) for part in dataset.random_split(np.float32([0.1] * 10))] == [10] * 10
    parts = train.random_split([90, 5])
    assert sorted([*parts[0].ids, *parts[1].ids]) == train.ids.tolist()
    for shares in ([0.5, 0.4], [90, 5], [1.5, -0.5], []):
        with pytest.raises(pqfeed.UsageError, match="add up"):
            dataset.random_split(shares)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_ranks_share_a_view_and_resume_in_it_alone(dataset, shuffle):
    view, other = dataset.random_split([0.5, 0.5])

    def loader(source, rank):
        return pqfeed.Loader(source, 4, shuffle=shuffle, rank=rank, world_size=2, even_steps=True)

    shares = [ids(loader(view, rank)) for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == view.ids.tolist()
    first = loader(view, 0)
    ids(itertools.islice(first, 2))
    resumed = pickle.loads(pickle.dumps(loader(view, 1)))
    resumed.load_state_dict(first.state_dict())
    assert ids(resumed) == shares[1][8:]
    for source in (other, dataset):
        with pytest.raises(pqfeed.UsageError, match="another view"):
            loader(source, 0).load_state_dict(first.state_dict())


def test_pytorch_takes_views(torch, dataset):
    view = dataset.select([70, 3, 20])
    samples = torch.utils.data.DataLoader(pqfeed.torch.MapDataset(view), batch_size=2)
    assert ids(samples) == ids(pqfeed.torch.IterableDataset(view, 2)) == [70, 3, 20]


def test_a_small_view_reads_little(tmp_path):
    options = {"use_dictionary": False, "write_page_index": True, "data_page_size": 2**14}
    data = write_dataset(tmp_path, [1000] * 2, 2**12, 1000, write_batch_size=1, **options)
    dataset = pqfeed.Dataset(data, ["wide"])
    before = dataset.stats()["io"]["bytes"]
    view = dataset.random_split([0.99, 0.01])[1]
    assert sum(len(batch["wide"]) for batch in pqfeed.Loader(view, 8)) == 20
    assert dataset.stats()["io"]["bytes"] - before < 0.05 * 2000 * 2**14
