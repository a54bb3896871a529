"""How the step of a pipeline follows from the work of its stages.

With M micro-batches, a step takes all of the longest stage's work, and 1/M of each other stage's while the
pipeline fills and drains. The rest of the step, such as the averaging of gradients, is taken to stay.
"""

import numpy as np

from ...history.points import Floats
from ..reductions import known_count, largest

_USUAL_MICRO_BATCHES = 4  # for each stage, which keeps a pipeline busy for four fifths of the time


class Pipeline:
    """Fitted to each step by itself. Tables are steps by stages, in milliseconds."""

    def __init__(self, step: Floats, work: Floats, micro_batches: Floats) -> None:
        """`micro_batches` is NaN where it is not known."""
        longest, others = _longest_and_others(work)
        waited = np.maximum(step - longest, 0.0)
        estimate = _exposed_share(waited, work)
        self._step, self._exposed = step, np.where(micro_batches >= 1, 1 / micro_batches, estimate)
        self._rest = np.maximum(waited - self._exposed * others, 0.0)

    def step_with(self, work: Floats) -> Floats:
        """How long each step would have taken with this work in its stages."""
        longest, others = _longest_and_others(work)
        return np.asarray(np.minimum(longest + self._exposed * others + self._rest, self._step))


def _longest_and_others(work: Floats) -> tuple[Floats, Floats]:
    longest = largest(work)
    return longest, np.nansum(work, axis=1) - longest


def _exposed_share(waited: Floats, work: Floats) -> Floats:
    """1/M, from how long the longest stage waited.

    It must wait for the stages before it. The 1F1B schedule can hide those after it behind its own work, so a
    short wait rules out the usual M only as far as there are stages before it.
    """
    count, (longest, others) = known_count(work), _longest_and_others(work)
    is_before = np.cumsum(work == longest[:, None], axis=1) == 0
    likely = np.fmax(waited / others, 1 / (_USUAL_MICRO_BATCHES * count))
    # A pipeline has at least one micro-batch a stage, so a longer wait has other causes.
    return np.asarray(np.fmin(likely, np.fmin(waited / np.nansum(work * is_before, axis=1), 1 / count)))
