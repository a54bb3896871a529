"""Pictures that come as PIL images, matplotlib figures or files."""

import io
import os
import stat
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ...protocol.limits import MAX_IMAGE_PIXELS, MAX_ITEM_BYTES
from ..values.media import Refusal, cause_of, check_room
from .snapshots import Array

_FORMATS = "PNG", "JPEG", "GIF", "BMP", "PPM", "WEBP", "TIFF"
_SHOWN_AS_THEY_ARE = "PNG", "JPEG", "GIF"
_PLAIN_MODES = "1", "L", "LA", "P", "RGB", "RGBA"
_PNG_EFFORT = 3  # of 9. More takes twice the time for a twentieth of the size

# Now, on the training thread: a fork during an import on another thread could hang the child.
Image.preinit()


class PilCopy(NamedTuple):
    image: Image.Image

    @property
    def nbytes(self) -> int:
        return 4 * self.image.width * self.image.height

    def ready(self) -> bool:
        return True

    def read(self) -> Array:
        return _pixels(self.image)


class FileCopy(NamedTuple):
    data: bytes
    is_draft: bool = False  # written without compression, to spare the training thread

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def ready(self) -> bool:
        return True

    def read(self) -> Array:
        image = self._decoded()
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image)

    def is_fit_to_store(self) -> bool:
        """Whether every viewer shows the file as it is meant."""
        if self.is_draft:
            return False
        image = self._decoded()
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return is_upright and image.format in _SHOWN_AS_THEY_ARE and image.mode in _PLAIN_MODES

    def _decoded(self) -> Image.Image:
        image = opened(self.data)
        try:
            image.load()
        except Exception as error:  # Pillow's readers have no one class of error
            raise Refusal(f"its file is damaged, or was still being written ({cause_of(error)})") from None
        return image


def check_pixels(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_IMAGE_PIXELS:
        remedy = "Scale it down, or log fewer at once" if height * width else "Give it a size"
        raise Refusal(
            f"it has {height:,} × {width:,} pixels, and may have 1 to {MAX_IMAGE_PIXELS:,}. {remedy}"
        )


def opened(data: bytes) -> Image.Image:
    """Only the header is read."""
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Refusal(f"it has over {MAX_IMAGE_PIXELS:,} pixels. Scale it down") from None
    except OSError:
        raise Refusal(f"its file is no picture. Pass one of {', '.join(_FORMATS)}") from None


def copy_of_image(image: Image.Image) -> PilCopy:
    check_room(PilCopy(image).nbytes)
    return PilCopy(image.copy())


def copy_of_file(file: str | os.PathLike[str] | bytes | bytearray | io.BytesIO) -> FileCopy:
    if isinstance(file, bytes | bytearray | io.BytesIO):
        with file.getbuffer() if isinstance(file, io.BytesIO) else memoryview(file) as view:
            _check_file_size(len(view))
            return FileCopy(bytes(view))
    try:
        path = os.path.expanduser(file)
        if not stat.S_ISREG((found := os.stat(path)).st_mode):  # a pipe would block
            raise Refusal(f"{path!r:.200} is no file. Pass a picture's path")
        _check_file_size(found.st_size)
        with open(path, "rb") as source:
            return FileCopy(source.read(found.st_size))
    except OSError as error:
        raise Refusal(f"{os.fspath(file)!r:.200} cannot be read: {error.strerror}. Check the path") from None


def _check_file_size(size: int) -> None:
    if size > MAX_ITEM_BYTES:
        raise Refusal(
            f"its file has {size >> 20:,} MB, and the limit is {MAX_ITEM_BYTES >> 20}. Scale it down"
        )
    check_room(size)


def figure_of(value: Any) -> Any:
    """The matplotlib figure that this is or belongs to, or None."""
    if (figures := sys.modules.get("matplotlib.figure")) is None:
        return None
    if isinstance(value, np.ndarray) and value.dtype == object and value.size:  # as `subplots` gives axes
        value = value.flat[0]
    is_pyplot = isinstance(value, ModuleType) and value.__name__ == "matplotlib.pyplot"
    figure = value.gcf() if is_pyplot and value.get_fignums() else value
    for _ in range(2):  # an artist may lie in a subfigure
        figure = getattr(figure, "figure", None)
    return figure if isinstance(figure, figures.Figure) else None


def copy_of_figure(figure: Any) -> FileCopy:
    """It is drawn here, since matplotlib is not thread-safe. `savefig` puts back all that it changes."""
    whole = _drawn(figure, figure.bbox_inches)
    # Only a drawing settles where a legend or a label lies. One that sticks out needs a second.
    with suppress(Exception):  # the first drawing will do
        both = figure.bbox_inches.union([figure.bbox_inches, figure.get_tightbbox()])
        if max(both.size - figure.bbox_inches.size) * figure.dpi > 1:
            return _drawn(figure, both, bbox_inches=both)
    return whole


def _drawn(figure: Any, inches: Any, **options: Any) -> FileCopy:
    width, height = map(int, inches.size * figure.dpi)
    check_pixels(height, width)
    check_room(4 * height * width)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=figure.dpi, pil_kwargs={"compress_level": 0}, **options)
    return FileCopy(drawn.getvalue(), is_draft=True)


def _pixels(image: Image.Image) -> Array:
    """H × W × C. Modes of more than 8 bits keep their values."""
    if image.mode != "F" and not image.mode.startswith("I"):
        image = image.convert("LA") if image.mode == "La" else image
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image).reshape(image.height, image.width, -1)


def as_png(pixels: Array) -> bytes:
    """Pillow lets go of the GIL while it compresses."""
    file = io.BytesIO()
    image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))
    image.save(file, "PNG", compress_level=_PNG_EFFORT)
    return file.getvalue()
