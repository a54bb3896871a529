"""The media thread: it encodes and writes items, and hands the sender their places in the file."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from ... import wording
from ...protocol.limits import MAX_ITEM_BYTES, MAX_MEDIA_NAMES, MAX_NAME_CHARS
from ...protocol.media import MediaItem
from ..steps.media_steps import LoggedItem
from ..values.media import (
    QUEUE_IS_FULL,
    Media,
    QueueFull,
    Refusal,
    Taken,
    cause_of,
    check_room,
    contents_of,
    open_queues,
)
from ..warn_once import Site, WarnOnce
from .media_file import MediaFile

_ITEM_OVERHEAD = 1 << 10  # bytes, so that the queue bounds tiny items too
_BACKLOG_BYTES = 64 << 20
_CHECK_INTERVAL = 1.0
_DEVICE_NAP = 0.002
_DEVICE_WAIT = 2.0  # where there is no thread to wait on
_ITEMS_A_FRAME = 500


class _Context(NamedTuple):
    item: LoggedItem
    memory: dict[str, Any]
    warner: WarnOnce
    is_resumed: bool = False

    def warn(self, topic: str, doubt: str, *, for_each_name: bool = True) -> None:
        kind = ("media", topic, self.item.name) if for_each_name else f"media {topic}"
        self.warner.warn(kind, f"{self.item.name!r:.80} {doubt}", in_run=True, site=self.item.site)


class MediaWriter:
    """Its thread starts with the first item. Without one, whoever logs or flushes does the work."""

    def __init__(self, file: MediaFile, warner: WarnOnce, is_resumed: Callable[[], bool]) -> None:
        self.file = file
        self._is_resumed = is_resumed
        self.has_begun = False
        self.progress_at = 0.0
        self._warner = warner
        self._memories: dict[tuple[str, str], dict[str, Any]] = {}  # by name and kind
        # An event among the items is set once those before it are done.
        self._waiting: deque[tuple[LoggedItem, Taken, int] | threading.Event] = deque()
        self._queued_bytes = self._done_bytes = 0
        self._backlog: deque[tuple[LoggedItem, bytes]] = deque()  # encoded, while the disk refuses them
        self._backlog_bytes = 0
        self._written: deque[LoggedItem] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()  # unlike an event, it can be rung in a signal handler
        self._putting, self._working = threading.RLock(), threading.Lock()
        self._has_thread = self._is_closed = False
        self._next_check = 0.0
        open_queues[id(self)] = self

    @property
    def waiting_bytes(self) -> int:
        return self._queued_bytes - self._done_bytes

    def put(self, name: str, media: Media, at: float, site: Site) -> LoggedItem | None:
        """Queue an item, whose step is set later. None if it is refused. `at` is in Unix seconds."""
        kind, taken = contents_of(media)
        item = LoggedItem(name, kind, at, site)
        if isinstance(taken, Refusal):
            self._refuse(item, taken)
            return None
        if not self._has_room_for_name(item):
            return None
        try:
            check_room(weight := taken.nbytes + _ITEM_OVERHEAD)
        except Refusal as refusal:
            self._refuse(item, refusal)
            return None
        with self._putting:
            self._queued_bytes += weight
            self._waiting.append((item, taken, weight))
            if not self.has_begun:
                self._begin()
        self._ring(patience=0.0)
        return item

    def _has_room_for_name(self, item: LoggedItem) -> bool:
        if len(item.name) > MAX_NAME_CHARS:
            self._refuse(item, Refusal(f"its name has over {MAX_NAME_CHARS:,} characters"))
            return False
        if (item.name, item.kind) not in self._memories and len(self._memories) >= MAX_MEDIA_NAMES:
            self._warner.warn(
                "many media names",
                f"{item.name!r:.80} and later new names of media are not recorded: they are beyond the limit "
                f"of {MAX_MEDIA_NAMES:,}. Keep ids and the like out of the names",
                in_run=True,
            )
            return False
        self._memories.setdefault((item.name, item.kind), {})
        return True

    def _refuse(self, item: LoggedItem, refusal: Refusal) -> None:
        if isinstance(refusal, QueueFull):
            self._warner.warn("media queue", QUEUE_IS_FULL, in_run=True, site=item.site)
        else:
            _Context(item, {}, self._warner).warn("refused", f"was not logged: {refusal}")

    def _begin(self) -> None:
        self.has_begun = True
        try:
            threading.Thread(target=self._run, name="torsh_widget media", daemon=True).start()
            self._has_thread = True
        except (RuntimeError, MemoryError):
            text = "the process cannot start another thread, so media are encoded as they are logged"
            self._warner.warn("no media thread", text)

    def _ring(self, *, patience: float) -> None:
        if self._has_thread:
            self._bell.put(None)
        else:
            self._work(until=time.monotonic() + patience)

    def drain(self) -> threading.Event:
        """The event is set once all that was queued so far is written, or refused by the disk."""
        self._waiting.append(done := threading.Event())
        self.progress_at = time.monotonic()
        self._ring(patience=_DEVICE_WAIT)
        return done

    def _run(self) -> None:
        while not self._is_closed:
            self._work(until=float("inf"))
            with suppress(Empty):
                self._bell.get(timeout=_CHECK_INTERVAL)
        self.file.close()

    def _work(self, *, until: float) -> None:
        """`until` bounds the wait for a device."""
        if not self._working.acquire(blocking=False):
            return
        try:
            self._tend_file(at_once=False)
            while self._waiting and not self._is_closed:
                if not self._do_next():
                    if time.monotonic() >= until:
                        return
                    time.sleep(_DEVICE_NAP)
                self._tend_file(at_once=False)
        except Exception as error:  # the thread must outlive any one fault
            self._warner.unexpected("storing media", error)
        finally:
            self._working.release()

    def _do_next(self) -> bool:
        """False if its device is not ready."""
        if isinstance(entry := self._waiting[0], threading.Event):
            self._waiting.popleft()
            self._tend_file(at_once=True)
            entry.set()
            return True
        item, taken, weight = entry
        try:
            if not taken.ready():
                return False
            memory = self._memories[item.name, item.kind]
            data = taken.encode(_Context(item, memory, self._warner, self._is_resumed()))
            if len(data) > MAX_ITEM_BYTES:
                limit = f"the limit is {MAX_ITEM_BYTES >> 20}"
                raise Refusal(
                    f"it takes {len(data) / (1 << 20):,.1f} MB when stored, and {limit}. Log a part"
                )
            self._store(item, data)
        except Refusal as refusal:
            self._refuse(item, refusal)
        except Exception as error:  # a device in a failed state raises on every call
            self._refuse(item, Refusal(f"it cannot be read ({cause_of(error)})"))
        self._waiting.popleft()
        self._done_bytes += weight
        self.progress_at = time.monotonic()
        return True

    def _store(self, item: LoggedItem, data: bytes) -> None:
        self._backlog.append((item, data))
        self._backlog_bytes += len(data) + _ITEM_OVERHEAD
        self._write_backlog()
        # The oldest stays, since it may be half written.
        while self._backlog_bytes > _BACKLOG_BYTES and len(self._backlog) > 2:
            lost, lost_data = self._backlog[1]
            del self._backlog[1]
            self._backlog_bytes -= len(lost_data) + _ITEM_OVERHEAD
            text = f"the disk has refused over {_BACKLOG_BYTES >> 20} MB of media, so the older ones are lost"
            self._warner.warn("media backlog", text, in_run=True, site=lost.site)

    def _write_backlog(self) -> None:
        while self._backlog and not self._is_closed:
            item, data = self._backlog[0]
            try:
                item.place = self.file.append(data), len(data), zlib.crc32(data)
            except FileNotFoundError:  # the sender makes a deleted folder again, and tells of it
                return
            except OSError as error:
                self._warner.warn(
                    "media disk",
                    f"cannot write {self.file.path}: {error.strerror or error}. The last "
                    f"{_BACKLOG_BYTES >> 20} MB of media are stored if the disk recovers",
                    in_run=True,
                    site=item.site,
                )
                return
            self._backlog.popleft()
            self._backlog_bytes -= len(data) + _ITEM_OVERHEAD
            self._written.append(item)

    def _tend_file(self, *, at_once: bool) -> None:
        if at_once or time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_INTERVAL
            self.file.keep_in_place(at_once=at_once)
            self._write_backlog()

    def name_again(self, items: list[LoggedItem]) -> None:
        """For the sender's thread, with items whose step has changed."""
        self._written.extend(item for item in items if item.is_named)

    def take(self) -> Iterator[list[MediaItem]]:
        """For the sender: the items that are in the file and have a step, a frame's worth at a time."""
        named: list[MediaItem] = []
        for _ in range(len(self._written)):
            item = self._written.popleft()
            if item.step is None or item.place is None:
                self._written.append(item)
                continue
            named.append(MediaItem(item.name, item.kind, item.step, item.time, *item.place, item.is_named))
            item.is_named = True
        for start in range(0, len(named), _ITEMS_A_FRAME):
            yield named[start : start + _ITEMS_A_FRAME]

    def unwritten(self) -> list[LoggedItem]:
        waiting = [entry[0] for entry in self._waiting.copy() if isinstance(entry, tuple)]
        items = [*(item for item, _ in self._backlog.copy()), *waiting]
        return [item for item in dict.fromkeys(items) if item.place is None]

    def close(self) -> None:
        """End the thread without waiting for it, and say what is lost."""
        if self._is_closed:
            return
        self.leave()
        self._bell.put(None)
        if not self._has_thread:
            self.file.close()
        if lost := self.unwritten():
            cause = "the disk refused" if self._backlog else "the job could wait no longer for"
            self._warner.warn(
                "media lost",
                f"{cause} {wording.count(len(lost), 'item')} of media, so the run lacks {lost[0].name!r:.80}"
                f"{'' if lost[0].step is None else f' of step {lost[0].step:,}'}"
                f"{' and all later ones' if len(lost) > 1 else ''}",
                in_run=True,
                site=lost[0].site,
            )

    def leave(self) -> None:
        """Touch nothing more. That is all for a forked child to do, since the file is its parent's."""
        self._is_closed = True
        open_queues.pop(id(self), None)
