import pytest
from frameworks.checks import epochs_of, figures, rows_of

pytestmark = pytest.mark.xdist_group("lightning")
LOADERS = [
    *("DataLoader", "workers", "persistent", "single samples", "validating"),
    *("dataset", "limited", "set_epoch", "StatefulDataLoader", "stateful workers"),
    *("read before", "estimating", "estimating, stateful", "estimating with workers"),
]


@pytest.fixture(scope="module")
def observed(launch):
    return launch("lightning_launcher", {})


def test_each_epoch_has_a_new_order_and_drops_other_rows(observed):
    epochs = [rows_of(*epoch) for epoch in epochs_of([r["seen"] for r in observed["defaults"]], 3)]
    assert [(len(rows), len(set(rows))) for rows in epochs] == [(192, 192)] * 3
    assert set().union(*epochs) == set(range(203))
    assert observed["samples read"] == [3 * 96] * 2


def test_validation_sees_every_row_once(observed):
    epochs = epochs_of([rank["validated"] for rank in observed["defaults"]], 3)
    assert [rows_of(*epoch) for epoch in epochs] == [list(range(203))] * 3


def test_the_ranks_share_the_budget(observed):
    alone = observed["budget"][0][0]
    assert [after for _, after in observed["budget"]] == [alone // 2] * 2


@pytest.mark.parametrize("name", LOADERS)
def test_resuming_is_exact(observed, name):
    epochs = epochs_of([rank["whole"] for rank in observed[name]], 3)
    assert epochs[0] != epochs[1] != epochs[2] != epochs[0]
    assert {len(set(rows_of(*epoch))) for epoch in epochs} == {64 if name == "limited" else 80}
    for rank in observed[name]:
        for place, (done, batches) in rank["resumed"].items():
            assert batches == rank["whole"][done:], place


@pytest.mark.parametrize("name", ["DataLoader", "persistent", "dataset", "stateful workers"])
def test_training_in_stages_of_steps_is_exact(observed, name):
    for rank in observed[name]:
        assert rank["in stages"] == rank["whole"]


@pytest.mark.parametrize("kind", ["dataset", "DataLoader", "estimating"])
@pytest.mark.parametrize("data", ["packed", "sized"])
def test_resuming_again_and_again_is_exact(observed, data, kind):
    check_resumes(observed[f"{data} {kind}"])


def test_packed_batches_through_a_stateful_loader(observed):
    check_resumes(observed["packed StatefulDataLoader"])
    assert all("num_workers=0" in message for message in observed["packed by workers"])


def check_resumes(ranks):
    for rank in ranks:
        assert len(rank["whole"]) >= 15
        for done, batches in rank["runs"]:
            assert batches == rank["whole"][done:], done
        assert rank["stages"] == rank["whole"][: len(rank["stages"])]


def test_an_epoch_of_one_batch_is_not_taken_for_a_look(observed):
    for rank in observed["one batch an epoch"]:
        assert [len(set(map(tuple, batches))) for batches in rank] == [3, 3]


def test_a_state_is_checked_although_the_steps_were_estimated_first(observed):
    assert all("cannot resume" in message for message in observed["another seed"])


def test_the_example_learns(observed):
    accuracies = figures(observed["example"][0])
    assert len(accuracies) == 3 and accuracies[-1] > 0.9
