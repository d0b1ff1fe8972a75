"""What the programs share. They run in a folder that holds data.parquet."""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path

import pqfeed.torch

EXAMPLES = Path(__file__).parents[3] / "examples"
observed = {}


def dataset(batch_size=None, rows=203, columns=("id", "x"), **options):
    data = pqfeed.Dataset("data.parquet", columns).select(slice(rows))
    return pqfeed.torch.IterableDataset(data, batch_size, threads=1, **options)


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def refusal(action):
    try:
        action()
    except pqfeed.UsageError as error:
        return str(error)
    return ""


def example(name, *arguments):
    """What it prints."""
    sys.argv = [name, "data.parquet", *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return output.getvalue()


def report(rank):
    Path(f"{rank}.json").write_text(json.dumps(observed))
