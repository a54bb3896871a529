"""Passing what a script gives to SummaryWriter or wandb on to the run of the training that it belongs to."""

import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import metric_names as names
from ..integrations.taps import tap_summary_writer, tap_wandb
from ..worker import launcher
from ..worker.publisher import Publisher
from . import launch
from .frames import module_of, stack
from .placing import Placer
from .process import process
from .recording import Recording
from .wrapping import harmless

# Through these, a framework gives its own loggers what its callback here records during a fit.
_FRAMEWORKS_VALUES = re.compile(
    r"logger_connector\.logger_connector log_metrics|^transformers\.integrations\.integration_utils on_log"
    r"|^keras\.src\.callbacks\.tensorboard |^wandb\.integration\.keras\.callbacks\.metrics_logger "
)
_FRAMEWORKS_SETTINGS = re.compile(
    r"lightning(\.pytorch)?\.loggers\.utilities _log_hyperparams"
    r"|^transformers\.integrations\.integration_utils (setup|on_train_begin)"
)
_FRAMEWORKS = ("lightning", "pytorch_lightning", "transformers.trainer", "keras")
_MOST_WAITING = 10_000  # calls
_VALUES_OF_A_CURVE = 3


def tap(module: ModuleType) -> None:
    if module.__name__ == "wandb":
        values = TappedValues("wandb")
        tap_wandb(module, values.receiver, counts_steps=False, on_init=values.begin_anew)
    else:
        tap_summary_writer(module, TappedValues("tensorboard").receiver)


class TappedValues:
    """Stands in for a Publisher, since a script logs before its training begins and after it ends."""

    def __init__(self, library: str) -> None:
        self.config = SimpleNamespace(update=self._configure)
        self.summary = SimpleNamespace(update=self._summarise)
        self._library = library
        self._lock = threading.RLock()
        self._waiting: deque[Callable[[Placer], None]] = deque()
        self._has_dropped = False
        self._settings: dict[str, Any] = {}
        self._definitions: list[tuple[str, Any, Any]] = []
        self._placer: Placer | None = None
        self._before: tuple[Recording, int] | None = None  # the run and its steps, when the script began anew
        self._losses: Counter[str] = Counter()  # until there is a run
        process.on_begin.append(self._pass_on)
        process.on_exit.append(self._conclude)

    def receiver(self) -> Any:
        if not process.may_record:
            return None
        if not any(name in sys.modules for name in _FRAMEWORKS):
            return self
        known = _FRAMEWORKS_VALUES if process.is_in_fit else _FRAMEWORKS_SETTINGS
        calls = (f"{module_of(frame)} {frame.f_code.co_name}" for frame in stack())
        return None if any(map(known.search, calls)) else self

    def begin_anew(self) -> None:
        """As for a sweep's next trial. What follows waits, until a training is seen to go on or to begin."""
        with self._lock:
            self._before = None
            self._pass_on()
            if (latest := process.latest()) is not None:
                self._before = latest, latest.steps_done
                if not latest.counts_steps:
                    latest.end(None)
            self._settings, self._definitions = {}, []

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        # A value may have to wait, and the script may change a tensor meanwhile.
        kept = values if self._target() else {name: _copy(value) for name, value in values.items()}
        self._add(lambda placer: placer.log(kept, step))
        if (latest := process.latest()) is None or not (latest.counts_steps or latest.is_open):
            self._losses.update(
                name for name in values if names.is_training_loss(name) or names.is_reward(name)
            )
            if not process.has_optimizer and max(self._losses.values(), default=0) >= _VALUES_OF_A_CURVE:
                self._begin_own_run()

    def define(self, pattern: str, *, x: Any = None, best: Any = None) -> None:
        self._definitions.append((pattern, x, best))
        self._add(lambda placer: placer.define(pattern, x, best))

    def _configure(self, settings: Mapping[str, Any]) -> None:
        if settings := dict(settings):
            self._settings |= settings
            self._add(lambda placer: placer.pub.config.update(settings))

    def _summarise(self, results: Mapping[str, Any]) -> None:
        if results := dict(results):
            self._add(lambda placer: placer.pub.summary.update(results))

    def _add(self, action: Callable[[Placer], None]) -> None:
        with self._lock:
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.append(action)
            else:
                self._has_dropped = True
            latest = process.latest()
            # After a fit, as with a test's result. After a new beginning, it is for the next training.
            if latest and latest.counts_steps and not latest.is_open and not self._is_held(latest):
                process.reopen(latest)
            self._pass_on()

    def _is_held(self, recording: Recording) -> bool:
        return self._before == (recording, recording.steps_done)

    def _target(self) -> Recording | None:
        latest = process.latest()
        return latest if latest and latest.is_open and not self._is_held(latest) else None

    @harmless
    def _pass_on(self) -> None:
        with self._lock:
            if (recording := self._target()) is None:
                return
            if self._placer is None or self._placer.recording is not recording:
                self._placer = Placer(recording, self._library)
                self._placer.pub.config.update(self._settings)
                for definition in self._definitions:
                    self._placer.define(*definition)
            while self._waiting:
                self._waiting.popleft()(self._placer)
            if self._has_dropped:
                self._has_dropped = False
                lost = f"only the first {_MOST_WAITING:,} early calls to {self._library} are recorded"
                recording.worker.warner.warn("many waiting", lost, in_run=True)

    def _begin_own_run(self) -> None:
        """The script trains by other means than PyTorch's optimizers, and its logs are all that shows."""
        rank, world = launcher.rank_and_world()
        self._losses.clear()
        if process.may_begin(world):
            with process.making_publisher():
                pub = Publisher(launch.claim_name(rank, world))
            process.add(Recording(pub, counts_steps=False))

    def _conclude(self, _: BaseException | None) -> None:
        if process.latest() is None and max(self._losses.values(), default=0) > 1:
            self._begin_own_run()
        if self._waiting and (latest := process.latest()) and latest.counts_steps and not latest.is_open:
            process.reopen(latest)
        self._before = None
        self._pass_on()


def _copy(value: Any) -> Any:
    return value.detach().clone() if hasattr(value, "detach") else value
