"""Random access to the samples of a set of Parquet files."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._batch import Assembler, Batch
from ._casts import Conversions, Stack
from ._column import Column
from ._errors import UsageError, names, whole_number
from ._files import Files, Path, Source
from ._filters import Filters, native_filter
from ._native import core
from ._planners import format_of, s3_options_of
from ._take import destinations, sample_id, sample_ids
from ._views import View, split_ids


@dataclass(frozen=True)
class S3Options:
    """Where S3 is and how to sign in. What is left empty comes from the usual AWS variables."""

    endpoint_url: str = ""
    region: str = ""
    access_key_id: str = field(default="", repr=False)
    secret_access_key: str = field(default="", repr=False)
    force_path_style: bool | None = None
    session_token: str = field(default="", repr=False)
    timeout: float = 30
    """Seconds without a byte, after which a request has failed."""
    connect_timeout: float = 3
    retries: int = 8


class DataFile(NamedTuple):
    """A file of a dataset. It holds the samples from `first_id` up to `first_id + rows`."""

    path: str
    first_id: int
    rows: int


class Dataset:
    """The rows of some Parquet files, numbered from 0 across the files.

    It is thread-safe and can be pickled. Another process opens the same files again for itself,
    with its own budget and counters.

    Args:
        path: A file, a folder, a glob, or an s3://, gs://, az://, hf:// or https:// address; a list
            of those, joined in the order given; or a table of deltalake or pyiceberg.
        columns: The columns to deliver; all by default. A struct's name stands for all its leaves.
        split: Take one split, as a dataset card or the names of folders and files give it.
        config: Take one config of a Hugging Face dataset, and not its default one.
        version: Of a Delta table; or an Iceberg table's snapshot id, branch or tag.
        partitions: Whether key=value folder names are columns, beside those in `columns`. By
            default those below the path are, unless `columns` is given.
        filters: Keep only the rows that pass, as `filter` does.
        cast: By column, the type to deliver its numbers in.
        fill: By column, the number to deliver in place of nulls; it then has no mask for them.
        codes: By column of strings or integers, a list of values or a number of buckets. A value
            is delivered as its place in the list, with `len(list)` for others and nulls; or as
            its hash, with 0 for nulls.
        stack: By a new name, scalar columns to deliver as one matrix.
        decode: "npy" delivers binary columns that hold .npy files as tensors.
        ragged: List columns to deliver as `Ragged` even where their rows look equal in length.
        nullable: Columns to deliver with masks for nulls even where the footers count none.
        reader: "paged", "persistent", "handle", "reopen", or "raw", which only fetches bytes.
        memory: The ceiling for caches and for batches not yet handed over, in bytes or as "2GiB".
            By default half of the machine's memory, or of the container's, shared among the
            ranks and DataLoader workers on it.
        cache: How much decoded data to keep for re-reads.
        disk_cache: A folder in which remote bytes are kept, for all processes of this user.
        disk_cache_size: The most that they may take there.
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
        path: Source,
        columns: Iterable[str] | None = None,
        *,
        split: str | None = None,
        config: str | None = None,
        version: int | str | None = None,
        partitions: bool | None = None,
        filters: Filters | None = None,
        cast: Mapping[str, DTypeLike] | None = None,
        fill: Mapping[str, float] | None = None,
        codes: Mapping[str, Iterable[Any] | int] | None = None,
        stack: Mapping[str, Stack] | None = None,
        decode: Literal["npy"] | None = None,
        ragged: Iterable[str] = (),
        nullable: Iterable[str] = (),
        reader: str = "paged",
        memory: int | str | None = None,
        cache: int | str = 0,
        disk_cache: Path | None = None,
        disk_cache_size: int | str = "100GiB",
        direct_io: bool = False,
        map_cached: bool = True,
        keep_mapped: int | str = 0,
        verify_checksums: bool = True,
        max_files: int | None = None,
        s3: S3Options | None = None,
    ) -> None:
        if decode not in (None, "npy"):
            raise UsageError(f"decode must be 'npy' or None, not {decode!r}")
        if split is not None and not (isinstance(split, str) and split):
            raise UsageError(f"split must be a name such as 'train', not {split!r}")
        if config is not None and not (isinstance(config, str) and config):
            raise UsageError(f"config must be a name such as 'en', not {config!r}")
        if s3 is None and (table_format := format_of(path)):
            s3 = S3Options(**s3_options_of(path, table_format))
        if not isinstance(s3, S3Options | None):
            raise TypeError(f"s3 must be a pqfeed.S3Options, not a {type(s3).__name__}")
        conversions = Conversions(cast, fill, stack, codes)
        conditions = None if filters is None else native_filter(filters)
        chosen = [] if columns is None else names("columns", columns)
        if columns is not None and not chosen and not stack:
            raise UsageError("columns is empty: name at least one, or pass None for all")
        selection = {
            "columns": chosen,
            "stacks_only": columns is not None and not chosen,
            "split": split or "",
            "config": config or "",
            "partitions": None if partitions is None else bool(partitions),
            "ragged": names("ragged", ragged),
            "nullable": names("nullable", nullable),
            "decode_npy": decode == "npy",
            "max_files": 0 if max_files is None else whole_number("max_files", max_files, 1),
        }
        options = {
            "reader": str(reader),
            "memory": 0 if memory is None else byte_count("memory", memory, 1),
            "cache": byte_count("cache", cache, 0),
            "disk_cache": b"" if disk_cache is None else cache_folder(disk_cache),
            "disk_cache_size": byte_count("disk_cache_size", disk_cache_size, 1),
            "direct_io": bool(direct_io),
            "map_cached": bool(map_cached),
            "keep_mapped": byte_count("keep_mapped", keep_mapped, 0),
            "verify_checksums": bool(verify_checksums),
        }
        self._files = Files(
            path, version, selection, conversions, options, asdict(s3 or S3Options())
        )
        opened = self._files.reader()
        described = [Column(*facts) for facts in opened.columns()]
        self.columns = tuple(column for column in described if not column.masks_struct)
        self.files = tuple(DataFile(*facts[:3]) for facts in self._files.listing)
        self._assemble = Assembler(described)
        self._view = View(sum(file.rows for file in self.files))
        if conditions is not None:
            self._view = self._view.within(opened.select(conditions))
        self._owns_files = True
        self._closed = False

    def __len__(self) -> int:
        return len(self._view)

    @property
    def ids(self) -> NDArray[np.int64]:
        """Each sample's number in the files, which differs from its index only in a view."""
        return self._view.ids(np.arange(len(self), dtype=np.uint64)).view(np.int64)

    @property
    def version(self) -> int | None:
        """The Delta version or the Iceberg snapshot id that is read; None for plain files."""
        return None if self._files.table is None else self._files.table.version

    def select(self, choice: Iterable[SupportsIndex] | NDArray[np.bool_] | slice) -> Dataset:
        """A view of some samples: a dataset that shares this one's files, caches and budget.

        Args:
            choice: Their indices, whose order and duplicates are kept; a slice; or a boolean mask.
        """
        return self._with(self._view.select(choice))

    def filter(self, filters: Filters) -> Dataset:
        """A view of the samples that pass, with pyarrow's answers for nulls and NaN.

        Args:
            filters: Conditions such as `[("score", ">=", 3)]` that must all hold, or a list of
                such lists, of which one must. They test stored values, of any column.
        """
        return self._with(self._view.within(self._reader().select(native_filter(filters))))

    def random_split(self, shares: Sequence[float], seed: int = 0) -> list[Dataset]:
        """Views that share out the samples at random, the same in every process.

        Args:
            shares: Fractions that add up to 1, or counts that add up to the length.
            seed: Chooses the split.
        """
        return [self.select(ids) for ids in split_ids(list(shares), len(self), seed)]

    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> dict[str, Any]:
        """One sample for an integer, with None for nulls; a batch for a slice or a list of ids."""
        if isinstance(index, slice):
            begin, end, step = index.indices(len(self))
            if step != 1 or not self._view.is_whole:
                return self.take(np.arange(begin, end, step))
            threads = self._files.default_threads()
            return self._assemble(self._reader().take_range(begin, end, threads))
        if isinstance(index, str):
            raise TypeError(f"the index is a sample's number; pass columns=[{index!r}] to Dataset")
        if hasattr(index, "__iter__") and getattr(index, "ndim", 1) > 0:
            return self.take(index)  # type: ignore[arg-type]
        sample = sample_id(index, len(self))
        if not self._view.is_whole:
            sample = int(self._view.ids(np.array([sample], np.uint64))[0])
        return self._assemble.row(self._reader().row(sample))

    def take(
        self,
        ids: Iterable[SupportsIndex],
        out: Mapping[str, Any] | None = None,
        *,
        threads: int | None = None,
    ) -> Batch:
        """Reads these samples into a batch, keeping their order and duplicates.

        Args:
            ids: Sample numbers. Negative ones count from the end.
            out: Your own arrays or CPU tensors to fill, pinned ones for instance, for any of the
                fixed-size columns. Each needs the column's type and room for `len(ids)` rows.
                The result holds views of them. After an error their content is undefined.
            threads: How many threads may read at once; by default one for each core that this
                process may use.
        """
        wanted = self._view.ids(sample_ids(ids, len(self)))
        targets = {} if out is None else destinations(out, self.columns, len(wanted))
        memory = {name: array.reshape(-1).view(np.uint8) for name, array in targets.items()}
        described = self._assemble.columns if memory else ()
        buffers = [None if column.masks_struct else memory.get(column.name) for column in described]
        threads = thread_count(threads) or self._files.default_threads()
        arrays = self._reader().take(wanted, buffers, threads)
        for index, column in enumerate(self.columns if targets else ()):
            if column.name in targets:
                own, parts = targets[column.name], arrays[index]
                arrays[index] = (own, *parts[1:]) if isinstance(parts, tuple) else own
        return self._assemble(arrays)

    def stats(self) -> dict[str, Any]:
        """This process's counters since it opened the files, named as in `pqfeed run --json`."""
        return {"reader": self._files.options["reader"], **self._reader().stats()}

    def drop_cached_data(self) -> None:
        """Forgets cached samples, so that they are read from storage again. Handles stay open."""
        self._reader().drop_cached_data()

    def close(self) -> None:
        """Lets go of the files and caches, which last until its loaders are closed too.

        Closing a view leaves them to the dataset that it was selected from.
        """
        self._closed = True
        if self._owns_files:
            self._files.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        columns = [column.name for column in self.columns]
        return f"<pqfeed.Dataset: {len(self)} samples in {len(self.files)} files, {columns}>"

    def _with(self, samples: View) -> Dataset:
        view = copy.copy(self)
        view._view, view._owns_files = samples, False
        return view

    def _reader(self) -> core.Reader:
        if self._closed:
            raise UsageError("the dataset is closed")
        return self._files.reader()


def as_dataset(dataset: Dataset | Source, options: Mapping[str, Any]) -> Dataset:
    """What a loader was given, opened with `options` if it is a path."""
    if not isinstance(dataset, Dataset):
        return Dataset(dataset, **options)
    if options:
        raise TypeError(
            f"unexpected argument {next(iter(options))!r}: the options of Dataset can be given "
            "here only with a path"
        )
    return dataset


def thread_count(threads: int | None) -> int:
    return 0 if threads is None else whole_number("threads", threads, 1)


def cache_folder(folder: Path) -> bytes:
    """Other processes use it later, perhaps after the program has changed its folder."""
    name = os.fsencode(folder) if isinstance(folder, str | bytes | os.PathLike) else b""
    if not name or b"\0" in name or b"://" in name:
        raise UsageError(f"disk_cache must be a local folder, not {folder!r}")
    return os.path.abspath(os.path.expanduser(name))


def byte_count(name: str, value: int | str, least: int) -> int:
    return whole_number(name, core.parse_bytes(value) if isinstance(value, str) else value, least)
