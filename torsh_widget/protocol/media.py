"""Text, pictures, histograms and tables: what a frame says of an item, and what the item holds.

Stored runs depend on these fields: add to them, never change them.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from .limits import LATEST_TIME, MAX_ITEM_BYTES, MAX_NAME_CHARS, Step

MediaKind = Literal["text", "image", "histogram", "table"]
Count = Annotated[int, Meta(ge=0)]
Cell = str | int | float | bool | None


class MediaItem(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """Names an item, and says where its content lies in the media file of the frame's stream."""

    name: Annotated[str, Meta(max_length=MAX_NAME_CHARS)]
    kind: str  # a `MediaKind`, or one of a later release
    step: Step
    time: Annotated[float, Meta(ge=0, le=LATEST_TIME)]
    offset: Annotated[int, Meta(ge=0, le=1 << 53)]
    size: Annotated[int, Meta(ge=1, le=MAX_ITEM_BYTES)]
    checksum: Annotated[int, Meta(ge=0, lt=1 << 32)]  # the CRC-32 of those bytes
    is_moved: bool = False  # another frame names the same offset, with a step that no longer holds


class TextContent(Struct, tag="text", tag_field="kind", omit_defaults=True):
    text: str


class ImageContent(Struct, tag="image", tag_field="kind", omit_defaults=True):
    data: bytes  # a PNG, JPEG or GIF file
    caption: str | None = None
    remark: str | None = None  # how the values were turned into colours, where that was not plain


class HistogramContent(Struct, tag="histogram", tag_field="kind", omit_defaults=True):
    counts: list[float]
    edges: list[float]  # ascending, and one more than the counts; or none, if no value was finite
    nan: Count = 0
    below: Count = 0  # minus infinity
    above: Count = 0  # plus infinity
    outside: Count = 0  # in no bin, where another tool's log does not say why

    def __post_init__(self) -> None:
        if len(self.edges) != len(self.counts) + bool(self.counts):
            raise ValueError("a histogram's edges do not match its counts")


class TableContent(Struct, tag="table", tag_field="kind", omit_defaults=True):
    columns: list[str]
    cells: list[list[Cell]]  # a list for each column
    dtypes: list[str] = []  # pandas' name for each column's type, where a DataFrame was given
    index_columns: Count = 0  # so many of the first columns were the DataFrame's index

    def __post_init__(self) -> None:
        if len(self.cells) != len(self.columns) or len(set(map(len, self.cells))) > 1:
            raise ValueError("a table's cells do not match its columns")


MediaContent = TextContent | ImageContent | HistogramContent | TableContent

# A media file begins with this: four bytes, then the format's version as a u32.
MEDIA_FILE_HEADER = b"\x89TWM\x01\0\0\0"


def media_file_name(stream: int) -> str:
    """It lies beside the stream's journal. Only a number goes into it, so no peer can choose a path."""
    return f"{stream:016x}.media"
