import re


def rows_of(*shares):
    """The sorted ids of some lists of batches."""
    return sorted(row for batches in shares for batch in batches for row in batch)


def epochs_of(ranks, count):
    """For each epoch, each rank's batches."""
    steps = len(ranks[0]) // count
    assert [len(batches) for batches in ranks] == [steps * count] * len(ranks)
    return [
        [batches[at : at + steps] for batches in ranks] for at in range(0, steps * count, steps)
    ]


def figures(output):
    return [float(figure) for figure in re.findall(r"epoch \d+: \w+ (\S+)", output)]
