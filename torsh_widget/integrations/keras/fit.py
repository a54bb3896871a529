"""One call of `fit`: its batches, gathered into optimizer steps."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import keras

from ... import metric_names as names
from ...worker.interface import Publisher, WorkerHandle, clock, waiter
from ..recorder import Recorder, harmless
from .tap import BACKEND, ITERATION, SAMPLES_IN_EPOCH, Values

_LONGEST_WAIT_AFTER_ERROR = 2.0


class Fit:
    def __init__(
        self, recorder: Recorder, pub: Publisher, model: Any, batches: int, a_step: int, iteration: int
    ) -> None:
        """`batches` were trained before, `iteration` is the optimizer's count, and a step takes `a_step`."""
        self._recorder = recorder
        self._pub = pub
        self._batches, self._a_step = batches, a_step
        self._first_step = batches // a_step
        self._most_at_once = 1 if BACKEND == "torch" else model.steps_per_execution
        # Under one of Keras's distributions, JAX's step sees the batches of all processes as one.
        is_global = BACKEND == "jax" and keras.distribution.distribution() is not None
        self._processes = WorkerHandle(pub).world_size if is_global else 1
        self._iteration = iteration
        self._behind: Future[None] | None = None
        self._per_batch: set[str] = set()
        self._epoch = 0
        self._samples_in_epoch = self._since = 0.0
        self._validation = 0.0, 0.0  # the start and end of the last
        self._begin_step()
        recorder.at_current_step = self._at_last_step
        self._phases = None
        if BACKEND == "torch" and not model.jit_compile:
            from .phases import Phases

            self._phases = Phases(pub, model, accumulates=a_step > 1)
        else:
            WorkerHandle(pub).sample_lines()

    def _begin_step(self) -> None:
        self._losses: list[Any] = []
        self._samples: int | None = 0
        self._seconds = 0.0

    @property
    def _is_recording(self) -> bool:
        return self._recorder.pub is self._pub

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, self._samples_in_epoch, self._since = epoch, 0.0, clock()

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self._phases.timing_optimizer() if self._phases and self._is_recording else nullcontext():
                yield
        except StopIteration:  # the data has run out
            raise
        except BaseException as error:
            self.catch_up(_LONGEST_WAIT_AFTER_ERROR)
            if self._is_recording:
                self._recorder.end(error)
            raise

    @harmless
    def add(self, logs: Values, tapped: Values) -> None:
        """JAX's loop runs ahead of its device, so another thread sees when each batch is really done."""
        now = clock()
        if BACKEND == "jax":
            outputs = (*tapped.values(), *logs.values())
            is_done = all(output.is_ready() for output in outputs if hasattr(output, "is_ready"))
            if not is_done or (self._behind is not None and not self._behind.done()):
                self._behind = waiter.run(
                    partial(self._add_when_done, logs, tapped, now if is_done else None)
                )
                return
        self._add(logs, tapped, now)

    @harmless
    def _add_when_done(self, logs: Values, tapped: Values, done_at: float | None) -> None:
        import jax

        jax.block_until_ready((logs, tapped))  # type: ignore[no-untyped-call]
        self._add(logs, tapped, max(done_at or clock(), self._since))

    def catch_up(self, timeout: float | None = None) -> None:
        if self._behind is not None:
            wait([self._behind], timeout)

    def _add(self, logs: Values, tapped: Values, now: float) -> None:
        """Of the batches that one call has trained on, only the last is seen."""
        if not self._is_recording:
            return
        before = self._batches // self._a_step
        batches = self._count_batches(tapped)
        self._batches += batches
        self._count_samples(tapped, batches)
        self._seconds, self._since = self._seconds + now - self._since, now
        running_loss = logs.pop(names.LOSS, None)
        if names.LOSS in tapped:
            self._losses.append(tapped[names.LOSS])
        elif running_loss is not None:
            logs["running_loss"] = running_loss
        if names.LEARNING_RATE in tapped:
            logs[names.LEARNING_RATE] = tapped[names.LEARNING_RATE]
        if steps := self._batches // self._a_step - before:
            self._end_step(logs, steps)

    def _count_batches(self, tapped: Values) -> int:
        if self._most_at_once == 1 or ITERATION not in tapped:
            return int(self._most_at_once)
        # An epoch's last call can be short.
        before, self._iteration = self._iteration, int(tapped[ITERATION]) + 1
        counted = self._iteration - before
        return counted if 0 < counted <= self._most_at_once else int(self._most_at_once)

    def _count_samples(self, tapped: Values, batches: int) -> None:
        samples = tapped.get(names.SAMPLES) if batches == 1 else None
        if self._most_at_once > 1 and SAMPLES_IN_EPOCH in tapped:
            before, self._samples_in_epoch = self._samples_in_epoch, float(tapped[SAMPLES_IN_EPOCH])
            samples = self._samples_in_epoch - before
        if samples is None or self._samples is None:
            self._samples = None
        else:
            self._samples += round(float(samples) / self._processes)

    def _end_step(self, logs: Values, steps: int) -> None:
        if self._phases is not None:
            self._phases.end_step()
        elif self._seconds > 0:
            logs[names.STEP_TIME] = self._seconds * 1000 / steps
            if self._samples is not None:
                logs[names.THROUGHPUT] = self._samples / self._seconds
        step = self._last_step
        if steps > 1 and step - steps < self._first_step:  # or the attempt would seem to begin later
            self._recorder.log({}, self._first_step, epoch=self._epoch)
        self._per_batch.update(logs)
        self._recorder.log(logs, step, epoch=self._epoch, samples=self._samples)
        for loss in self._losses:  # values at one step are averaged
            self._recorder.log({names.LOSS: loss}, step)
        self._begin_step()

    @property
    def _last_step(self) -> int:
        return max(self._batches // self._a_step - 1, self._first_step)

    def _at_last_step(self, log: Callable[[int], None]) -> None:
        """While JAX's device is behind, the call takes its turn after the batches that came before it."""
        if self._behind is None or self._behind.done():
            log(self._last_step)
        else:
            self._behind = waiter.run(lambda: log(self._last_step))

    def begin_validation(self) -> None:
        self._validation = clock(), 0.0

    def end_validation(self) -> None:
        self._validation = self._validation[0], clock()

    def end_epoch(self, logs: Values) -> None:
        """Records validation, and whatever other callbacks have added."""
        self.catch_up()
        worker, (began, ended) = WorkerHandle(self._pub), self._validation
        worker.interlude()
        worker.add_validation(max(ended - max(began, self._since), 0.0))  # none that a step has followed
        self.log_additions(logs)

    def log_additions(self, logs: Values) -> None:
        news = {name: value for name, value in logs.items() if name not in {*self._per_batch, names.LOSS}}
        self._recorder.log(news, self._last_step)
