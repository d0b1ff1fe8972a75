"""What `Loader` and `pqfeed.torch.IterableDataset` have in common."""

from __future__ import annotations

import os
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from . import _agreement, _lightning
from ._dataset import Dataset
from ._errors import UsageError, whole_number
from ._frameworks import (
    Consumer,
    accelerate_counts_epochs,
    find_consumer,
    keep_fetcher_open,
    starting_fit_loop,
    starting_iterator,
)
from ._job import EVERYTHING, Share, group_share, in_worker, launcher_share, worker_place
from ._loops import Loops, WorkerLoops
from ._mix import Mix
from ._native import ProcessLocal, core
from ._pass import Delivery
from ._recipe import Recipe
from ._settings import Settings
from ._state import NextLoop, from_stored
from ._stream import Stream
from ._workers import Board, Crew, call_before_later_loops


class BaseLoader(ABC):
    """Finds this process's share of the data, and has its `Loops` keep the position in that."""

    def __init__(
        self,
        dataset: Dataset | Mix,
        recipe: Recipe,
        settings: Settings,
        share: Share | None,
        single_samples: bool,
    ) -> None:
        self.dataset = dataset
        self._recipe = recipe
        self._settings = settings
        self._given_share = share
        self._group_share: Share | None = None
        self._single_samples = single_samples
        self._is_dealt = False
        self._streams: ProcessLocal[dict[Settings, Stream]] = ProcessLocal()
        self._own_loops = Loops(core.Progress(1))
        self._crew: Crew | None = None
        self._crews: ProcessLocal[weakref.WeakKeyDictionary[Any, Crew]] = ProcessLocal()
        self._worker_loops: ProcessLocal[WorkerLoops] = ProcessLocal()
        view = recipe.view_name and f" the view {recipe.view_name}"
        seed = "" if settings.shuffle == "none" else f" seed {settings.seed}"
        self._order_name = " and".join(filter(None, (seed, view))).strip()
        self._data_name = f"{recipe.data_name}/{settings.shuffle}"
        if self._order_name and (known := share or group_share()):
            _agreement.announce(known, self._data_name, self._order_name)
        self._topic = f"{recipe.data_name}/{recipe.view_name}/{settings.seed}/{settings.batch_size}"
        if recipe.pack and recipe.pack.tokenize and share != EVERYTHING:
            self._topic += f"/{_agreement.tokenizer_number(self._topic, recipe.pack.tokenize)}"
        _loaders[id(self)] = self

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or between loops the next one, from 0."""
        return self._loops().progress().epoch - 1

    @property
    def dropped_samples(self) -> int:
        """Samples of the dataset that no rank is given in an epoch."""
        return self._loops().extent(self._stream()).dropped_samples

    def __len__(self) -> int:
        """Steps in a whole epoch on this rank."""
        if (fit_loop := starting_fit_loop()) is not None:
            if self._recipe.moves_apart:
                _lightning.check_loaders(fit_loop, self)
            _lightning.prepare_to_resume(fit_loop)
        self._observe()
        if self._recipe.moves_apart:
            raise TypeError("with packing or buckets, only reading an epoch shows its steps")
        return self._stream().start.steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        consumer = self._observe(is_loop=True)
        loops, delivery = self._loops(), self._delivery()
        stream = self._stream(worker_place()[1] if self._shares_with_workers() else 1, consumer)
        for other in self._streams.get_or_make(dict).values():
            if other is not stream:
                other.close()
        if self._crew_of_worker() is None:
            self._check(consumer, stream)
        return loops.iterate(stream, consumer, delivery)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch, from 0. A state loaded for that epoch keeps its place."""
        if not accelerate_counts_epochs():
            self._loops().set_epoch(whole_number("epoch", epoch))
        elif (consumer := self._observe()).dispatcher is not None:
            self._check(consumer, self._stream())  # workers would tell only the main process

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as a few plain values that JSON can hold."""
        if self._observe().is_direct:
            keep_fetcher_open()
        stream = self._stream()
        state = self._loops().save(stream)
        state["pages"] = f"{stream.hash_of_pages():016x}"
        return state | {"dealt": True} if self._is_dealt else state

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Makes the next loop go on from a saved place, given as a list of all ranks' states.

        With another number of ranks or batch size, each row that was left still comes once. One
        state may stand for all, except with packing or buckets, where it serves only its own rank.
        A state from another dataset or order raises `UsageError`.
        """
        states: list[Any] = list(state) if isinstance(state, list | tuple) and state else [state]
        saved, consumer = from_stored(states[0]), self._observe()
        if self._recipe.moves_apart and not in_worker() and (fit_loop := starting_fit_loop()):
            states = _lightning.states_of_all_ranks(fit_loop, states[0])
        if consumer.loader is None and states[0].get("dealt"):
            self._is_dealt = True
        stream = self._stream(saved.stride, Consumer(batch_steps=saved.turn_steps))
        self._loops().load(states, stream, is_deferred=consumer.loader is not None or in_worker())

    def stats(self) -> dict[str, Any]:
        """The dataset's counters in this process, read-ahead included, and `dropped_samples`.

        With packing or buckets it also has this rank's `tokens`, `padded_tokens` and
        `dropped_tokens` in the present or the last epoch.
        """
        stats = {**self.dataset.stats(), "dropped_samples": self.dropped_samples}
        if self._recipe.moves_apart:
            position = self._loops().progress().position
            mark = core.Bookmark() if position is None else position.bookmark
            stats.update(
                tokens=mark.tokens, padded_tokens=mark.padding, dropped_tokens=mark.dropped
            )
        return stats

    def __getstate__(self) -> dict[str, Any]:
        self._group_share = group_share() or self._group_share
        crew = self._crew_for(starting_iterator())
        return vars(self) | {"_own_loops": self._own_loops.for_a_copy(), "_crew": crew}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _own_loops=Loops(NextLoop.progress(state["_own_loops"])))
        _loaders[id(self)] = self

    @abstractmethod
    def _delivery(self) -> Delivery: ...

    def _check(self, consumer: Consumer, stream: Stream) -> None:
        """Raises if a loop under this consumer would deliver wrong rows."""
        if self._order_name:
            share = Share(stream.settings.rank, stream.settings.world_size)
            _agreement.check(share, self._data_name, self._order_name)

    def _shares_with_workers(self) -> bool:
        return True

    def _observe(self, is_loop: bool = False) -> Consumer:
        """Notes who is calling. A call from outside any DataLoader or loop changes nothing."""
        if self._crew_of_worker() is not None:
            return Consumer()
        consumer = find_consumer(self)
        if is_loop or consumer.loader is not None or consumer.deals:
            self._is_dealt = consumer.deals
        if consumer.dispatcher is not None and self._settings.drop_last:
            # A DataLoader without a batch size refuses the option.
            consumer.dispatcher._drop_last |= not self._single_samples
        return consumer

    def _share(self) -> Share:
        if self._is_dealt:
            if self._given_share is not None and self._given_share.world_size > 1:
                raise UsageError(
                    "Accelerate shares a prepared DataLoader's batches among the ranks, so with "
                    "rank= and world_size= most rows would never be read. Leave those out, or do "
                    "not prepare the DataLoader"
                )
            return EVERYTHING
        # It is remembered, since a state may be saved after the group has been destroyed.
        self._group_share = group_share() or self._group_share
        return self._given_share or self._group_share or launcher_share()

    def _stream(self, workers: int = 1, consumer: Consumer | None = None) -> Stream:
        if (crew := self._crew_of_worker()) is not None:
            if crew.settings is None:
                raise crew.error or AssertionError
            settings = crew.settings
        else:
            turn_steps = consumer.batch_steps if consumer and workers > 1 else 1
            share = self._share()._asdict()
            settings = replace(self._settings, stride=workers, turn_steps=turn_steps, **share)
        return self._stream_of(settings)

    def _threads_ahead(self, transform: object) -> int:
        """A tokenizer runs on the thread that fetches, which should not be the loop's."""
        if transform is None:
            return int(self._recipe.pack is not None and self._recipe.pack.tokenize is not None)
        return self._settings.threads or self._recipe.mix._default_threads() or core.cores()

    def _stream_of(self, settings: Settings) -> Stream:
        streams = self._streams.get_or_make(dict)
        if settings not in streams:
            crew, share = self._crew_of_worker(), Share(settings.rank, settings.world_size)
            posts = _agreement.Posts(share, self._topic, crew.store_address if crew else None)
            streams[settings] = Stream(self._recipe, settings, self._single_samples, posts)
        return streams[settings]

    def _crew_of_worker(self) -> Crew | None:
        return self._crew if self._crew is not None and in_worker() else None

    def _loops(self) -> Loops:
        if not in_worker() or not self._shares_with_workers():
            return self._own_loops
        board = None if self._crew is None else self._crew.board
        return self._worker_loops.get_or_make(
            lambda: WorkerLoops(self._own_loops.for_a_copy().progress(), board, self._stream_of)
        )

    def _crew_for(self, iterator: Any) -> Crew | None:
        """Prepares the loop of a DataLoader that is starting workers, which may not read this."""
        if iterator is None or in_worker():
            return self._crew_of_worker()
        crews = self._crews.get_or_make(weakref.WeakKeyDictionary)
        if iterator not in crews:
            loader = find_consumer(self).loader
            iterable = sys.modules["torch.utils.data"].IterableDataset
            if not loader.num_workers or not isinstance(loader.dataset, iterable):
                return None
            crew = crews[iterator] = Crew(Board(loader.num_workers))
            try:
                self._begin_with_workers(crew, iterator)
            except Exception as error:
                crew.error = error.with_traceback(None)
            if loader.persistent_workers:
                again = partial(_begin_again, weakref.ref(self), crew, weakref.ref(iterator))
                call_before_later_loops(iterator, again)
        return crews[iterator]

    def _begin_with_workers(self, crew: Crew, iterator: Any) -> None:
        consumer, was_dealt = find_consumer(self), self._is_dealt
        self._is_dealt = consumer.deals
        try:
            stream = self._stream(crew.board.workers, consumer)
        finally:
            if not consumer.is_direct:
                self._is_dealt = was_dealt
        self._check(consumer, stream)
        self._own_loops.lead(crew.board, stream, consumer, iterator)
        crew.settings = settings = stream.settings
        crew.store_address = _agreement.store_address(Share(settings.rank, settings.world_size))


def _begin_again(source: weakref.ref[BaseLoader], crew: Crew, iterator: weakref.ref[Any]) -> None:
    if (loader := source()) is not None and crew.board.is_used:
        loader._begin_with_workers(crew, iterator())


_loaders: weakref.WeakValueDictionary[int, BaseLoader] = weakref.WeakValueDictionary()


def _prepare_for_fork() -> None:
    iterator = starting_iterator() if _loaders else None
    for loader in list(_loaders.values()):
        loader._crew = loader._crew_for(iterator)


os.register_at_fork(before=_prepare_for_fork)
