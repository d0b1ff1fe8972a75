"""Trains a linear classifier with Lightning, and validates it on every held-out row.

    python examples/train_lightning.py path/to/dataset --devices 2

The dataset has a tensor column `x` and a `label` of 0 or 1. With --resume and a checkpoint's path,
it goes on from there, even in mid-epoch.
"""

import argparse

import lightning
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

import pqfeed.torch


class Classifier(lightning.LightningModule):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, 2)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.linear(batch["x"]), batch["label"])

    def validation_step(self, batch: dict[str, Tensor]) -> None:
        right = self.linear(batch["x"]).argmax(1) == batch["label"]
        self.log("accuracy", right.float().mean(), batch_size=len(right), sync_dist=True)

    def on_train_epoch_end(self) -> None:
        accuracy = self.trainer.callback_metrics["accuracy"]
        self.print(f"epoch {self.current_epoch}: accuracy {accuracy:.3f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.5)


def train(data: str, epochs: int, devices: int, resume: str | None) -> None:
    torch.manual_seed(0)
    dataset = pqfeed.Dataset(data, ["x", "label"], cast={"x": "float32", "label": "int64"})
    train_set, valid_set = dataset.random_split([0.8, 0.2], seed=0)
    batches = pqfeed.torch.IterableDataset(train_set, 8, shuffle="blocks")
    checks = pqfeed.torch.IterableDataset(valid_set, 8)
    trainer = lightning.Trainer(
        max_epochs=epochs, devices=devices, logger=False, enable_progress_bar=False
    )
    trainer.fit(
        Classifier(len(dataset[0]["x"])),
        DataLoader(batches, batch_size=None),
        DataLoader(checks, batch_size=None),
        ckpt_path=resume,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a linear classifier with Lightning.")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--resume")
    train(**vars(parser.parse_args()))
