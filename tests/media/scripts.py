"""Journals and media files with chosen contents, also such as no Publisher would write."""

import io
import zlib

import msgspec
from PIL import Image

from torsh_widget.protocol.media import MEDIA_FILE_HEADER, MediaItem, TextContent, media_file_name

from ..streams import EPOCH, Script


class MediaScript(Script):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.media = bytearray(MEDIA_FILE_HEADER)
        self.items = []

    def item(self, name, step, content, kind=None):
        """A string is a text, and bytes are stored as they are."""
        content = TextContent(content) if isinstance(content, str) else content
        data = content if isinstance(content, bytes) else msgspec.msgpack.encode(content)
        place = len(self.media), len(data), zlib.crc32(data)
        self.items.append(MediaItem(name, kind or content.__struct_config__.tag, step, EPOCH, *place))
        self.media += data
        return self._add(media=self.items[-1:])

    def write(self, folder, data=None):
        super().write(folder, data)
        path = folder / media_file_name(self.journal.stream)
        path.write_bytes(self.media)
        return path


def picture_file(picture, format="PNG", **options):
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, format, **options)
    return file.getvalue()


def rows(run, name, **options):
    return list(run.media(name, **options).itertuples(index=False, name=None))
