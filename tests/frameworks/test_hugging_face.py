import pytest
from frameworks.checks import epochs_of, figures, rows_of

pytestmark = pytest.mark.xdist_group("hugging_face")
TRAINERS = [
    "trainer",
    "trainer with workers",
    "trainer with own shares",
    "trainer with own batches",
]


@pytest.fixture(scope="module")
def observed(launch):
    sizes = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    return launch("hugging_face", *(sizes | {"RANK": r, "LOCAL_RANK": r} for r in "01"))


@pytest.mark.parametrize(("name", "rows"), [("prepare", 202), ("not dispatched", 192)])
def test_a_prepared_loader_gives_each_row_once(observed, name, rows):
    assert rows_of(*(batches for _, batches in observed[name])) == list(range(rows))
    assert all(length == len(batches) for length, batches in observed[name])


def test_metrics_have_each_row_once_where_accelerate_pads(observed):
    assert rows_of(*observed["padded"]) == [0, *range(203)]
    assert rows_of(observed["gathered"][0]) == observed["predicted"][0] == list(range(203))


@pytest.mark.parametrize("name", ["prepared epochs", "prepared epochs with workers"])
def test_each_prepared_loop_is_a_new_epoch_and_resumes_exactly(observed, name):
    for epoch in (0, 2, 3):
        assert rows_of(*(rank["epochs"][epoch] for rank in observed[name])) == list(range(202))
    for rank in observed[name]:
        first, _, third, fourth = rank["epochs"]
        assert rank["look"] == first[:1]
        assert len({tuple(epoch[0]) for epoch in rank["epochs"]}) == 4
        assert rank["resumed"] == [third[1:] + fourth, third[12:] + fourth, fourth]


def test_skipping_batches_resumes_exactly(observed):
    assert observed["skipped"] == [rank["epochs"][2][4:] for rank in observed["prepared epochs"]]


def test_what_accelerate_would_get_wrong_is_refused_on_every_rank(observed):
    for ranks, ragged, stateful in observed["refusals"]:
        assert "with rank= and world_size=" in ranks
        assert "['input_ids']" in ragged
        assert "register_for_checkpointing" in stateful
    assert "main process's state" in observed["idle state"][1]
    assert all("would stack them again" in message for message in observed["stacked"])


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
