"""Begins a loader's loops where its `core.Progress` says, and keeps that up to date."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _lightning
from ._dispatch import Dispatch
from ._errors import UsageError
from ._findings import Findings
from ._frameworks import Consumer, current_fetcher
from ._job import worker_place
from ._native import ProcessLocal, core
from ._pass import Delivery, Pass
from ._settings import Settings
from ._state import NextLoop, from_stored, to_stored
from ._stream import Stream
from ._watch import Watch
from ._workers import Board, batches_taken, joint_state, left_checker, turn_among

if TYPE_CHECKING:
    from ._core import _Learnt


class Loops:
    """For the process that uses the batches."""

    def __init__(self, progress: core.Progress) -> None:
        self._progress = progress
        # Each brings the progress up to date with a watched loop, and is false once that is over.
        self._updates: ProcessLocal[list[Callable[[], bool]]] = ProcessLocal()
        self._led: ProcessLocal[dict[Board, Watch]] = ProcessLocal()
        self._is_exact = True
        self._loaded: core.Cursor | None = None

    def progress(self) -> core.Progress:
        if updates := self._updates.get():
            updates[:] = [update for update in updates if update()]
        return self._progress

    def set_epoch(self, epoch: int) -> None:
        self.progress().set_epoch(epoch + 1)
        self._is_exact = True

    def save(self, stream: Stream) -> dict[str, Any]:
        progress = self.progress()
        if not self._is_exact:
            raise UsageError(
                "only the DataLoader's workers know how far they are, since their batches come out "
                "of order or through another dataset: use num_workers=0, or the state_dict() of "
                "torchdata's StatefulDataLoader"
            )
        state = progress.position or stream.start.at(progress.next_epoch, 0).state
        return to_stored(state) | {"worker": 0, "workers": 1}

    def load(self, states: Sequence[Mapping[str, Any]], stream: Stream, is_deferred: bool) -> None:
        for state in states:
            from_stored(state)
            if state.get("workers", 1) != 1:
                raise UsageError(
                    f"cannot resume: the state is that of worker {state.get('worker')} of "
                    f"{state['workers']}; load it through a StatefulDataLoader with as many workers"
                )
        self.progress()
        self._load(states, stream, is_deferred)

    def extent(self, stream: Stream) -> core.Cursor:
        """For its counts, which are its own in an epoch that goes on with other settings."""
        position = self.progress().position
        has_history = (
            position is not None and position.history and self._progress.epoch == position.epoch
        )
        return self._loaded if has_history and self._loaded else stream.start

    def for_a_copy(self) -> NextLoop:
        """A copy that is made in the midst of a loop goes on from there."""
        progress = self.progress()
        if progress.is_under_way and self._is_exact and (position := progress.position):
            return NextLoop(position.epoch - 1, False, to_stored(position))
        return NextLoop.of(progress)

    def iterate(self, stream: Stream, consumer: Consumer, delivery: Delivery) -> Iterator[Any]:
        self._follow_trainer(stream, consumer)
        self._is_exact = True
        if consumer.wants_nothing:
            return iter(())
        if consumer.prefetcher is None or not consumer.is_direct:
            look = consumer.look_steps
            batches = Pass(
                lambda: (stream, core.Loop(self._progress, self._start(stream), look)), delivery
            )
        else:
            start, steps = self._start(stream), consumer.batch_steps
            found = Findings(steps)
            first, watch = self._watch(
                stream,
                consumer,
                lambda: -(-(ahead.cursor.step - start.step) // steps),
                found.recent,
            )
            ahead: core.Loop = core.Loop(core.Progress(start.epoch), first, 0)
            batches = Pass(lambda: (stream, ahead), delivery, found.add)
            watch.end_with(batches)
            self._updates.get_or_make(list).append(watch.update)
        if not consumer.is_idle:
            batches.begin()
        return batches

    def lead(self, board: Board, stream: Stream, consumer: Consumer, iterator: Any) -> None:
        """Tells a DataLoader's workers where to begin, and follows their loop."""
        led = self._led.get_or_make(dict)
        if board in led:
            led[board].end()
        self._follow_trainer(stream, consumer)
        findings = partial(board.findings, board.loops + 1)
        first, watch = self._watch(stream, consumer, batches_taken(iterator), findings)
        watch.end_with(iterator)
        loop = NextLoop.of(self._progress)
        if consumer.dispatcher is not None and first.step != self._start(stream).step:
            loop = loop._replace(loaded=to_stored(first.state))
        board.announce(loop, is_empty=consumer.wants_nothing)
        led[board] = watch
        is_exact = consumer.is_direct and getattr(consumer.loader, "in_order", True)
        counts = not consumer.wants_nothing
        is_left = left_checker(consumer.loader)
        was_used = has_loaded = False
        if consumer.is_direct:
            board.mark_used()

        def update() -> bool:
            nonlocal was_used, has_loaded
            if board.is_used and not was_used:
                was_used, self._is_exact = True, is_exact
            if not has_loaded and (states := board.posted()):
                has_loaded = True
                self._load([joint_state(states)], stream, is_deferred=True)
                watch.restart(self._start(stream), self._progress)
            if is_left():
                watch.end()
            goes_on = watch.update() if was_used and counts else not watch.has_ended
            if not goes_on and led.get(board) is watch:
                del led[board]
            return goes_on

        self._updates.get_or_make(list).append(update)

    def _watch(
        self,
        stream: Stream,
        consumer: Consumer,
        fetched: Callable[[], int],
        findings: Callable[[], list[_Learnt]],
    ) -> tuple[core.Cursor, Watch]:
        """Where to read from, and what follows the loop."""
        first = start = self._start(stream)
        if consumer.dispatcher is not None:
            dispatch = Dispatch(consumer, stream, start)
            first, fetched = start.at(start.epoch, start.step - dispatch.rereads), dispatch.fetched
        return first, Watch(start, self._progress, consumer, fetched, findings)

    def _load(self, states: Sequence[Mapping[str, Any]], stream: Stream, is_deferred: bool) -> None:
        """A DataLoader holds a state back until its loop, so a `set_epoch` is really the later."""
        progress, place = self._progress, stream.cursor([from_stored(one) for one in states])
        self._loaded = place
        epoch, is_later = progress.next_epoch, is_deferred and progress.is_chosen
        if is_later and progress.to_resume is not None:  # a trainer's place in mid-epoch
            if place.state.has_begun and not place.epoch_is_over:
                progress.load(place.state, False)
        else:
            progress.load(place.state, place.epoch_is_over)
            if is_later and epoch >= place.epoch:
                progress.set_epoch(epoch)
        self._is_exact = True

    def _start(self, stream: Stream) -> core.Cursor:
        saved = self._progress.to_resume
        if saved is None or not (saved.has_begun or saved.inherited):
            return stream.start.at(self._progress.next_epoch, 0)
        return stream.cursor([saved])

    def _follow_trainer(self, stream: Stream, consumer: Consumer) -> None:
        self._go_to_trainer(stream, consumer)
        if consumer.fit_loop and stream.recipe.moves_apart and not consumer.wants_nothing:
            epoch, step = self._progress.next_epoch - 1, self._start(stream).step
            _lightning.leave_mark(consumer.fit_loop, epoch, step, consumer.batch_steps)

    def _go_to_trainer(self, stream: Stream, consumer: Consumer) -> None:
        """A trainer that resumes knows where it is, even if no state was kept for the loader."""
        progress, start = self.progress(), consumer.start
        if start is None:
            return
        if start.skips_epochs and stream.recipe.moves_apart:
            raise UsageError(
                "cannot resume: with packing or buckets the dataset has no length, so the Trainer "
                "cannot find a place after the first epoch, and would repeat rows. Pass "
                "ignore_data_skip=True and give the dataset another seed, to go on in a new order"
            )
        loaded, resumed = progress.loaded, progress.to_resume
        if start.batches:
            if resumed is None or not resumed.has_begun:
                epoch = progress.next_epoch if progress.is_chosen else start.epoch + 1
                place = stream.start.at(epoch, start.batches * consumer.batch_steps)
                progress.load(place.state, place.epoch_is_over)
                progress.set_epoch(epoch)
            elif resumed.history and not stream.recipe.moves_apart:
                left = self._start(stream).steps - resumed.step
                if left > stream.start.steps - start.batches * consumer.batch_steps:
                    raise UsageError(
                        f"cannot resume: the trainer has counted {start.batches} batches of this "
                        f"epoch, and would end it before the {left} that are left. Finish it "
                        "with the ranks and the batch size that it began with"
                    )
        elif not progress.is_chosen and loaded is None:
            progress.set_epoch(start.epoch + 1)
        elif not progress.is_chosen and start.batches == 0 and loaded is not None:
            progress.set_epoch(loaded.epoch + loaded.has_begun)


class WorkerLoops(Loops):
    """For a DataLoader's worker, which takes its turns at the steps of each loop."""

    def __init__(
        self, progress: core.Progress, board: Board | None, stream_of: Callable[[Settings], Stream]
    ) -> None:
        super().__init__(progress)
        self._board = board
        self._stream_of = stream_of
        self._loops_seen = 0
        self._fetcher: Any = None
        self._own_state: Mapping[str, Any] | None = None
        self._current: tuple[Stream, core.Loop] | None = None

    def progress(self) -> core.Progress:
        if self._board is None:
            return self._progress
        # A slow worker may begin a loop that has been given up after the next was announced.
        loops, fetcher = self._board.loops, current_fetcher() or self._fetcher
        if loops != self._loops_seen or self._fetcher not in (None, fetcher):
            self._progress, self._loops_seen = self._board.start_of(loops).progress(), loops
            self._own_state = self._current = None
        self._fetcher = fetcher
        return self._progress

    def save(self, stream: Stream) -> dict[str, Any]:
        self.progress()
        if self._own_state is not None:
            return dict(self._own_state)
        stream, loop = self._current or self._begin(stream)
        worker, workers = worker_place()
        steps = stream.settings.turn_steps
        return to_stored(loop.cursor.state) | {
            "worker": worker,
            "workers": workers,
            "worker_steps": steps,
        }

    def load(self, states: Sequence[Mapping[str, Any]], stream: Stream, is_deferred: bool) -> None:
        self.progress()
        self._current, state = None, states[0]
        if len(states) > 1 or (state.get("worker", 0), state.get("workers", 1)) != worker_place():
            return super().load(states, stream, is_deferred)
        stream.cursor([from_stored(state)])
        self._own_state = dict(state)
        if self._board is not None:
            self._board.mark_used()
            self._board.post(worker_place()[0], state)

    def iterate(self, stream: Stream, consumer: Consumer, delivery: Delivery) -> Iterator[Any]:
        self.progress()
        if self._board is not None:
            self._board.mark_used()
            if self._board.is_empty(self._loops_seen):
                return iter(())
        found, board, loop = Findings(stream.settings.turn_steps), self._board, self._loops_seen

        def report(learnt: _Learnt) -> None:
            if board is not None and found.add(learnt):
                board.report(worker_place()[0], loop, found.recent())

        batches = Pass(lambda: self._begin(stream), delivery, report)
        # A StatefulDataLoader asks for the first batch only once every worker has its state.
        if self._own_state is None and not consumer.is_idle:
            batches.begin()
        return batches

    def _begin(self, stream: Stream) -> tuple[Stream, core.Loop]:
        own, worker = self._own_state, worker_place()[0]
        if own is None:
            start = self._start(stream).turns_later(worker)
        else:
            states = self._board and self._board.posted()
            self._load([joint_state(states) if states else own], stream, is_deferred=True)
            if not states and not own["finished"]:  # the others may have steps left
                self._progress.set_epoch(own["epoch"] + 1)
            resumed = self._progress.to_resume
            if (
                resumed is not None
                and self._progress.next_epoch == own["epoch"] + 1
                and len(resumed.history) == len(own.get("history", ()))
            ):
                settings = replace(stream.settings, turn_steps=own.get("worker_steps", 1))
                stream = self._stream_of(settings)
                start = self._start(stream)
                start = start if start.epoch_is_over else start.at(start.epoch, own["step"])
            else:
                start = self._start(stream).turns_later(
                    turn_among(states, worker) if states else worker
                )
        self._current = stream, core.Loop(self._progress, start, 0)
        self._own_state = None
        return self._current
