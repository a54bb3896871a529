"""One line for Keras 3: `model.fit(..., callbacks=[TorshCallback()])`."""

from ...extras import require

require("keras.ops", "keras", "The Keras callback")

from .callback import TorshCallback  # noqa: E402

__all__ = ["TorshCallback"]
