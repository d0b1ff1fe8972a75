"""The datasets: their Parquet, the records that a converted copy stores, and a batch's tensors."""

import importlib
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.random import Generator
from torch import Tensor

from converting.check import digests
from suite.datasets import MAKERS

Batch = tuple[Tensor, ...]

# No loader is made to copy a batch only so that it could be written to.
warnings.filterwarnings("ignore", "The given .* is not writable")


def matrix(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Lists of one length as rows. They are copied only if they lie in several chunks."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values: np.ndarray = column.flatten().to_numpy()
    return values.reshape(len(column), -1)


class Kind:
    """A converted row is one record: the smallest array that holds it, ready for training."""

    files: int
    file_rows: int
    group_rows: int
    batch_rows: int
    codec = "snappy"
    dtype: Any = np.uint8
    width = 0  # the values in a record, or 0 where that varies

    def make(self, random: Generator, rows: int) -> dict[str, pa.Array]:
        raise NotImplementedError

    def records(self, table: pa.Table) -> Any:
        """A matrix, or a list of arrays where their lengths vary."""
        raise NotImplementedError

    def tensors(self, records: Any) -> Batch:
        raise NotImplementedError

    def collate(self, records: Sequence[Any]) -> Batch:
        """From one buffer for each row."""
        if not self.width:
            return self.tensors(records)
        return self.tensors(np.frombuffer(b"".join(records), self.dtype).reshape(-1, self.width))

    def to_arrow(self, table: pa.Table) -> pa.Table:
        records = self.records(table)
        if not self.width:
            return pa.table({"record": pa.array(map(bytes, records), pa.binary())})
        return pa.table({"record": pa.FixedSizeListArray.from_arrays(records.ravel(), self.width)})

    def from_arrow(self, table: pa.Table) -> Batch:
        column = table["record"]
        return self.tensors(matrix(column) if self.width else [x.as_buffer() for x in column])

    def write(self, folder: Path, files: int) -> list[np.ndarray]:
        """With pyarrow's defaults. Gives each file's digests, taken before the writer saw it."""

        def one(index: int) -> np.ndarray:
            table = pa.table(self.make(np.random.default_rng(index), self.file_rows))
            path = folder / f"part-{index:05}.parquet"
            pq.write_table(table, path, self.group_rows, compression=self.codec)
            return digests(self.tensors(self.records(table)))

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(one, range(files)))


class Tokens(Kind):
    """Sequences of one length, which LitData's TokensLoader needs. They are delivered as int32."""

    files, file_rows, group_rows, batch_rows = 16, 16_384, 1024, 64
    dtype, width = np.uint16, 2048

    def make(self, random: Generator, rows: int) -> dict[str, pa.Array]:
        pool = MAKERS["tokens"](random, 2000)["input_ids"].flatten().to_numpy()
        ids = pool[random.integers(len(pool), size=rows * self.width, dtype=np.int32)]
        return {"input_ids": pa.ListArray.from_arrays(np.arange(rows + 1) * self.width, ids)}

    def records(self, table: pa.Table) -> np.ndarray:
        return matrix(table["input_ids"]).astype(self.dtype)

    def tensors(self, records: np.ndarray) -> Batch:
        return (torch.from_numpy(records.astype(np.int32)),)


class Table(Kind):
    """Clicks, delivered as a label, 13 floats with 0 for null, and 26 ids of int32."""

    files, file_rows, group_rows, batch_rows = 16, 250_000, 250_000, 8192
    dtype, width = np.int32, 40
    dense = tuple(f"I{index}" for index in range(13))
    sparse = tuple(f"C{index}" for index in range(26))

    def make(self, random: Generator, rows: int) -> dict[str, pa.Array]:
        return MAKERS["clicks"](random, rows)

    def records(self, table: pa.Table) -> np.ndarray:
        dense = [table[name].fill_null(0).to_numpy().view(self.dtype) for name in self.dense]
        sparse = [table[name].to_numpy() for name in self.sparse]
        columns = np.stack([table["label"].to_numpy(), *dense, *sparse], dtype=self.dtype)
        return np.ascontiguousarray(columns.T)

    def tensors(self, records: np.ndarray) -> Batch:
        rows = torch.from_numpy(records)
        return rows[:, 0], rows[:, 1:14].view(torch.float32), rows[:, 14:]


class Jpegs(Kind):
    """Of ImageNet's usual size, delivered as a label and a crop. A record begins with its label."""

    files, file_rows, group_rows, batch_rows = 16, 400, 100, 32

    def __init__(self) -> None:
        self._codec = importlib.import_module("torchvision.io")

    def make(self, random: Generator, rows: int) -> dict[str, pa.Array]:
        blotches = torch.from_numpy(random.uniform(30, 225, (1, 3, 50, 50)))
        smooth = torch.nn.functional.interpolate(blotches, 1000, mode="bilinear")[0]
        scene = (smooth + torch.from_numpy(random.uniform(-30, 30, (1000, 1000)))).byte()
        corners = random.integers(500, size=(rows, 2))
        views = (scene[:, y : y + 375, x : x + 500] for y, x in corners)
        return {
            "jpg": pa.array(self._codec.encode_jpeg(view, 90).numpy().tobytes() for view in views),
            "label": pa.array(random.integers(1000, size=rows)),
        }

    def records(self, table: pa.Table) -> list[np.ndarray]:
        pairs = zip(table["label"].to_numpy(), table["jpg"].to_pylist(), strict=True)
        return [np.frombuffer(label.tobytes() + jpg, self.dtype) for label, jpg in pairs]

    def tensors(self, records: Sequence[Any]) -> Batch:
        views = [memoryview(record) for record in records]
        labels = np.frombuffer(b"".join(view[:8] for view in views), np.int64)
        return torch.from_numpy(labels), self.decode([view[8:] for view in views])

    def decode(self, files: Sequence[Any]) -> Tensor:
        """The one decoder of all loaders. It releases the GIL."""
        crops = torch.empty(len(files), 224, 224, 3, dtype=torch.uint8)
        for crop, file in zip(crops.numpy(), files, strict=True):
            pixels = self._codec.decode_jpeg(torch.frombuffer(file, dtype=torch.uint8))
            crop[:] = pixels.numpy().transpose(1, 2, 0)[75:299, 138:362]
        return crops


class Flux(Kind):
    """Never converted: its two loaders read Parquet, and a record is the row's own columns."""

    files, file_rows, group_rows, batch_rows = 3, 288, 48, 48
    codec = "none"

    def make(self, random: Generator, rows: int) -> dict[str, pa.Array]:
        return MAKERS["flux"](random, rows)

    def records(self, table: pa.Table) -> list[np.ndarray]:
        return [matrix(column) for column in table.columns]

    def tensors(self, records: list[np.ndarray]) -> Batch:
        return tuple(map(torch.from_numpy, records))


KINDS: dict[str, type[Kind]] = {"tokens": Tokens, "table": Table, "jpegs": Jpegs, "flux": Flux}
