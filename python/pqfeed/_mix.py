"""Several datasets as the sources of one loader."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ._dataset import Dataset, as_dataset, byte_count
from ._errors import UsageError
from ._files import Files, Source
from ._native import ProcessLocal, core

Stop: TypeAlias = Literal["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]


def mix(
    datasets: Iterable[Dataset | Source],
    weights: Iterable[float],
    stop: Stop = "first_exhausted",
    by: str | None = None,
    *,
    source_column: str | None = None,
    memory: int | str | None = None,
) -> Mix:
    """Datasets whose rows alternate by a fixed schedule, for any loader.

    Each is shuffled on its own, and every rank gets the same shares of them.

    Args:
        datasets: Datasets, views or paths, in any stores. Unless they are packed, they need the
            same columns.
        weights: Their shares, which need not add up to 1. One with the weight 0 is not read.
        stop: An epoch ends with "first_exhausted" before any source would repeat; with
            "all_exhausted" once all have come whole, while the others go round again; and with
            "all_exhausted_without_replacement" once every row has come once.
        by: A column of lists or strings. The shares are then of its values, and not of rows.
            A source that is sorted by length then needs the shuffle "blocks" or True.
        source_column: Adds a column of this name, with the index of each row's source.
        memory: The budget of all sources together; by default the least that one of them has.
    """
    if isinstance(datasets, Dataset | str | bytes):
        raise TypeError("mix takes a list of datasets")
    if stop not in core.Stop.__members__:
        raise UsageError(f"stop must be one of {list(core.Stop.__members__)}, not {stop!r}")
    sources, shares = [as_dataset(dataset, {}) for dataset in datasets], list(map(float, weights))
    if len(sources) != len(shares):
        raise UsageError(f"there are {len(shares)} weights for {len(sources)} datasets")
    if not all(0 <= share < math.inf for share in shares) or not any(shares):
        raise UsageError(f"the weights must be at least 0, and one above 0, not {shares}")
    for index, (source, share) in enumerate(zip(sources, shares, strict=True)):
        if share and not len(source):
            raise UsageError(
                f"source {index} has no samples; leave it out, or give it the weight 0"
            )
    return Mix(sources, shares, stop, by, source_column, memory)


class Mix:
    """What `pqfeed.mix` returns."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        weights: Sequence[float],
        stop: Stop = "first_exhausted",
        by: str | None = None,
        source_column: str | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.datasets = tuple(datasets)
        self.weights = tuple(weights)
        self.stop, self.by, self.source_column = stop, by, source_column
        self._sources = _sharing_a_budget(datasets, weights, memory)
        self._read = [one for one, weight in zip(self._sources, weights, strict=True) if weight]
        # With each source's unevenness.
        self._row_weights = [(weight, 0.0) for weight in weights]
        if by is not None:
            self._row_weights = self._native(self._readers()).weights_of_rows(by)

    def stats(self) -> dict[str, Any]:
        """The sources' counters in this process, added up."""
        return dict(_added([one.stats() for one in {s._files: s for s in self._read}.values()]))

    def drop_cached_data(self) -> None:
        """As for each of the sources."""
        for source in self._read:
            source.drop_cached_data()

    def __repr__(self) -> str:
        return f"<pqfeed.Mix: {list(self.datasets)}, weights {list(self.weights)}, {self.stop}>"

    def _readers(self) -> list[core.Reader]:
        """One for each source. Those that are not read need none of their own."""
        pairs = zip(self._sources, self.weights, strict=True)
        return [(source if weight else self._read[0])._reader() for source, weight in pairs]

    def _native(self, readers: Sequence[core.Reader]) -> core.Mix:
        sources = [
            core.MixSource(reader, *weight, **source._view.loader_options())
            for reader, weight, source in zip(
                readers, self._row_weights, self._sources, strict=True
            )
        ]
        return core.Mix(sources, core.Stop[self.stop], self.source_column or "")

    def _hash_of_pages(self, readers: Sequence[core.Reader] | None) -> int:
        return core.join_hashes_of_pages(
            [
                source._files.hash_of_pages(readers[index] if readers else None)
                for index, source in enumerate(self._sources)
                if self.weights[index]
            ]
        )

    def _budget_divisor(self) -> int:
        return self._read[0]._files.budget_divisor()

    def _default_threads(self) -> int:
        return self._read[0]._files.default_threads()


def as_mix(given: Dataset | Mix | Source, options: Mapping[str, Any]) -> tuple[Dataset | Mix, Mix]:
    """What a loader was given, and that as a mix."""
    if not isinstance(given, Mix):
        dataset = as_dataset(given, options)
        return dataset, Mix([dataset], [1])
    if unknown := options.keys() - {"memory"}:
        raise TypeError(f"unexpected argument {min(unknown)!r}: give it to the datasets of the mix")
    if options:
        given = Mix(
            given.datasets, given.weights, given.stop, given.by, given.source_column, **options
        )
    return given, given


class _FilesInMix(Files):
    """The same files, opened with an even part of a budget."""

    def __init__(self, files: Files, memory: int, parts: int) -> None:
        vars(self).update(vars(files))
        self.options = {**files.options, "memory": -(-memory // parts)}
        self._parts = parts
        self._opened = ProcessLocal()

    def budget_divisor(self) -> int:
        return super().budget_divisor() * (1 if self.options["memory"] else self._parts)


def _sharing_a_budget(
    datasets: Sequence[Dataset], weights: Sequence[float], memory: int | str | None
) -> list[Dataset]:
    read = {dataset._files for dataset, weight in zip(datasets, weights, strict=True) if weight}
    if len(read) == 1 and memory is None:
        return list(datasets)
    given = [files.options["memory"] for files in read if files.options["memory"]]
    budget = min(given, default=0) if memory is None else byte_count("memory", memory, 1)
    shared = {files: _FilesInMix(files, budget, len(read)) for files in read}
    sources = [copy.copy(dataset) for dataset in datasets]
    for source in sources:
        source._files = shared.get(source._files, source._files)
    return sources


def _added(counters: Sequence[Any]) -> Any:
    counters = [counter for counter in counters if counter is not None] or [None]
    if isinstance(counters[0], dict):
        keys = dict.fromkeys(key for counter in counters for key in counter)
        return {key: _added([counter.get(key) for counter in counters]) for key in keys}
    return sum(counters) if isinstance(counters[0], int | float) else counters[0]
