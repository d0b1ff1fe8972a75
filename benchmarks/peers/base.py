"""What the peers share: the job, and copying Arrow's pieces into three batches in rotation."""

import ctypes
import itertools
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Rows = NDArray[np.uint8]
Batch = list[Rows]
Ids = NDArray[np.int64]
Pieces = Iterable[pa.RecordBatch]

HUGE_PAGE = 2 << 20
# Below this, calling out of Python costs more than a streaming copy saves.
SMALLEST_STREAMED = 128 << 10


class Job:
    def __init__(self, words: list[str]) -> None:
        values = dict(word.split("=", 1) for word in words)
        self.variant = values["variant"]
        self.folder = Path(values["folder"])
        self.threads = int(values["threads"])
        self.batch_rows = int(values["batch_rows"])
        self.file_rows = int(values["file_rows"])
        self.group_rows = int(values["group_rows"])
        self.widths = [int(width) for width in values["widths"].split()]
        self.shuffled = values["shuffled"] == "1"
        self.streams = bool(values["copier"])
        self.copy: Callable[[int, int, int], Any] = ctypes.memmove
        if self.streams:
            copy = ctypes.PyDLL(values["copier"]).batch_copy
            copy.argtypes, copy.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t), None
            self.copy = copy
        self.npy = values["npy"] == "1"
        self.order: Ids = np.array(Path(values["order"]).read_text().split(), np.int64)
        # Pieces of a 48th of a batch stay in the processor's cache on their way to it.
        small = "rows" in self.variant
        self.piece_rows = -(-self.batch_rows // 48) if small else self.batch_rows

    def files(self, suffix: str = "parquet") -> list[str]:
        return sorted(map(str, self.folder.glob(f"*.{suffix}")))


def split(ids: Iterable[Any], size: int) -> Iterator[tuple[int, list[int]]]:
    """Ascending ids as (part, rows within it), for parts of one size."""
    for part, inside in itertools.groupby(map(int, ids), lambda each: each // size):
        yield part, [each % size for each in inside]


def _huge_buffer(rows: int, width: int) -> Rows:
    memory = mmap.mmap(-1, rows * width + HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(memory, np.uint8)
    return whole[-whole.ctypes.data % HUGE_PAGE :][: rows * width].reshape(rows, width)


def _views(column: Any, width: int) -> Rows | list[Rows]:
    """A column's rows without a copy: all of a list, or what follows an .npy file's header."""
    if pa.types.is_binary_view(column.type):
        _, views, *data = column.buffers()
        places = np.frombuffer(views, np.int32).reshape(-1, 4)[column.offset :][: len(column)]
        return [
            np.frombuffer(data[index], np.uint8, width, start + size - width)
            for size, _, index, start in places.tolist()
        ]
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int32 if pa.types.is_binary(column.type) else np.int64)
        blobs = np.frombuffer(data, np.uint8)[
            ends[column.offset] : ends[column.offset + len(column)]
        ]
        return blobs.reshape(len(column), -1)[:, -width:]
    values = column.flatten()
    flat = np.frombuffer(values.buffers()[1], np.uint8, len(column) * width, values.offset * 4)
    return flat.reshape(-1, width)


class Peer(ABC):
    """A reader of Arrow record batches, which may have any number of rows."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._buffers = [
            [_huge_buffer(job.batch_rows, width) for width in job.widths] for _ in range(3)
        ]

    @abstractmethod
    def scan(self, files: int) -> Pieces:
        """All rows of the first files, in order."""

    def take(self, ids: Ids) -> Pieces:
        """These rows, which are ascending. A peer gives this, or its own `_shuffled`."""
        raise NotImplementedError

    def batches(self, rows: int) -> Iterator[Batch]:
        return self._shuffled(rows) if self.job.shuffled else self._in_order(rows)

    def _copy(self, target: Rows, source: Rows | list[Rows]) -> None:
        if isinstance(source, list) or not source.flags.c_contiguous:
            for place, row in enumerate(source):
                self._copy(target[place], row)
        elif (
            self.job.streams and source.nbytes >= SMALLEST_STREAMED and source.shape == target.shape
        ):
            self.job.copy(target.ctypes.data, source.ctypes.data, source.nbytes)
        else:
            target[:] = source

    def _columns(self, pieces: Pieces) -> Iterator[list[Rows | list[Rows]]]:
        for piece in pieces:
            if piece.num_rows:
                yield list(map(_views, piece.columns, self.job.widths))

    def _in_order(self, rows: int) -> Iterator[Batch]:
        rotation = itertools.cycle(self._buffers)
        batch, filled = next(rotation), 0
        for columns in self._columns(self.scan(rows // self.job.file_rows)):
            start, size = 0, len(columns[0])
            while start < size:
                count = min(size - start, self.job.batch_rows - filled)
                for target, source in zip(batch, columns, strict=True):
                    self._copy(target[filled : filled + count], source[start : start + count])
                start, filled = start + count, filled + count
                if filled == self.job.batch_rows:
                    yield batch
                    batch, filled = next(rotation), 0

    def _shuffled(self, rows: int) -> Iterator[Batch]:
        steps = self.job.order[:rows].reshape(-1, self.job.batch_rows)
        for ids, batch in zip(steps, itertools.cycle(self._buffers)):
            places = np.argsort(ids)
            filled = 0
            for columns in self._columns(self.take(ids[places])):
                for target, source in zip(batch, columns, strict=True):
                    for place, row in zip(places[filled:], source, strict=False):
                        self._copy(target[place], row)
                filled += len(columns[0])
            if filled != len(ids):
                raise RuntimeError(f"asked for {len(ids)} rows, and got {filled}")
            yield batch
