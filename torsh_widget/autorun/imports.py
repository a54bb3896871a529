"""What is done once a framework has been imported. A launcher comes here too, so the rest loads on use."""

from types import ModuleType
from typing import Any

from ..worker import exits
from .wrapping import after, before, harmless


@harmless
def follow(module: ModuleType) -> None:
    name = module.__name__
    exits.follow_exits()
    if name == "torch":
        # Both a new optimizer and an unpickled one call this.
        before(module.optim.Optimizer, "_patch_step_function", _note_optimizer)
    elif name.endswith(".callback_connector"):
        after(module._CallbackConnector, "_attach_model_callbacks", _join_lightning)
    elif name == "transformers.trainer_callback":
        before(module.CallbackHandler, "on_train_begin", _join_trainer)
    elif name.startswith("keras."):
        before(module.CallbackList, "on_train_begin", _join_keras)
    elif name == "torsh_widget.worker.session":
        module.before_start.append(_note_publisher)
    else:
        from . import tapped

        tapped.tap(module)


def _note_optimizer(optimizer: Any) -> None:
    from .pytorch import calls

    calls.note_optimizer(optimizer)


def _join_lightning(connector: Any) -> None:
    from . import callbacks

    callbacks.join_lightning(connector.trainer)


def _join_trainer(handler: Any) -> None:
    from . import callbacks

    callbacks.join_trainer(handler)


def _join_keras(listed: Any) -> None:
    from . import callbacks

    callbacks.join_keras(listed)


@harmless
def _note_publisher() -> None:
    from .process import process

    process.note_publisher()
