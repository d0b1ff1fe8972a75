import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arrow import Node

_Mask: TypeAlias = NDArray[np.bool_] | None
_Parts: TypeAlias = tuple[NDArray[Any], list[NDArray[np.int64]], _Mask, list[_Mask]]
_Arrays: TypeAlias = list[NDArray[Any] | _Parts]
_TokenLists: TypeAlias = tuple[DType, NDArray[np.uint8], NDArray[np.int64]]
_Learnt: TypeAlias = tuple[Bookmark, int | None]
_Polled: TypeAlias = tuple[_Arrays | None, NDArray[np.int64] | None, _Learnt | None]

VERSION: str
UNKNOWN_STEPS: int
STATE_VERSION: int

def new_masked(values: NDArray[Any], mask: NDArray[np.bool_], /) -> Any: ...
def parse_bytes(text: str) -> int: ...
def process_id() -> int: ...
def public_address(path: bytes, /) -> bytes: ...
def join_hashes_of_pages(hashes: list[int], /) -> int: ...
def cores() -> int: ...
def default_memory() -> int: ...
def hash_of_view(
    rows: int, subset: NDArray[np.uint64] | None, selection: RowSelection | None
) -> int: ...
def export_to_arrow(node: Node) -> tuple[object, object]: ...
def split_bytes(
    values: NDArray[np.uint8], offsets: NDArray[np.int64], as_text: bool
) -> list[Any]: ...
def copy_into_rows(
    values: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    item_bytes: int,
    most: int,
    at_end: bool,
    padded: NDArray[np.uint8],
    /,
) -> None: ...
def find_equal_rows(
    values: NDArray[np.uint8], offsets: NDArray[np.int64], wanted: bytes, equal: NDArray[np.bool_]
) -> None: ...

class DType(enum.Enum):
    bool = 0
    int8 = 1
    int16 = 2
    int32 = 3
    int64 = 4
    uint8 = 5
    uint16 = 6
    uint32 = 7
    uint64 = 8
    float16 = 9
    float32 = 10
    float64 = 11

class Cast:
    def __init__(self, column: str, dtype: DType | None, fill: float | None) -> None: ...

class Stack:
    def __init__(self, name: str, columns: list[str], dtype: DType, fill: float | None) -> None: ...

class Codes:
    def __init__(self, column: str, values: list[Any], buckets: int) -> None: ...

class TablePlan:
    def __init__(
        self,
        format: str,
        root: bytes,
        version: int,
        columns: Sequence[tuple[Any, ...]],
        files: list[tuple[bytes, bytes]],
    ) -> None: ...

class Storage:
    def __init__(self, path: bytes, s3: S3Options) -> None: ...
    def read(self, path: bytes) -> bytes: ...
    def children(self, folder: bytes) -> list[str]: ...

class DatasetOptions:
    def __init__(
        self,
        *,
        columns: list[str],
        ragged: list[str],
        decode_npy: bool,
        max_files: int,
        split: str,
        partitions: bool | None,
        casts: list[Cast],
        stacks: list[Stack],
        stacks_only: bool,
        nullable: list[str],
        listing: list[tuple[bytes, int, bytes]],
        config: str,
        is_list: bool,
        table: TablePlan | None,
        codes: list[Codes],
    ) -> None: ...

class S3Options:
    def __init__(
        self,
        endpoint_url: str,
        region: str,
        access_key_id: str,
        secret_access_key: str,
        force_path_style: bool | None,
        session_token: str,
        timeout: float,
        connect_timeout: float,
        retries: int,
    ) -> None: ...

class Composer:
    def __init__(self, columns: Sequence[tuple[int, str]], /) -> None: ...
    def column(self, index: int, parts: NDArray[Any] | _Parts, /) -> Any: ...
    def batch(self, keys: list[str], arrays: _Arrays, /) -> dict[str, Any]: ...

class RowSelection:
    @staticmethod
    def of_bits(bits: NDArray[np.uint8], rows: int) -> RowSelection: ...
    @staticmethod
    def of_range(begin: int, end: int, step: int, rows: int) -> RowSelection: ...
    def select(self, inner: RowSelection) -> RowSelection: ...
    def __and__(self, other: RowSelection) -> RowSelection: ...
    def __len__(self) -> int: ...
    def find(self, numbers: NDArray[np.uint64]) -> None: ...
    def mark(self, rows: NDArray[np.uint64]) -> None: ...

class Reader:
    def __init__(
        self,
        paths: list[bytes],
        reader: str,
        dataset: DatasetOptions,
        s3: S3Options,
        direct_io: bool,
        map_cached: bool,
        keep_mapped: int,
        memory: int,
        cache: int,
        verify_checksums: bool,
        disk_cache: bytes,
        disk_cache_size: int,
    ) -> None: ...
    def select(self, filter: list[list[tuple[bytes, int, list[Any]]]]) -> RowSelection: ...
    def take(
        self, ids: NDArray[np.uint64], out: list[NDArray[np.uint8] | None], threads: int
    ) -> _Arrays: ...
    def row(self, id: int) -> list[Any]: ...
    def take_range(self, begin: int, end: int, threads: int) -> _Arrays: ...
    def columns(self) -> list[tuple[Any, ...]]: ...
    def files(self) -> list[tuple[str, int, int, int, str]]: ...
    def fingerprint(self) -> int: ...
    def hash_of_pages(self) -> int: ...
    def drop_cached_data(self) -> None: ...
    def stats(self) -> dict[str, Any]: ...

class Shuffle(enum.Enum):
    none = 0
    files = 1
    samples = 2
    blocks = 3

class Stop(enum.Enum):
    first_exhausted = 0
    all_exhausted = 1
    all_exhausted_without_replacement = 2

class MixSource:
    def __init__(
        self,
        reader: Reader,
        weight: float,
        unevenness: float,
        subset: NDArray[np.uint64] | None,
        selection: RowSelection | None,
    ) -> None: ...

class Mix:
    def __init__(self, sources: list[MixSource], stop: Stop, source_column: str, /) -> None: ...
    def weights_of_rows(self, by: str, /) -> list[tuple[float, float]]: ...
    def columns(self, options: LoaderOptions, /) -> list[tuple[Any, ...]]: ...

class Pack:
    def __init__(
        self,
        columns: list[tuple[str, float | None, float]],
        length: int,
        fits_best: bool,
        tokenize: Callable[[_Arrays, int], list[_TokenLists]] | None,
    ) -> None: ...

class Bucket:
    def __init__(self, column: str, max_tokens: int, /) -> None: ...

class Bookmark:
    step: int
    taken: list[int]
    tokens: int
    padding: int
    dropped: int

class Stage:
    ends: list[Bookmark]

class LoaderState:
    """Also has the other fields of the C++ struct, which are reached by name."""

    shuffle: Shuffle
    epoch: int
    step: int
    stride: int
    turn_steps: int
    inherited: bool
    table_version: int | None
    hub_commits: list[str]
    history: list[Stage]
    recipe: int
    bookmark: Bookmark
    has_begun: bool

class LoaderOptions:
    def __init__(
        self,
        batch_size: int,
        shuffle: Shuffle,
        seed: int,
        rank: int,
        world_size: int,
        drop_last: bool | None,
        threads: int,
        prefetch: int,
        max_steps: int,
        stride: int,
        turn_steps: int,
        window: int,
        even_steps: bool,
        pack: Pack | None,
        bucket: Bucket | None,
        peer_states: Callable[[], list[LoaderState]],
    ) -> None: ...

# These three are described in src/plan/cursor.h and progress.h.
class Cursor:
    state: LoaderState
    epoch: int
    step: int
    at_end: bool
    epoch_is_over: bool
    steps: int
    most_steps: int
    earlier_steps: int
    all_samples: int
    dropped_samples: int
    def __init__(
        self, mix: Mix, options: LoaderOptions, saved: Sequence[LoaderState] | None
    ) -> None: ...
    def at(self, epoch: int, step: int) -> Cursor: ...
    def without_empty_steps(self) -> Cursor: ...
    def next(self) -> Cursor: ...
    def learnt(self, bookmark: Bookmark, steps: int | None) -> Cursor: ...
    def turns_later(self, turns: int, /) -> Cursor: ...

class Progress:
    next_epoch: int
    is_chosen: bool
    to_resume: LoaderState | None
    loaded: LoaderState | None
    epoch: int
    is_under_way: bool
    position: LoaderState | None
    def __init__(self, epoch: int) -> None: ...
    def set_epoch(self, epoch: int, /) -> None: ...
    def load(self, saved: LoaderState, epoch_is_over: bool) -> None: ...

class Loop:
    cursor: Cursor
    is_outdated: bool
    def __init__(self, progress: Progress, start: Cursor, look_steps: int) -> None: ...
    def learn(self, bookmark: Bookmark, steps: int | None) -> None: ...
    def set_delivered(self, steps: int, /) -> None: ...
    def finish(self) -> None: ...

class Loader:
    def __init__(self, mix: Mix, options: LoaderOptions) -> None: ...
    def seek(self, place: Cursor) -> None: ...
    def poll(self, place: Cursor, wants_ids: bool) -> _Polled | None: ...
    def warnings(self) -> list[str]: ...

class Iterator:
    def __next__(self) -> Any: ...

class Cancellation:
    cancelled: bool
    def enter(self) -> None: ...
    def cancel(self) -> None: ...
