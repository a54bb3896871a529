"""Fetching items from the media files in a run's folder."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ...protocol.endpoint import Endpoint
from ...protocol.folders import SILENT_SECONDS, journals_in
from ...protocol.media import media_file_name
from ...protocol.media_file import read_ranges
from ...relay.journal import OWN_SUFFIX
from ..media_files import Download, MediaFiles
from ..media_source import Unavailable


class FolderMedia(MediaFiles):
    """Streams' ids are random, so their files also tell which folder is a run's, as after a renaming."""

    def __init__(self, root: Path, folder: Path | None) -> None:
        """With no `folder`, it is looked for among the runs in `root`."""
        self._root, self._folder = root, folder

    def download(self, by_stream: Mapping[int, Download]) -> None:
        if self._folder is None or not _has_any(self._folder, by_stream):
            self._folder = self._search(by_stream) or self._folder
        for stream, download in by_stream.items():
            if self._folder is None:
                download.give_up(Unavailable(f"No run in {self._root} has it."))
            else:
                _read(self._folder, stream, download)

    def _search(self, streams: Collection[int]) -> Path | None:
        with suppress(OSError):
            return next((folder for folder in self._root.iterdir() if _has_any(folder, streams)), None)
        return None


def _has_any(folder: Path, streams: Collection[int]) -> bool:
    with suppress(OSError):
        if os.path.exists(folder / media_file_name(next(iter(streams)))):  # a wide job's listing is long
            return True
        return any(journal.stream in streams for journal in journals_in(folder))
    return False


def _read(folder: Path, stream: int, download: Download) -> None:
    path, size = folder / media_file_name(stream), 0
    try:
        with path.open("rb", buffering=0) as file:
            for wanted in download.ranges:
                download.take(wanted, *read_ranges(file, [wanted]))
            size = file.seek(0, os.SEEK_END)
    except FileNotFoundError:
        download.give_up(Unavailable(f"Its media file {path} is missing."))
    except OSError as error:
        download.give_up(Unavailable(f"Cannot read {path}: {error.strerror or error}."))
        return
    else:
        if all(offset + length <= size for offset, length in download.ranges):
            return
        download.lack = Unavailable(f"The media file {path} ends before it.")
    if _may_grow(folder, stream):
        download.lack = Unavailable(f"It has not reached {folder} yet.", may_come=True, arrived=size)


def _may_grow(folder: Path, stream: int) -> bool:
    """A relay gets items after their frames, and another host's writes can show late."""
    with suppress(OSError, StopIteration):
        journal = folder / str(next(name for name in journals_in(folder) if name.stream == stream))
        endpoint = Endpoint.read(journal)
        if journal.with_suffix(OWN_SUFFIX).exists() or (endpoint and endpoint.is_alive() is None):
            files = (path for path in (journal, folder / media_file_name(stream)) if path.exists())
            return any(time.time() - path.stat().st_mtime < SILENT_SECONDS for path in files)
    return False
