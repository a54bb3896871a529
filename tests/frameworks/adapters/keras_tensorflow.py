import os

os.environ.update(KERAS_BACKEND="tensorflow", KERAS_HOME=os.path.abspath("keras"))

from ..keras_jobs import SCENARIOS, Callback, evaluate, train

__all__ = ["SCENARIOS", "Callback", "evaluate", "train"]
