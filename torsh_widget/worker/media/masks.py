"""Telling a mask's labels from shades of grey, and their colours."""

import colorsys
import math

import numpy as np

from .snapshots import Array

_IGNORED = (-1, -100, 255)  # as losses and data sets mark pixels that have no label
_DARK = 64  # as bytes, lower values would be hard to tell from black
_COLOURS = 1024
_FLAT = 0.75  # the share of equal neighbours
_GOLDEN = (math.sqrt(5) - 1) / 2  # hues that are this far apart never come close again soon
_PALETTE = np.array(
    [
        (0, 0, 0),
        (255, 255, 255),
        *(
            [round(255 * part) for part in colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.7, 1 - label % 2 * 0.3)]
            for label in range(2, _COLOURS)
        ),
        (96, 96, 96),  # for an ignored one
    ],
    np.uint8,
)
LEGEND = "0 is black, 1 white, 255 and negative ones grey, and each other has its own colour"


def highest_label(array: Array) -> int | None:
    """None if the values cannot be labels."""
    if array.dtype.kind not in "iu":
        return None
    labels = array[~np.isin(array, _IGNORED)]
    return None if labels.min(initial=0) < 0 else int(labels.max(initial=0))


def has_few_labels(array: Array) -> bool:
    """Only 0 and 255 make a picture in black and white."""
    highest = highest_label(array)
    return highest is not None and highest < _DARK and (highest > 0 or array.max() < 255)


def is_mask(batch: Array) -> bool:
    """For N × H × W × C. High labels differ from greys in that they fill whole regions."""
    if batch.shape[-1] > 1 or (highest := highest_label(batch)) is None:
        return False
    if highest < _DARK:
        return has_few_labels(batch)
    left, right = batch[:, :, :-1], batch[:, :, 1:]
    is_inked = (left != 0) | (right != 0)  # a digit's background is flat too
    return highest < _COLOURS and bool((is_inked & (left == right)).sum() > _FLAT * is_inked.sum())


def coloured(batch: Array) -> Array:
    labels = batch[..., 0].astype(np.int64)
    places = np.where(labels < _COLOURS, labels, 2 + labels % (_COLOURS - 2))
    return np.asarray(_PALETTE[np.where((labels < 0) | (labels == 255), -1, places)])
