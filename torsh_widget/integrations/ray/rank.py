"""One worker. Ray's hooks see neither the reported values nor the loop's end, so its context is wrapped."""

import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import wraps
from typing import Any

from ray.train.v2._internal.execution.context import get_train_context

from ... import metric_names as names
from ...worker.interface import WorkerHandle, holds_media
from ..interception import Interception
from ..metrics_media import split_media
from ..recorder import Recorder, harmless
from .checkpoints import Checkpoints

_EPOCH_SETTINGS = ("epochs", "num_epochs", "n_epochs", "max_epochs", "num_train_epochs")

Call = Callable[..., Any]


class RayWorker:
    def __init__(self, recorder: Recorder, checkpoints: Checkpoints) -> None:
        self._recorder = recorder
        self._checkpoints = checkpoints
        self._context = get_train_context()
        self._steps_done_by_report: dict[int, int] = {}
        self._ending = threading.Lock()
        runner = self._context.execution_context.training_thread_runner
        run = runner.run
        runner.run = lambda loop: run(self._recorded(loop))  # type: ignore[method-assign, assignment]
        if "ray.train.torch" in sys.modules:
            from .pytorch import AutoWatch

            AutoWatch(recorder)

    def _recorded(self, loop: Callable[[], Any]) -> Callable[[], Any]:
        @wraps(loop)
        def recorded() -> Any:
            self._begin()
            try:
                result = loop()
            except BaseException as error:
                self._end(error)
                raise
            self._end(None)
            return result

        return recorded

    @harmless
    def _begin(self) -> None:
        context, recorder = self._context, self._recorder
        settings = context.train_run_context.train_loop_config or {}
        epochs = (settings.get(name) for name in _EPOCH_SETTINGS)
        pub = recorder.begin(
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
            total_epochs=next((number for number in epochs if type(number) is int and number > 0), None),
            config=settings,
        )
        if pub is None:
            return
        recorder.intercept(context, "report", self._report)
        recorder.intercept(context, "get_checkpoint", self._get_checkpoint)
        recorder.intercept(context, "_wait_then_report", self._send_report)

    def stop(self) -> None:
        """If the loop is still running, Ray is about to kill it."""
        self._end(RuntimeError("Ray stopped this worker before its training loop had ended"))

    @harmless
    def _end(self, error: BaseException | None) -> None:
        with self._ending:  # `stop` must wait for a goodbye that is on its way
            self._recorder.end(error)

    def _get_checkpoint(self, get_checkpoint: Call) -> Any:
        if (checkpoint := get_checkpoint()) is not None:
            self._resume(checkpoint)
        return checkpoint

    @harmless
    def _resume(self, checkpoint: Any) -> None:
        """A loop that never asks for the checkpoint starts over."""
        if (pub := self._recorder.pub) is None or WorkerHandle(pub).current_step() is not None:
            return
        if (steps_done := self._checkpoints.steps_done_at(checkpoint)) is not None:
            WorkerHandle(pub).start_at(steps_done)
        elif "start_step" not in self._recorder.options:
            remedy = "so steps count from 0. Pass start_step to TorshCallback"
            self._recorder.warner.warn("resume", f"this run has not seen {checkpoint.path}, {remedy}")

    def _report(self, report: Call, metrics: Any, checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._log(metrics, saves=checkpoint is not None)
        pub = self._recorder.pub
        # A report is a barrier. Unless that counts as a wait, it hides a slow rank.
        is_wait = checkpoint is None and pub is not None and WorkerHandle(pub).is_watched
        with pub.phase("wait") if pub is not None and is_wait else nullcontext():
            return report(metrics, checkpoint, *args, **kwargs)

    @harmless
    def _log(self, metrics: Mapping[str, Any], *, saves: bool) -> None:
        if (pub := self._recorder.pub) is None:
            return
        values = _loggable(metrics)
        pub.log(values, epoch=values.pop(names.EPOCH, None))
        worker = WorkerHandle(pub)
        if saves:
            worker.interlude()
        self._steps_done_by_report[self._context.report_call_index + 1] = worker.steps_done()

    def _send_report(self, send: Call, training_report: Any, report_call_index: int) -> Any:
        """With an upload in the background, this comes many steps after the report."""
        if (steps_done := self._steps_done_by_report.pop(report_call_index, None)) is not None:
            Checkpoints.mark(training_report, steps_done)
        return send(training_report, report_call_index)


def keep_media_from_ray() -> None:
    """Ray sends a report's metrics to its controller, which stores those of a checkpoint as JSON."""

    def report_the_rest(report: Call, metrics: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(metrics, Mapping) and (parts := split_media(metrics))[0]:
            metrics = parts[1]
        return report(metrics, *args, **kwargs)

    Interception(get_train_context(), "report", report_the_rest)


def _loggable(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Reports also hold bare text and lists, which are no mistake there."""
    return {
        name: _loggable(value) if isinstance(value, Mapping) else value
        for name, value in metrics.items()
        if isinstance(value, Mapping)
        or holds_media(value)
        or (hasattr(value, "__float__") and getattr(value, "size", 1) == 1)
    }
