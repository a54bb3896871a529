"""Logged pictures."""

import io
import os
from collections.abc import Callable
from functools import partial
from numbers import Number
from typing import Any, Literal, NamedTuple

import numpy as np
import PIL.Image

from ...protocol.media import ImageContent
from ..values.flatten import as_text
from ..values.media import Context, Refusal, check_room
from . import masks, pictures
from .base import Item, encode
from .colours import ValueRange, as_bytes, checked_range
from .layouts import Grid, Layout, joined, layout_of, spelled
from .pictures import FileCopy, PilCopy
from .snapshots import Array, Snapshot, bytes_of, is_tensor, snapshot, unsplit_array

_Copy = Snapshot | PilCopy | FileCopy


class Image(Item):
    """A picture for `Publisher.log`: an array, a PIL image, a matplotlib figure, a file, or a list of them.

    A batch or a list becomes a grid. `layout` names an array's axes, as "NCHW" does, and `value_range`
    gives the values of black and white, or is "labels". Without them, a reading in doubt gets a warning.
    """

    _kind = "image"

    def __init__(
        self,
        x: Any,
        caption: str | None = None,
        *,
        layout: str | None = None,
        value_range: tuple[float, float] | Literal["labels"] | None = None,
    ) -> None:
        super().__init__(lambda: _take(x, caption, layout, value_range))


class _Source(NamedTuple):
    """One array or picture, whose size is known before it is copied."""

    layout: Layout
    nbytes: int
    copy: Callable[[], _Copy]


class _TakenImage(NamedTuple):
    copies: list[_Copy]
    layouts: list[Layout]
    caption: str | None
    value_range: ValueRange | None

    @property
    def nbytes(self) -> int:
        return sum(copy.nbytes for copy in self.copies) + len(self.caption or "")

    def ready(self) -> bool:
        return all(copy.ready() for copy in self.copies)

    def encode(self, context: Context) -> bytes:
        first, *others = self.copies
        if isinstance(first, FileCopy) and not (others or self.value_range) and first.is_fit_to_store():
            return encode(ImageContent(first.data, self.caption))
        batches, remarks = [], list[str]()
        for copy, layout in zip(self.copies, self.layouts, strict=True):
            array = copy.read()
            if isinstance(copy, Snapshot) and not layout.is_stated:
                layout = _weighed(_for_masks(layout, array, self.value_range), array, context, remarks)
            batches.append(layout.batch(array))
        with np.errstate(all="ignore"):
            batches, of_values = as_bytes(batches, self.value_range, context)
        picture = joined([tile for batch in batches for tile in batch])
        pictures.check_pixels(*picture.shape[:2])  # channels that proved to be a batch take more room
        remark = " ".join(dict.fromkeys(remarks + of_values)) or None
        return encode(ImageContent(pictures.as_png(picture), self.caption, remark))


def _for_masks(layout: Layout, array: Array, stated: ValueRange | None) -> Layout:
    """Three or four masks have the shape of one picture in colour."""
    if layout.axes != "CHW" or layout.size("C") == 1:
        return layout
    if stated == "labels":
        return Layout("NHW", layout.shape)
    are_masks = stated is None and array.dtype != np.uint8 and array.any() and masks.has_few_labels(array)
    return Layout("NHW", layout.shape, "CHW") if are_masks else layout


def _weighed(layout: Layout, array: Array, context: Context, remarks: list[str]) -> Layout:
    """Settle a guessed layout by the values and by the name's last picture, and tell of any doubt."""
    earlier: Layout | None = context.memory.get("layout")
    rival = layout.rival
    if rival == "NHW" and array[3].min() == array[3].max() > 0:  # the fourth plane is opacity
        rival = None
    if earlier is not None and earlier.shape[1:] == layout.shape[1:]:
        if earlier.axes == "NHW" and layout.axes == "CHW" and layout.size("C") > 1:
            layout, rival = Layout("NHW", layout.shape), "CHW"  # a last batch may be of just three
        elif layout.axes == "NHW" and earlier.axes == "CHW" and earlier.size("C") > 1:
            context.warn(
                "layout",
                f"is a batch of grey pictures, but its last one, of the shape {spelled(earlier.shape)}, was "
                "read as one in colour. State the axes, as in tw.Image(x, layout='NHW')",
            )
    context.memory["layout"] = layout
    if rival is not None:
        stated = f"layout={rival!r}" if layout.axes != "NHW" else "layout='NHW'"
        remarks.append(f"Its axes, {spelled(layout.shape)}, are read as {layout.axes}.")
        context.warn(
            "layout",
            f"has the shape {spelled(layout.shape)}, which is read as {layout.axes} and could be {rival}. "
            f"State it, as in tw.Image(x, {stated})",
        )
    return layout


def _take(x: Any, caption: object, layout: str | None, value_range: object) -> _TakenImage:
    stated_range = None if value_range is None else checked_range(value_range)
    if _is_list_of_pictures(x):
        sources = [_source(one, _layout_of_one(layout, one)) for one in x]
    else:
        sources = [_source(x, layout)]
    layouts = [source.layout for source in sources]
    height, width = (max(one.size(axis) for one in layouts) for axis in "HW")
    pictures.check_pixels(*Grid(sum(one.size("N") for one in layouts), height, width).shape)
    check_room(sum(source.nbytes for source in sources))
    text = None if caption is None else as_text(caption)
    return _TakenImage([source.copy() for source in sources], layouts, text, stated_range)


def _is_list_of_pictures(x: object) -> bool:
    """Or else of rows."""
    if not (isinstance(x, list | tuple) and x):
        return False
    return not isinstance(x[0], Number | list | tuple) and len(getattr(x[0], "shape", "HW")) > 1


def _layout_of_one(layout: str | None, picture: object) -> str | None:
    """The list itself may stand for the N."""
    has_n = isinstance(layout, str) and len(layout) > len(getattr(picture, "shape", layout))
    return layout[1:] if layout and has_n and layout[0] in "NBnb" else layout


def _source(x: Any, layout: str | None) -> _Source:
    if isinstance(x, PIL.Image.Image):
        return _of_size(x, PilCopy(x).nbytes, partial(pictures.copy_of_image, x))
    if isinstance(x, str | os.PathLike | bytes | bytearray | io.BytesIO):
        return _of_file(pictures.copy_of_file(x))
    if (figure := pictures.figure_of(x)) is not None:
        return _of_file(pictures.copy_of_figure(figure))
    if not (isinstance(x, list | tuple) or hasattr(x, "shape") or hasattr(x, "__array__")):
        raise Refusal(
            f"tw.Image takes an array, a PIL image, a matplotlib figure or a file, not a {type(x).__name__}"
        )
    array = unsplit_array(x)
    axes = layout_of(tuple(array.shape), layout, is_torch=is_tensor(array))
    return _Source(axes, bytes_of(array), partial(snapshot, array))


def _of_file(file: FileCopy) -> _Source:
    return _of_size(pictures.opened(file.data), file.nbytes, lambda: file)


def _of_size(image: PIL.Image.Image, nbytes: int, copy: Callable[[], _Copy]) -> _Source:
    return _Source(Layout("HWC", (image.height, image.width, 4)), nbytes, copy)
