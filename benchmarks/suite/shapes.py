"""Tables of everyday training data, and small ones that grow in one direction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.random import Generator

from peers.digests import row_digests
from suite.data import Dataset

Columns = dict[str, pa.Array]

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


def _dlrm(random: Generator, rows: int, _: int) -> Columns:
    """Uniform scalars of one to eight bytes."""
    columns = {}
    for index, letter in enumerate(_DLRM_TYPES):
        values = random.integers(-128, 128, rows) if letter == "b" else random.random(rows)
        columns[f"feature_{index:03}"] = pa.array(values.astype(letter))
    return columns


def _clicks(random: Generator, rows: int, _: int) -> Columns:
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


def _tokens(random: Generator, rows: int, _: int) -> Columns:
    """About 900 skewed ids a row, from a vocabulary of GPT-2's size."""
    lengths = np.clip(random.lognormal(6.5, 0.8, rows).astype(int), 8, 8192)
    ids = pa.array(random.zipf(1.15, lengths.sum()) % 50257, pa.int32())
    return {"input_ids": pa.ListArray.from_arrays(_ends(lengths), ids), "id": pa.arange(0, rows)}


def _text(random: Generator, rows: int, _: int) -> Columns:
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


def _images(random: Generator, rows: int, _: int) -> Columns:
    """Random bytes, which compress as badly as JPEG does: about 110 kB a row."""
    lengths = random.integers(60_000, 160_000, rows)
    return {
        "jpg": _blobs(pa.binary(), lengths, random.bytes(int(lengths.sum()))),
        "label": pa.array(random.integers(1000, size=rows)),
    }


def _floats(random: Generator, rows: int, count: int) -> Columns:
    return {f"c{index}": pa.array(random.random(rows)) for index in range(count)}


def _booleans(random: Generator, rows: int, count: int) -> Columns:
    return {f"c{index}": pa.array(random.random(rows) < 0.5) for index in range(count)}


def _lists(random: Generator, rows: int, count: int) -> Columns:
    ends = _ends(np.full(rows, 4))
    return {
        name: pa.ListArray.from_arrays(ends, values)
        for name, values in _floats(random, 4 * rows, count).items()
    }


MAKERS: dict[str, Callable[[Generator, int, int], Columns]] = {
    "dlrm": _dlrm,
    "clicks": _clicks,
    "tokens": _tokens,
    "text": _text,
    "images": _images,
    "floats": _floats,
    "booleans": _booleans,
    "lists": _lists,
}


@dataclass(frozen=True)
class Table(Dataset):
    """`values` names its maker, which may be asked for `width` columns. `read` is all if empty."""

    codec: str = "snappy"
    width: int = 0
    read: tuple[str, ...] = ()
    about_row_bytes: int = 1000

    @property
    def name(self) -> str:
        sizes = (self.files, self.links, self.file_rows, self.group_rows, self.width)
        return "-".join(map(str, (self.values, self.codec, *sizes)))

    @property
    def row_bytes(self) -> int:
        return self.about_row_bytes

    def tiny(self) -> "Table":
        return replace(
            self,
            files=min(self.files, 2),
            file_rows=120,
            group_rows=50,
            batch_rows=16,
            links=self.links // 50,
            width=min(self.width, 10),
        )

    def write(self, folder: Path) -> None:
        """With the rows' digests and mean size, taken before the writer sees the values."""
        digests, payload_bytes = [], 0
        for index in range(self.files):
            columns = MAKERS[self.values](np.random.default_rng(index), self.file_rows, self.width)
            read = [columns[name] for name in self.read or columns]
            digests.append(row_digests(read))
            payload_bytes += sum(column.nbytes for column in read)
            path = folder / f"part-{index:05}.parquet"
            pq.write_table(pa.table(columns), path, self.group_rows, compression=self.codec)
        row_bytes = payload_bytes / (self.files * self.file_rows)
        np.savez(folder / "_expected.npz", digests=np.concatenate(digests), row_bytes=row_bytes)


# Files, and the rows of a group, a file and a batch.
SHAPES = {
    "dlrm": Table(
        2,
        8192,
        72 * 8192,
        12288,
        values="dlrm",
        codec="none",
        read=tuple(f"feature_{index:03}" for index in _DLRM_READ),
    ),
    "clicks": Table(4, 250_000, 1_000_000, 8192, values="clicks", about_row_bytes=100),
    "tokens": Table(4, 10_000, 40_000, 64, values="tokens", about_row_bytes=3600),
    "text": Table(3, 1000, 40_000, 256, values="text", about_row_bytes=3400),
    "images": Table(3, 100, 2500, 128, values="images", about_row_bytes=110_000),
}
