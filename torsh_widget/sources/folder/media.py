"""Fetching items from the media files in a run's folder."""

from collections.abc import Sequence
from pathlib import Path

from ...protocol.media import media_file_name
from ...protocol.media_file import Range, read_ranges
from ..media_files import MediaFiles, Pieces
from ..media_source import Unavailable


class FolderMedia(MediaFiles):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, stream: int, ranges: Sequence[Range]) -> Pieces:
        path = self._folder / media_file_name(stream)
        try:
            return Pieces(read_ranges(path, ranges), Unavailable(f"The file {path} ends before it."))
        except OSError as error:
            return Pieces([], Unavailable(f"Cannot read {path}: {error.strerror or error}."))
