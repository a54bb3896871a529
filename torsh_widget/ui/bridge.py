"""The thread that sends a dashboard's changes to the page, and takes the page's answers."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ..state import RunState
from . import parts
from .dashboard import Dashboard
from .kernel import CellWatch
from .pacing import Pacing

_TICK = 0.25
# The share of a core that drawing may take: little while a cell runs, which may be the training.
_SHARE_WHILE_CELL_RUNS = 0.025
_SHARE = 0.15
_LONGEST_REST = 10.0


class Bridge:
    def __init__(
        self,
        states: list[RunState],
        choices: dict[str, Any],
        send: Callable[[dict[str, Any], list[bytes]], None],
        each_tick: Callable[[list[RunState]], None],
    ) -> None:
        self._states = states
        self._dashboard = Dashboard(*states)
        self._dashboard.choose(choices)
        self._send = send
        self._each_tick = each_tick
        self._offer: dict[str, bytes] = {}
        self._cells = CellWatch()
        self._pacing = Pacing(time.monotonic())
        self._inbox: deque[dict[str, Any]] = deque()
        self._page_has: dict[str, bytes] = {}
        self._page_needs_code = False
        self._is_new_page = True
        self._rest_until = 0.0
        self._is_behind = False  # the user waits for a frame
        self._closed = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="torsh_widget bridge", daemon=True)
        self._thread.start()

    def receive(self, message: dict[str, Any]) -> None:
        self._inbox.append(message)
        if message.get("type") != "painted" or self._is_behind:
            self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._cells.close()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(_TICK)
            self._wake.clear()
            try:
                while self._inbox:
                    self._handle(self._inbox.popleft())
                self._push()
                if self._pacing.should_remind(time.monotonic()):
                    self._transmit({})
                self._each_tick(self._states)
            except Exception as error:  # no thread dies unseen
                self._dashboard.report(error)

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
            case {"type": "show", "states": list(states)}:
                self._states = states
                self._dashboard.show(states)
            case {"type": "offer"}:
                self._offer = {"stored_runs": parts.encode(message)}

    def _start_over(self, *, with_code: bool) -> None:
        self._is_new_page, self._rest_until = True, 0.0
        self._page_needs_code |= with_code

    def _push(self) -> None:
        now, cell_is_running = time.monotonic(), self._cells.is_running
        if self._pacing.should_offer_all(now, cell_is_running):
            self._start_over(with_code=True)
        elif now < self._rest_until or not self._pacing.may_send(now, cell_is_running):
            return
        if self._is_new_page:
            self._page_has = {}
            self._dashboard.start_over()
        began = time.thread_time()
        current = self._dashboard.parts() | self._offer
        if not self._is_new_page:
            share = _SHARE_WHILE_CELL_RUNS if cell_is_running else _SHARE
            self._rest_until = now + min((time.thread_time() - began) / share, _LONGEST_REST)
        changed = {key: part for key, part in current.items() if self._page_has.get(key) != part}
        self._page_has |= changed
        if self._page_needs_code:
            changed["code"] = parts.code()
        self._is_new_page = self._page_needs_code = self._is_behind = False
        if changed and not self._closed:
            self._pacing.sent(sum(map(len, changed.values())), now)
            self._transmit(changed)

    def _transmit(self, changed: dict[str, bytes]) -> None:
        frame = {"number": self._pacing.number, "confirmed": self._pacing.confirmed, "keys": list(changed)}
        self._send(frame, list(changed.values()))
