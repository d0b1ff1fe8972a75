"""Sources in which every row and token can be told from all others, and ways to count them."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed

SHUFFLES = [False, "files", "blocks", True]
STOPS = ["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]
SEPARATOR = -7


def write_source(folder, first_id, lengths, files=3):
    """Token i of the row with `id` is `1000 * id + i`."""
    folder.mkdir(parents=True)
    ids = first_id + np.arange(len(lengths))
    tokens = [1000 * row + np.arange(length) for row, length in zip(ids, lengths, strict=True)]
    table = pa.table(
        {
            "id": ids,
            "tokens": pa.array(tokens, pa.list_(pa.int32())),
            "labels": pa.array([-row for row in tokens], pa.list_(pa.int64())),
            "text": [" ".join(map(str, row)) for row in tokens],
        }
    )
    for index, rows in enumerate(np.array_split(np.arange(len(ids)), files)):
        pq.write_table(table.take(rows), folder / f"{index}.parquet", row_group_size=17)
    return folder


def split_words(batch):
    tokens = [list(map(int, text.split())) for text in batch["text"]]
    return {"tokens": tokens, "labels": [[-token for token in row] for row in tokens]}


def tokens_in(dataset):
    return Counter(token for row in dataset[:]["tokens"].tolist() for token in row)


def contents(batch):
    """The rows of a batch, or its tokens if it is packed."""
    if "segment_ids" not in batch:
        return np.asarray(batch["id"]).tolist()
    tokens = np.asarray(batch["tokens"])[np.asarray(batch["segment_ids"]) > 0]
    return tokens.tolist()


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def on_ranks(dataset, ranks, *arguments, **options):
    return [
        pqfeed.Loader(dataset, *arguments, rank=rank, world_size=ranks, threads=1, **options)
        for rank in range(ranks)
    ]
