"""The other processes that this one works beside."""

from __future__ import annotations

import os
import sys
from typing import Any, NamedTuple, NoReturn

from ._errors import UsageError

# MPI comes before Slurm, whose variables count the hosts when mpirun is used in an allocation.
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_USUAL_ACCELERATORS = 8


class Share(NamedTuple):
    """Which part of the data is a process's own."""

    rank: int
    world_size: int


EVERYTHING = Share(0, 1)


def process_group() -> Any:
    """torch.distributed if it has been initialized, found without importing PyTorch."""
    group = sys.modules.get("torch.distributed")
    return group if group is not None and group.is_available() and group.is_initialized() else None


def group_share() -> Share | None:
    group = process_group()
    return None if group is None else Share(group.get_rank(), group.get_world_size())


def launcher_share() -> Share:
    """What the environment says. Raises where it speaks of several ranks, but not of which."""
    rank, size = _number("RANK"), _number("WORLD_SIZE")
    scheduled_rank, scheduled_size = _scheduled()
    # A process that a rank started has inherited that rank's variables.
    processes = sys.modules.get("multiprocessing")
    is_child = processes is not None and processes.parent_process() and not in_worker()
    if rank is not None and size is not None:
        nested = is_child or "LOCAL_RANK" in os.environ
        if scheduled_size > 1 and (scheduled_rank, scheduled_size) != (rank, size) and not nested:
            _refuse(
                f"RANK and WORLD_SIZE say rank {rank} of {size}, but MPI or Slurm says "
                f"{scheduled_rank} of {scheduled_size}"
            )
        return Share(rank, size)
    if size is not None and size > 1 and size != scheduled_size:
        _refuse(f"WORLD_SIZE is {size}, but RANK is not set")
    if scheduled_size == 1:
        for variable in ("RANK", "PMIX_RANK", *(name for name, _ in _SCHEDULERS)):
            if _number(variable):
                _refuse(f"{variable} is {_number(variable)}, but no variable counts the ranks")
        return EVERYTHING
    if scheduled_rank is None or is_child:
        _refuse(f"MPI or Slurm started {scheduled_size} ranks, but did not number this process")
    return Share(scheduled_rank, scheduled_size)


def unannounced_ranks_on_host() -> int:
    """How many ranks may be on this host, under a launcher that does not say. Otherwise 1."""
    share = group_share()
    size = (_number("WORLD_SIZE") or 1) if share is None else share.world_size
    if size == 1 or "LOCAL_WORLD_SIZE" in os.environ or size == _scheduled()[1]:
        return 1
    torch = sys.modules.get("torch")
    gpus = 0 if torch is None else torch.cuda.device_count()
    return min(size, max(_USUAL_ACCELERATORS, gpus or os.cpu_count() or 1))


def worker_place() -> tuple[int, int]:
    """This process's number among a DataLoader's workers, and their count."""
    info = worker_info()
    return (0, 1) if info is None else (info.id, info.num_workers)


def in_worker() -> bool:
    return worker_info() is not None


def worker_info() -> Any:
    data = sys.modules.get("torch.utils.data")
    return None if data is None else data.get_worker_info()


def _scheduled() -> tuple[int | None, int]:
    for rank, size in _SCHEDULERS:
        if count := _number(size):
            return _number(rank), count
    return 0, 1


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _refuse(reason: str) -> NoReturn:
    raise UsageError(
        f"cannot tell which rows are this process's: {reason}. Call "
        "torch.distributed.init_process_group first, or pass rank= and world_size= "
        "(world_size=1 gives this process all rows)"
    )
