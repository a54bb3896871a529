"""Where a run's epochs begin. Epoch n, as the job numbers it, runs from n to n + 1 on the axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import metric_names as names
from ..history.points import FIRST, LAST, Floats, group_starts
from ..history.spans import Span
from ..history.store import History
from ..history.summaries.logged import Logged
from ..history.summaries.reader import SummaryReader


class Knots(NamedTuple):
    steps: Floats
    epochs: Floats
    guessed: tuple[Span, ...] = ()  # the steps whose place in their epoch is an estimate


EVERY_STEP = ((FIRST, LAST),)


def epoch_knots(reader: SummaryReader, ranges: Sequence[Span], most: int) -> Knots | None:
    """The first of `ranges` is the whole run, and the others are looked at more closely.

    None if the run is in its only epoch, and nothing tells how long that will be.
    """
    history = reader.history
    quantity = Logged(names.EPOCH, min(history.spans(names.EPOCH), default=0))
    parts = [reader.buckets(quantity, steps, most)[0] for steps in ranges]
    points = [(part[f"{one}_step"], part[one]) for part in parts for one in ("first", "max", "last")]
    steps, order = np.unique(np.concatenate([steps for steps, _ in points]), return_index=True)
    epochs = np.concatenate([epochs for _, epochs in points])[order]
    is_kept = np.isfinite(epochs) & (epochs == np.fmax.accumulate(epochs))
    steps, epochs, rows = steps[is_kept].astype(np.float64), epochs[is_kept], int(parts[0]["count"].sum())
    if not len(steps):
        return Knots(steps, epochs)
    if (epochs % 1).any():
        return _fractional(steps, epochs)
    if epochs[0] >= 1 and 1 < rows == epochs[-1] - epochs[0] + 1:  # a row an epoch, which counts those done
        return Knots(steps, epochs)

    firsts = group_starts(epochs)
    numbers, first, last = epochs[firsts], steps[firsts], steps[np.append(firsts[1:], len(steps)) - 1]
    is_sparse = 1 < rows <= steps[-1] - steps[0]  # some steps have no row
    if is_sparse:
        stride = steps[1] - steps[0] if rows == len(steps) else (steps[-1] - steps[0]) / (rows - 1)
        origin = 1.0 if steps[0] == 1 or (steps[0] > 0 and steps[0] % stride == 0) else 0.0
        if (knots := _equal_epochs(numbers, first, last, origin)) is not None:
            return knots
        # Validation is logged at an epoch's last step. Inside a bucket, the row before is not known.
        opens_bucket = np.isin(first[1:], np.concatenate([part["first_step"] for part in parts]))
        first[1:] = np.where(opens_bucket & (np.diff(numbers) == 1), last[:-1] + 1, first[1:])
        if numbers[0] <= 1 and first[0] <= 2 * stride:
            first[0] = min(origin, first[0])
    # A long epoch must not be stretched over the short ones that follow it within one bucket.
    unseen = first[1:] - last[:-1]
    long = np.flatnonzero((np.diff(numbers) > 1) & (unseen > 1) & (unseen <= last[:-1] - first[:-1]))
    numbers, first = (
        np.insert(numbers, long + 1, numbers[long] + 1),
        np.insert(first, long + 1, last[long] + 1),
    )
    knots = _with_ends(history, numbers, first, float(last[-1]))
    return knots._replace(guessed=EVERY_STEP) if knots and is_sparse else knots


def _fractional(steps: Floats, epochs: Floats) -> Knots:
    """Such epochs are positions already. Hugging Face may round them to two decimals, which would jitter."""
    if steps[-1] > 0 and np.allclose(epochs, epochs.round(2), rtol=0, atol=1e-9):
        line = steps * (steps @ epochs) / (steps @ steps)
        if np.abs(line - epochs).max() < 0.0075:
            return Knots(steps, line)
    return Knots(steps, epochs)


def _equal_epochs(numbers: Floats, first: Floats, last: Floats, origin: float) -> Knots | None:
    """Epochs of one length, if that fits every row. It places them although they are logged sparsely."""
    for base in (0, 1) if len(numbers) > 1 else ():
        done = numbers - base
        if done[0] < 0:
            break
        shortest = float(((last - origin + 1) / (done + 1)).max())
        longest = float(((first - origin)[done > 0] / done[done > 0]).min())
        if (length := math.ceil(shortest)) <= longest:
            guessed = EVERY_STEP if length + 1 <= longest else ()  # another length fits too
            return Knots(np.array([origin, origin + length]), np.array([base, base + 1.0]), guessed)
    return None


def _with_ends(history: History, numbers: Floats, starts: Floats, last_step: float) -> Knots | None:
    """The first epoch may have begun before a resume, and the last may not be over."""
    streams = history.attempt_index.trainings[-1]
    plan, has_finished = streams[0].plan, all(stream.has_finished for stream in streams)
    lengths = np.diff(starts) / np.diff(numbers)
    guessed = []
    if starts[0] > 1 and numbers[0] > 0 and len(lengths) > 1:
        start = max(starts[1] - lengths[1] * (numbers[1] - numbers[0]), 0)
        if start < starts[0]:
            starts[0] = start
            guessed.append((FIRST, int(starts[1]) - 1))
        lengths = np.diff(starts) / np.diff(numbers)
    seen = last_step + 1 - starts[-1]
    is_final = plan.total_epochs == numbers[-1] - min(numbers[0], 1) + 1
    length: float | None = None
    if has_finished and len(lengths) and np.ptp(lengths) > 1:
        length = seen
    elif plan.epoch_steps:
        length = plan.epoch_steps
    elif is_final and (has_finished or plan.total_steps):
        length = seen if has_finished else (plan.total_steps or 0) - starts[-1]
    elif len(lengths) or (plan.total_steps and plan.total_epochs):
        length = float(lengths[-1]) if len(lengths) else (plan.total_steps or 0) / (plan.total_epochs or 1)
        if not (has_finished and seen >= length):
            guessed.append((int(starts[-1]) + 1, LAST))
    elif not has_finished:
        return None
    end = starts[-1] + max(seen, length or 0)
    return Knots(np.append(starts, end), np.append(numbers, numbers[-1] + 1), tuple(guessed))
