"""Hooks that run after those of all the user's callbacks, wherever ours is listed."""

from collections.abc import Callable
from typing import Any

import keras

from ..loop_exit import calling_frame

_KERAS_OWN = (keras.callbacks.History, keras.callbacks.ProgbarLogger)


def add_last_hooks(**hooks: Callable[..., None]) -> Callable[[], None] | None:
    """Adds them to the callbacks that are being called, if Keras calls them. Returns what removes them."""
    frame = calling_frame(lambda frame: isinstance(frame.f_locals.get("self"), keras.callbacks.CallbackList))
    if frame is None:
        return None
    owner: Any = frame.f_locals["self"]
    listed, last = owner.callbacks, keras.callbacks.LambdaCallback(**hooks)
    place = 1 + max(place for place, callback in enumerate(listed) if not isinstance(callback, _KERAS_OWN))
    owner.callbacks = [*listed[:place], last, *listed[place:]]  # a new list, as Keras is amid the old one

    def remove() -> None:
        owner.callbacks = [callback for callback in owner.callbacks if callback is not last]

    return remove
