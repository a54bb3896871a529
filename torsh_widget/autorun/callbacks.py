"""Giving Lightning, the Trainer and Keras their callbacks, unless the script has."""

from collections.abc import Callable, Mapping
from typing import Any

from .. import metric_names as names
from ..integrations.recorder import Recorder
from ..worker import launcher
from ..worker.publisher import Publisher
from . import launch
from .process import process
from .recording import Recording


class _FitRecording(Recording):
    def __init__(self, pub: Publisher, recorder: Recorder) -> None:
        super().__init__(pub)
        self.is_fit, self.end, self._recorder = True, recorder.end, recorder
        self.names.add(names.LOSS)

    def at_current_step(self, values: Mapping[str, Any], log: Callable[[int], None]) -> None:
        if self.is_open and self._recorder.at_current_step is not None:
            self._recorder.at_current_step(log)
        else:
            super().at_current_step(values, log)


class _LaunchRecorder(Recorder):
    """Takes each fit's name from the launch."""

    def __init__(self) -> None:
        super().__init__(None, {})
        self._recording: Recording | None = None

    def begin(self, **facts: Any) -> Publisher | None:
        rank, world = launcher.rank_and_world()
        rank, world = facts.get("rank", rank), facts.get("world_size", world)
        earlier = process.latest()
        if not process.may_begin(world):
            return None
        # A fit that goes on where the last one stopped is the same training, also with a new trainer.
        goes_on = earlier is not None and facts["resumed"] and facts["start_step"] == earlier.steps_done
        self.name = earlier.name if earlier and goes_on else launch.claim_name(rank, world)
        self.latest = None
        with process.making_publisher():
            pub = super().begin(**facts)
        if pub is not None:
            self._recording = _FitRecording(pub, self)
            process.add(self._recording)
        return pub

    def log(self, values: Mapping[str, Any], step: int, **position: Any) -> None:
        if self._recording is not None and self.pub is not None:
            self._recording.names.update(values)
            super().log(values, step, **position)

    def end(self, error: BaseException | None = None) -> None:
        if self._recording is not None and self.pub is not None:
            self._recording.has_failed = error is not None
        super().end(error)


def _callback(kind: type[Any], listed: list[Any]) -> list[Any]:
    """The one to add, if any."""
    if not process.may_record or process.is_in_fit or any(isinstance(one, kind) for one in listed):
        return []
    callback = kind()
    callback._recorder = _LaunchRecorder()
    return [callback]


def join_lightning(trainer: Any) -> None:
    if trainer.state.fn == "fit":
        from ..integrations.lightning import TorshCallback

        listed = [*trainer.callbacks, *_callback(TorshCallback, trainer.callbacks)]
        trainer.callbacks = trainer._callback_connector._reorder_callbacks(listed)


def join_trainer(handler: Any) -> None:
    from ..integrations.huggingface import TorshCallback

    handler.callbacks = [*handler.callbacks, *_callback(TorshCallback, handler.callbacks)]


def join_keras(listed: Any) -> None:
    from ..integrations.keras import TorshCallback

    for callback in _callback(TorshCallback, listed.callbacks):
        callback.set_model(listed.model)
        callback.set_params(listed.params)
        listed.callbacks = [callback, *listed.callbacks]
