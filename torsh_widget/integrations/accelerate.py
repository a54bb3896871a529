"""A tracker for Accelerate: `Accelerator(log_with=TorshTracker("name"))`."""

from collections.abc import Mapping
from typing import Any

from ..errors import require
from ..worker.interface import Publisher, plain_config
from .recorder import Recorder, harmless

__all__ = ["TorshTracker"]

_tracking = require("accelerate.tracking", "accelerate", "The Accelerate tracker")


class TorshTracker(_tracking.GeneralTracker):  # type: ignore[misc,name-defined]
    """Publishes what `accelerator.log` is given. The arguments are a `Publisher`'s.

    Accelerate calls a tracker on the main process only. `tracker` and `log` work on every rank.
    """

    name = "torsh_widget"
    requires_logging_directory = False
    main_process_only = False

    def __init__(self, name: str | None = None, **publisher_options: Any) -> None:
        super().__init__()
        self._recorder = Recorder(name, publisher_options)

    @property
    def tracker(self) -> Publisher:
        """This process's Publisher, as `watch` needs it. It is made on first use, after the config is in."""
        if self._recorder.latest is None:
            self._recorder.begin()
        assert self._recorder.latest is not None
        return self._recorder.latest

    def start(self) -> None:
        """`init_trackers` after `end_training` begins anew."""
        if self._recorder.pub is None:
            self._recorder.latest = None

    @harmless
    def store_init_configuration(self, values: Mapping[str, Any]) -> None:
        if self._recorder.pub is None:
            self._recorder.begin(config=values)
        else:
            own = self._recorder.options["config"]  # the user's settings come first, as in `begin`
            self._recorder.pub.config.update(plain_config(values) | own)

    @harmless
    def log(self, values: Mapping[str, Any], step: int | None = None, **options: Any) -> None:
        """`options`, such as `samples`, are those of `Publisher.log`."""
        self.tracker.log(values, step=step, **options)

    @harmless
    def finish(self) -> None:
        self._recorder.end()

    def __repr__(self) -> str:
        return self._recorder.describe(self)
