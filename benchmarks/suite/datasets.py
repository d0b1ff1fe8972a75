"""The benchmark's datasets: FLUX, and five kinds of everyday training data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.random import Generator

from peers.digests import row_digests

Columns = dict[str, pa.Array]

# The float32 values of each column in a row of MLPerf Storage's FLUX.
_FLUX = {
    "t5_encodings": 524328,
    "clip_encodings": 409,
    "mean": 8232,
    "logvar": 8232,
    "timestamp": 7,
}
# The types of the 200 features of MLPerf Storage's DLRM, in NumPy's letters, and the 40 it reads.
_DLRM_TYPES = (
    "eeddfefbebffdfbefffeddddeffeefdfdfeedbbbefefdbdddffbbfffbfefdedbfebfefefeffdebfdbbffebebfbffefddfebe"
    "edefdeefdfddbeebbdfbeebbbebbfbefdeedefddefbbdfdfddbbbddffbfefefededefbdebdbbbbeebdddedbbefdbdfdffdde"
)
_DLRM_READ = (
    *(11, 17, 18, 20, 25, 31, 41, 43, 49, 53, 58, 59, 67, 68, 71, 74, 75, 88, 90, 91, 92, 93),
    *(94, 96, 97, 116, 117, 137, 141, 147, 154, 155, 158, 160, 162, 169, 180, 186, 189, 195),
)


def _ends(lengths: np.ndarray) -> pa.Array:
    return pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())


def _blobs(kind: pa.DataType, lengths: np.ndarray, data: bytes) -> pa.Array:
    buffers = [None, _ends(lengths).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(lengths), buffers)


def _flux(random: Generator, rows: int, most: int | None = None) -> Columns:
    """Uniform floats, as DLIO draws without dgen-py. Unlike its random bits, they repeat within a
    dictionary, which is harder for pqfeed."""
    widths = {name: min(width, most or width) for name, width in _FLUX.items()}
    return {
        name: pa.FixedSizeListArray.from_arrays(random.random(rows * width, np.float32), width)
        for name, width in widths.items()
    }


def _dlrm(random: Generator, rows: int) -> Columns:
    """Uniform scalars of one to eight bytes."""
    columns = {}
    for index, letter in enumerate(_DLRM_TYPES):
        values = random.integers(-128, 128, rows) if letter == "b" else random.random(rows)
        columns[f"feature_{index:03}"] = pa.array(values.astype(letter))
    return columns


def _clicks(random: Generator, rows: int) -> Columns:
    """A label, 13 logarithms of counts of which a tenth are null, and 26 skewed ids."""
    columns = {"label": pa.array(random.integers(2, size=rows), pa.int32())}
    for index in range(13):
        counts = np.minimum(random.zipf(1.5, rows), 100_000)
        missing = random.random(rows) < 0.1
        columns[f"I{index}"] = pa.array(np.log1p(counts).astype(np.float32), mask=missing)
    for index in range(26):
        categories = 10 ** (1 + 2 * (index % 4))
        columns[f"C{index}"] = pa.array(random.zipf(1.2, rows) % categories)
    return columns


def _tokens(random: Generator, rows: int) -> Columns:
    """About 900 skewed ids a row, from a vocabulary of GPT-2's size."""
    lengths = np.clip(random.lognormal(6.5, 0.8, rows).astype(int), 8, 8192)
    ids = pa.array(random.zipf(1.15, lengths.sum()) % 50257, pa.int32())
    return {"input_ids": pa.ListArray.from_arrays(_ends(lengths), ids), "id": pa.arange(0, rows)}


def _text(random: Generator, rows: int) -> Columns:
    """Documents of about 3 kB, from 30,000 made-up words."""
    same_in_every_file = np.random.default_rng(0)
    letters = same_in_every_file.integers(2, 10, 30_000)
    spelling = same_in_every_file.integers(ord("a"), ord("z") + 1, letters.sum(), np.uint8)
    vocabulary = _blobs(pa.string(), letters, spelling.tobytes())
    lengths = 1 + random.lognormal(6, 0.7, rows).astype(int)
    words = vocabulary.take(random.zipf(1.2, lengths.sum()) % len(vocabulary))
    site = random.integers(10)
    return {
        "text": pc.binary_join(pa.ListArray.from_arrays(_ends(lengths), words), " "),
        "url": pa.array(f"https://example.org/{site}/{row}" for row in range(rows)),
        "score": pa.array(random.random(rows)),
    }


def _images(random: Generator, rows: int) -> Columns:
    """Random bytes, which compress as badly as JPEG does: about 110 kB a row."""
    lengths = random.integers(60_000, 160_000, rows)
    return {
        "jpg": _blobs(pa.binary(), lengths, random.bytes(int(lengths.sum()))),
        "label": pa.array(random.integers(1000, size=rows)),
    }


MAKERS: dict[str, Callable[[Generator, int], Columns]] = {
    "flux": _flux,
    "short-flux": functools.partial(_flux, most=1031),
    "dlrm": _dlrm,
    "clicks": _clicks,
    "tokens": _tokens,
    "text": _text,
    "images": _images,
}


@dataclass(frozen=True)
class Dataset:
    """`columns` are those that are read, or all if empty."""

    maker: str
    files: int
    file_rows: int
    group_rows: int
    batch_rows: int
    codec: str = "snappy"
    columns: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.maker}-{self.files}-{self.file_rows}-{self.group_rows}"

    @property
    def rows(self) -> int:
        return self.files * self.file_rows

    def tiny(self) -> "Dataset":
        """For trying the benchmark itself."""
        group_rows = 120 if self.group_rows == self.file_rows else 50
        maker = self.maker.replace("flux", "short-flux")
        return replace(
            self, maker=maker, files=2, file_rows=120, group_rows=group_rows, batch_rows=16
        )

    def write(self, folder: Path) -> None:
        """With pyarrow's defaults but for the codec. Beside the folder "parquet" go the schema and
        the digests of what is read, taken before the writer sees the values."""
        (folder / "parquet").mkdir()
        digests, payload_bytes = [], 0
        for index in range(self.files):
            columns = MAKERS[self.maker](np.random.default_rng(index), self.file_rows)
            read = pa.record_batch({name: columns[name] for name in self.columns or columns})
            digests.append(row_digests(read.columns))
            payload_bytes += read.nbytes
            path = folder / "parquet" / f"part-{index:05}.parquet"
            pq.write_table(pa.table(columns), path, self.group_rows, compression=self.codec)
        pa.ipc.new_file(folder / "schema.arrow", read.schema).close()
        np.savez(folder / "expected.npz", digests=np.concatenate(digests), payload=payload_bytes)


DATASETS = {
    "flux": Dataset("flux", 3, 288, 48, 48, "none"),
    "dlrm": Dataset(
        "dlrm", 2, 72 * 8192, 8192, 12288, "none", tuple(f"feature_{i:03}" for i in _DLRM_READ)
    ),
    "clicks": Dataset("clicks", 4, 1_000_000, 250_000, 8192),
    "tokens": Dataset("tokens", 4, 40_000, 10_000, 64),
    "text": Dataset("text", 3, 40_000, 1000, 256),
    "images": Dataset("images", 3, 2500, 100, 128),
}
