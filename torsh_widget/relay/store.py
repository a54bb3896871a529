"""The relay's folder of runs: taking workers' frames, and answering viewers."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

import msgspec

from ..errors import FormatError, TorshWidgetError
from ..protocol import folders, frames, relay
from ..protocol.compactor import Compactor
from ..protocol.labels import Labels, read_labels
from ..protocol.media_file import within
from ..protocol.relabelling import relabel
from ..protocol.relay import Ack, FetchReply, FetchRequest, JournalSize, Piece, Push, RelabelRequest
from .journal import RelayJournal
from .run import RelayRun

MOST_STREAMS_A_RUN = 1 << 16
MOST_OPEN_STREAMS = 1 << 18  # beyond this or the next, the run that was used longest ago is put aside
MOST_OPEN_RUNS = 1024
MOST_UNSAVED_BYTES = 64 << 20

_log = logging.getLogger(__package__)
_decode_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


class Store:
    """Writes frames to journals, and reads them for viewers. It refuses with a `TorshWidgetError`."""

    def __init__(
        self, root: Path, drop: Callable[[str], None], is_connected: Callable[[bytes], bool]
    ) -> None:
        self._root = root
        self._drop = drop
        self._is_connected = is_connected
        self._runs: dict[str, RelayRun] = {}  # by folder, the last used at the end
        self._behind: dict[RelayJournal, RelayRun] = {}  # those with bytes that the disk refused
        self._unsaved_bytes = 0
        self._disk_problem = ""

    def run_folders(self) -> list[str]:
        """The runs, the newest first."""
        unsaved = [run.path.name for journal, run in self._behind.items() if not journal.is_on_disk]
        stored = [folder.name for folder in folders.run_folders(self._root) if not folder.is_symlink()]
        return list(filter(folders.is_folder_name, dict.fromkeys([*reversed(unsaved), *stored])))

    def take(self, push: Push, data: bytes, routing_id: bytes) -> Ack:
        run, now = self._run(push.folder), time.monotonic()
        journal = run.journals.get(push.stream) or self._admit(run, push)
        if (journal.name.rank, journal.name.world) != (push.rank, push.world):
            raise FormatError("The stream's id belongs to another rank.")
        have, problem = push.count, ""
        if journal.is_own:
            is_stored = push.media_start is not msgspec.UNSET or self._append(run, journal, push, data)
            have, problem = journal.resume(), "" if is_stored else self._disk_problem
        else:
            journal.measure()
        media = self._take_media(run, journal, push, data)
        if push.ended is None:
            journal.routing_id, journal.began = routing_id, journal.began or now - push.age
            journal.marks = push.marks or {}
        journal.heard_at = max(journal.heard_at, now - (push.ended or 0.0))
        if run.journals.get(push.stream) is journal:
            run.touch(journal)
        return Ack(
            have=have,
            attempt=journal.name.attempt,
            has_rival=journal.has_rival or msgspec.UNSET,
            trouble=problem or journal.media.problem,
            media=media,
        )

    def _take_media(
        self, run: RelayRun, journal: RelayJournal, push: Push, data: bytes
    ) -> int | msgspec.UnsetType:
        """Gives the bytes of the stream's media file that the relay has, if the worker has such a file."""
        if push.media is msgspec.UNSET or not journal.is_own:
            return push.media
        if push.media_start is not msgspec.UNSET and journal.is_on_disk:
            if len(data) > relay.MOST_ANSWER_BYTES or push.media_start + len(data) > push.media:
                raise FormatError("A piece of media is too large, or lies beyond its file.")
            self._check_folder(run.path)
            journal.media.write(push.media_start, data)
        return journal.media.size()

    def _admit(self, run: RelayRun, push: Push) -> RelayJournal:
        self._check_folder(run.path)
        run.refresh()
        if (known := run.journals.get(push.stream)) is not None:
            return known
        if len(run.journals) >= MOST_STREAMS_A_RUN:
            raise TorshWidgetError(
                f"The run has {MOST_STREAMS_A_RUN:,} streams (ranks times attempts). Give the job a new name."
            )
        self._make_room()
        journal = run.admit(push)
        if push.rank == 0 and not journal.is_on_disk:
            _log.info(
                "Run %r: attempt %d, world size %d.", unquote(push.folder), journal.name.attempt, push.world
            )
        return journal

    def _append(self, run: RelayRun, journal: RelayJournal, push: Push, data: bytes) -> bool:
        """False if the disk is behind with this journal."""
        has_room = self._unsaved_bytes + len(data) <= MOST_UNSAVED_BYTES
        if push.first <= (have := journal.resume()) <= push.through and (has_room or not journal.unsaved):
            sound = self._sound_frames(data, journal, have, push.through)
            # The viewers of a worker that does not ask for format 2 may be unable to read it.
            is_compact = (push.journal_version or 1) >= frames.JOURNAL_VERSION
            new = b"".join(journal.compactor.compact(frame) if is_compact else frame.data for frame in sound)
            if journal.has_ended:
                journal.compactor = Compactor()  # frees its definitions
            journal.unsaved += new
            journal.have = push.through + 1
            self._unsaved_bytes += len(new)
            self._save(run, journal)
            # Memory that other journals have used up must not stop one that the disk does take.
            if journal.unsaved and not has_room:
                self._unsaved_bytes -= len(journal.unsaved)
                journal.discard_unsaved()
                del self._behind[journal]
                return False
        return not journal.unsaved

    def _sound_frames(
        self, data: bytes, journal: RelayJournal, first: int, last: int
    ) -> Iterator[frames.Frame]:
        name, position = journal.name, 0
        while position < len(data):
            frame = frames.read_at(data, position)
            if not isinstance(frame, frames.Frame):
                self._drop("a damaged frame")
                return
            position += len(frame.data)
            if frame.number < first:
                continue
            try:
                body = frame.body()
                if (frame.stream, body.rank, body.world) != (name.stream, name.rank, name.world):
                    raise FormatError("It is another stream's")
                if frame.number > last:
                    raise FormatError("It was not announced")
                journal.has_ended |= body.goodbye is not None
                yield frame if body.attempt == name.attempt else _renumbered(frame, name.attempt)
                first = frame.number + 1
            except FormatError:
                self._drop("a malformed frame")

    def _save(self, run: RelayRun, journal: RelayJournal) -> None:
        before = len(journal.unsaved)
        try:
            if not journal.is_on_disk:
                self._check_folder(run.path)
            journal.save()
        except (OSError, TorshWidgetError) as error:
            was_deleted = isinstance(error, FileNotFoundError) and journal.is_on_disk
            if was_deleted or (isinstance(error, FileExistsError) and journal.path.is_file()):
                journal.unsaved.clear()
                journal.have = 0  # the next push starts the stream afresh
                run.forget([journal])
            else:
                self._note_disk_problem(getattr(error, "strerror", None) or str(error))
        self._unsaved_bytes -= before - len(journal.unsaved)
        if journal.unsaved:
            self._behind[journal] = run
        elif self._behind.pop(journal, None) and not self._behind:
            _log.warning("All that was held in memory is now stored.")

    def _note_disk_problem(self, cause: str) -> None:
        self._disk_problem = (
            f"The relay cannot write to {self._root}: {cause.rstrip('.')}. Until it can, it holds up to "
            f"{MOST_UNSAVED_BYTES >> 20} MB in memory, and the rest waits with the workers."
        )
        if not self._behind:
            _log.warning("%s", self._disk_problem)

    def retry_disk(self) -> int:
        """Gives the bytes that are still not stored."""
        for journal, run in list(self._behind.items()):
            self._save(run, journal)
        return self._unsaved_bytes

    def fetch(self, request: FetchRequest) -> tuple[FetchReply, bytes]:
        folder = request.folder if request.folder is not None else next(iter(self.run_folders()), None)
        if folder is None:
            return FetchReply(), b""
        if (run := self._stored_run(folder)) is None:
            return FetchReply(), b""
        if request.media is not msgspec.UNSET:
            return _fetch_media(run, request.media)
        reply, now = (
            FetchReply(folder=run.path.name, epoch=run.epoch, revision=run.revision),
            time.monotonic(),
        )
        reply.trouble = self._disk_problem if run in self._behind.values() else run.problem
        try:
            if (labels := read_labels(run.path)) != Labels():
                reply.labels = labels
        except TorshWidgetError as error:
            reply.trouble = reply.trouble or str(error)
        for journal in run.changed_since(request.revision if request.epoch == run.epoch else 0):
            reply.streams.append(
                JournalSize(journal.name.stream, journal.size, min(now - journal.heard_at, 1e9))
            )
        parts, room = [], relay.MOST_ANSWER_BYTES
        for piece in request.wanted:
            wanted = run.journals.get(piece.stream)
            parts.append(b"" if wanted is None else wanted.read(piece.start, min(piece.size, room)))
            room -= len(parts[-1])
            reply.pieces.append(Piece(piece.stream, piece.start, len(parts[-1])))
        return reply, b"".join(parts)

    def relabel(self, request: RelabelRequest) -> Labels:
        run = self._stored_run(request.folder)
        if run is None or request.stream not in run.journals:
            raise TorshWidgetError(f"The run {unquote(request.folder)!r:.200} is no longer on the relay.")
        return relabel(run.path, request.change)

    def _stored_run(self, folder: str) -> RelayRun | None:
        by_hand = folders.folder_spellings(unquote(folder))[-1]
        may_be_meant = (
            folders.is_folder_name(folder) and folders.is_folder_name(by_hand) and by_hand != folder
        )
        if may_be_meant and folder not in self._runs and not os.path.lexists(self._root / folder):
            folder = by_hand
        run = self._run(folder)
        self._check_folder(run.path)
        run.refresh()
        if not run.journals:
            del self._runs[folder]
            return None
        self._make_room()
        return run

    def _run(self, folder: str) -> RelayRun:
        run = self._runs.pop(folder, None)
        if run is None:
            if not folders.is_folder_name(folder):
                raise FormatError(f"{folder!r:.60} cannot be the name of a run's folder.")
            self._make_room()
            run = RelayRun(self._root / folder, self._is_connected)
        self._runs[folder] = run
        return run

    def _check_folder(self, path: Path) -> None:
        with suppress(OSError):
            if path.is_symlink():
                raise TorshWidgetError(f"The run's folder {path} is a link, which a relay does not follow.")

    def _make_room(self) -> None:
        """A run that was put aside is read from its folder again when it is next used."""
        excess = sum(len(run.journals) for run in self._runs.values()) - MOST_OPEN_STREAMS
        if excess <= 0 and len(self._runs) <= MOST_OPEN_RUNS:
            return
        held = set(self._behind.values())
        for folder, run in list(self._runs.items())[:-1]:
            if run not in held:
                del self._runs[folder]
                excess -= len(run.journals)
                if excess <= 0 and len(self._runs) <= MOST_OPEN_RUNS:
                    return
        raise TorshWidgetError(f"The relay has too many runs that it cannot store. {self._disk_problem}")


def _fetch_media(run: RelayRun, wanted: list[Piece]) -> tuple[FetchReply, bytes]:
    reply, files, parts, room = FetchReply(folder=run.path.name), [], [], relay.MOST_ANSWER_BYTES
    for stream, pieces in groupby(wanted, key=lambda piece: piece.stream):
        ranges = within(((piece.start, piece.size) for piece in pieces), room)
        room -= sum(size for _, size in ranges)
        found = [b""] * len(ranges)
        if (journal := run.journals.get(stream)) is not None:
            found, problem = journal.media.read(ranges)
            reply.trouble = reply.trouble or problem
            silence = time.monotonic() - max(journal.heard_at, journal.media.grown_at)
            files.append(JournalSize(stream, journal.media.size(), min(silence, 1e9)))
        reply.pieces += [
            Piece(stream, start, len(data)) for (start, _), data in zip(ranges, found, strict=True)
        ]
        parts += found
    reply.media = files
    return reply, b"".join(parts)


def _renumbered(frame: frames.Frame, attempt: int) -> frames.Frame:
    """The same frame for another attempt. Fields that this release does not know stay as they are."""
    try:
        fields = _decode_fields(memoryview(frame.data)[frames.HEADER_BYTES :])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FormatError(str(error)) from None
    fields["attempt"] = msgspec.Raw(msgspec.msgpack.encode(attempt))
    return frames.framed(frame.stream, frame.number, fields, (frame.min_step, frame.max_step))  # type: ignore[arg-type]
