import os

os.environ.update(KERAS_BACKEND="jax", KERAS_HOME=os.path.abspath("keras"))
# Compiling is half of the cost, and most scenarios compile the same step.
os.environ.update(
    JAX_COMPILATION_CACHE_DIR=os.path.abspath("compiled"),
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    JAX_DISABLE_MOST_OPTIMIZATIONS="1",
)

from ..keras_jobs import SCENARIOS, Callback, evaluate, train

__all__ = ["SCENARIOS", "Callback", "evaluate", "train"]
