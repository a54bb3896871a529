"""The wrapper that `Publisher.batches` puts around a loader."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from threading import get_ident
from typing import Any, Generic, TypeVar

from ..outbox import clock
from ..values.loader_samples import LoaderSamples
from .assigner import MOST_QUEUED, StepAssigner
from .pass_start import PassStart
from .schedule import LoaderPass, Schedule
from .timer import StepTimer

Item = TypeVar("Item")

_TRY_EVERY = 8  # turns, so that a loop that is never steady pays little for asking
_CROWDED = MOST_QUEUED // 2  # a fast loop empties the queue between two steps, before a `log` has to


class Batches(Generic[Item]):
    """Yields the loader's items unchanged. It can be iterated again whenever the loader can."""

    def __init__(
        self, loader: Iterable[Item], assigner: StepAssigner, schedule: Schedule, owner: object
    ) -> None:
        self._loader = loader
        self._assigner, self._timer = assigner, assigner.stop_queueing()
        self._schedule = schedule
        self._owner = owner  # a Publisher that nothing refers to is closed

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Item]:
        # A steady pass only notes the times. That is written out, since a call costs microseconds when cold.
        assigner, queued, timer = self._assigner, self._assigner.queued, self._timer
        source = LoaderPass(self._schedule, _length(self._loader))
        count = LoaderSamples(self._loader).count
        start = None if timer.step is None else PassStart(timer.stalls, self._loader)  # the first is start-up
        try:
            items, direct_turns, asked = None, 0, clock()
            assigner.stop_queueing().enter_phase("data", asked)
            while True:
                try:
                    items = iter(self._loader) if items is None else items
                    item = next(items)
                    fetched = clock()
                    if start is not None and not start.note_fetch(fetched - asked):
                        start = None
                    if is_steady := assigner.steady_pass is source:
                        samples = count(item)
                        if len(queued) > _CROWDED:
                            assigner.assign_queued()
                        queued.append((_begin_turn, (timer, source, fetched, clock(), samples, get_ident())))
                except BaseException as error:
                    assigner.stop_queueing().leave_phase(clock(), keep=False)
                    if isinstance(error, StopIteration):
                        return
                    raise
                if not is_steady:
                    assigner.stop_queueing().leave_phase(fetched)
                    samples = count(item)
                    timer.begin_batch(source, clock(), samples)
                    if direct_turns % _TRY_EVERY == 0:
                        assigner.queue_if_steady(source)
                    direct_turns += 1
                is_closed = True
                try:
                    yield item
                    is_closed = False
                finally:
                    del item  # or two batches would be in memory during the next fetch
                    asked = clock()
                    if is_steady := assigner.steady_pass is source and not is_closed:
                        queued.append((_end_turn, (timer, source, asked)))
                    else:
                        assigner.stop_queueing().end_batch(source, asked, is_closed=is_closed)
                if not is_steady:
                    timer.enter_phase("data", clock())
        finally:
            assigner.stop_queueing().end_pass(source)
            if start is not None:
                start.end()


def _begin_turn(
    timer: StepTimer, source: LoaderPass, fetched: float, began: float, samples: int | None, thread: int
) -> None:
    timer.leave_phase(fetched)
    timer.begin_batch(source, began, samples)
    timer.activity.thread = thread


def _end_turn(timer: StepTimer, source: LoaderPass, asked: float) -> None:
    timer.end_batch(source, asked, is_closed=False)
    timer.enter_phase("data", asked)


def _length(loader: Any) -> int | None:
    with suppress(Exception):  # loaders of unknown length raise all sorts
        return len(loader)
    return None
