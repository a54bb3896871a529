"""One call of Lightning's `Trainer.fit`, on one rank: its steps, their values, and how many are to come."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from torch import Tensor

from ... import metric_names as names
from ...protocol.time_use import CHECKPOINTS, VALIDATION
from ...worker.interface import LoaderSamples, Publisher
from ..pytorch.driven import TrainingStep, time_method, watch_trainer
from ..recorder import Recorder, harmless
from .logged import X_AXIS, LoggedValues

_TRAINER_SETTINGS = ("max_epochs", "max_steps", "accumulate_grad_batches", "gradient_clip_val", "precision")


def begin_attempt(recorder: Recorder, trainer: Any) -> Publisher | None:
    settings: dict[str, Any] = {}
    for part in (trainer.datamodule, trainer.lightning_module):
        if getattr(part, "_log_hyperparams", False):  # not after save_hyperparameters(logger=False)
            settings.update(part.hparams)
    settings.setdefault("trainer", {name: getattr(trainer, name) for name in _TRAINER_SETTINGS})
    return recorder.begin(
        start_step=_steps_done(trainer),
        resumed=trainer.global_step > 0,
        total_epochs=trainer.max_epochs,
        rank=trainer.global_rank,
        world_size=trainer.world_size,
        config=settings,
    )


def _steps_done(trainer: Any) -> int:
    """`global_step` counts each of several optimizers, where Lightning's loggers count the batch once."""
    return int(min(trainer.global_step, trainer.fit_loop.total_batch_idx + 1))


class Fit:
    """Records one fit. A step ends with each batch in which an optimizer stepped."""

    def __init__(self, recorder: Recorder, pub: Publisher, trainer: Any) -> None:
        self._recorder = recorder
        self._trainer = trainer
        self._logged = LoggedValues(trainer)
        self._next_step = self._first_step = _steps_done(trainer)
        self._step = max(self._next_step - 1, 0)  # that of the latest batch
        self._global_step = self._first_global_step = trainer.global_step
        self._batches = 0
        self._batches_ready: int | None = None  # Lightning's count, as of the latest batch
        self._samples: int | None = 0
        self._loader_samples = LoaderSamples(None)
        self._loader = 0  # its id, as Lightning can load it anew each epoch
        self._rates: dict[str, Any] = {}
        self._stated: int | None = None  # the latest step that a training batch has logged
        self._stride = 1  # between such steps
        self._is_stated = False  # the batch under way has logged its step
        self._loss: Tensor | None = None
        step = TrainingStep(trainer.strategy.model, self._keep_loss)
        self.watcher = watch_trainer(recorder, pub, trainer.strategy, step, trainer.optimizers)
        self.validation = recorder.cleanup.enter_context(ExitStack())  # it holds the one under way
        time_method(recorder, self.watcher, trainer, "save_checkpoint", CHECKPOINTS)
        recorder.at_current_step = self._at_current_step
        # These come after the last hook that may log.
        recorder.intercept(trainer._logger_connector, "update_train_step_metrics", self._after_batch)
        recorder.intercept(trainer._logger_connector, "log_metrics", self._before_loggers)

    @harmless
    def _keep_loss(self, result: Any) -> None:
        """What a callback is given has been divided by `accumulate_grad_batches`."""
        loss = result.get("loss") if isinstance(result, Mapping) else result
        self._loss = loss.detach() if isinstance(loss, Tensor) and loss.numel() == 1 else None

    def begin_validation(self) -> None:
        self.validation.enter_context(self.watcher.timing(VALIDATION))

    def begin_batch(self) -> None:
        self.watcher.begin_batch()
        self._step = self._next_step
        self._batches_ready = self._trainer.fit_loop.epoch_loop.batch_progress.total.ready
        if len(optimizers := self._trainer.optimizers) > 1:
            rates = [optimizer.param_groups[0].get("lr") for optimizer in optimizers]
            labels = [names.LEARNING_RATE, *(f"{names.LEARNING_RATE}_{n}" for n in range(1, len(rates)))]
            self._rates = {label: rate for label, rate in zip(labels, rates, strict=True) if rate is not None}

    def end_batch(self, batch: Any, index: int) -> None:
        trainer, loss, self._loss = self._trainer, self._loss, None
        self._batches += 1
        if id(loader := trainer.train_dataloader) != self._loader:
            self._loader, self._loader_samples = id(loader), LoaderSamples(loader)
        samples = self._loader_samples.count(batch)
        self._samples = None if samples is None or self._samples is None else self._samples + samples
        values = self._rates | self._logged.of_batch()
        if loss is not None and names.LOSS not in self._logged.batch_names:
            values[names.LOSS] = loss
        stated = _pop_step(values)
        self._is_stated = stated is not None
        if stated is not None:
            if self._stated is not None and stated > self._stated:
                self._stride = stated - self._stated
            self._stated = stated
        self._recorder.log(values, self._step if stated is None else stated)
        if trainer.global_step != self._global_step:
            self._end_step(index)

    def _end_step(self, index: int) -> None:
        trainer, samples, self._samples = self._trainer, self._samples, 0
        self._global_step, self._next_step = trainer.global_step, self._step + 1
        step = self._latest_step
        self._recorder.log({}, step, epoch=trainer.current_epoch, samples=samples)
        self.watcher.end_step()
        if (left := self._steps_left(index + 1)) < math.inf:
            self._recorder.expect(step + 1 + int(left) * (1 if step == self._step else self._stride))

    @property
    def _latest_step(self) -> int:
        """Measurements follow a logged step only if it runs ahead, since several batches cannot share one."""
        return max(self._step, self._stated) if self._is_stated and self._stated is not None else self._step

    def _at_current_step(self, log: Callable[[int], None]) -> None:
        """A callback that is listed earlier hears of a batch before this one does."""
        trainer = self._trainer
        is_new = trainer.fit_loop.epoch_loop.batch_progress.total.ready != self._batches_ready
        log(
            max(self._next_step, self._latest_step)
            if is_new and not trainer.validating
            else self._latest_step
        )

    def _steps_left(self, batches_done: int) -> float:
        """By whichever limit comes first. Under manual optimization, at the rate seen so far."""
        trainer, steps = self._trainer, self._next_step - self._first_step
        left = math.inf
        if trainer.max_steps >= 0:
            updates_a_step = (self._global_step - self._first_global_step) / steps
            left = math.ceil((trainer.max_steps - self._global_step) / updates_a_step)
        if (trainer.max_epochs or 0) > 0 and (batches := trainer.num_training_batches) < math.inf:
            is_automatic = trainer.lightning_module.automatic_optimization
            batches_a_step = trainer.accumulate_grad_batches if is_automatic else self._batches / steps
            later = (trainer.max_epochs - trainer.current_epoch - 1) * math.ceil(batches / batches_a_step)
            left = min(left, math.ceil((batches - batches_done) / batches_a_step) + later)
        return max(left, 0)

    def _after_batch(self, original: Callable[[], None]) -> None:
        self._record(self._logged.of_batch)
        original()

    def _before_loggers(self, original: Callable[..., None], metrics: Any, *args: Any, **kwargs: Any) -> None:
        self._record(lambda: self._logged.of_epoch(metrics))
        original(metrics, *args, **kwargs)

    @harmless
    def _record(self, read: Callable[[], dict[str, Any]]) -> None:
        values = read()
        stated = _pop_step(values)
        self._recorder.log(values, self._latest_step if stated is None else stated)


def _pop_step(values: dict[str, Any]) -> int | None:
    """The step that `self.log("step", ...)` has given these values, read as Lightning's loggers read it."""
    stated = float(values.pop(X_AXIS, math.nan))
    return int(stated) if math.isfinite(stated) else None
