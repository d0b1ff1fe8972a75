import enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Arrays: TypeAlias = list[tuple[NDArray[Any], list[NDArray[np.int64]], NDArray[np.bool_] | None]]

VERSION: str
STATE_VERSION: int

def parse_bytes(text: str) -> int: ...

class DatasetOptions:
    def __init__(
        self, columns: list[str], ragged: list[str], decode_npy: bool, max_files: int
    ) -> None: ...

class S3Options:
    def __init__(
        self,
        endpoint_url: str,
        region: str,
        access_key_id: str,
        secret_access_key: str,
        force_path_style: bool | None,
    ) -> None: ...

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
    ) -> None: ...
    def take(
        self, ids: NDArray[np.uint64], out: list[NDArray[np.uint8] | None], threads: int
    ) -> _Arrays: ...
    def columns(self) -> list[tuple[str, str, tuple[int, ...], int, bool, str]]: ...
    def files(self) -> list[tuple[str, int, int]]: ...
    def fingerprint(self) -> int: ...
    def drop_cached_data(self) -> None: ...
    def stats(self) -> dict[str, Any]: ...

class Shuffle(enum.Enum):
    none = 0
    files = 1
    samples = 2

class Loader:
    def __init__(
        self,
        reader: Reader,
        batch_size: int,
        shuffle: Shuffle,
        seed: int,
        rank: int,
        world_size: int,
        drop_last: bool,
        threads: int,
        prefetch: int,
        max_steps: int,
        stride: int,
    ) -> None: ...
    def seek(self, epoch: int, step: int) -> None: ...
    def fetch(self, epoch: int, step: int) -> _Arrays: ...
    def steps(self) -> int: ...
    def dropped_samples(self) -> int: ...
    def check_state(
        self,
        dataset: int,
        shuffle: Shuffle,
        seed: int,
        drop_last: bool,
        batch_size: int,
        world_size: int,
    ) -> None: ...
