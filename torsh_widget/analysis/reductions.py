"""Figures of the values that are known, along an array's last axis."""

import numpy as np

from ..history.points import Floats


def quantile(values: Floats, share: float = 0.5) -> Floats:
    """It rounds down, so the median of two ranks is the faster."""
    place = (np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) * share).astype(np.intp)
    return np.take_along_axis(np.sort(values, axis=-1), place, axis=-1)[..., 0]


def largest(values: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(values, axis=-1))


def smallest(values: Floats) -> Floats:
    return np.asarray(np.fmin.reduce(values, axis=-1))


def known_count(values: Floats) -> Floats:
    return np.asarray((~np.isnan(values)).sum(axis=-1), float)


def known_mean(values: Floats) -> Floats:
    mean: Floats = np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)
    return mean
