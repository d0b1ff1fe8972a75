"""Where a loader's rank comes from, and what several ranks get by default."""

import itertools
import multiprocessing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")


def ids(batches):
    return [int(sample) for batch in batches for sample in batch["id"]]


@pytest.fixture
def launched(monkeypatch):
    def set_variables(variables):
        for assignment in variables.split():
            monkeypatch.setenv(*assignment.split("="))

    return set_variables


@pytest.fixture(scope="module")
def seven_files(tmp_path_factory):
    """203 rows."""
    folder = tmp_path_factory.mktemp("seven")
    for index in range(7):
        rows = pa.table({"id": range(29 * index, 29 * index + 29)})
        pq.write_table(rows, folder / f"{index}.parquet")
    return pqfeed.Dataset(folder)


@pytest.mark.parametrize(
    "variables",
    [
        "RANK=1 WORLD_SIZE=2",
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2",
        "PMI_RANK=1 PMI_SIZE=2",
        "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
        "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 WORLD_SIZE=2",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3 RANK=1 WORLD_SIZE=2 LOCAL_RANK=1",
        "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2",
    ],
)
def test_the_rank_comes_from_the_launcher(make, numbered, launched, variables):
    launched(variables)
    assert ids(make(numbered, 10)) == list(range(50, 100))
    assert ids(make(numbered, 10, rank=0, world_size=4)) == list(range(25))
    assert ids(make(numbered, 10, world_size=1)) == list(range(100))


@pytest.mark.parametrize(
    "variables",
    [
        "WORLD_SIZE=2 LOCAL_RANK=1",
        "OMPI_COMM_WORLD_SIZE=2",
        "RANK=1",
        "PMIX_RANK=1",
        "SLURM_PROCID=1 SLURM_NTASKS=2",
        "RANK=0 WORLD_SIZE=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2",
    ],
)
def test_a_rank_that_is_not_certain_is_an_error(make, numbered, launched, variables):
    launched(variables)
    with pytest.raises(pqfeed.UsageError, match=r"cannot tell.*rank= and world_size="):
        list(make(numbered, 10))
    assert len(make(numbered, 10, rank=1, world_size=2)) == 5


def test_a_batch_script_is_one_process(numbered, launched):
    launched("SLURM_PROCID=0 SLURM_NTASKS=4")
    assert ids(pqfeed.Loader(numbered, 10)) == list(range(100))


def test_a_ranks_children_do_not_take_its_number(numbered, launched):
    launched("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(pqfeed.Loader, [numbered])
        with pytest.raises(pqfeed.UsageError, match="did not number this process"):
            result.get(60)


@pytest.mark.parametrize("half", [{"world_size": 2}, {"rank": 0}])
def test_rank_and_world_size_go_together(make, numbered, half):
    with pytest.raises(pqfeed.UsageError, match="both rank and world_size"):
        make(numbered, 10, **half)


def test_workers_that_make_their_own_loaders_must_say_their_shares(torch, numbered):
    class Own(torch.utils.data.IterableDataset):
        def __iter__(self):
            share = {"rank": torch.utils.data.get_worker_info().id, "world_size": 2}
            return iter(pqfeed.Loader(numbered, 10, **share if self.says else {}))

    loader = torch.utils.data.DataLoader(Own(), None, num_workers=2)
    loader.dataset.says = True
    assert sorted(ids(loader)) == list(range(100))
    loader.dataset.says = False
    with pytest.raises(pqfeed.UsageError, match="would get the same rows"):
        list(loader)


@pytest.mark.parametrize("shuffle", [False, "files"])
@pytest.mark.parametrize("world_size", [2, 4, 7])
def test_ranks_get_every_row_once_in_even_steps(make, seven_files, shuffle, world_size):
    options = {"shuffle": shuffle, "world_size": world_size}
    ranks = [list(make(seven_files, 8, rank=rank, **options)) for rank in range(world_size)]
    assert sorted(ids(itertools.chain(*ranks))) == list(range(203))
    assert len(set(map(len, ranks))) == 1


def test_dropping_the_tail_leaves_no_file_out(seven_files):
    options = {"shuffle": "files", "world_size": 4, "drop_last": True}
    ranks = [pqfeed.Loader(seven_files, 8, rank=rank, **options) for rank in range(4)]
    epochs = [set(ids(itertools.chain(*ranks))) for _ in range(8)]
    assert all(len(rows) == 192 and len({row // 29 for row in rows}) == 7 for rows in epochs)
    assert set().union(*epochs) == set(range(203))


def test_an_epoch_with_no_steps_is_an_error(make, numbered):
    dataset = pqfeed.Dataset(numbered)
    for source, options in [
        (dataset, {"batch_size": 101, "drop_last": True}),
        (dataset, {"batch_size": 51, "shuffle": True, "rank": 0, "world_size": 2}),
        (dataset.select([]), {"batch_size": 1}),
    ]:
        with pytest.raises(pqfeed.UsageError, match="an epoch would have no steps"):
            list(make(source, **options))
    assert len(make(dataset, 51, rank=0, world_size=2)) == 1
    with pytest.raises(pqfeed.UsageError, match="drop_last"):
        make(dataset, drop_last=True, even_steps=True)


def test_single_samples_never_make_ranks_differ_by_a_batch(torch, seven_files):
    def ranks(rows, **options):
        view = seven_files.select(slice(rows))
        own = (pqfeed.torch.IterableDataset(view, rank=r, world_size=2, **options) for r in (0, 1))
        return [torch.utils.data.DataLoader(samples, 8) for samples in own]

    assert sorted(ids(itertools.chain(*ranks(203)))) == list(range(203))
    assert [(len(rank), len(rank.dataset)) for rank in ranks(203)] == [(13, 101), (13, 102)]
    for rank in ranks(193):
        with pytest.raises(pqfeed.UsageError, match="a batch more than others"):
            list(rank)
    assert [len(list(rank)) for rank in ranks(193, drop_last=True)] == [12, 12]
