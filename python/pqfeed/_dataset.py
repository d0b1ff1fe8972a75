"""Random access to the samples of a set of Parquet files."""

from __future__ import annotations

import glob
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from ._batch import Batch, Column, assemble, row_of
from ._errors import ChangedError, UsageError, whole_number
from ._native import ProcessLocal, core
from ._take import destinations, sample_ids

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class S3Options:
    """Where S3 is and how to sign in. What is left empty comes from the usual AWS variables."""

    endpoint_url: str = ""
    region: str = ""
    access_key_id: str = field(default="", repr=False)
    secret_access_key: str = field(default="", repr=False)
    force_path_style: bool | None = None


class DataFile(NamedTuple):
    """A file of a dataset. It holds the samples from `first_id` up to `first_id + rows`."""

    path: str
    first_id: int
    rows: int


class Dataset:
    """The rows of some Parquet files, numbered from 0 across the files in path order.

    It is thread-safe and can be pickled. Another process opens the files again for itself, with
    its own budget and counters.

    Args:
        path: A file, a folder (its train/, where it has one), a glob or an s3:// address; or a
            list of those, joined in the order given.
        columns: The columns to deliver; all by default.
        decode: "npy" delivers binary columns that hold .npy files as tensors.
        ragged: List columns to deliver as `Ragged` even where their rows look equal in length.
        reader: "paged", "persistent", "handle", "reopen", or "raw", which only fetches bytes.
        memory: The ceiling for caches and for batches not yet handed over, in bytes or as "2GiB".
            By default half of the machine's memory, or of the container's.
        cache: How much decoded data to keep for re-reads.
        direct_io: Read files with O_DIRECT, past the page cache.
        map_cached: Copy what the page cache holds from a mapping, which is faster than pread.
        keep_mapped: How much of the files may stay mapped, which speeds up later epochs.
        verify_checksums: Check the pages that carry a checksum.
        max_files: Use only the first files.
        s3: The endpoint and keys, where the AWS variables do not give them.
    """

    columns: tuple[Column, ...]
    files: tuple[DataFile, ...]

    def __init__(
        self,
        path: Path | Iterable[Path],
        columns: Iterable[str] | None = None,
        *,
        decode: Literal["npy"] | None = None,
        ragged: Iterable[str] = (),
        reader: str = "paged",
        memory: int | str | None = None,
        cache: int | str = 0,
        direct_io: bool = False,
        map_cached: bool = True,
        keep_mapped: int | str = 0,
        verify_checksums: bool = True,
        max_files: int | None = None,
        s3: S3Options | None = None,
    ) -> None:
        if decode not in (None, "npy"):
            raise UsageError(f"decode must be 'npy' or None, not {decode!r}")
        self._paths = _paths(path)
        self._selection: dict[str, Any] = {
            "columns": [] if columns is None else names("columns", columns),
            "ragged": names("ragged", ragged),
            "decode_npy": decode == "npy",
            "max_files": 0 if max_files is None else whole_number("max_files", max_files, 1),
        }
        if columns is not None and not self._selection["columns"]:
            raise UsageError("columns is empty: name at least one, or pass None for all")
        self._options: dict[str, Any] = {
            "reader": str(reader),
            "memory": 0 if memory is None else _size("memory", memory, 1),
            "cache": _size("cache", cache, 0),
            "direct_io": bool(direct_io),
            "map_cached": bool(map_cached),
            "keep_mapped": _size("keep_mapped", keep_mapped, 0),
            "verify_checksums": bool(verify_checksums),
        }
        if not isinstance(s3, S3Options | None):
            raise TypeError(f"s3 must be a pqfeed.S3Options, not a {type(s3).__name__}")
        self._s3 = s3 or S3Options()

        opened = self._open()
        self.columns = tuple(Column(*facts) for facts in opened.columns())
        self.files = tuple(DataFile(*facts) for facts in opened.files())
        self._rows = sum(file.rows for file in self.files)
        self._fingerprint = opened.fingerprint()
        self._closed = False
        self._opened: ProcessLocal[core.Reader] = ProcessLocal()
        self._opened.set(opened)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> dict[str, Any]:
        """One sample for an integer, with None for nulls; a batch for a slice or a list of ids."""
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        if isinstance(index, str):
            raise TypeError(f"the index is a sample's number; pass columns=[{index!r}] to Dataset")
        if isinstance(index, Iterable) and getattr(index, "ndim", 1) > 0:
            return self.take(index)
        batch = self.take([operator.index(index)], threads=1)  # type: ignore[arg-type]
        return {name: row_of(rows, 0) for name, rows in batch.items()}

    def take(
        self,
        ids: Iterable[SupportsIndex],
        out: Mapping[str, Any] | None = None,
        *,
        threads: int = 8,
    ) -> Batch:
        """Reads these samples into a batch, keeping their order and duplicates.

        Args:
            ids: Sample numbers. Negative ones count from the end.
            out: Your own arrays or CPU tensors to fill, pinned ones for instance, for any of the
                fixed-size columns. Each needs the column's type and room for `len(ids)` rows.
                The result holds views of them. After an error their content is undefined.
            threads: How many threads may read at once.
        """
        wanted = sample_ids(ids, len(self))
        targets = {} if out is None else destinations(out, self.columns, len(wanted))
        memory = {name: array.reshape(-1).view(np.uint8) for name, array in targets.items()}
        buffers = [memory.get(column.name) for column in self.columns] if memory else []
        arrays = self._reader().take(wanted, buffers, whole_number("threads", threads, 1))
        return assemble(
            self.columns,
            [
                (targets.get(column.name, values), offsets, valid)
                for column, (values, offsets, valid) in zip(self.columns, arrays, strict=True)
            ],
        )

    def stats(self) -> dict[str, Any]:
        """This process's counters since it opened the files, named as in `pqfeed run --json`."""
        return {"reader": self._options["reader"], **self._reader().stats()}

    def drop_cached_data(self) -> None:
        """Forgets cached samples, so that they are read from storage again. Handles stay open."""
        self._reader().drop_cached_data()

    def close(self) -> None:
        """Lets go of the files and caches, which last until its loaders are closed too."""
        self._closed = True
        self._opened.set(None)

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        columns = [column.name for column in self.columns]
        return f"<pqfeed.Dataset: {len(self)} samples in {len(self.files)} files, {columns}>"

    def _reader(self) -> core.Reader:
        if self._closed:
            raise UsageError("the dataset is closed")
        reader = self._opened.get()
        if reader is None:
            reader = self._open()
            if reader.fingerprint() != self._fingerprint:
                raise ChangedError(f"{self._paths[0]}: the files changed after they were listed")
            self._opened.set(reader)
        return reader

    def _open(self) -> core.Reader:
        return core.Reader(
            [os.fsencode(path) for path in self._paths],
            dataset=core.DatasetOptions(**self._selection),
            s3=core.S3Options(**vars(self._s3)),
            **self._options,
        )


def names(argument: str, value: Iterable[str]) -> list[str]:
    """Column names as a list. A lone string is one name."""
    result = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(name, str) for name in result):
        raise TypeError(f"{argument} must hold column names, not {result!r}")
    return result


def _paths(path: Path | Iterable[Path]) -> list[str]:
    given = [path] if isinstance(path, str | bytes | os.PathLike) else path
    paths = [os.fsdecode(item) for item in given]
    if not paths:
        raise UsageError("the list of paths is empty")
    if any("\0" in item for item in paths):
        raise UsageError("a path holds a null character")
    return [_anchored(item) for item in paths]


def _anchored(path: str) -> str:
    """Files are opened again later, perhaps after the program has changed its folder."""
    if not path or "://" in path or os.path.isabs(path):
        return path
    is_pattern = glob.escape(path) != path and not os.path.exists(path)
    return os.path.join(glob.escape(os.getcwd()) if is_pattern else os.getcwd(), path)


def _size(name: str, value: int | str, least: int) -> int:
    return whole_number(name, core.parse_bytes(value) if isinstance(value, str) else value, least)
