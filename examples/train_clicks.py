"""Trains a click model on a table of scalar columns, some of them with nulls.

    python examples/train_clicks.py path/to/dataset

The table has a `label` of 0 or 1, counts named dense_*, and categories named sparse_*, which may
be strings or integers.
"""

import argparse

import torch
from torch import Tensor, nn

import pqfeed.torch

BUCKETS = 1009
WIDTH = 8


class ClickModel(nn.Module):
    def __init__(self, dense: int, sparse: int) -> None:
        super().__init__()
        self.embed = nn.ModuleList(nn.Embedding(BUCKETS, WIDTH) for _ in range(sparse))
        self.predict = nn.Sequential(
            nn.Linear(dense + sparse * WIDTH, 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(0)
        )

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        features = [embed(codes) for embed, codes in zip(self.embed, sparse.T, strict=True)]
        features.append(dense.clamp(min=0).log1p())
        logits: Tensor = self.predict(torch.cat(features, dim=1))
        return logits


def train(data: str, epochs: int) -> None:
    torch.manual_seed(0)
    names = [column.name for column in pqfeed.Dataset(data, max_files=1).columns]
    dense = pqfeed.Stack([name for name in names if name.startswith("dense_")], "float32", fill=0)
    sparse = pqfeed.Stack([name for name in names if name.startswith("sparse_")], "int64")
    dataset = pqfeed.Dataset(
        data,
        ["label"],
        cast={"label": "float32"},
        codes=dict.fromkeys(sparse.names, BUCKETS),
        stack={"dense": dense, "sparse": sparse},
    )
    train_set, valid_set = dataset.random_split([0.9, 0.1], seed=0)
    batches = pqfeed.torch.IterableDataset(train_set, 256, shuffle="blocks")
    checks = pqfeed.torch.IterableDataset(valid_set, 256)
    model = ClickModel(len(dense.names), len(sparse.names))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            logits = model(batch["dense"], batch["sparse"])
            nn.functional.binary_cross_entropy_with_logits(logits, batch["label"]).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum(((model(b["dense"], b["sparse"]) > 0) == b["label"]).sum() for b in checks)
        print(f"epoch {epoch}: accuracy {right / len(valid_set):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small click model.")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=3)
    train(**vars(parser.parse_args()))
