"""Compares the shuffles on data that is sorted by label. See docs/shuffling.md."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

import pqfeed

LABELS, FEATURES, FILES, GROUPS = 100, 32, 8, 800
BATCH_ROWS, LEARNING_RATE = 256, 1.0
# What the shuffle buffer holds of a row: its features, its label and its id.
ROW_BYTES = 4 * FEATURES + 8 + 8

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int64]


def draw(labels: Labels, seed: int) -> Floats:
    """Overlapping clouds of points, one for each label."""
    centres = np.random.default_rng(0).normal(0, 0.6, (LABELS, FEATURES))
    noise = np.random.default_rng(seed).normal(size=(len(labels), FEATURES))
    return np.asarray(centres[labels] + noise, np.float32)


def write_sorted(folder: Path, rows: int) -> None:
    labels = np.arange(rows) * LABELS // rows
    features = pa.FixedSizeListArray.from_arrays(draw(labels, 1).ravel(), FEATURES)
    table = pa.table({"features": features, "label": labels})
    for index in range(FILES):
        part = table.slice(index * rows // FILES, rows // FILES)
        pq.write_table(part, folder / f"part-{index}.parquet", rows // GROUPS)


class Classifier:
    """Softmax regression, trained by plain stochastic gradient descent."""

    def __init__(self) -> None:
        self.weights = np.zeros((FEATURES, LABELS), np.float32)
        self.biases = np.zeros(LABELS, np.float32)

    def probabilities(self, features: Floats) -> Floats:
        scores = features @ self.weights + self.biases
        odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def step(self, features: Floats, labels: Labels) -> None:
        errors = self.probabilities(features)
        errors[np.arange(len(labels)), labels] -= 1
        self.weights -= LEARNING_RATE / len(labels) * (features.T @ errors)
        self.biases -= LEARNING_RATE * errors.mean(axis=0)

    def loss(self, features: Floats, labels: Labels) -> float:
        return float(-np.log(self.probabilities(features)[np.arange(len(labels)), labels]).mean())


def train(loader: pqfeed.Loader) -> tuple[float, float]:
    """One epoch. Returns the mean number of labels in a batch, and the loss on new samples."""
    model, distinct = Classifier(), []
    for batch in loader:
        features, labels = np.asarray(batch["features"]), np.asarray(batch["label"])
        model.step(features, labels)
        distinct.append(len(np.unique(labels)))
    held_out = np.arange(20_000) % LABELS
    return float(np.mean(distinct)), model.loss(draw(held_out, 2), held_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group-rows", type=int, default=128, help="of 800 groups (default 128)")
    parser.add_argument("--seeds", type=int, default=5, help="runs of each shuffle (default 5)")
    arguments = parser.parse_args()
    rows = GROUPS * arguments.group_rows
    if rows < BATCH_ROWS or arguments.seeds < 1:
        parser.error("both must be at least 1")

    shuffles: dict[str, dict[str, Any]] = {"none": {}, '"files"': {"shuffle": "files"}}
    for groups in (4, 16, 64, 256):
        size = groups * arguments.group_rows * ROW_BYTES
        name = (
            f'"blocks", a shuffle buffer of {groups} row groups ({groups / GROUPS:.1%} of the data)'
        )
        shuffles[name] = {"shuffle": "blocks", "window": size}
    shuffles["True"] = {"shuffle": True}

    print("| shuffle | labels in a batch | loss | range of the loss |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_sorted(Path(folder), rows)
        dataset = pqfeed.Dataset(folder)
        for name, options in shuffles.items():
            runs = [
                train(pqfeed.Loader(dataset, BATCH_ROWS, seed=seed, threads=1, **options))
                for seed in range(arguments.seeds if options else 1)
            ]
            labels, losses = np.array(runs).T
            spread = f"{losses.min():.3f} to {losses.max():.3f}" if len(runs) > 1 else ""
            print(f"| {name} | {labels.mean():.1f} | {losses.mean():.3f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
