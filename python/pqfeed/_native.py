"""Loads the extension, and keeps its objects to the process that made them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _core as core

__all__ = ["ProcessLocal", "core"]

T = TypeVar("T")


class ProcessLocal(Generic[T]):
    """A slot that is empty in a forked child and in a pickled or deep copy."""

    def __init__(self) -> None:
        self._value: T | None = None
        self._pid = 0

    def get(self) -> T | None:
        return self._value if self._pid == core.process_id() else None

    def set(self, value: T | None) -> None:
        self._value, self._pid = value, core.process_id()

    def get_or_make(self, make: Callable[[], T]) -> T:
        value = self.get()
        if value is None:
            value = make()
            self.set(value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLocal, ()
