"""Trains an image classifier on a Hugging Face dataset's folder. It needs Pillow.

    python examples/train_images.py path/to/dataset

The dataset has a train and a test split, with the columns `image` and `label`.
"""

import argparse
import io
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

import pqfeed.torch

SIZE = 16


def decode(batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Runs on the loader's threads, ahead of the training step."""
    images = (Image.open(io.BytesIO(data)) for data in batch["image.bytes"])
    pixels = np.stack([image.convert("RGB").resize((SIZE, SIZE)) for image in images])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.5, batch["label"]


def augment(batch: dict[str, Any], context: pqfeed.Context) -> tuple[Tensor, Tensor]:
    """Varies the brightness, in the same way with any threads and after a resume."""
    images, labels = decode(batch)
    shifts = context.rng.uniform(-0.1, 0.1, (len(images), 1, 1, 1))
    return images + torch.from_numpy(shifts).float(), labels


def train(data: str, epochs: int) -> None:
    torch.manual_seed(0)
    train_set, test_set = (
        pqfeed.Dataset(data, ["image.bytes", "label"], split=split) for split in ("train", "test")
    )
    classes = next(column.class_names for column in train_set.columns if column.name == "label")
    print("classes:", ", ".join(classes))
    batches = pqfeed.torch.IterableDataset(train_set, 32, shuffle="blocks", transform=augment)
    tests = pqfeed.torch.IterableDataset(test_set, 32, transform=decode)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, len(classes)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in tests)
        print(f"epoch {epoch}: accuracy {right / len(test_set):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small image classifier.")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=3)
    train(**vars(parser.parse_args()))
