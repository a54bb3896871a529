"""A picture in a size that suits the kernel's connection."""

import io
from typing import Any

from PIL import Image, ImageOps

from ...protocol.limits import MAX_IMAGE_PIXELS
from ...protocol.media import ImageContent

# Up to so many bytes and pixels a file goes as it is. Past them, a copy with at most such a side.
_ON_A_CARD = 256 << 10, 1 << 22, 768
_ENLARGED = 16 << 20, MAX_IMAGE_PIXELS, 4096
_JPEG_QUALITY = 88


def picture_for_page(content: ImageContent, *, is_whole: bool) -> dict[str, Any]:
    most_bytes, most_pixels, side = _ENLARGED if is_whole else _ON_A_CARD
    with Image.open(io.BytesIO(content.data), formats=("PNG", "JPEG", "GIF")) as picture:
        width, height = picture.size
        if width * height > MAX_IMAGE_PIXELS:
            raise ValueError(f"it has {width:,} by {height:,} pixels, which is over the limit")
        data, form = content.data, "jpeg" if picture.format == "MPO" else str(picture.format).lower()
        is_reduced = len(data) > most_bytes or width * height > most_pixels
        if is_reduced:
            data, form = _reduced(picture, side, most_bytes)
    return {
        "data": data,
        "format": form,
        "width": width,
        "height": height,
        "is_cut": is_reduced,
        "caption": content.caption,
        "remark": content.remark,
    }


def _reduced(picture: Image.Image, side: int, most_bytes: int) -> tuple[bytes, str]:
    picture.draft(None, (side, side))  # a JPEG is then decoded at a fraction of its size
    picture = ImageOps.exif_transpose(picture) or picture
    if picture.mode.startswith("I"):  # sixteen bits, which `convert` would clip
        picture = picture.convert("I").point(lambda level: level * (1 / 257))
    has_alpha = "A" in picture.mode or "transparency" in picture.info
    picture, form = picture.convert("RGBA" if has_alpha else "RGB"), "png" if has_alpha else "jpeg"
    while True:
        picture.thumbnail((side, side))
        picture.save(file := io.BytesIO(), form, quality=_JPEG_QUALITY)
        if file.tell() <= most_bytes:
            return file.getvalue(), form
        side = max(picture.size) * 2 // 3
