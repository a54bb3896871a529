"""Items as `run.media` gives them. Each holds all its data, so it outlives its run."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Self

from ..errors import FormatError
from ..history.points import Floats
from ..protocol.media import HistogramContent, ImageContent
from ..sources.media_content import open_picture

_CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}


class Picture:
    """`numpy.asarray` decodes it to height × width × channels bytes: 1 for grey, 3, or 4 with opacity."""

    def __init__(self, content: ImageContent) -> None:
        self.data, self.caption, self.remark = content.data, content.caption, content.remark
        header = open_picture(self.data)
        self.format = (header.format or "").lower()
        is_grey = header.mode in ("1", "L") or header.mode.startswith("I")
        self._mode = "RGBA" if header.has_transparency_data else "L" if is_grey else "RGB"
        self.shape = header.height, header.width, _CHANNELS[self._mode]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        from PIL import Image

        picture: Image.Image = open_picture(self.data)
        try:
            if picture.mode.startswith("I"):  # Pillow would clip 16 bits to 8
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return np.array(picture.convert(self._mode), dtype).reshape(self.shape)
        except Exception as error:  # Pillow's readers have no one class of error
            raise FormatError(f"The picture cannot be decoded: {error}.") from None

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, bytes]:
        return {f"image/{self.format}": self.data}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Picture):
            return NotImplemented
        return (self.data, self.caption) == (other.data, other.caption)

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        caption = "" if self.caption is None else f" {self.caption!r}"
        return f"<Picture {' × '.join(map(str, self.shape))}{caption}>"


class Bins(tuple[Floats, Floats]):
    """A histogram as `(counts, edges)`. Values that were NaN or infinite are in no bin."""

    nan: int
    below: int  # minus infinity
    above: int  # plus infinity
    outside: int  # in no bin, where another tool's log does not say why

    @classmethod
    def of(cls, content: HistogramContent) -> Self:
        bins = cls((np.array(content.counts, np.float64), np.array(content.edges, np.float64)))
        bins.nan, bins.below, bins.above = content.nan, content.below, content.above
        bins.outside = content.outside
        return bins

    @property
    def counts(self) -> Floats:
        return self[0]

    @property
    def edges(self) -> Floats:
        return self[1]
