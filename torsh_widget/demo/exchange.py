"""Arrays over the pipes between the launcher and a worker."""

from typing import IO

import numpy as np

from .data import Array


def send(pipe: IO[bytes], array: Array) -> None:
    pipe.write(array.nbytes.to_bytes(4, "little") + array.tobytes())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Array:
    """Raises `BrokenPipeError`, as `send` does, once the other process has let go."""
    size = int.from_bytes(pipe.read(4), "little")
    data = pipe.read(size)
    if not size or len(data) < size:
        raise BrokenPipeError
    return np.frombuffer(data, np.float32)
