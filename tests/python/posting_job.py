"""A job for torchrun whose ranks take turns at an epoch, so that the later finds a post."""

import multiprocessing
import sys

import torch.distributed as dist
from torch.utils.data import DataLoader

import pqfeed.torch

dist.init_process_group("gloo")
dataset, rank = pqfeed.Dataset(sys.argv[1], ["id"]), dist.get_rank()
tokenized = multiprocessing.Value("q")

for length, workers in [(2, 0), (3, 0), (5, 1)]:

    def tokenize(batch, length=length):
        tokenized.value += len(batch["id"])
        return [[1] * length] * len(batch["id"])

    tokenized.value = 0
    batches = pqfeed.torch.IterableDataset(dataset, 4, pack=pqfeed.Pack("x", 32, tokenize=tokenize))
    for turn in range(2):
        if turn == rank:
            loader = DataLoader(
                batches,
                None,
                num_workers=workers,
                multiprocessing_context="fork" if workers else None,
            )
            tokens = sum(int(batch["x"].sum()) for batch in loader)
        dist.barrier()
    assert tokens == length * len(dataset) // 2, "another tokenizer's steps were believed"
    assert tokenized.value == len(dataset) // (rank + 1), "the other rank's rows were read"
dist.destroy_process_group()
