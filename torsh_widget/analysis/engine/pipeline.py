"""How the step of a pipeline follows from the work of its stages.

With M micro-batches, a step takes all of the longest stage's work, and 1/M of each other stage's while the
pipeline fills and drains. The rest of the step, such as the averaging of gradients, is taken to stay.
"""

import numpy as np

from ...history.points import Floats
from ..reductions import known_count, largest


class Pipeline:
    """Fitted to each step by itself. Tables are steps by stages, in milliseconds."""

    def __init__(self, step: Floats, work: Floats) -> None:
        self._step, self._longest, self._all = step, largest(work), np.nansum(work, axis=1)
        # What the longest stage waits bounds 1/M. So does the custom of at least one micro-batch a stage.
        waited = (step - self._longest) / (self._all - self._longest)
        self._exposed = np.fmax(np.fmin(waited, 1 / known_count(work)), 0.0)

    def step_with(self, work: Floats) -> Floats:
        """How long each step would have taken with this work in its stages."""
        longest, exposed = largest(work), self._exposed
        saved = (1 - exposed) * (self._longest - longest) + exposed * (self._all - np.nansum(work, axis=1))
        return np.asarray(np.fmax(self._step - saved, longest))
