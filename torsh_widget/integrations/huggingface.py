"""One line for the Hugging Face `Trainer`: `Trainer(..., callbacks=[TorshCallback("name")])`."""

from collections.abc import Callable
from numbers import Real
from types import FrameType
from typing import TYPE_CHECKING, Any

from .. import metric_names as names
from ..errors import require
from ..protocol.time_use import CHECKPOINTS, VALIDATION
from .loop_exit import calling_frame
from .metrics_media import split_media, take_media
from .recorder import Recorder, harmless

if TYPE_CHECKING:
    from .pytorch.watcher import Watcher
    from .token_share import TokenShare

__all__ = ["TorshCallback"]

_transformers = require("transformers", "huggingface", "The Hugging Face callback")

# Averages over steps and ranks, with the NaNs taken out.
_TRAINERS_LOSSES = frozenset({"loss", "train_loss"})
_LABEL_TABLES = frozenset({"id2label", "label2id"})


class TorshCallback(_transformers.TrainerCallback):  # type: ignore[misc,name-defined]
    """Publishes every step of `Trainer.train`, from every rank. The arguments are a `Publisher`'s."""

    _ends_last = False  # the run stays open for the `on_train_end` of the callbacks after this one
    _logged_media: frozenset[str] = frozenset()  # the names in the latest `on_log`

    def __init__(self, name: str | None = None, **publisher_options: Any) -> None:
        self._recorder = Recorder(name, publisher_options)
        self._watcher: Watcher | None = None
        self._token_share: TokenShare | None = None
        self._loss: Any = None  # of the step under way
        self._measured: set[str] = set()  # what the Trainer logs under these names is left out
        self._epoch = 0
        self._step = 0  # the one under way or just done

    @harmless
    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        # No hook is given a step's loss, the model as it is wrapped, or an exception. The Trainer has them.
        recorder, loop = self._recorder, calling_frame(_is_trainers_train)
        self._epoch, self._measured = int(state.epoch or 0), {names.EPOCH}
        pub = recorder.begin(
            start_step=state.global_step + 1,
            resumed=state.global_step > 0,
            total_steps=state.max_steps,
            total_epochs=state.num_train_epochs,
            rank=args.process_index,
            world_size=args.world_size,
            config=_settings(args, model),
            loop=loop,
        )
        self._step = state.global_step
        recorder.at_current_step = lambda log: log(max(self._step, state.global_step))
        if pub is None or loop is None:  # other libraries call these hooks from loops of their own
            return
        from .pytorch.driven import TrainingStep, can_be_timed, time_method, watch_trainer

        trainer = loop.f_locals["self"]
        recorder.cleanup.callback(self._forget_fit)
        recorder.intercept(trainer.callback_handler, "on_step_begin", self._before_callbacks)
        step = TrainingStep(trainer.model_wrapped, self._add_loss)
        self._watcher = watch_trainer(recorder, pub, trainer, step, [trainer.optimizer])
        time_method(recorder, self._watcher, trainer, "evaluate", VALIDATION)
        time_method(recorder, self._watcher, trainer, "_save_checkpoint", CHECKPOINTS)
        if args.world_size > 1 and getattr(args, "average_tokens_across_devices", False):
            from .token_share import TokenShare

            self._token_share = TokenShare(recorder, trainer, _transformers.Trainer)
        if can_be_timed(trainer.optimizer):  # older Trainers log the rate of the next step
            self._measured.add(names.LEARNING_RATE)
        if hasattr(trainer, "_run_epoch"):  # before version 5, only the loop's frame tells of an error
            recorder.intercept(trainer, "_run_epoch", recorder.fail_on_error)
        recorder.intercept(trainer.callback_handler, "on_train_end", self._around_train_end)

    def _before_callbacks(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """One that is listed earlier may log before this one hears of the step."""
        self.on_step_begin(*args, **kwargs)
        return original(*args, **kwargs)

    @harmless
    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step + 1

    def _forget_fit(self) -> None:
        self._watcher = self._loss = self._token_share = None

    @harmless
    def _add_loss(self, loss: Any) -> None:
        """A micro-batch's loss comes already divided, so a step's is their sum."""
        self._loss = loss.detach() if self._loss is None else self._loss + loss.detach()
        self._measured |= _TRAINERS_LOSSES

    @harmless
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        loss, self._loss = self._loss, None
        if loss is not None and self._token_share is not None:
            loss = self._token_share.unweighted(loss)
        self._recorder.log({} if loss is None else {names.LOSS: loss}, state.global_step, epoch=self._epoch)
        if self._watcher is not None:
            self._watcher.end_step()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._epoch += 1  # `state.epoch` is a fraction, and of `max_steps` if the data has no length
        self._interlude()

    @harmless
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        values = {name: logs[name] for name in logs if name not in self._measured and _is_number(logs[name])}
        media = split_media(logs)[0]
        self._logged_media = frozenset(media)
        self._recorder.log(values, state.global_step)
        self._log_media(media, args, state)
        for entry in state.log_history[-1:] if media else ():  # a checkpoint stores these as JSON
            take_media(entry)

    @harmless
    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **_: Any) -> None:
        """The progress table is given this very dict next, and then the caller of `evaluate`."""
        self._interlude()
        media = take_media(metrics or {})
        self._log_media({name: media[name] for name in media if name not in self._logged_media}, args, state)

    @harmless
    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any = None, **_: Any) -> None:
        self._interlude()
        self._log_media(take_media(metrics or {}), args, state)

    def _log_media(self, media: dict[str, Any], args: Any, state: Any) -> None:
        recorder, step = self._recorder, state.global_step
        if media and recorder.pub is None and step == self._step:  # the model that this callback saw trained
            best = getattr(state, "best_global_step", None) if args.load_best_model_at_end else None
            recorder.add_to_finished(media, best or step)
        elif media:
            recorder.log(media, step)

    @harmless
    def _interlude(self, *_: Any, **__: Any) -> None:
        if self._watcher is not None:
            self._watcher.interlude()

    on_prediction_step = on_save = _interlude

    def _around_train_end(self, call_hooks: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._ends_last = True
        try:
            control = self._recorder.fail_on_error(call_hooks, *args, **kwargs)
        finally:
            self._ends_last = False
        self._end()
        return control

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._ends_last:
            self._end()

    @harmless
    def _end(self) -> None:
        self._recorder.end()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watcher": None, "_loss": None, "_token_share": None, "_ends_last": False}

    def __repr__(self) -> str:
        return self._recorder.describe(self)


def _is_trainers_train(frame: FrameType) -> bool:
    return frame.f_code.co_name == "train" and isinstance(frame.f_locals.get("self"), _transformers.Trainer)


def _settings(args: Any, model: Any) -> dict[str, Any]:
    settings: dict[str, Any] = args.to_dict()
    if isinstance(config := getattr(model, "config", None), _transformers.PretrainedConfig):
        settings["model"] = {
            name: value for name, value in config.to_dict().items() if name not in _LABEL_TABLES
        }
    return settings


def _is_number(value: object) -> bool:
    """`compute_metrics` may also return reports and tables."""
    return isinstance(value, Real) or getattr(value, "shape", None) == ()
