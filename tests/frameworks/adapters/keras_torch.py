import os

os.environ.update(KERAS_BACKEND="torch", KERAS_HOME=os.path.abspath("keras"))

from ...versions import is_older
from ..keras_jobs import SCENARIOS, Callback, evaluate, train

__all__ = ["LEFT_OUT", "SCENARIOS", "Callback", "evaluate", "train"]

LEFT_OUT = {"several_at_once": "no steps_per_execution on PyTorch"} if is_older("keras", "3.16") else {}
