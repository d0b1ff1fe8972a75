"""What ranks tell each other through the process group's store, without ever waiting."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ._errors import UsageError
from ._job import Share, group_share, process_group

# By what the ranks' loaders must have in common, the orders that this process has used.
_orders: dict[str, set[str]] = {}
_group_is_inherited = False


def announce(share: Share, data: str, order: str) -> None:
    """Leaves this rank's order of some data in the process group's store."""
    if not _can_compare(share):
        return
    known = _orders.setdefault(data, set())
    known.add(order)
    with contextlib.suppress(RuntimeError):  # the store's host may have ended
        _store().set(_key(data, share.rank), "\n".join(sorted(known)))


def check(share: Share, data: str, order: str) -> None:
    """Raises if a neighbouring rank has announced only other orders of the same data.

    A rank that has not come so far is not waited for. It finds the difference itself.
    """
    announce(share, data, order)
    if not _can_compare(share):
        return
    for rank in {(share.rank + step) % share.world_size for step in (1, -1)}:
        theirs = None
        with contextlib.suppress(RuntimeError):
            if _store().check([_key(data, rank)]):
                theirs = _store().get(_key(data, rank)).decode().split("\n")
        if theirs and _orders[data].isdisjoint(theirs):
            raise UsageError(
                f"rank {share.rank} reads with {order} and rank {rank} with {theirs[0]}, so some "
                "rows would come twice and others never. Give every rank the same seed, in "
                "random_split too; a loader that only one rank uses needs world_size=1"
            )


def post(share: Share, name: str, text: str) -> None:
    if _can_compare(share):
        with contextlib.suppress(RuntimeError):
            _store().set(_key(f"place/{name}", share.rank), text)


def posted(share: Share, name: str) -> list[str]:
    """The latest of each rank that has posted anything."""
    texts = []
    for rank in range(share.world_size if _can_compare(share) else 0):
        with contextlib.suppress(RuntimeError):
            if _store().check([key := _key(f"place/{name}", rank)]):
                texts.append(_store().get(key).decode())
    return texts


def _can_compare(share: Share) -> bool:
    return share.world_size > 1 and not _group_is_inherited and share == group_share()


def _store() -> Any:
    return process_group().distributed_c10d._get_default_store()


def _key(data: str, rank: int) -> str:
    return f"pqfeed/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{data}/{rank}"


def _note_fork() -> None:
    """The child shares its parent's connection to the store, and must keep off it."""
    global _group_is_inherited
    _group_is_inherited = process_group() is not None


os.register_at_fork(after_in_child=_note_fork)
