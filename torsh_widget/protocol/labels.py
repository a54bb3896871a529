"""The tags and the note that users give a run. They have a file of their own, as a journal has one writer."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from typing_extensions import Self

from ..errors import FormatError, TorshWidgetError

FILE = "labels.json"
MAX_TAGS = 100
MAX_TAG_CHARS = 100
MAX_NOTE_CHARS = 10_000

_VERSION = 1
_LARGEST_FILE = 1 << 20


class Change(msgspec.Struct, frozen=True):
    """Tags are removed before others are added, so a change can also put them in order."""

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    job_tags: tuple[str, ...] = ()
    note: str | None = None


class Labels(msgspec.Struct, frozen=True):
    version: int = _VERSION
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # of the job's own tags
    note: str = ""
    # Runs are ordered by their folders' times, which writing this file changes. This is the time before
    # that, in nanoseconds, and it holds until a later journal than the `newest` is added.
    started: int = 0
    newest: str = ""

    def tags(self, job_tags: Sequence[str]) -> list[str]:
        kept = [tag for tag in job_tags if tag not in self.removed and tag not in self.added]
        return [*kept, *self.added]

    def changed(self, change: Change) -> Self:
        added = [tag for tag in self.added if tag not in change.remove]
        removed = [*self.removed, *(tag for tag in change.remove if tag in change.job_tags)]
        shown = {*added, *(tag for tag in change.job_tags if tag not in removed)}
        checked_tags(tag for tag in change.add if tag not in change.job_tags)
        added += [tag for tag in dict.fromkeys(change.add) if tag not in shown]
        if len(added) > MAX_TAGS:
            raise TorshWidgetError(f"A run can be given {MAX_TAGS} tags, not {len(added)}.")
        return msgspec.structs.replace(
            self,
            added=tuple(added),
            removed=tuple(tag for tag in dict.fromkeys(removed) if tag not in added),
            note=self.note if change.note is None else checked_note(change.note),
        )


class _Versioned(msgspec.Struct):
    version: int = _VERSION


def checked_tags(tags: object) -> tuple[str, ...]:
    """A string is one tag. Each is given once."""
    if not isinstance(tags, Iterable) or isinstance(tags, bytes):
        raise TorshWidgetError(f"Tags are a list of strings, not {tags!r:.60}.")
    checked: dict[str, None] = {}
    for tag in [tags] if isinstance(tags, str) else tags:
        if not isinstance(tag, str) or not tag.strip() or not tag.isprintable():
            raise TorshWidgetError(f"A tag is printable text on one line, not {tag!r:.60}.")
        if len(tag) > MAX_TAG_CHARS:
            raise TorshWidgetError(f"A tag has up to {MAX_TAG_CHARS} characters, not {len(tag):,}.")
        checked[str.__str__(tag)] = None
        if len(checked) > MAX_TAGS:
            raise TorshWidgetError(f"A run can be given up to {MAX_TAGS} tags.")
    return tuple(checked)


def checked_note(note: object) -> str:
    if not isinstance(note, str):
        raise TorshWidgetError(f'A note is a string, and "" for none, not {note!r:.60}.')
    if len(note) > MAX_NOTE_CHARS:
        raise TorshWidgetError(f"A note has up to {MAX_NOTE_CHARS:,} characters, not {len(note):,}.")
    try:
        return note.encode().decode()
    except UnicodeEncodeError as error:
        raise TorshWidgetError(f"The note is not valid text at character {error.start + 1}.") from None


def _open_no_link(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def read_labels(folder: Path) -> Labels:
    """Raises `TorshWidgetError` for a file that is there and cannot be read."""
    path = folder / FILE
    try:
        with open(path, "rb", opener=_open_no_link) as file:
            data = file.read(_LARGEST_FILE)
        if msgspec.json.decode(data, type=_Versioned).version <= _VERSION:
            return msgspec.json.decode(data, type=Labels)
    except FileNotFoundError:
        return Labels()
    except OSError as error:
        raise TorshWidgetError(f"Cannot read the tags and the note in {path}: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise FormatError(
            f"The tags and the note in {path} are damaged ({error}). Mend or delete that file."
        ) from None
    raise FormatError(
        f"The tags and the note in {path} are from a newer release of torsh_widget. Upgrade it."
    )
