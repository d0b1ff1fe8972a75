"""Trains a small language model on a column `tokens`, whose lists of ids differ in length.

python examples/train_tokens.py path/to/dataset --vocabulary 50257
"""

import argparse
from typing import Any

import torch
from torch import Tensor, nn

import pqfeed.torch

CONTEXT = 128
WIDTH = 32
NO_TARGET = -100  # what cross_entropy ignores


class LanguageModel(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, WIDTH)
        self.recur = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.predict = nn.Linear(WIDTH, vocabulary)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The loss, summed over the targets."""
        logits = self.predict(self.recur(self.embed(inputs))[0])
        return nn.functional.cross_entropy(logits.transpose(1, 2), targets, reduction="sum")


def inputs_and_targets(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    tokens, mask = batch["tokens"].pad(length=CONTEXT + 1)
    tokens = tokens.long()
    return tokens[:, :-1], tokens.where(mask, NO_TARGET)[:, 1:]


def train(data: str, vocabulary: int, epochs: int) -> None:
    torch.manual_seed(0)
    dataset = pqfeed.Dataset(data, ["tokens"], ragged=["tokens"])
    train_set, valid_set = dataset.random_split([0.9, 0.1], seed=0)
    batches = pqfeed.torch.IterableDataset(
        train_set, 16, shuffle="blocks", transform=inputs_and_targets
    )
    checks = pqfeed.torch.IterableDataset(valid_set, 16, transform=inputs_and_targets)
    model = LanguageModel(vocabulary)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(epochs):
        for inputs, targets in batches:
            optimizer.zero_grad()
            (model(inputs, targets) / (targets != NO_TARGET).sum().clamp(min=1)).backward()
            optimizer.step()
        loss, count = 0.0, 0
        with torch.no_grad():
            for inputs, targets in checks:
                loss += model(inputs, targets).item()
                count += int((targets != NO_TARGET).sum())
        print(f"epoch {epoch}: loss {loss / count:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small language model.")
    parser.add_argument("data")
    parser.add_argument("--vocabulary", type=int, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    train(**vars(parser.parse_args()))
