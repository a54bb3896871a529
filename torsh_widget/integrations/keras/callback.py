"""The callback, and what it reads of a model as its fit begins."""

import sys
from contextlib import suppress
from types import FrameType
from typing import Any

import keras

from ..loop_exit import calling_frame
from ..metrics_media import take_media
from ..recorder import Recorder, harmless
from .fit import Fit
from .last_hooks import add_last_hooks
from .tap import BACKEND, TrainFunctionHook, Values, iteration_counter


class TorshCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Publishes each `fit`. The options are those of `Publisher`."""

    # It has no hook for a batch's end: one would make Keras wait for the device at every step.

    _ends_last = False  # the run stays open for the `on_train_end` of the callbacks after this one
    _in_logs: frozenset[str] = frozenset()  # the names that this callback left in the epoch's logs

    def __init__(self, name: str | None = None, **publisher_options: Any) -> None:
        super().__init__()
        self._recorder = Recorder(name, publisher_options)
        self._fit: Fit | None = None
        self._has_begun = False

    def on_train_begin(self, logs: Values | None = None) -> None:
        self._fit, self._has_begun, self._ends_last = None, False, False

    @harmless
    def on_epoch_begin(self, epoch: int, logs: Values | None = None) -> None:
        if not self._has_begun:  # only now has `BackupAndRestore` done its work
            self._has_begun = True
            self._add_last_hooks()
            self._begin(epoch)
        if self._fit is not None:
            self._fit.begin_epoch(epoch)

    def _add_last_hooks(self) -> None:
        def after_train_end(logs: Values | None) -> None:
            self._end(logs)
            if remove is not None:
                remove()

        remove = add_last_hooks(on_epoch_end=self._after_epoch_end, on_train_end=after_train_end)
        self._ends_last = remove is not None

    def _begin(self, epoch: int) -> None:
        model, epochs, an_epoch = self.model, self.params.get("epochs"), self.params.get("steps")
        optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        a_step = getattr(optimizer, "gradient_accumulation_steps", None) or 1
        iteration = 0 if optimizer is None else int(keras.ops.convert_to_numpy(iteration_counter(optimizer)))
        batches = iteration or epoch * (an_epoch or 0)  # the optimizer's state may not have been restored
        pub = self._recorder.begin(
            start_step=batches // a_step,
            resumed=batches > 0,
            total_steps=(batches + (epochs - epoch) * an_epoch) // a_step if epochs and an_epoch else None,
            total_epochs=epochs,
            config=_settings(model, optimizer) | {"epochs": epochs, "steps_per_epoch": an_epoch},
            loop=_fit_frame(),
            **_place_among_jax_processes(),
        )
        if pub is not None:
            self._fit = TrainFunctionHook.of(model).listener = Fit(
                self._recorder, pub, model, batches, a_step, iteration
            )

    @harmless
    def on_test_begin(self, logs: Values | None = None) -> None:
        if self._fit is not None:
            self._fit.begin_validation()

    @harmless
    def on_test_end(self, logs: Values | None = None) -> None:
        if self._fit is not None:
            self._fit.end_validation()

    @harmless
    def on_epoch_end(self, epoch: int, logs: Values | None = None) -> None:
        logs = {} if logs is None else logs
        if self._fit is not None:
            self._fit.end_epoch(logs)
        take_media(logs)  # the progress bar comes last, and would raise
        self._in_logs = frozenset(logs)

    @harmless
    def _after_epoch_end(self, epoch: int, logs: Values) -> None:
        """Records what the callbacks after this one have added."""
        media = take_media(logs)
        if self._fit is not None:
            self._fit.log_additions({name: logs[name] for name in logs if name not in self._in_logs} | media)
        self._in_logs = frozenset(logs)

    def on_train_end(self, logs: Values | None = None) -> None:
        if not self._ends_last:
            self._end(logs)

    @harmless
    def _end(self, logs: Values | None) -> None:
        if self._fit is not None:
            self._fit.catch_up()
            if media := take_media(logs or {}):
                self._fit.log_additions(media)
        self._recorder.end()
        if self._fit is not None:
            self._fit = TrainFunctionHook.of(self.model).listener = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": None, "_fit": None}

    def __repr__(self) -> str:
        return self._recorder.describe(self)


def _settings(model: Any, optimizer: Any) -> dict[str, Any]:
    settings = {
        "backend": BACKEND,
        "model": model.name,
        "dtype_policy": model.dtype_policy.name,
        "jit_compile": model.jit_compile,
        "steps_per_execution": model.steps_per_execution,
    }
    with suppress(ValueError):  # the model is not built
        settings["parameters"] = model.count_params()
    with suppress(AttributeError, NotImplementedError):  # no optimizer, or a schedule with no config
        settings |= {
            ("optimizer" if key == "name" else key): it for key, it in optimizer.get_config().items()
        }
    if isinstance(loss := getattr(model.loss, "name", model.loss), str):
        settings["loss"] = loss
    return settings


def _fit_frame() -> FrameType | None:
    """Keras cuts its own frames from a traceback, all but that of the wrapper which does so."""
    fit = calling_frame(lambda frame: frame.f_code.co_name == "fit")
    wrapper = fit and fit.f_back
    return wrapper if wrapper and wrapper.f_code.co_name == "error_handler" else fit


def _place_among_jax_processes() -> dict[str, int]:
    if BACKEND != "jax" or (jax := sys.modules["jax"]).process_count() == 1:
        return {}
    return {"rank": jax.process_index(), "world_size": jax.process_count()}
