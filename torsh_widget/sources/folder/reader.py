"""Bringing the journals of a run's folder into a sink."""

import threading
from collections.abc import Callable, Container
from pathlib import Path

from ...errors import TorshWidgetError
from ...history.cache.folder import cache_limit
from ...protocol.folders import JournalName, journals_in
from ..sink import LINK, Sink
from .cached import FolderCache
from .journals import JournalFile
from .media import FolderMedia
from .preview import preview_of


class FolderReader:
    def __init__(self, sink: Sink, locate: Callable[[], Path | None], *, is_brief: bool = False) -> None:
        """`locate` gives the run's folder once it exists. `is_brief` skips the middle of long journals."""
        self.journals: dict[JournalName, JournalFile] = {}
        self.sink = sink
        self._is_brief = is_brief
        self._locate = locate
        self._folder: Path | None = None
        self._is_first_read = True
        self._read_once: set[JournalName] = set()
        self._cache_limit = 0 if is_brief else cache_limit()
        self._cache: FolderCache | None = None
        self._reading = threading.RLock()  # while it is free, the journals' places match the history

    def read(self) -> None:
        self.find_journals()
        self.begin()
        self.read_journals()
        self.save()

    def find_journals(self) -> None:
        problem = None  # it is no error, since a shared file system can come back
        try:
            with self._reading:
                self._scan()
        except TorshWidgetError as error:
            problem = str(error)
        except OSError as error:
            problem = f"Cannot read the run's folder {self._folder}: {error.strerror}."
        self.sink.note_problem(LINK, problem)

    def begin(self) -> None:
        """Go on from what an earlier process has read, once there are journals and before any is read."""
        if self._cache_limit and self._folder is not None:
            self._cache = FolderCache(self._folder, self._cache_limit)
            self.sink.restore(self._cache.history(self.journals.values()))

    def unread_bytes(self) -> tuple[int, int]:
        """Those that are left, and those of all journals."""
        sizes = [(journal.size(), journal.reader.offset) for journal in self.journals.values()]
        return sum(max(size - offset, 0) for size, offset in sizes), sum(size for size, _ in sizes)

    def read_journals(
        self, on_socket: Container[int | None] | None = None, should_stop: Callable[[], bool] = bool
    ) -> bool:
        """Take what is new, and note which workers' processes are gone. False if it was stopped.

        With `on_socket`, it passes over those streams, and over those that can have nothing new.
        """
        with self._reading:
            if self._is_first_read:
                return self._read_for_the_first_time(should_stop)
            return all(
                self._read_journal(journal, should_stop)
                for journal in self.journals.values()
                if on_socket is None or self._may_have_news(journal, on_socket)
            )

    def _read_for_the_first_time(self, should_stop: Callable[[], bool]) -> bool:
        """It goes on where it was stopped, or a wide job's news would take up all the time of each call."""
        earlier = [self.journals[name] for name in self._read_once if name in self.journals]
        for name, journal in self.journals.items():
            if name not in self._read_once:
                if not self._read_journal(journal, should_stop):
                    return False
                self._read_once.add(name)
        for journal in earlier:
            self._read_journal(journal, bool)
        self._is_first_read = False
        return True

    def save(self, *, may_read: bool = False) -> None:
        """Put the history in the cache, if that is due. Only the route's thread `may_read` for it."""
        cache, sink = self._cache, self.sink
        if cache is None or sink.report.error is not None or not self._reading.acquire(blocking=may_read):
            return
        try:
            if not cache.is_due(sink.history, lambda: self.unread_bytes()[1]):
                return
            if may_read:  # for the frames that came by socket
                self.read_journals()
            with sink.held():
                if not cache.save_if_level(sink.history, self.journals.values()) and may_read:
                    cache.put_off(sink.history)
        finally:
            self._reading.release()

    def _scan(self) -> None:
        if self._folder is None:
            if (folder := self._locate()) is None:
                return
            self._folder, self.sink.media = folder, FolderMedia(folder.parent, folder)
        self.sink.report.root, self.sink.report.folder = self._folder.parent, self._folder
        present = journals_in(self._folder)
        new = [name for name in present if name not in self.journals]
        if new and (gone := self.journals.keys() - set(present)):  # a new run has replaced a deleted one
            with self.sink.held():
                self.sink.forget([self.journals.pop(name).stream for name in gone])
                self.sink.report.problems.clear()
                self.sink.report.cut_short = None
        self.journals |= {name: JournalFile(self._folder / str(name), name.stream) for name in new}

    def _may_have_news(self, journal: JournalFile, on_socket: Container[int | None]) -> bool:
        stream = self.sink.history.streams.get(journal.stream)
        if stream is None or stream.missing_frames:
            return True
        return stream.goodbye is None and stream.process_alive is not False and stream.id not in on_socket

    def _read_journal(self, journal: JournalFile, should_stop: Callable[[], bool]) -> bool:
        sink = self.sink
        # Asked before reading, so that a worker that has just ended is not taken for lost.
        journal.check_writer()
        # Only the first read needs the file's clock. After it, new frames are timed as they are seen.
        age = journal.age() if self._is_first_read else 0.0
        if self._is_brief and (preview := preview_of(journal.path)) is not None:
            for frame in preview.head + preview.tail:
                sink.take(frame, age)
            sink.give_up(preview.tail[0].stream, 0, preview.tail[0].number, is_lost=False)
        else:
            if self._is_first_read:  # all its frames may have come from the cache
                sink.note_age(journal.stream, age)
            for batch in journal.new_batches(sink.history):
                sink.take_batch(batch, age)
                if should_stop() and journal.is_far_behind:
                    return False
        sink.note_problem(journal.path, journal.problem)
        sink.note_process(journal.stream, journal.has_writer)
        if journal.is_relayed:
            sink.note_relayed(journal.stream, was_missed=False)
        return True
