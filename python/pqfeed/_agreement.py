"""What ranks tell each other through the process group's store, without ever waiting."""

from __future__ import annotations

import contextlib
import os
import sys
from datetime import timedelta
from typing import Any, TypeAlias

from ._errors import UsageError
from ._job import Share, group_share, process_group

Address: TypeAlias = tuple[str, int]

_CONNECT_TIMEOUT = timedelta(seconds=10)

# By what the ranks' loaders must have in common, the orders that this process has used.
_orders: dict[str, set[str]] = {}
_tokenizers: dict[str, list[object]] = {}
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


def store_address(share: Share) -> Address | None:
    """Where a DataLoader's workers can reach the group's store, unless that is a file."""
    store = _bare_store() if _can_compare(share) else None
    return (store.host, store.port) if store is not None and hasattr(store, "port") else None


def tokenizer_number(data: str, tokenize: object) -> int:
    """Ranks cannot compare functions, but they meet the same ones in the same order."""
    known = _tokenizers.setdefault(data, [])
    if tokenize not in known:
        known.append(tokenize)
    return known.index(tokenize)


class Posts:
    """The ranks' latest texts on one topic. A worker is given an address, and connects anew."""

    def __init__(self, share: Share, topic: str, address: Address | None) -> None:
        self._share, self._topic, self._address = share, f"place/{topic}", address
        self._connection: Any = None

    def post(self, text: str) -> None:
        if (store := self._store()) is not None:
            with contextlib.suppress(RuntimeError):
                store.set(_key(self._topic, self._share.rank), text)

    def latest(self) -> list[str]:
        """Of each rank that has posted anything."""
        store, texts = self._store(), []
        for rank in range(0 if store is None else self._share.world_size):
            with contextlib.suppress(RuntimeError):
                if store.check([key := _key(self._topic, rank)]):
                    texts.append(store.get(key).decode())
        return texts

    def _store(self) -> Any:
        if (address := self._address) is not None:
            self._address = None
            with contextlib.suppress(RuntimeError):
                connect = sys.modules["torch.distributed"].TCPStore
                self._connection = connect(*address, timeout=_CONNECT_TIMEOUT)
        return _bare_store() if _can_compare(self._share) else self._connection


def _can_compare(share: Share) -> bool:
    return share.world_size > 1 and not _group_is_inherited and share == group_share()


def _store() -> Any:
    return process_group().distributed_c10d._get_default_store()


def _bare_store() -> Any:
    """Without the prefixes of keys, which a new connection would not have."""
    store = _store()
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return store


def _key(data: str, rank: int) -> str:
    return f"pqfeed/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{data}/{rank}"


def _note_fork() -> None:
    """The child shares its parent's connection to the store, and must keep off it."""
    global _group_is_inherited
    _group_is_inherited = process_group() is not None


os.register_at_fork(after_in_child=_note_fork)
