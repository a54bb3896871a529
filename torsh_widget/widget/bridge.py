"""The thread that sends a dashboard's changes to the page, and takes the page's answers."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..dashboard import parts
from ..dashboard.screen import Screen
from ..run import snapshot
from ..run.state import RunState
from .controls import TRAITS
from .kernel import CellWatch
from .lineup import Lineup
from .pacing import IN_FLIGHT, Pacing

_TICK = 0.25
_GLANCE = 0.04  # seconds between two checks for new data, which cost next to nothing
_QUIET_AFTER = 5.0  # a live job sends heartbeats more often than this
_QUIET_SLOWING = 5
_SHORTEST_REST = 0.2
# The share of a core that drawing may take: little while a cell runs, which may be the training.
_SHARE_WHILE_CELL_RUNS = 0.015
_SHARE = 0.1
_LONGEST_REST = 10.0
_NAMES = parts.encode(TRAITS)  # tells the page which trait holds each choice


class Bridge:
    """Draws a dashboard on a thread of its own, and sends the page only the parts that changed."""

    def __init__(
        self,
        lineup: Lineup,
        choices: dict[str, Any],
        send: Callable[[dict[str, Any], list[bytes]], None],
        each_tick: Callable[[], None],
        cells: CellWatch,
    ) -> None:
        self._states = lineup.states
        self._dashboard = Screen(*lineup, choices, partial(self.receive, {"type": "hurry"}))
        self._send = send
        self._each_tick = each_tick
        self._offer: dict[str, Any] = {}
        self._cells = cells
        self._pacing = Pacing(time.monotonic())
        self._inbox: deque[dict[str, Any]] = deque()
        self._page_has: dict[str, bytes] = {}
        self._page_needs_code = False
        self._is_new_page = True
        self._last_updates: list[tuple[int, dict[str, bytes]]] = []
        self._frames_seen, self._news_at = 0, time.monotonic()
        self._rest_until = 0.0
        self._is_behind = False  # the user waits for an update
        self._is_live = True  # some run on show may yet change
        self._loading: set[RunState] = set()
        self._closed = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="torsh_widget bridge", daemon=True)
        self._thread.start()

    def receive(self, message: dict[str, Any]) -> None:
        if message.get("wants_answer"):  # from the calling thread, as a drawing can take long
            self._send(self._pulse(), [])
        self._inbox.append(message)
        if message.get("type") != "painted" or self._is_behind:
            self._wake.set()

    def answer_poll(self, received: int) -> None:
        """Send the last updates again from the calling thread, as Colab may drop the bridge thread's."""
        for number, changed in self._last_updates:
            if number > received:
                self._transmit(changed, number=number)
                received = number
        self._transmit({}, number=received, ends_poll=True)

    def reply(self, buffers: list[bytes], **message: object) -> None:
        """Answers a question of the page's, from the calling thread."""
        self._send(message | self._pulse(), buffers)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while not self._closed:
            self._wait()
            self._wake.clear()
            try:
                while self._inbox:
                    self._handle(self._inbox.popleft())
                self._push()
                if self._pacing.should_remind(time.monotonic()):
                    self._transmit({})
                if self._is_live and self._cells.is_running and self._pacing.should_pulse(time.monotonic()):
                    self._send(self._pulse(), [])
                self._each_tick()
            except Exception as error:  # no thread dies unseen
                self._dashboard.report(error)
        self._dashboard.close()

    def _wait(self) -> None:
        """Until a tick has passed, the page has asked for something, or there is new data to draw."""
        began = time.monotonic()
        slowing = _QUIET_SLOWING if began - self._news_at > _QUIET_AFTER else 1
        while not self._wake.wait(_TICK if self._cells.is_running else _GLANCE * slowing):
            now, frames = time.monotonic(), sum(state.report.frames_taken for state in self._states)
            if frames != self._frames_seen and now >= self._rest_until:
                self._frames_seen, self._news_at = frames, now
                return
            if now - began >= _TICK * slowing:
                return

    def _handle(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "painted", "number": int(number)}:
                self._pacing.confirm(number)
                # A page sends one confirmation at a time. If that one is old, it must be asked for the next.
                if self._pacing.confirmed < self._pacing.number:
                    self._transmit({})
            case {"type": "displayed"}:
                self._pacing.expect_page(time.monotonic())
            case {"type": "hello"}:
                self._pacing.greeted()
                self._start_over(with_code=not message.get("has_code"))
            case {"type": "choose", "choices": dict(choices)}:
                self._dashboard.choose(choices)
                self._rest_until, self._is_behind = 0.0, True
            case {"type": "hurry"}:
                self._rest_until, self._is_behind = 0.0, True
            case {"type": "show", "lineup": Lineup(states, listing)}:
                self._states = states
                self._dashboard.show(states, listing)
            case {"type": "error", "error": Exception() as error}:
                self._dashboard.report(error)
            case {"type": "offer"}:
                self._offer |= message

    def _start_over(self, *, with_code: bool) -> None:
        self._is_new_page, self._rest_until = True, 0.0
        self._page_needs_code |= with_code

    def _push(self) -> None:
        now, cell_is_running = time.monotonic(), self._cells.is_running
        if self._pacing.should_offer_all(now, cell_is_running):
            self._start_over(with_code=True)
        elif now < self._rest_until or not self._pacing.may_send(now, cell_is_running):
            return
        loading = {state for state in self._states if state.is_loading}
        # A history that has just come in is drawn as a first picture is, which earns no rest.
        is_first = self._is_new_page or not self._loading <= loading
        self._loading = loading
        if self._is_new_page:
            self._page_has = {}
        if is_first:
            self._dashboard.start_over()
        began = time.thread_time()
        with suppress(Exception):  # the drawing meets the same error, and shows it
            self._is_live = any(state.is_loading or snapshot.goes_on(state) for state in self._states)
        current = self._dashboard.parts() | {"stored_runs": parts.encode(self._offer), "names": _NAMES}
        media = self._media(cell_is_running)
        current |= media
        if not is_first:
            share = _SHARE_WHILE_CELL_RUNS if cell_is_running else _SHARE
            self._rest_until = now + min((time.thread_time() - began) / share, _LONGEST_REST)
        changed = {key: part for key, part in current.items() if self._page_has.get(key) != part}
        self._page_has |= changed
        for key in [key for key, part in changed.items() if part is parts.GONE]:
            del self._page_has[key]
        if self._page_needs_code:
            changed["code"] = parts.code()
        self._is_new_page = self._page_needs_code = self._is_behind = False
        if changed and not self._closed:
            # Media have rests of their own, and must not slow the plots' trickle.
            self._pacing.sent(sum(len(part) for key, part in changed.items() if key not in media), now)
            self._last_updates = [*self._last_updates, (self._pacing.number, changed)][-IN_FLIGHT:]
            self._rest_until = max(self._rest_until, now + _SHORTEST_REST)
            self._transmit(changed)

    def _media(self, cell_is_running: bool) -> dict[str, bytes]:
        try:
            return self._dashboard.media_parts(cell_is_running=cell_is_running)
        except Exception as error:  # the other tabs go on
            self._dashboard.report(error)
            return {}

    def _transmit(self, changed: dict[str, bytes], **fields: object) -> None:
        update = {"number": self._pacing.number, "confirmed": self._pacing.confirmed, "keys": list(changed)}
        self._send(update | self._pulse() | fields, list(changed.values()))

    def _pulse(self) -> dict[str, Any]:
        """What the page needs in order to judge a silence."""
        return {"is_live": self._is_live, "is_busy": self._cells.is_running}
