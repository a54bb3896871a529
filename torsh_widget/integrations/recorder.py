"""What every framework's callback shares: one Publisher for each fit, made in the process that trains."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial, wraps
from types import FrameType
from typing import Any, TypeVar, cast

from ..worker.interface import Publisher, WarnOnce, WorkerHandle, is_disabled, plain_config, publisher_options
from . import fits
from .interception import Interception
from .loop_exit import LoopExitWatch
from .metrics_media import split_media

__all__: list[str] = []

_FOR_EVER = 10**15
_WHERE_TO = ("dir", "node_id", "bind", "relay", "key")
_OUTSIDE_A_FIT = (
    "is not recorded, since no training is under way. Log it before the training ends, as from a callback's "
    "on_train_end"
)

_Hook = TypeVar("_Hook", bound=Callable[..., None])

_RERUN_ADVICE = "To resume, have the trainer resume from a checkpoint. To keep both in view, use another name"


class Recorder:
    """Records a callback's fits. Between them it holds only plain settings, so it can be pickled."""

    def __init__(self, name: str | None, options: Mapping[str, Any]) -> None:
        checked = publisher_options(name, dict(options))  # a bad one raises on the user's line
        self.name = name
        self.options = {option: value for option, value in options.items() if value is not None}
        self.options["config"] = plain_config(options.get("config"))
        if "tags" in self.options:  # an iterator is used up, and cannot be pickled
            self.options["tags"] = checked.tags
        self.warner = WarnOnce()
        self.pub: Publisher | None = None  # only while a fit is being recorded
        self.cleanup = ExitStack()  # unwound when the fit ends
        self.latest: Publisher | None = None  # also if it is closed or disabled
        # It passes the framework's current step to a function. Without it, the Publisher's count holds.
        self.at_current_step: Callable[[Callable[[int], None]], None] | None = None
        self._shift = 0
        self._has_finished = False  # the latest fit was recorded, and ended well
        self._exit_watch: LoopExitWatch | None = None

    def begin(
        self,
        *,
        start_step: int = 0,
        resumed: bool = False,
        total_steps: int | None = None,
        total_epochs: int | None = None,
        config: object = None,
        loop: FrameType | None = None,
        **facts: Any,
    ) -> Publisher | None:
        """Start an attempt. `facts` are the framework's Publisher options, and the user's own replace them.

        `loop` is the frame of a training loop that has no hook for errors: the attempt fails if that frame
        is left before `end`. Returns None when publishing is disabled.
        """
        if (exit_watch := self._exit_watch) is not None:
            exit_watch.give_up()
        self.end()
        self._has_finished = False
        totals = {"total_steps": _finite(total_steps), "total_epochs": _finite(total_epochs)}
        options = {"start_step": start_step, **totals, **facts, **self.options}
        try:
            options["config"] = plain_config(config) | self.options["config"]
        except Exception as error:  # settings can be any objects, and some compute their values
            self.warner.unexpected("reading the framework's settings", error)
        self._shift = int(options["start_step"]) - start_step
        name = self.latest.name if resumed and self.latest is not None else self.name
        pub = self.latest = Publisher(name, **options)
        fits.enter(self)
        if not WorkerHandle(pub).is_recording:
            return None
        WorkerHandle(pub).advise_on_rerun(_RERUN_ADVICE)
        self.pub = pub
        self.expect(total_steps)
        if loop is not None:
            self._exit_watch = LoopExitWatch(loop, self.end)
        return pub

    def expect(self, total_steps: int | None) -> None:
        """State or correct the number of steps, unless the user has."""
        if self.pub is not None and total_steps and "total_steps" not in self.options:
            WorkerHandle(self.pub).expect(_finite(total_steps + self._shift))

    def log(
        self, values: Mapping[str, Any], step: int, *, epoch: int | None = None, samples: int | None = None
    ) -> None:
        """Record at the framework's `step`. Outside a fit it only warns of media, as they are lost."""
        if self.pub is not None:
            self.pub.log(values, step=step + self._shift, epoch=epoch, samples=samples)
        elif not is_disabled():
            for name in split_media(values)[0]:
                self.warner.warn(("outside a fit", name), f"{name!r} {_OUTSIDE_A_FIT}")

    def add_to_finished(self, media: Mapping[str, Any], step: int) -> None:
        """Reopen the run for an evaluation's media, unless that could disturb a Publisher or other ranks."""
        latest = self.latest if self._has_finished else None
        if latest is None or (handle := WorkerHandle(latest)).world_size > 1 or handle.has_successor():
            self.log(media, step)
            return
        options = {option: self.options[option] for option in _WHERE_TO if option in self.options}
        self.latest = Publisher(latest.name, rank=0, world_size=1, info=False, **options)
        with self.latest as pub:
            pub.log(media, step=step + self._shift)

    def log_for_user(self, values: Any, more: dict[str, Any], step: int | None) -> None:
        """For `integrations.log`. A stated `step` is the run's."""
        if (pub := self.pub) is None:
            return
        # A copy, since a callback may learn the step only when a device has caught up.
        log = partial(pub.log, dict(values) if isinstance(values, Mapping) else values, **more)
        if step is not None or self.at_current_step is None:
            log(step=step)
        else:
            self.at_current_step(lambda current: log(step=current + self._shift))

    def intercept(self, owner: object, method: str, around: Callable[..., Any]) -> None:
        """Until the fit ends, calls of this one object's method go to `around(original, *arguments)`."""
        self.cleanup.callback(Interception(owner, method, around).remove)

    def fail_on_error(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """For `intercept`, around a part of the training loop."""
        try:
            return original(*args, **kwargs)
        except BaseException as error:
            self.end(error)
            raise

    def end(self, error: BaseException | None = None) -> None:
        """Mark this rank finished, or failed. Safe to repeat."""
        fits.leave(self)
        pub, self.pub, self.at_current_step = self.pub, None, None
        if pub is not None:
            WorkerHandle(pub).close(error)
            self._has_finished = error is None
        self.cleanup.close()
        if (exit_watch := self._exit_watch) is not None:  # last, so that `begin` waits for its `end`
            self._exit_watch = None
            exit_watch.dismiss()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.name, self.options)

    def describe(self, owner: object) -> str:
        """A repr for the callback. It leaves the options out, since one is the key."""
        return f"{type(owner).__name__}({self.name!r})"


def _finite(total: int | None) -> int | None:
    """Trainers say "until something stops it" with -1, or with a number such as `sys.maxsize`."""
    return total if total is not None and 0 < total < _FOR_EVER else None


def _restored(name: str | None, options: dict[str, Any]) -> Recorder:
    recorder = Recorder(name, {})
    recorder.options = options
    return recorder


def harmless(hook: _Hook) -> _Hook:
    """For a method of an object with a `_recorder`: a fault gives one warning, and training goes on."""

    @wraps(hook)
    def guarded(self: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            hook(self, *args, **kwargs)
        except Exception as error:
            self._recorder.warner.unexpected(f"the callback's {hook.__name__.lstrip('_')}", error)

    return cast(_Hook, guarded)
