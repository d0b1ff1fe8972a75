from frameworks.checks import rows_of


def test_spawned_ranks_share_the_rows_and_the_budget(launch):
    observed = launch("spawned", {})
    for name in ("epoch", "epoch of a spawned worker"):
        assert rows_of(*observed[name]) == list(range(203))
    for alone, of_the_rank, of_its_worker in observed["budgets"]:
        assert of_the_rank == of_its_worker == alone // 2
    for state in observed["state"]:
        assert (state["world_size"], state["epoch"], state["finished"]) == (2, 1, True)
