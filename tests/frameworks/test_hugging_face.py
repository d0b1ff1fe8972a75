import pytest
from frameworks.checks import epochs_of, figures, rows_of
from frameworks.conftest import write_data

pytestmark = pytest.mark.xdist_group("hugging_face")
TRAINERS = [
    "trainer",
    "trainer with workers",
    "trainer with own shares",
    "trainer with own batches",
]


def launch_ranks(launch, count):
    sizes = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    return launch("hugging_face", *(sizes | {"RANK": r, "LOCAL_RANK": r} for r in "012"[:count]))


@pytest.fixture(scope="module")
def observed(launch):
    return launch_ranks(launch, 2)


@pytest.fixture(scope="module", params=[2, 3])
def job(request, launch):
    return request.getfixturevalue("observed") if request.param == 2 else launch_ranks(launch, 3)


@pytest.mark.parametrize(("name", "rows"), [("prepare", 202), ("not dispatched", 192)])
def test_a_prepared_loader_gives_each_row_once(observed, name, rows):
    assert rows_of(*(batches for _, batches in observed[name])) == list(range(rows))
    assert all(length == len(batches) for length, batches in observed[name])


def test_rows_that_do_not_divide_among_the_ranks_come_once(job):
    for loop in zip(*job["last steps"], strict=True):
        assert rows_of(*(rank[2] for rank in loop)) == list(range(loop[0][0]))
        for rows, length, batches, gathered, afterwards, resumed, next_epoch in loop:
            assert len(batches) == length == 3 and {len(batch) for batch in batches} <= {1, 2}
            assert gathered == sorted(afterwards) == list(range(rows))
            assert (resumed, next_epoch) == ([batches[1:], batches[2:]], batches)
    for name in ("looks inside", "pickled", "split"):
        assert rows_of(*job[name]) == list(range(4 * len(job[name]) + 1))


def test_split_batches_may_differ_in_width(job):
    assert rows_of(*job["split, widening"]) == list(range(5 * len(job["split, widening"]) + 1))


def test_an_evaluation_that_would_leave_a_rank_without_rows_is_refused(job):
    messages = job["one row"]
    assert messages == ["", ""] if len(messages) == 2 else all("2 rows" in m for m in messages)


@pytest.mark.parametrize("name", ["first_batch", "_fetch_batches", "end_of_dataloader"])
def test_an_accelerate_whose_private_names_differ_is_refused(tmp_path, monkeypatch, name):
    loaders = pytest.importorskip("accelerate.data_loader")
    import pqfeed.torch
    from pqfeed._frameworks import _check_accelerate

    loop = loaders.DataLoaderDispatcher.__iter__
    renamed = {
        kind: tuple("other" if one == name else one for one in getattr(loop.__code__, kind))
        for kind in ("co_names", "co_varnames")
    }
    monkeypatch.setattr(loop, "__code__", loop.__code__.replace(**renamed))
    _check_accelerate.cache_clear()
    write_data(tmp_path)
    batches = loaders.DataLoader(pqfeed.torch.IterableDataset(tmp_path, 8), None)
    with pytest.raises(pqfeed.UsageError, match=f"lacks {name}. Install a version from 1.0"):
        list(loaders.prepare_data_loader(batches, "cpu", put_on_device=True))


def test_drop_last_gives_full_steps_under_prepare(job):
    for length, batches in job["dropped"]:
        assert [len(batch) for batch in batches] == [2] * length == [2, 2]


def test_a_last_step_that_cannot_have_a_row_for_each_rank_is_refused(job):
    assert all("drop_last=True" in message for rank in job["too few"] for message in rank)


@pytest.mark.parametrize("rows", [203, 193])
def test_the_trainer_trains_and_evaluates_on_rows_that_do_not_divide(job, rows):
    ranks = job[f"trainer with {rows} rows"]
    epochs = epochs_of([whole for whole, *_ in ranks], 3)
    assert [rows_of(*epoch) for epoch in epochs] == [list(range(rows))] * 3
    for whole, resumed, predicted, evaluated in ranks:
        assert all(whole) and resumed == whole[192 // (8 * len(ranks)) :]
        assert (predicted, evaluated) == (list(range(rows)), sum(range(rows)))


@pytest.mark.parametrize("name", ["prepared epochs", "prepared epochs with workers"])
def test_each_prepared_loop_is_a_new_epoch_and_resumes_exactly(observed, name):
    for epoch in (0, 2, 3):
        assert rows_of(*(rank["epochs"][epoch] for rank in observed[name])) == list(range(202))
    for rank in observed[name]:
        first, _, third, fourth = rank["epochs"]
        assert rank["look"] == first[:1]
        assert (rank["counted"], rank["states"]) == (2, observed[name][0]["states"])
        assert len({tuple(epoch[0]) for epoch in rank["epochs"]}) == 4
        assert rank["resumed"] == [third[1:] + fourth, third[12:] + fourth, fourth]


def test_skipping_batches_resumes_exactly(observed):
    assert observed["skipped"] == [rank["epochs"][2][4:] for rank in observed["prepared epochs"]]


def test_what_accelerate_would_get_wrong_is_refused_on_every_rank(observed):
    for ranks, ragged, stateful, ragged_in_workers, padded in observed["refusals"]:
        assert "with rank= and world_size=" in ranks
        assert "['input_ids']" in ragged and ragged_in_workers == ragged
        assert "dispatch_batches=False" in padded
        assert "register_for_checkpointing" in stateful
    assert all("would stack them again" in message for message in observed["stacked"])


def test_a_failure_on_the_main_process_reaches_every_rank(observed):
    assert all("its own share" in message for rank in observed["not joined"] for message in rank)
    assert all("KeyError('missing')" in message for message in observed["failed"])


def test_a_loader_takes_its_share_from_the_process_group(observed):
    assert rows_of(*(batches for batches, _ in observed["own share"])) == list(range(203))
    assert [[len(batches), read] for batches, read in observed["own share"]] == [
        [13, 101],
        [13, 102],
    ]


def test_seeds_that_differ_are_an_error_and_no_rank_waits(observed):
    for name in ("seeds", "splits", "seeds with workers"):
        assert all("Give every rank the same seed" in message for message in observed[name])
    assert (observed["two seeds"], observed["alone"]) == ([6, 6], [0, 6])


@pytest.mark.parametrize("name", TRAINERS)
def test_the_trainer_gets_each_row_once_an_epoch_in_a_new_order(observed, name):
    epochs = epochs_of([runs[0][0] for runs in observed[name]], 3)
    assert [rows_of(*epoch) for epoch in epochs] == [list(range(202))] * 3
    assert epochs[0] != epochs[1] != epochs[2] != epochs[0]


@pytest.mark.parametrize("name", TRAINERS)
def test_the_trainer_resumes_exactly(observed, name):
    for (whole, _), (in_mid_epoch, _), (between_epochs, _) in observed[name]:
        assert (in_mid_epoch, between_epochs) == (whole[17:], whole[26:])


def test_the_trainers_ranks_can_read_only_their_own_shares(observed):
    assert [runs[0][1] for runs in observed["trainer"]] == [3 * 202, 0]
    assert [runs[0][1] for runs in observed["trainer with own shares"]] == [3 * 101] * 2


def test_the_examples_learn(observed):
    first, resumed = observed["accelerate example"][0]
    assert resumed.startswith("epoch 1:") and "over 2 steps" in resumed
    assert figures(resumed)[-1] < 0.6 * figures(first)[0]
    losses = figures(observed["transformers example"][0])
    assert len(losses) == 3 and losses[-1] < 0.5 * losses[0]
