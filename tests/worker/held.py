"""A JAX computation that goes on until a test ends it."""

import jax
import jax.numpy as jnp
import numpy as np

_memory = np.zeros(64, np.int32)
switch = _memory[-_memory.ctypes.data % 64 // 4 :][:16]  # JAX shares memory that is aligned


@jax.jit
def _spin(switch, ballast):
    turns = jax.lax.while_loop(lambda turn: switch[turn % 16] == 0, lambda turn: turn + 1, 0)
    return jnp.minimum(turns, 0) + jnp.sin(ballast).sum()


def held_zero():
    """A zero that is not ready until `switch` is set. JAX would run a small computation in this thread."""
    switch[:] = 0
    return _spin(jax.device_put(switch, may_alias=True), jnp.zeros(100_000))
