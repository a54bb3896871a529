"""One line for Lightning, under either import name: `Trainer(callbacks=[TorshCallback("name")])`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...worker.interface import is_disabled, may_sample
from .. import fits
from ..recorder import Recorder, harmless

if TYPE_CHECKING:
    from .fit import Fit

__all__ = ["TorshCallback"]


def _callback_classes() -> list[type]:
    """Each of the two packages has its own copy of the class, and its Trainer accepts no other."""
    packages = []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        with suppress(Exception):  # a broken leftover of one must not hide the other
            packages.append(import_module(package))
    packages = packages or [require("lightning.pytorch", "lightning", "The Lightning callback")]
    return list(dict.fromkeys(package.Callback for package in packages))


class TorshCallback(*_callback_classes()):  # type: ignore[misc]
    """Publishes every step of `Trainer.fit`, from every rank. The arguments are a `Publisher`'s."""

    _is_ending = False  # the run stays open for the `on_fit_end` of later callbacks and of the module

    def __init__(self, name: str | None = None, **publisher_options: Any) -> None:
        self._recorder = Recorder(name, publisher_options)
        self._fit: Fit | None = None
        self._is_setting_up = False

    @harmless
    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end_if_fitted()  # a test from an `on_fit_end` is no part of the fit
        self._is_setting_up = stage == "fit"
        if self._is_setting_up:
            self._recorder.intercept(trainer, "_run_stage", partial(self._run_loops, trainer))

    def _run_loops(self, trainer: Any, run: Callable[[], Any]) -> Any:
        """In a process that it has spawned, Lightning does not call `on_exception`."""
        from ..pytorch.loader_workers import sample_workers

        # It starts the loader's workers before the fit's first hook.
        stop_sampling = sample_workers(lambda: 0.0 if may_sample() and not is_disabled() else None)
        try:
            return run()
        except BaseException as error:
            self.on_exception(trainer, trainer.lightning_module, error)
            raise
        finally:
            stop_sampling()

    @harmless
    def on_sanity_check_start(self, *_: Any) -> None:
        """What it logs is left out, with no warning."""
        fits.enter(self._recorder)

    @harmless
    def on_sanity_check_end(self, *_: Any) -> None:
        fits.leave(self._recorder)

    @harmless
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        """The checkpoint is restored and the sanity check is over."""
        from .fit import Fit, begin_attempt

        self._is_setting_up = False
        if (pub := begin_attempt(self._recorder, trainer)) is not None:
            self._recorder.cleanup.callback(setattr, self, "_fit", None)
            self._fit = Fit(self._recorder, pub, trainer)

    @harmless
    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        if self._fit is not None:
            self._fit.begin_batch()

    @harmless
    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, index: int) -> None:
        if self._fit is not None:
            self._fit.end_batch(batch, index)

    @harmless
    def _interlude(self, *_: Any, **__: Any) -> None:
        if self._fit is not None:
            self._fit.watcher.interlude()

    on_validation_batch_end = on_train_epoch_start = on_train_epoch_end = _interlude

    @harmless
    def on_validation_start(self, *_: Any, **__: Any) -> None:
        if self._fit is not None:
            self._fit.begin_validation()

    @harmless
    def on_validation_end(self, *_: Any, **__: Any) -> None:
        if self._fit is not None:
            self._fit.validation.close()

    @harmless
    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self._is_setting_up, self._is_ending = False, True

    @harmless
    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end_if_fitted()

    def _end_if_fitted(self) -> None:
        if self._is_ending:
            self._is_ending = False
            self._recorder.end()

    @harmless
    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        from .fit import begin_attempt

        if self._is_setting_up:  # or a Monitor would wait for ever for a job whose sanity check failed
            self._is_setting_up = False
            begin_attempt(self._recorder, trainer)
        if isinstance(exception, SystemExit) and trainer.received_sigterm:  # its exit code says success
            exception = InterruptedError("the job was stopped by SIGTERM")
        self._recorder.end(exception)

    def __getstate__(self) -> dict[str, Any]:
        lent = ("log", "log_dict")  # the model's methods, which Lightning puts here for each fit
        return {name: value for name, value in vars(self).items() if name not in lent} | {"_fit": None}

    def __repr__(self) -> str:
        return self._recorder.describe(self)
