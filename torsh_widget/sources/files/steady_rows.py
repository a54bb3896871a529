"""Most rows of a long log only go on from the row before. Finding them spares numbering each by itself."""

import numpy as np
from numpy.typing import NDArray

from .reader import Floats, Integers


class SteadyRows:
    """Finds the inner rows of each stretch in which one rank logs the same names at rising steps.

    A stretch's first two rows and its last are numbered as usual, and the others follow from the second.
    """

    def __init__(
        self,
        is_plain: NDArray[np.bool_],
        steps: Integers,
        keys: list[Integers | Floats],
        order: Integers | None,
    ) -> None:
        """A stretch has only plain rows, with equal `keys`. `order` brings each rank's rows together."""
        if order is not None:
            is_plain, steps, keys = is_plain[order], steps[order], [key[order] for key in keys]
        strides = steps[1:] - steps[:-1]
        goes_on = is_plain[1:] & is_plain[:-1] & (strides > 0)
        for key in keys:
            goes_on &= key[1:] == key[:-1]
        is_even = goes_on[1:] & goes_on[:-1] & (strides[1:] == strides[:-1])
        self.is_inner = np.zeros(len(steps), bool)
        self.is_inner[2:-1] = is_even[1:] & is_even[:-1]
        anchors, lasts = np.flatnonzero(self.is_inner[1:] != self.is_inner[:-1]).reshape(-1, 2).T
        passed = zip((lasts - anchors).tolist(), (steps[lasts] - steps[anchors]).tolist(), strict=True)
        ends = lasts + 1 if order is None else order[lasts + 1]
        # By a stretch's last row: how many rows and steps were passed over before it.
        self.passed: dict[int, tuple[int, int]] = dict(zip(ends.tolist(), passed, strict=True))
        self._inner = np.flatnonzero(self.is_inner)
        self._anchors = np.repeat(anchors, lasts - anchors)
        self._distances = steps[self._inner] - steps[self._anchors]
        if order is not None:
            self._inner, self._anchors = order[self._inner], order[self._anchors]
            self.is_inner[order] = self.is_inner.copy()

    def fill(self, steps: Integers, attempts: Integers) -> None:
        steps[self._inner] = steps[self._anchors] + self._distances
        attempts[self._inner] = attempts[self._anchors]
