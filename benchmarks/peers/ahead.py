"""Reading ahead on threads of the user's, for peers that do not do it themselves."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

Result = TypeVar("Result")


def map_ahead(
    pool: Executor, read: Callable[[Any], Result], items: Iterable[Any], ahead: int
) -> Iterator[Result]:
    """In order, with at most `ahead` items under way."""
    pending: collections.deque[Future[Result]] = collections.deque()
    for item in items:
        pending.append(pool.submit(read, item))
        if len(pending) == ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
