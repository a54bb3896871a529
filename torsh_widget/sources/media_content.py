"""From an item's bytes to its content. Its checksum and its sizes are checked before it is decoded."""

from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING, get_args
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from ..errors import FormatError
from ..history.media_entry import MediaEntry
from ..protocol.frames import MALFORMED
from ..protocol.limits import MAX_HISTOGRAM_BINS, MAX_IMAGE_PIXELS, MAX_TABLE_CELLS
from ..protocol.media import ImageContent, MediaContent, MediaKind
from .media_source import Unavailable

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

UPGRADE = "Upgrade torsh-widget to see it."
_EMPTY_ARRAY = Raw(b"\x90")


class _Outline(Struct):
    """Any content, with its arrays left as bytes: one byte of those can become dozens in memory."""

    kind: str
    counts: Raw = _EMPTY_ARRAY
    edges: Raw = _EMPTY_ARRAY
    columns: Raw = _EMPTY_ARRAY
    dtypes: Raw = _EMPTY_ARRAY
    cells: Raw = _EMPTY_ARRAY


_decode_outline = msgspec.msgpack.Decoder(_Outline).decode
_decode_columns = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_content = msgspec.msgpack.Decoder(MediaContent).decode


def content_of(entry: MediaEntry, data: bytes | bytearray) -> MediaContent | Unavailable:
    if len(data) != entry.size or crc32(data) != entry.checksum:
        return Unavailable("Its bytes in the media file are damaged: they fail their checksum.")
    if entry.kind not in get_args(MediaKind):
        return Unavailable(f"It is of the kind {entry.kind!r}, which a newer release wrote. {UPGRADE}")
    try:
        _check_outline(_decode_outline(data), entry.kind)
        content: MediaContent = _decode_content(data)
        if isinstance(content, ImageContent):
            open_picture(content.data)
    except FormatError as error:
        return Unavailable(str(error))
    except MALFORMED as error:
        return Unavailable(f"Its content is malformed: {error}.")
    return content


def _check_outline(outline: _Outline, kind: str) -> None:
    if outline.kind != kind:
        raise ValueError(f"it is no {kind}")
    if max(_length(outline.counts), _length(outline.edges) - 1) > MAX_HISTOGRAM_BINS:
        raise FormatError(f"The histogram has more than the limit of {MAX_HISTOGRAM_BINS:,} bins.")
    if (
        max(map(_length, (outline.columns, outline.dtypes, outline.cells))) > MAX_TABLE_CELLS
        or sum(map(_length, _decode_columns(outline.cells))) > MAX_TABLE_CELLS
    ):
        raise FormatError(f"The table has more than the limit of {MAX_TABLE_CELLS:,} cells.")


def _length(array: Raw) -> int:
    """As a MessagePack array's header gives it. What is no array is left for the decoder to refuse."""
    head = bytes(memoryview(array)[:5])
    if head[0] in (0xDC, 0xDD):
        return int.from_bytes(head[1:3] if head[0] == 0xDC else head[1:], "big")
    return head[0] & 0x0F if head[0] >> 4 == 9 else 0


def open_picture(data: bytes) -> "ImageFile":
    """With only its header read, and its size within the limit. Raises `FormatError`."""
    from PIL import GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin

    readers: dict[bytes, Callable[[BytesIO], ImageFile]] = {
        b"\x89PNG": PngImagePlugin.PngImageFile,
        b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
        b"GIF8": GifImagePlugin.GifImageFile,
    }
    reader = next((reader for magic, reader in readers.items() if data.startswith(magic)), None)
    if reader is None:
        raise FormatError("The picture is no PNG, JPEG or GIF, and only those are decoded.")
    too_large = FormatError(f"The picture has more than the limit of {MAX_IMAGE_PIXELS:,} pixels.")
    try:
        picture: ImageFile = reader(BytesIO(data))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except Exception as error:  # Pillow's readers have no one class of error
        raise FormatError(f"The picture's header is damaged: {error}.") from None
    if picture.width * picture.height > MAX_IMAGE_PIXELS:
        raise too_large
    return picture
