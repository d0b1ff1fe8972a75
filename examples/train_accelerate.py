"""Trains a linear classifier with Accelerate, and can stop and resume in mid-epoch.

    accelerate launch examples/train_accelerate.py path/to/dataset --checkpoint folder

The dataset has a tensor column `x` and a `label` of 0 or 1.
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn

import pqfeed.torch

STEPS_PER_CHECKPOINT = 5


def train(data: str, epochs: int, checkpoint: Path | None) -> None:
    torch.manual_seed(0)
    accelerator = Accelerator()
    dataset = pqfeed.Dataset(data, ["x", "label"], cast={"x": "float32", "label": "int64"})
    # It is not given to prepare(), so each rank reads only its own share.
    batches = pqfeed.torch.IterableDataset(dataset, 8, shuffle="blocks", device=accelerator.device)
    linear = nn.Linear(len(dataset[0]["x"]), 2)
    model, optimizer = accelerator.prepare(linear, torch.optim.SGD(linear.parameters(), lr=0.5))
    accelerator.register_for_checkpointing(batches)
    if checkpoint and checkpoint.exists():
        accelerator.load_state(str(checkpoint))

    for epoch in range(batches.epoch, epochs):
        losses = []
        for step, batch in enumerate(batches, 1):
            loss = nn.functional.cross_entropy(model(batch["x"]), batch["label"])
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            losses.append(loss.item())
            if checkpoint and step % STEPS_PER_CHECKPOINT == 0:
                accelerator.save_state(str(checkpoint))
        mean = sum(losses) / len(losses)
        accelerator.print(f"epoch {epoch}: loss {mean:.4f} over {len(losses)} steps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a linear classifier with Accelerate.")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    train(**vars(parser.parse_args()))
