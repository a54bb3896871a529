"""Which axis of an array is which, and how a batch of pictures becomes a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..values.media import Refusal
from .snapshots import Array

_CHANNELS = (1, 3, 4)
_GAP, _GAP_GREY = 2, 128


class Layout(NamedTuple):
    axes: str  # a letter of "NHWC" for each
    shape: tuple[int, ...]
    rival: str | None = None  # another reading that is about as likely
    is_stated: bool = False

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def batch(self, array: Array) -> Array:
        """A view of it as N × H × W × C."""
        axes = self.axes + "".join(axis for axis in "NHWC" if axis not in self.axes)
        return array.reshape(array.shape + (1,) * (4 - array.ndim)).transpose([*map(axes.index, "NHWC")])


def spelled(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape)) or "()"


def layout_of(shape: tuple[int, ...], stated: str | None, *, is_torch: bool) -> Layout:
    """Raises `Refusal` for a shape that no picture has."""
    if 0 in shape:
        raise Refusal(f"its shape is {spelled(shape)}, so it has no pixels")
    layout = _guessed(shape, is_torch) if stated is None else _stated(shape, stated)
    if layout.size("C") not in _CHANNELS:
        raise Refusal(
            f"it has {layout.size('C')} channels as {layout.axes}, and a picture has 1, 3 or 4. "
            "Pick some, or write N for C in layout= to see each in grey"
        )
    return layout


def _stated(shape: tuple[int, ...], stated: object) -> Layout:
    axes = stated.upper().replace("B", "N") if isinstance(stated, str) else ""
    if not set("HW") <= set(axes) <= set("NHWC") or len(set(axes)) < len(axes):
        raise Refusal(f"layout={stated!r:.40} is not made of H, W and perhaps N and C, as 'NCHW' is")
    if len(axes) != len(shape):
        raise Refusal(f"layout={stated!r} does not fit its shape, {spelled(shape)}")
    return Layout(axes, shape, is_stated=True)


def _guessed(shape: tuple[int, ...], is_torch: bool) -> Layout:
    if len(shape) == 2:
        return Layout("HW", shape)
    if len(shape) not in (3, 4):
        raise Refusal(f"its shape is {spelled(shape)}, and pictures have 2 to 4 axes. Reshape it")
    first, last = "N" * (len(shape) - 3) + "CHW", "N" * (len(shape) - 3) + "HWC"
    a, b, c = shape[-3:]
    if a in _CHANNELS and c in _CHANNELS:
        likelier, other = (first, last) if is_torch else (last, first)
        return Layout(likelier, shape, None if a == b == c == 1 else other)
    if c in _CHANNELS:
        return Layout(last, shape)
    if a in _CHANNELS:
        return Layout(first, shape, "NHW" if shape == (4, b, c) else None)
    if len(shape) == 3 and c != 2 and not a == b != c:
        return Layout("NHW", shape)
    remedy = (
        "Pick some" if len(shape) == 4 else "Pick some, or pass layout='NHW' or 'HWN' to see each in grey"
    )
    raise Refusal(f"its shape is {spelled(shape)}, which has no axis of 1, 3 or 4 channels. {remedy}")


class Grid(NamedTuple):
    """Pictures in rows, with a gap between them."""

    tiles: int
    height: int  # of the largest
    width: int

    @property
    def columns(self) -> int:
        return math.isqrt(self.tiles - 1) + 1

    @property
    def shape(self) -> tuple[int, int]:
        rows = math.ceil(self.tiles / self.columns)
        return rows * (self.height + _GAP) - _GAP, self.columns * (self.width + _GAP) - _GAP


def joined(tiles: Sequence[Array]) -> Array:
    """One picture of these, each of H × W × C bytes."""
    if len(tiles) == 1:
        return tiles[0]
    height, width, channels = (max(sizes) for sizes in zip(*(tile.shape for tile in tiles), strict=True))
    grid = Grid(len(tiles), height, width)
    picture = np.full((*grid.shape, channels), _GAP_GREY, np.uint8)
    picture[..., 3:] = 255
    for index, tile in enumerate(tiles):
        row, column = divmod(index, grid.columns)
        cell = picture[row * (height + _GAP) :, column * (width + _GAP) :]
        cell[: tile.shape[0], : tile.shape[1], : max(tile.shape[2], 3)] = tile
    return picture
