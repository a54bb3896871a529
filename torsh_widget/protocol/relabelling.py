"""Changing a run's labels, so that readers see a whole file and no writer undoes another's change."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..errors import TorshWidgetError
from .folders import journals_in, started_at
from .labels import FILE, Change, Labels, read_labels

DRAFT = "labels.draft"
_ABANDONED_AFTER = 3.0  # seconds for which one draft was seen to lie there
_PAUSE = 0.005


def relabel(folder: Path, change: Change) -> Labels:
    """Only one writer at a time can create the draft, which then replaces the file."""
    draft = folder / DRAFT
    try:
        newest, changed_at = str(max(journals_in(folder), default="")), folder.stat().st_mtime_ns
        file = _create(draft)
        try:
            with file:
                before = read_labels(folder)
                started = started_at(before, newest, changed_at)
                after = msgspec.structs.replace(before.changed(change), started=started, newest=newest)
                file.write(msgspec.json.encode(after))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / FILE)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise TorshWidgetError(
            f"Cannot store the tags and the note in {folder}: {error.strerror or error}."
        ) from None
    return after


def _create(draft: Path) -> BinaryIO:
    seen, since = None, 0.0
    while True:
        with suppress(FileExistsError):
            return draft.open("xb")
        with suppress(FileNotFoundError):
            status = draft.lstat()
            if (identity := (status.st_ino, status.st_mtime_ns)) != seen:
                seen, since = identity, time.monotonic()
            elif time.monotonic() - since > _ABANDONED_AFTER:  # its writer was killed
                draft.unlink()
        time.sleep(_PAUSE)
